"""The papers' dome step: a descent on F, pixel by pixel, with the image held."""

import numpy as np

from napari_mosaic.model.beam import Domes
from napari_mosaic.solver import descent
from napari_mosaic.solver.cells import profile_factors
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.image_steps import ImageStep
from napari_mosaic.solver.primal_dual import total_variation
from napari_mosaic.solver.problem import Problem

_MOST_ROUNDS = 200


class DomeObjective:
    """F without its TV term, and its gradient, as a function of (K, 3) rows, columns and radii.

    `image` is what the camera would see under even light, in counts.
    """

    def __init__(self, problem: Problem, image: np.ndarray, detail: Detail) -> None:
        self._problem, windows = problem, problem.windows
        self._power, self._overlap = np.zeros((2, *windows.values.shape))
        self._constant = 0.0
        down, across = detail.factors
        for k in np.flatnonzero(problem.used):
            window, shot = windows.field_slices(k), windows.shot(k)
            height, width = shot.shape
            signal = down[k, :height] @ across[k, :, :width] * detail.pilot[window]
            weight = np.isfinite(shot) / problem.law.weighing(signal.astype(float))
            values = np.where(weight > 0, shot - problem.offset, 0)
            scene = image[window] / np.float64(problem.sensor.unit)
            self._power[k, :height, :width] = weight * scene**2
            self._overlap[k, :height, :width] = weight * scene * values
            self._constant += float(np.sum(weight * values**2)) / 2
        self._prior = problem.prior.own(problem.theta, problem.used).precision[:, :3]

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        problem = self._problem
        if theta[:, 2].min() <= 0:
            return np.inf, np.zeros_like(theta)
        domes = Domes(theta[:, :2], theta[:, 2], problem.theta[:, 3], problem.beam)
        rows, cols = problem.windows.distances(domes)
        down, across, down_slope, across_slope = profile_factors(domes, rows, cols)
        gains = domes.gains[:, None, None]
        light = (gains * down) @ across
        pull = light * self._power - self._overlap
        energy = self._constant + (np.vdot(light, pull) - np.vdot(light, self._overlap)) / 2
        by_row = np.sum(down_slope * (pull @ across.swapaxes(1, 2)), 2)
        by_col = np.sum(across_slope * (down.swapaxes(1, 2) @ pull), 1)
        by_radius = (by_row * rows).sum(1) + (by_col * cols).sum(1)
        gradient = np.column_stack([by_row.sum(1), by_col.sum(1), by_radius])
        gradient *= (-domes.gains / domes.radii)[:, None]
        away = theta - problem.prior.nominal[:, :3]
        return float(energy + np.sum(self._prior * away**2) / 2), gradient + self._prior * away


class PaperStep:
    """Descends F with one of the papers' optimisers, and stops by one of their rules."""

    needs_image = True
    energy_name = "F"

    def __init__(self, problem: Problem, image_step: ImageStep, detail: Detail) -> None:
        self.problem, self._image_step, self._calibrated = problem, image_step, detail
        self._steps = problem.settings.steps
        self._round, self._at_rest = 0, False
        self._last_image: np.ndarray | None = None
        self.detail = Detail(problem)

    def energy(self, image: np.ndarray) -> float:
        self._objective = DomeObjective(self.problem, self.detail.as_seen(image), self._calibrated)
        data, _ = self._objective(self.problem.theta[:, :3])
        return data + self._image_step.beta * total_variation(image)

    def advance(self, image: np.ndarray) -> bool:
        """Fit the domes to the image last given to `energy`; False once the rule says to stop."""
        problem, last, self._last_image = self.problem, self._last_image, image
        if self._steps.stop == "image" and last is not None:
            self._at_rest = descent.image_at_rest(last, image, self._image_step.top)
        if self._at_rest or self._round >= _MOST_ROUNDS:
            return False
        before, tolerance = problem.domes, descent.tolerance(self._round, len(problem.theta))
        optimiser = descent.OPTIMISERS[self._steps.dome_step]
        for theta, _ in optimiser(self._objective, problem.theta[:, :3].copy(), tolerance):
            problem.theta[:, :3] = theta
        self._at_rest = self._steps.stop == "domes" and descent.domes_at_rest(before, problem.domes)
        self._round += 1
        self.detail = Detail(problem)
        return True
