"""From an acquisition to a problem whose geometry the frames bear out."""

from dataclasses import replace

import numpy as np

from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.calibration.levels import Levels, block_means, first_look, signal
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.ranks import median
from napari_mosaic.model.settings import Settings
from napari_mosaic.solver.effects.drift import update_drift
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.problem import Problem

_SMALLEST_RADIUS = 0.5
# A frame whose background is off by seven times this share of the scene would wreck the fit.
_BLANK = 0.02


def set_up(
    acquisition: Acquisition, settings: Settings, calibration: Calibration, start: Domes | None
) -> tuple[Problem, Linearised]:
    """The problem and its first fit. The frames are surveyed only if the given domes fit badly."""
    _check_edits(acquisition, settings, start)
    held = calibration.checked(acquisition)
    held = replace(
        held,
        sigma_c=acquisition.sigma_c if held.sigma_c is None else held.sigma_c,
        sigma_w=acquisition.sigma_w if held.sigma_w is None else held.sigma_w,
    )
    levels = first_look(acquisition)
    centers = acquisition.centers if held.centers is None else held.centers
    radii = acquisition.radius if held.radii is None else held.radii
    radii = None if radii is None else np.full(len(acquisition), radii)
    faint = False
    if centers is not None and radii is not None and _in_view(acquisition, centers, radii):
        problem = Problem(acquisition, levels, Geometry(centers, radii), held, settings, start)
        fit = _first_fit(problem)
        fits, faint = _judge(problem, fit, levels)
        if fits:
            return problem, fit
        del problem, fit

    from napari_mosaic.calibration.locate import locate

    geometry = replace(locate(acquisition, levels, centers, radii, faint), surveyed=True)
    if geometry.measured:
        held = replace(held, centers=None)
    if geometry.radii is not radii:
        held = replace(held, radii=None)
    problem = Problem(acquisition, levels, geometry, held, settings, start)
    return problem, _first_fit(problem)


def _first_fit(problem: Problem) -> Linearised:
    fit = problem.linearised()
    return problem.linearised() if update_drift(problem, fit, _BLANK, singly=True) else fit


def _check_edits(acquisition: Acquisition, settings: Settings, start: Domes | None) -> None:
    count = len(acquisition)
    for shot in (*settings.exclude, *settings.include, *(move[0] for move in settings.moved)):
        if not 0 <= shot < count:
            raise acquisition.refusal(f"there is no shot {shot}: they run from 0 to {count - 1}")
    if count - len(set(settings.exclude)) < min(count, 1):
        raise acquisition.refusal("every shot is excluded")
    if start is not None and len(start) != count:
        raise acquisition.refusal(f"the start has {len(start)} domes for {count} shots")


def _in_view(acquisition: Acquisition, centers: np.ndarray, radii: np.ndarray) -> bool:
    """Whether most of these domes would fall on their frames, at a size that could be a spot."""
    places, reach = centers - acquisition.corners, 2 * radii[:, None]
    inside = ((places > -reach) & (places < reach + acquisition.frame_shape)).all(1)
    sized = radii.min() >= _SMALLEST_RADIUS and radii.max() <= max(acquisition.shape)
    return bool(sized and inside.mean() > 0.5)


def _judge(problem: Problem, fit: Linearised, levels: Levels) -> tuple[bool, bool]:
    """Whether the domes fit the frames closely enough to start from; and if there is some light."""
    cells, used = problem.cells, problem.used
    rows, cols = cells.distances(problem.domes)
    squares = (rows[:, :, None] ** 2 + cols[:, None] ** 2).reshape(fit.light.shape)
    matched = cells.count * fit.light
    seen, expected = matched * fit.values, matched * fit.light
    seen_sum, expected_sum = seen.sum(1), expected.sum(1) + 1e-20
    strength = seen_sum / np.sqrt(expected_sum)
    lit = used & (strength > max(5, 0.2 * median(strength[used])))
    excess = (fit.misfits - 1.5 * fit.free.sum(1) - 30) / (fit.signals + 1)
    agree = median(excess[used]) < 0.08
    some_light = bool(agree and strength[used].sum() > 3 * used.sum() ** 0.5 + 0.5 * used.sum())
    if not (lit.any() and agree) or excess[lit].max() > 0.5:
        return False, some_light
    # Windows that are too narrow do not overlap, so a wrong width needs a test of its own.
    spread = np.einsum("kn,kn->k", seen, squares)[lit] / seen_sum[lit]
    planned = np.einsum("kn,kn->k", expected, squares)[lit] / expected_sum[lit]
    if not 0.7 < median(spread / (planned + 1e-20)) < 1.25:
        return False, some_light
    astray = any(_lit_elsewhere(problem, k, levels) for k in np.flatnonzero(used & ~lit).tolist())
    return not astray, some_light


def _lit_elsewhere(problem: Problem, k: int, levels: Levels) -> bool:
    """Whether a shot that is dark where its dome should be has a spot outside its window."""
    acquisition, box = problem.acquisition, problem.windows.boxes[k]
    if box[2:].prod() > 0.4 * np.prod(acquisition.frame_shape):
        return False
    frame = signal(acquisition, k, levels.offset)
    top, left = box[:2] - acquisition.corners[k]
    frame[top : top + box[2], left : left + box[3]] = 0
    size = int(np.clip(1.5 * problem.theta[k, 2], 1, min(frame.shape) // 2))
    blocks = block_means(frame, size)
    return bool((blocks.max() - max(median(blocks.ravel()), 0)) * size > 6 * levels.sigma)
