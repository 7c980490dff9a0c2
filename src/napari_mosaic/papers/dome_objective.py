"""F as the papers' dome steps see it: pixel by pixel, as a function of the domes alone."""

from dataclasses import replace

import numpy as np

from napari_mosaic.fit import passes
from napari_mosaic.fit.cells import profile_factors
from napari_mosaic.fit.fusion import in_scene_units
from napari_mosaic.fit.state import Fit
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.compiled import finite_kernel, kernel
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.psf import blur


class Samples:
    """The windows of a calibrated fit with their weights fixed, so that F is one function.

    `values` and `weights` are shaped like the windows, and are 0 where there is nothing to believe.
    Domes are (K, 3) rows, columns and radii on the scene; `nominal` is their prior's mean.
    """

    def __init__(self, fit: Fit) -> None:
        self.fit, self.windows, residuals = fit, fit.windows, fit.residuals
        law = fit.model.sensor.noise
        terms = residuals.terms(
            replace(law, speckle=max(law.speckle, fit.misfit * fit.cell_size * bool(law.speckle)))
        )
        self.values, self.weights = np.zeros((2, *self.windows.values.shape), np.float32)
        _weigh(residuals.shots, fit.used, terms, residuals.pilot, self.values, self.weights)
        self.weights /= np.float32(law.sigma**2)
        for k in np.flatnonzero(fit.used).tolist() if fit.witness is not None else ():
            daylight = (
                residuals.daylight[self.windows.window(k)] * fit.model.background.exposures[k]
            )
            self.values[k, : len(daylight), : daylight.shape[1]] -= daylight
        self._shifts = fit.model.domes.theta[:, :3] - fit.model.on_scene.theta[:, :3]
        given = not fit.task.geometry.measured
        self.nominal = fit.plan.as_measured(fit.linear, given)[:, :3] - self._shifts
        self.precision = fit.plan.own_precision[:, :3] * fit.used[:, None]

    def start(self, start: Domes | None = None) -> np.ndarray:
        """The usual domes taken back to the plan, or to `start`."""
        usual = self.fit.used & ~self.fit.plan.exceptions[:, :3].any(1)
        fresh = self.nominal if start is None else start.theta[:, :3]
        return np.where(usual[:, None], fresh, self.fit.model.on_scene.theta[:, :3])

    def domes(self, theta: np.ndarray) -> Domes:
        """Those domes, with the calibrated gains and beam."""
        return replace(self.fit.model.domes, centers=theta[:, :2], radii=theta[:, 2])

    def fit_at(self, domes: Domes) -> Fit:
        """The calibrated fit with other domes."""
        return self.fit.with_model(domes=self.domes(domes.theta[:, :3] + self._shifts))

    def fuse(self, theta: np.ndarray) -> Fused:
        """W and B under these weights, so that both steps descend the same F."""
        windows, sigma = self.windows, self.fit.model.sensor.noise.sigma
        maps = np.zeros((2, *windows.shape))
        down, across = windows.factors(self.domes(theta))
        for k in np.flatnonzero(self.fit.used).tolist():
            height, width = windows.boxes[k, 2:]
            light = down[k, :height] @ across[k, :, :width]
            trusted = light * self.weights[k, :height, :width]
            maps[0][windows.window(k)] += trusted * light
            maps[1][windows.window(k)] += trusted * self.values[k, :height, :width]
        weight, back = (maps * sigma**2).astype(np.float32)
        return in_scene_units(self.fit, Fused(weight, back, sigma))


class DomeObjective:
    """F without its TV term, and its gradient, for (K, 3) rows, columns and radii.

    `image` is the scene in counts, which is held.
    """

    def __init__(self, samples: Samples, image: np.ndarray) -> None:
        self._samples, sensor = samples, samples.fit.model.sensor
        image = image if sensor.psf is None else blur(image, sensor.psf)
        image = image if sensor.response is None else image * sensor.response
        self._scene = np.ascontiguousarray(image, float)

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        if not theta[:, 2].min() > 0:
            return np.inf, np.zeros_like(theta)
        samples = self._samples
        rows, cols, down, across, down_slope, across_slope = self._factors(theta)
        by_down, by_across = np.zeros_like(down), np.zeros_like(across)
        given = samples.values, samples.weights, samples.windows.boxes, self._scene
        misfit = _misfit(*given, down, across, by_down, by_across)
        by_row, by_col = (by_down * down_slope).sum(2), (by_across * across_slope).sum(1)
        by_radius = (by_row * rows).sum(1) + (by_col * cols).sum(1)
        gradient = -np.column_stack([by_row.sum(1), by_col.sum(1), by_radius]) / theta[:, 2:]
        away = theta - samples.nominal
        pull = samples.precision * away
        return float(misfit + np.vdot(pull, away)) / 2, gradient + pull

    def curvature(self, theta: np.ndarray) -> np.ndarray:
        """Gauss-Newton's (K, 3, 3) Hessian: with the image held, no two domes interact."""
        samples, windows = self._samples, self._samples.windows
        rows, cols, down, across, down_slope, across_slope = self._factors(theta)
        blocks = np.tile(np.eye(3), (len(theta), 1, 1))
        for k in np.flatnonzero(samples.fit.used).tolist():
            by_row, by_col = down_slope[k] @ across[k], down[k] @ across_slope[k]
            planes = np.array([by_row, by_col, by_row * rows[k, :, None] + by_col * cols[k]])
            height, width = windows.boxes[k, 2:]
            planes = planes[:, :height, :width] * self._scene[windows.window(k)] / theta[k, 2]
            weighed = planes * samples.weights[k, :height, :width]
            blocks[k] = np.tensordot(weighed, planes, ((1, 2), (1, 2)))
            blocks[k] += np.diag(samples.precision[k])
        return blocks

    def _factors(self, theta: np.ndarray) -> list[np.ndarray]:
        """Each window's distances in radii, the light's two factors, and their slopes."""
        domes = self._samples.domes(theta)
        rows, cols = domes.distances(*self._samples.windows.places(float))
        down, across, down_slope, across_slope = profile_factors(domes, rows, cols)
        gains = domes.gains[:, None, None]
        factors = gains * down, across, gains * down_slope, across_slope
        return [rows, cols, *(np.ascontiguousarray(factor, float) for factor in factors)]


@kernel
def _weigh(
    shots: tuple[np.ndarray, ...],
    used: np.ndarray,
    law: np.ndarray,
    pilot: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
) -> None:
    light = np.empty(values.shape[2], np.float32)
    for k in np.flatnonzero(used):
        for i in range(shots[1][k, 2]):
            passes.weigh_row(shots, k, i, law, pilot, light, values[k, i], weights[k, i])


@finite_kernel
def _misfit(
    values: np.ndarray,
    weights: np.ndarray,
    boxes: np.ndarray,
    scene: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    by_down: np.ndarray,
    by_across: np.ndarray,
) -> float:
    """Σ weight·(light·scene - value)², and half its derivatives by the light's two factors.

    It works in float64, because a line search compares sums that differ in their tenth digit.
    """
    total, pulls = 0.0, np.empty(values.shape[2])
    for k in range(len(values)):
        top, left, height, width = boxes[k, 0], boxes[k, 1], boxes[k, 2], boxes[k, 3]
        pull = pulls[:width]
        for i in range(height):
            value, weight, seen = values[k, i], weights[k, i], scene[top + i, left:]
            pull[:] = 0
            for rank in range(down.shape[2]):
                factor, profile = down[k, i, rank], across[k, rank]
                for j in range(width):
                    pull[j] += factor * profile[j]
            squares = 0.0
            for j in range(width):
                residual = pull[j] * seen[j] - value[j]
                squares += weight[j] * residual * residual
                pull[j] = weight[j] * residual * seen[j]
            total += squares
            for rank in range(down.shape[2]):
                factor, profile, by_profile = down[k, i, rank], across[k, rank], by_across[k, rank]
                by_factor = 0.0
                for j in range(width):
                    by_factor += pull[j] * profile[j]
                    by_profile[j] += pull[j] * factor
                by_down[k, i, rank] = by_factor
    return total
