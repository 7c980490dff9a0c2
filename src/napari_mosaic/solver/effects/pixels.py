"""Faults of single pixels: fixed pattern, hot, dead and missing pixels, and passing spikes."""

from dataclasses import replace

import numpy as np

from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.passes import STILL, WILD
from napari_mosaic.solver.problem import Problem

_HOT = 6.5
# A pattern below this share of the noise costs more to estimate than to ignore.
_FAINTEST_PATTERN = 0.15
# The most light, in σ or as a share of the peak, under which a sample counts as dark.
_DARK_SIGNAL, _DARK_LIGHT = 1.0, 0.1
# More than a few hundred frames add nothing to a pixel's mean.
_ENOUGH_FRAMES = 400


def suspected(problem: Problem, detail: Detail) -> bool:
    """Whether anything in the residuals stays with a pixel from shot to shot."""
    totals, (dark_sums, stillness) = detail.inspection
    used, windows = detail.used, problem.windows
    # Independent residuals add in power, and repeated ones in amplitude.
    repeats = np.einsum("ij,ij->", dark_sums, dark_sums) / (totals.dark_power[used].sum() + 1e-9)
    return bool(
        totals.wild[used].any()
        or windows.saturated
        or repeats > 1.05 + 10 / np.sqrt(dark_sums.size)
        or stillness.min() < -5.5 * STILL
        or (detail.maps[0].min() == 0 and _has_gaps(problem))
    )


def _has_gaps(problem: Problem) -> bool:
    windows = problem.windows
    return bool(
        np.count_nonzero(windows.values == windows.values) < windows.boxes[:, 2:].prod(1).sum()
    )


def find_fixed_faults(problem: Problem, detail: Detail) -> bool:
    """Measure each pixel where the laser is not; say whether the background changed."""
    held, sigma = problem.held, problem.law.sigma
    mean, count, scatter, missing = _dark_statistics(problem, detail)
    error = sigma**2 / np.maximum(count, 1e-6)
    seen = count > 0
    if not seen.any():
        return False
    mean = np.where(seen, mean - np.median(mean[seen]), 0)
    noisy = scatter[count > 3]
    if noisy.size:
        # A pattern passes for noise within one frame, but not from frame to frame.
        sigma = min(
            sigma, float(np.sqrt(np.mean(noisy[noisy <= 5 * np.median(noisy) + 1e-3]))) or sigma
        )
        error = sigma**2 / np.maximum(count, 1e-6)

    # Rows and columns have many pixels to go by, so they are taken off first.
    tame = np.where(seen, np.clip(mean, *np.quantile(mean[seen], [0.005, 0.995])), 0)
    stripes = np.zeros_like(mean)
    for axis in (0, 1):
        weight = (1 / error).sum(axis, keepdims=True)
        average = ((tame - stripes) / error).sum(axis, keepdims=True) / weight
        stripes += _shrunk(average, 1 / weight, _spread(average, 1 / weight))
    rest = mean - stripes
    spread = _spread(rest[seen], error[seen])
    hot = seen & (rest**2 > _HOT**2 * (spread + error))
    # Counts that hardly vary anywhere say nothing of a pixel that never does.
    stuck = (count > 5) & (scatter == 0) & (np.count_nonzero(noisy == 0) < 0.1 * noisy.size)

    changed = False
    if held.bad_pixels is None and (hot | stuck | missing).any():
        problem.bad_pixels, changed = np.argwhere(hot | stuck | missing), True
    if held.pattern is None and stripes.var() + spread > (_FAINTEST_PATTERN * sigma) ** 2:
        pattern = stripes + _shrunk(np.where(hot, 0, rest), error, spread)
        problem.pattern, changed = (pattern * problem.sensor.unit).astype(np.float32), True
    if changed:
        problem.update_background()
        problem.recut()
    return changed


def _spread(values: np.ndarray, error: np.ndarray) -> float:
    """The variance that `values` have beyond their `error`; 0 if it could be chance."""
    best = error <= np.median(error)
    values, error = values[best], error[best]
    excess = float(np.median(values**2) / 0.455 - error.mean())
    return excess if excess > 10 * error.mean() / np.sqrt(values.size) else 0.0


def _shrunk(values: np.ndarray, error: np.ndarray, spread: float) -> np.ndarray:
    return values * spread / (spread + error)


def _dark_statistics(problem: Problem, detail: Detail) -> tuple[np.ndarray, ...]:
    """For each pixel, the mean, count and variance of its dark samples, and if it never has a value."""
    acquisition, sensor, windows = problem.acquisition, problem.sensor, problem.windows
    sums, squares, counts = np.zeros((3, *acquisition.shape), np.float32)
    lowest, highest = np.full((2, *acquisition.shape), np.nan, np.float32)
    covered = np.zeros(acquisition.shape, bool)
    brightest = min(max(_DARK_SIGNAL / problem.contrast, 0.01), _DARK_LIGHT)
    down, across = detail.factors
    step = 1 if acquisition.origins is not None else 1 + len(acquisition) // _ENOUGH_FRAMES
    sample = np.empty(acquisition.shape, np.float32)
    for k in np.flatnonzero(detail.used)[::step]:
        inside, field = acquisition.overlap(k)
        window, frame = windows.field_slices(k), sample[field]
        frame[:] = (acquisition.frame(k)[inside] - np.float64(sensor.offset)) / sensor.unit
        frame[np.isinf(frame)] = np.nan
        np.fmin(lowest[field], frame, out=lowest[field])
        np.fmax(highest[field], frame, out=highest[field])
        covered[field] = True
        if sensor.background is not None:
            frame -= sensor.background[field] / np.float32(sensor.unit)
        light = down[k, : windows.boxes[k, 2]] @ across[k, :, : windows.boxes[k, 3]]
        sample[window] -= np.where(light < brightest, light * detail.steady[window], np.nan)
        dark = frame == frame
        frame[~dark] = 0
        sums[field] += frame
        squares[field] += frame * frame
        counts[field] += dark
    mean = sums / np.maximum(counts, 1)
    scatter = np.maximum(squares - mean * sums, 1e-6) / np.maximum(counts - 1, 1)
    scatter[lowest == highest] = 0
    return mean, counts, scatter, covered & np.isnan(lowest)


def find_spikes(problem: Problem, detail: Detail) -> bool:
    """Mask lone wild samples, such as cosmic rays; say whether there were any."""
    if not detail.inspection[0].wild[detail.used].any():
        return False
    surprises = detail.surprises()
    shots, rows, cols = np.nonzero((surprises > 0.7 * WILD) & detail.used[:, None, None])
    size = surprises[shots, rows, cols]
    height, width = surprises.shape[1:]
    around = [
        surprises[shots, (rows + down) % height, (cols + right) % width]
        for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0))
    ]
    # A patch of wild samples is the shot's fault, and is for the outlier test to find.
    lone = np.sort(around, axis=0)[2] < np.maximum(0.1 * size, 6)
    places = np.column_stack([rows, cols]) + problem.windows.boxes[shots, :2]
    # A spike also upsets the other shots of its pixel, but less.
    order = np.argsort(-size)
    guilty = order[np.unique(places[order] @ (problem.windows.shape[1], 1), return_index=True)[1]]
    guilty = guilty[lone[guilty]]
    if not len(guilty):
        return False
    in_frame = places + np.rint(problem.shifts[shots]).astype(int)
    spikes = np.vstack([problem.sensor.spikes, np.column_stack([shots, in_frame])[guilty]])
    problem.sensor = replace(problem.sensor, spikes=spikes)
    problem.recut()
    return True
