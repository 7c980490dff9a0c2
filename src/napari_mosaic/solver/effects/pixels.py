"""Faults of single pixels: fixed pattern, hot, dead and missing pixels, and passing spikes."""

from dataclasses import replace

import numpy as np

from napari_mosaic.calibration.levels import less_offset
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.passes import STILL, WILD
from napari_mosaic.solver.problem import Problem

_HOT = 6.5
_LEAST_SPIKE = 0.12
# A pattern below this share of the noise costs more to estimate than to ignore.
_FAINTEST_PATTERN = 0.15
# The most light, in σ or as a share of the peak, under which a sample counts as dark.
_DARK_SIGNAL, _DARK_LIGHT = 1.0, 0.1
# More than a few hundred frames add nothing to a pixel's mean.
_ENOUGH_FRAMES = 400


def suspected(problem: Problem, detail: Detail) -> bool:
    """Whether anything in the residuals might stay with a pixel from shot to shot."""
    totals, repetition, stillness = detail.inspection
    return bool(
        totals.wild[detail.used].any()
        or problem.windows.saturated
        # Shots that hardly overlap leave too few residuals to go by.
        or totals.samples.sum() < 0.7 * problem.windows.boxes[:, 2:].prod(1).sum()
        or repetition > 1.05 + 10 / np.sqrt(detail.maps[0].size)
        or stillness < -5.5 * STILL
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
    mean, count, scatter, extremes, missing = _dark_statistics(problem, detail)
    seen = count > 0
    if not seen.any():
        return False
    level = np.median(mean[seen])
    mean = np.where(seen, mean - level, 0)
    noisy = scatter[count > 3]
    if noisy.any():
        # A pattern passes for noise within one frame, but not from frame to frame.
        usual = noisy[noisy <= 5 * np.median(noisy[noisy > 0])]
        sigma = min(sigma, float(np.sqrt(usual.mean())))
    # A pixel that a spike once hit has a wild mean, but a wild scatter too.
    error = np.where(scatter > 4 * sigma**2, scatter, sigma**2) / np.maximum(count, 1e-6)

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
    # A very hot pixel spoils the image, and with it the scatter. Unlike a glint, it is about as
    # high in every shot.
    lowest, highest = extremes - level - stripes
    hot |= (count > 2) & (lowest > np.maximum(_HOT * np.sqrt(spread + sigma**2), 0.2 * highest))
    # Counts that hardly vary anywhere say nothing of a pixel that never does.
    stuck = (count > 5) & (scatter == 0) & (np.count_nonzero(noisy == 0) < 0.1 * noisy.size)

    before = len(problem.bad_pixels) or problem.pattern.size
    if held.bad_pixels is None:
        problem.bad_pixels = np.argwhere(hot | stuck | missing)
    if held.pattern is None:
        problem.pattern = np.empty((0, 0))
        if stripes.var() + spread > (_FAINTEST_PATTERN * sigma) ** 2:
            pattern = stripes + _shrunk(np.where(hot, 0, rest), error, spread)
            problem.pattern = (pattern * problem.sensor.unit).astype(np.float32)
            problem.offset = float(level) if held.offset is None else 0.0
    if not (before or len(problem.bad_pixels) or problem.pattern.size):
        return False
    problem.update_background()
    problem.recut()
    return True


def _spread(values: np.ndarray, error: np.ndarray) -> float:
    """The variance that `values` have beyond their `error`; 0 if it could be chance."""
    best = error <= np.median(error)
    values, error = values[best], error[best]
    excess = float(np.median(values**2) / 0.455 - error.mean())
    return excess if excess > 10 * error.mean() / np.sqrt(values.size) else 0.0


def _shrunk(values: np.ndarray, error: np.ndarray, spread: float) -> np.ndarray:
    return values * spread / (spread + error)


def _dark_statistics(problem: Problem, detail: Detail) -> tuple[np.ndarray, ...]:
    """For each pixel: the mean, count and variance of its dark samples, the lowest and highest
    of all its samples, and whether it never has a value.
    """
    acquisition, sensor, windows = problem.acquisition, problem.sensor, problem.windows
    sums, squares, counts = np.zeros((3, *acquisition.shape), np.float32)
    lowest, highest = np.full((2, *acquisition.shape), np.nan, np.float32)
    covered = np.zeros(acquisition.shape, bool)
    brightest = min(max(_DARK_SIGNAL / problem.contrast, 0.01), _DARK_LIGHT)
    down, across = detail.factors
    step = 1 if acquisition.origins is not None else 1 + len(acquisition) // _ENOUGH_FRAMES
    dark_frame = np.zeros(acquisition.shape, np.float32)
    if acquisition.dark is not None:
        dark_frame[:] = np.where(np.isinf(acquisition.dark), np.nan, acquisition.dark / sensor.unit)
    sample = np.empty(acquisition.shape, np.float32)
    for k in np.flatnonzero(detail.used)[::step].tolist():
        inside, field = acquisition.overlap(k)
        window, frame = windows.field_slices(k), sample[field]
        less_offset(acquisition.frame(k)[inside], sensor.offset, frame)
        frame /= np.float32(sensor.unit)
        frame[np.isinf(frame)] = np.nan
        np.fmin(lowest[field], frame, out=lowest[field])
        np.fmax(highest[field], frame, out=highest[field])
        covered[field] = True
        frame -= dark_frame[field] + np.float32(sensor.drift[k] / sensor.unit)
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
    return (
        mean,
        counts,
        scatter,
        np.array([lowest, highest]) - dark_frame,
        covered & np.isnan(lowest),
    )


def find_spikes(problem: Problem, detail: Detail) -> bool:
    """Mask lone wild samples, such as cosmic rays; say whether there were any."""
    if not detail.inspection.totals.wild[detail.used].any():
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
    # On a glint, the least error in a dome is many σ; a spike is large beside the signal too.
    down, across = detail.factors
    light = np.einsum("nr,nr->n", down[shots, rows], across[shots, :, cols])
    weight, back = detail.maps[:, *places.T]
    signal = light * back / (weight + 1e-20)
    lone &= size * detail.law.variance(signal) > (_LEAST_SPIKE * signal) ** 2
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
