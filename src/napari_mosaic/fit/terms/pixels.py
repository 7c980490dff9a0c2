"""Faults that stay with the camera's pixels: a fixed pattern, and hot, dead or stuck ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mosaic.calibration.levels import spread_shots
from napari_mosaic.fit import passes
from napari_mosaic.fit.frames import dark_part, found_model, frames
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import (
    NOTHING,
    Score,
    prior_variance,
    robust_variance,
    strongest,
    threshold,
)
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.term import Term
from napari_mosaic.model.calibration import Calibration

# A pattern below this share of the noise costs more to estimate than to ignore.
_FAINTEST_PATTERN = 0.15
# More frames add nothing to a pixel's mean; and far fewer show that it is hot or dead.
_FRAMES_FOR_PATTERN, _FRAMES_FOR_FAULTS = 400, 32
# A fault is there in every frame: even the least of them shows this share of what the mean does,
# and the mean this share of the most. A spike fails the first, and a glint the second.
_STEADY = 0.25


class Darks(NamedTuple):
    """For each pixel: the mean and the weight of its dark samples, and the extremes of all."""

    mean: np.ndarray
    weight: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    covered: np.ndarray
    variance: float


class Pixels(Term):
    name = "pixels"
    local = True
    after = ("daylight", "beam")

    def expect(self, fit: Fit, other: Calibration) -> Fit:
        held = fit.task.held
        if held.bad_pixels is None and other.bad_pixels is not None and len(other.bad_pixels):
            fit = fit.with_sensor(bad_pixels=other.bad_pixels)
        if held.pattern is None and other.pattern is not None and other.pattern.size:
            fit = fit.with_background(pattern=other.pattern)
        return fit

    def test(self, fit: Fit) -> Score:
        if fit.witness is not None and (fit.model.motion is None or fit.slope_blur):
            return NOTHING  # The passive image has taken in whatever is the same in all frames.
        return strongest(
            _pattern_test(fit), NOTHING if self.name in fit.terms else _bad_pixel_test(fit)
        )

    def improve(self, fit: Fit) -> Fit:
        patterned = fit.model.background.pattern is not None or _pattern_test(fit).significant
        return with_fixed_faults(fit, patterned)

    def review(self, fit: Fit) -> Fit:
        return fit if fit.model.background.pattern is None else self.improve(fit)

    def findings(self, fit: Fit) -> list[str]:
        pattern, bad = fit.model.background.pattern, len(fit.model.sensor.bad_pixels)
        markers, sentences = len(fit.task.levels.markers), []
        if pattern is not None:
            sentences.append(f"A fixed pattern of {pattern.std():.3g} rms came off the counts.")
        if markers and fit.task.acquisition.origins is not None:
            sentences.append(
                f"Pixels of each thumbnail that hold a marker or metadata: {markers:,}."
            )
        if bad:
            sentences.append(f"Hot, dead, missing or marker pixels, filled in: {bad:,}.")
        return sentences


def _pattern_test(fit: Fit) -> Score:
    """Whether a pixel's dark residuals repeat from shot to shot."""
    total, power, _ = fit.inspection.pixels
    # A pattern and a passive image that hardly moves would take each other's place.
    free = fit.task.held.pattern is None and fit.witness is None
    if not free or not (count := np.count_nonzero(power)):
        return NOTHING
    # Differences between neighbours leave out what a wrong beam or daylight would add.
    steps = np.diff(total, axis=0), np.diff(total, axis=1)
    repetition = float(sum(np.vdot(step, step) for step in steps) / 4 / power.sum(dtype=float))
    return (
        Score(count * repetition, count) if repetition > 1 + 2 * _FAINTEST_PATTERN**2 else NOTHING
    )


def _bad_pixel_test(fit: Fit) -> Score:
    """Several shots agree that a hot pixel is wild; one that is stuck or missing has no noise."""
    if fit.task.held.bad_pixels is not None:
        return NOTHING
    (total, power, life), levels = fit.inspection.pixels, fit.task.levels
    limit = threshold(total.size) ** 2
    # A photon counter's dark is all zeros but for a few whole counts, each of many σ.
    count = 12**0.5 * levels.least_sigma / fit.model.sensor.noise.sigma
    hot = power[(power > 2 * limit * max(count**2, 1)) & (total * total > 2 * power)]
    lifeless = (life < -0.99 * passes.LIFELESS * passes.STUCK) & (count < 2)
    lifeless[*fit.model.sensor.bad_pixels.T] = False
    stuck = np.count_nonzero(lifeless)
    return Score(float(hot.sum()) + 4 * limit * stuck, len(hot) + stuck)


def with_fixed_faults(fit: Fit, patterned: bool) -> Fit:
    """The fit with the bad pixels and, if it is `patterned`, the fixed pattern measured afresh."""
    fit = with_bad_pixels(fit, darks := _darks(fit, patterned))
    return (_with_pattern(fit, darks) if patterned else fit).with_term(Pixels.name)


def with_bad_pixels(fit: Fit, darks: Darks | None = None) -> Fit:
    """The fit with the hot, dead, stuck and missing pixels that the frames show."""
    if fit.task.held.bad_pixels is not None:
        return fit
    mean, weight, lowest, highest, covered, variance = darks or _darks(fit, False)
    if fit.witness is not None:
        # The passive image has taken in whatever is the same in all frames.
        mean, lowest, highest = (x + fit.residuals.daylight for x in (mean, lowest, highest))
    (high, texture), (low, rough), (top, _) = map(_above_neighbours, (mean, lowest, highest))
    error = variance / np.maximum(weight, 1e-3)
    usual = np.maximum(robust_variance(high[weight >= np.median(weight)]), error)
    lone = high**2 > threshold(mean.size) ** 2 * np.maximum(usual, texture**2 / 4)
    hot = (high > 0) & (low > _STEADY * high) & (high > _STEADY * top)
    dead = (high < 0) & (top < _STEADY * high) & (high < _STEADY * low)
    # Counts that hardly vary anywhere say nothing of a pixel that never does.
    stuck = (lowest == highest) & (weight > 5)
    stuck &= np.count_nonzero(stuck) < 0.1 * np.count_nonzero(weight > 5)
    # Where no shot leaves a pixel dark: a fault adds as much to the dimmest shot as to the
    # brightest, while a glint follows the light.
    dimmest, brightest = lowest - low, highest - top
    unmoved = (brightest > 2 * dimmest + 3 * variance**0.5) & (top < 1.3 * low)
    unmoved &= low**2 > threshold(mean.size) ** 2 * np.maximum(4 * variance, rough**2)
    wild = (lone & (hot | dead)) | unmoved
    if fit.witness is not None:
        # Daylight has fine detail of its own, and takes in a milder fault at no cost.
        wild &= np.abs(high) > fit.linear.level + 3 * texture
    bad = wild | stuck | (covered & np.isnan(lowest))
    before = fit.model.sensor.bad_pixels
    if fit.witness is not None:
        bad[*before.T] = True
    found = np.argwhere(bad)
    return fit if np.array_equal(found, before) else fit.with_sensor(bad_pixels=found)


def _with_pattern(fit: Fit, darks: Darks) -> Fit:
    """Rows, columns and single pixels, each shrunk by the noise of its own mean."""
    if fit.task.held.pattern is not None:
        return fit
    weight = darks.weight / np.float32(darks.variance)
    weight[*fit.model.sensor.bad_pixels.T] = 0
    rest = darks.mean - np.float32(level := np.average(darks.mean, weights=weight + TINY))
    pattern, variance = np.zeros_like(rest), 0.0
    for axis in (0, 1, ()):
        total = weight.sum(axis, keepdims=True) + TINY
        means = ((rest - pattern) * weight).sum(axis, keepdims=True) / total
        spread = prior_variance(means.ravel(), 1 / total.ravel())
        pattern += means * (spread * total / (spread * total + 1))
        variance += spread
    if variance < _FAINTEST_PATTERN**2 * darks.variance:
        return fit if fit.model.background.pattern is None else fit.with_background(pattern=None)
    free = fit.task.held.offset is None and fit.witness is None
    offset = fit.model.background.offset + float(level) * free
    return fit.with_background(pattern=pattern, offset=offset)


def _above_neighbours(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel less the median of its four neighbours, and the gap between their middle two."""
    image = np.where(np.isnan(image), np.float32(0), image)
    padded = np.pad(image, 1, "reflect")
    pairs = (padded[:-2, 1:-1], padded[2:, 1:-1]), (padded[1:-1, :-2], padded[1:-1, 2:])
    first = np.maximum(*(np.minimum(*pair) for pair in pairs))
    second = np.minimum(*(np.maximum(*pair) for pair in pairs))
    return image - (first + second) / 2, np.abs(first - second)


def _darks(fit: Fit, patterned: bool) -> Darks:
    acquisition, model = fit.task.acquisition, found_model(fit)
    model = replace(model, background=replace(model.background, pattern=fit.task.pattern))
    sums, squares, weights = np.zeros((3, *acquisition.shape), np.float32)
    lowest, highest = np.full((2, *acquisition.shape), np.nan, np.float32)
    covered, shots = np.zeros(acquisition.shape, bool), np.flatnonzero(fit.used)
    if acquisition.origins is None:
        shots = shots[
            spread_shots(len(shots), _FRAMES_FOR_PATTERN if patterned else _FRAMES_FOR_FAULTS)
        ]
    for frame in frames(fit, model, shots):
        window, (residual, weight, _) = frame.window, dark_part(fit, frame)
        np.fmin(lowest[window], frame.counts, out=lowest[window])
        np.fmax(highest[window], frame.counts, out=highest[window])
        covered[window] = True
        weights[window] += weight
        weight *= residual
        sums[window] += weight
        squares[window] += weight * residual
    mean, often = sums / (weights + TINY), weights > 2
    # A pattern passes for noise within one frame, but not from frame to frame.
    scatter = ((squares - mean * sums) / np.maximum(weights - 1, 1))[often]
    variance = fit.model.sensor.noise.sigma**2
    if scatter.any():
        variance = min(
            variance, float(scatter[scatter <= 5 * np.median(scatter[scatter > 0])].mean())
        )
    return Darks(mean, weights, lowest, highest, covered, variance)
