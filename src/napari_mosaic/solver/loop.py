"""The one alternating loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from napari_mosaic.model.fused import Fused
from napari_mosaic.restoration import Progress, Round
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.problem import Problem

NO_IMAGE = np.empty((0, 0), np.float32)


class DomeStep(Protocol):
    problem: Problem
    energy_name: str

    @property
    def detail(self) -> Detail:
        """The maps W and B for the present domes."""

    def energy(self, image: np.ndarray) -> float:
        """What this step descends."""

    def advance(self, image: np.ndarray) -> bool:
        """Move the domes; False if the stopping rule says that they are final."""


def alternate(
    dome_step: DomeStep, image_step: Callable[[Fused], np.ndarray] | None
) -> Iterator[Round]:
    """Yield the start and each round. A dome step that needs no image can go without."""
    problem = dome_step.problem
    last = problem.domes
    while True:
        image = NO_IMAGE if image_step is None else image_step(dome_step.detail.fused())
        domes, truth = problem.domes, problem.acquisition.truth
        progress = Progress(dome_step.energy(image), dome_step.energy_name, domes.distance(last))
        if truth is not None:
            # A shot that is left out, such as a misfire, has no fitted dome to be wrong.
            error = domes.distance(truth.domes, problem.used)
            psnr = truth.psnr(image) if image.size else None
            progress = replace(progress, dome_error=error, psnr=psnr)
        yield Round(image, domes, progress)
        if not dome_step.advance(image):
            return
        last = domes
