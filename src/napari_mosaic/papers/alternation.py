"""The papers' alternation: an image step, then a descent on F with the image held."""

from collections import deque
from collections.abc import Generator

import numpy as np

from napari_mosaic.fit.state import Fit
from napari_mosaic.image.image_steps import ImageStep
from napari_mosaic.image.primal_dual import total_variation
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.bench import SIGMA_W
from napari_mosaic.model.fused import Fused
from napari_mosaic.papers import descent
from napari_mosaic.papers.dome_objective import DomeObjective, Samples
from napari_mosaic.restoration import Progress, Round, next_round

# The papers set no limit; theirs end within a tenth of this.
_MOST_ROUNDS = 200


def alternate(
    fit: Fit, start: Domes | None, image_step: ImageStep, history: list[Progress]
) -> Generator[Round, None, tuple[Fit, Fused]]:
    """Descend from the plan, or from `start`, with all else as `fit` has calibrated it.

    Yields each round, adds it to `history`, and returns the last fit with its maps.
    """
    samples, steps = Samples(fit), fit.task.settings.steps
    theta, before, last_image = samples.start(start), None, None
    for count in range(_MOST_ROUNDS):
        domes, fused = samples.domes(theta), samples.fuse(theta)
        image = image_step(fused)
        objective = DomeObjective(samples, image)
        energy = objective(theta)[0] + image_step.beta * total_variation(image)
        state = next_round(fit.task.acquisition, image, domes, fit.used, energy, "F", before)
        history.append(state.progress)
        yield state
        if before is not None and last_image is not None:
            by_image = descent.image_at_rest(last_image, image, image_step.top)
            if by_image if steps.stop == "image" else descent.domes_at_rest(before, domes):
                break
        before, last_image = domes, image
        tolerance = descent.tolerance(count, len(theta))
        theta = _descend(objective, theta, steps.dome_step, fit.plan.variances[:3], tolerance)
    return samples.fit_at(domes), fused


def _descend(
    objective: DomeObjective, start: np.ndarray, name: str, variances: np.ndarray, tolerance: float
) -> np.ndarray:
    # A prior tighter than any of the papers' would shrink every step until the descent stopped
    # where it began, so such a parameter is measured in a smaller unit.
    units = np.minimum(np.sqrt(variances) / SIGMA_W, 1)

    def scaled(move: np.ndarray) -> tuple[float, np.ndarray]:
        energy, gradient = objective(start + units * move)
        return energy, units * gradient

    move, _ = deque(descent.OPTIMISERS[name](scaled, np.zeros_like(start), tolerance), 1).pop()
    return start + units * move
