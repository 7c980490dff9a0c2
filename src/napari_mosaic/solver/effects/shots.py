"""Faults of whole shots: pulse jitter, misfires, and shots that disagree with their neighbours."""

import numpy as np

from napari_mosaic.model.ranks import median, quantile
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.problem import Problem

_PLAIN_MISFIRE, _MISFIRE, _WEAK = 0.15, 0.35, 0.65
_SIGNIFICANT = 6.5
# Noise seldom gives a squared surprise above the first, and never sums the excess to the second.
_RARE, _PEAKS = 10.0, 40.0
_FEWEST_CELLS = 10
# Shots closer than this many radii can be blamed for each other's faults.
_NEIGHBOURHOOD = 4.5


def gains_jitter(fit: Linearised, used: np.ndarray) -> bool:
    """Whether the shots would rather have gains of their own."""
    squares = np.minimum(fit.score[used, 3] ** 2 / (fit.blocks[used, 3, 3] + 1e-9), 16)
    return bool(squares.mean() > 1 + 4 * np.sqrt(2 / len(squares)))


def flag_misfires(problem: Problem, plain_only: bool = False) -> bool:
    """Flag the shots whose gain is far below the others'; say whether there are new ones.

    The plain ones should go early: a dome with no light to hold it wanders off in search of some.
    """
    gains, spread = problem.theta[:, 3], problem.prior.spreads[2]
    typical = median(gains[problem.used]) + 1e-9
    short = 1 - gains / typical
    unmetered = problem.prior.nominal[:, 3] / typical - gains / typical
    weak = (short > 1 - _MISFIRE) | (
        (short > 1 - _WEAK) & (unmetered > 5 * spread) & (unmetered > 0.3)
    )
    new = (short > 1 - _PLAIN_MISFIRE if plain_only else weak) & (problem.flags == "")
    problem.flags[new] = "misfire"
    problem.theta[new, :3] = problem.prior.nominal[new, :3]
    return bool(new.any())


def flag_outliers(problem: Problem, fit: Linearised) -> bool:
    """Flag each shot that is the worst around; say whether any was.

    A fault in one shot spoils the image, and so its neighbours' residuals too. But leaving out the
    guilty shot lowers the misfit more than leaving out any of them.
    """
    surprises, telling = fit.surprises()
    relief, cells = surprises.sum(1, dtype=float), telling.sum(1)
    tested = problem.used & (cells >= _FEWEST_CELLS)
    if tested.sum() < 5:
        return False
    cells = np.maximum(cells, 1)
    typical = max(median((relief / cells)[tested]), 1.0)
    # The cube root of χ² is nearly normal.
    scores = (np.cbrt(relief / cells / typical) - 1) * np.sqrt(4.5 * cells)
    scatter = max(1.48 * float(median(np.abs(scores - median(scores[tested]))[tested])), 1.0)
    # A small, bright fault hardly moves the sum over a whole window.
    peaks = np.maximum(surprises / typical - _RARE, 0).sum(1)
    spotted = peaks > _PEAKS + 5 * quantile(peaks[tested], 0.8)
    suspects = np.flatnonzero(tested & (spotted | (scores > _SIGNIFICANT * scatter)))
    suspects = suspects[np.argsort((typical * cells - relief)[suspects])]
    centers, radii = problem.theta[suspects, :2], problem.theta[suspects, 2]
    found = False
    for n, shot in enumerate(suspects):
        worse_near = np.linalg.norm(centers[:n] - centers[n], axis=1) < _NEIGHBOURHOOD * radii[n]
        if not worse_near.any() and problem.flags[shot] == "":
            problem.flags[shot], found = "outlier", True
            if not problem.used[shot] and problem.geometry.regular:
                # Its fit was dragged by the fault, so the plan says more.
                problem.theta[shot] = problem.prior.nominal[shot]
    return found
