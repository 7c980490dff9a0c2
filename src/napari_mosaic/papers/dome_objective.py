"""F as the papers' dome steps see it: pixel by pixel, as a function of the domes alone."""

import numpy as np

from napari_mosaic.model.beam import Domes
from napari_mosaic.model.compiled import finite_kernel
from napari_mosaic.solver.cells import profile_factors
from napari_mosaic.solver.detail import Detail


class Samples:
    """The windows with weights that are fixed by `calibrated`, so that F is one function.

    Both arrays are shaped like the windows, and are 0 where there is nothing to believe.
    """

    def __init__(self, calibrated: Detail) -> None:
        self.problem = problem = calibrated.problem
        windows, sensor = problem.windows, problem.sensor
        self.values, self.weights = np.zeros((2, *windows.values.shape), np.float32)
        ceiling = (windows.saturation - sensor.offset) / sensor.unit - problem.offset
        down, across = calibrated.factors
        for k in np.flatnonzero(problem.used).tolist():
            shot = windows.shot(k) - np.float32(problem.offset)
            height, width = shot.shape
            light = down[k, :height] @ across[k, :, :width]
            signal = light * calibrated.pilot[windows.field_slices(k)]
            # A saturated sample still says something where the image falls a little short of it.
            shot[(shot == np.inf) & (signal < ceiling) & (2 * signal > ceiling)] = ceiling
            known = np.isfinite(shot)
            self.values[k, :height, :width] = np.where(known, shot, 0)
            self.weights[k, :height, :width] = known / problem.law.weighing(signal)

    def fuse(self) -> np.ndarray:
        """W and B under these weights for the present domes, in the unit of `Detail.maps`."""
        problem, windows = self.problem, self.problem.windows
        maps = np.zeros((2, *windows.shape))
        down, across = windows.factors(problem.domes)
        for k in np.flatnonzero(problem.used).tolist():
            height, width = windows.boxes[k, 2:]
            light = down[k, :height] @ across[k, :, :width]
            trusted = light * self.weights[k, :height, :width]
            maps[0][windows.field_slices(k)] += trusted * light
            maps[1][windows.field_slices(k)] += trusted * self.values[k, :height, :width]
        return maps * problem.law.sigma**2


class DomeObjective:
    """F without its TV term, and its gradient, for (K, 3) rows, columns and radii.

    `image` is held. It is what the camera would see under even light, in counts.
    """

    def __init__(self, samples: Samples, image: np.ndarray) -> None:
        self._samples, problem = samples, samples.problem
        self._scene = np.divide(image, problem.sensor.unit, dtype=float, order="C")
        self._precision = problem.prior.own(problem.theta, problem.used).precision[:, :3]
        self._precision = self._precision * problem.used[:, None]

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        if not theta[:, 2].min() > 0:
            return np.inf, np.zeros_like(theta)
        samples, problem = self._samples, self._samples.problem
        rows, cols, down, across, down_slope, across_slope = self._factors(theta)
        by_down, by_across = np.zeros_like(down), np.zeros_like(across)
        misfit = _misfit(
            samples.values,
            samples.weights,
            problem.windows.boxes,
            self._scene,
            down,
            across,
            by_down,
            by_across,
        )
        by_row, by_col = (by_down * down_slope).sum(2), (by_across * across_slope).sum(1)
        by_radius = (by_row * rows).sum(1) + (by_col * cols).sum(1)
        gradient = -np.column_stack([by_row.sum(1), by_col.sum(1), by_radius]) / theta[:, 2:]
        away = theta - problem.prior.nominal[:, :3]
        pull = self._precision * away
        return float(misfit + np.vdot(pull, away)) / 2, gradient + pull

    def curvature(self, theta: np.ndarray) -> np.ndarray:
        """Gauss-Newton's (K, 3, 3) Hessian: with the image held, no two domes interact."""
        problem, windows = self._samples.problem, self._samples.problem.windows
        rows, cols, down, across, down_slope, across_slope = self._factors(theta)
        blocks = np.tile(np.eye(3), (len(theta), 1, 1))
        for k in np.flatnonzero(problem.used).tolist():
            by_row, by_col = down_slope[k] @ across[k], down[k] @ across_slope[k]
            planes = np.array([by_row, by_col, by_row * rows[k, :, None] + by_col * cols[k]])
            height, width = windows.boxes[k, 2:]
            planes = planes[:, :height, :width] * self._scene[windows.field_slices(k)] / theta[k, 2]
            weighed = planes * self._samples.weights[k, :height, :width]
            blocks[k] = np.tensordot(weighed, planes, ((1, 2), (1, 2)))
            blocks[k] += np.diag(self._precision[k])
        return blocks

    def _factors(self, theta: np.ndarray) -> list[np.ndarray]:
        """Each window's distances in radii, the light's two factors, and their slopes."""
        problem = self._samples.problem
        domes = Domes(theta[:, :2], theta[:, 2], problem.theta[:, 3], problem.beam)
        rows, cols = problem.windows.distances(domes)
        down, across, down_slope, across_slope = profile_factors(domes, rows, cols)
        gains = domes.gains[:, None, None]
        factors = gains * down, across, gains * down_slope, across_slope
        return [rows, cols, *map(np.ascontiguousarray, factors)]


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
