"""A background that changes from frame to frame, as with ambient light or a blank frame."""

from dataclasses import replace

import numpy as np

from napari_mosaic.model.ranks import median
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.problem import Problem

_DIM = 0.06
_FEWEST_CELLS = 12
_SIGNIFICANT = 7.0


def update_drift(
    problem: Problem, fit: Linearised, slack: float = 0.001, singly: bool = False
) -> bool:
    """Give shots their own offsets, if their dim parts differ by over `slack` times the scene.

    A smooth fixed pattern looks like drift, so until that is off, only frames that stand out
    `singly` may be mended.
    """
    cells = problem.cells
    dim = (cells.count > 0) & (fit.light <= _DIM * problem.theta[:, 3:].astype(np.float32))
    weight = cells.count * dim
    total = weight.sum(1)
    telling = dim.sum(1) >= _FEWEST_CELLS
    if telling.sum() < 3:
        return False
    rest = fit.values - fit.light * fit.scene
    # The wings of a spot are known only roughly, and a median is a little noisier than a mean.
    errors = np.hypot(1.4 * problem.law.sigma / np.sqrt(total + 1e-9), slack * fit.level)
    if not _scattered(
        np.einsum("kn,kn->k", weight, rest) / (total + 1e-9), errors, telling, singly
    ).any():
        return False
    levels = np.zeros(len(total))
    levels[telling] = np.nanmedian(
        np.where(dim, rest / np.maximum(cells.dark, 0.5), np.nan)[telling], 1
    )
    drifting = _scattered(levels, errors, telling, singly)
    if not drifting.any():
        return False
    middle = median(levels[telling])
    change = np.where(drifting, levels - middle, 0) * problem.sensor.unit
    problem.sensor = replace(problem.sensor, drift=problem.sensor.drift + change)
    problem.offset += float(middle) if problem.held.offset is None else 0.0
    problem.recut()
    return True


def _scattered(
    levels: np.ndarray, errors: np.ndarray, telling: np.ndarray, singly: bool
) -> np.ndarray:
    """The shots that need their own offset: all if most do, and otherwise the plain exceptions."""
    scores = np.abs(levels - median(levels[telling])) / errors
    usual = median(scores[telling])
    return telling & ((usual > 2.5 and not singly) | (scores > _SIGNIFICANT * max(usual, 1)))
