"""The papers' dome step: a descent on F, pixel by pixel, with the image held."""

from collections import deque

import numpy as np

from napari_mosaic.image.image_steps import ImageStep
from napari_mosaic.image.primal_dual import total_variation
from napari_mosaic.model.bench import SIGMA_W
from napari_mosaic.papers import descent
from napari_mosaic.papers.dome_objective import DomeObjective, Samples
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.problem import Problem

_MOST_ROUNDS = 200


class PaperStep:
    """Descends F with one of the papers' optimisers, and stops by one of their rules."""

    energy_name = "F"

    def __init__(self, problem: Problem, image_step: ImageStep, detail: Detail) -> None:
        self.problem, self._image_step, self._samples = problem, image_step, Samples(detail)
        self._steps = problem.settings.steps
        self._round, self._at_rest = 0, False
        self._last_image: np.ndarray | None = None
        self.detail = self._fuse()

    def energy(self, image: np.ndarray) -> float:
        self._objective = DomeObjective(self._samples, self.detail.as_seen(image))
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
        problem.theta[:, :3] = self._descend(problem.theta[:, :3].copy(), tolerance)
        self._at_rest = self._steps.stop == "domes" and descent.domes_at_rest(before, problem.domes)
        self._round += 1
        self.detail = self._fuse()
        return True

    def _descend(self, start: np.ndarray, tolerance: float) -> np.ndarray:
        # A prior tighter than any of the papers' would shrink every step until the descent
        # stopped where it began, so such a parameter is measured in a smaller unit.
        units = np.minimum(np.sqrt(self.problem.prior.variances[:3]) / SIGMA_W, 1)

        def objective(move: np.ndarray) -> tuple[float, np.ndarray]:
            energy, gradient = self._objective(start + units * move)
            return energy, units * gradient

        optimiser = descent.OPTIMISERS[self._steps.dome_step]
        move, _ = deque(optimiser(objective, np.zeros_like(start), tolerance), 1).pop()
        return start + units * move

    def _fuse(self) -> Detail:
        """The maps under the dome step's own weights, so that both steps descend the same F."""
        detail = Detail(self.problem)
        detail.maps[:2] = self._samples.fuse()
        return detail
