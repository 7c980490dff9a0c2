"""The modulation of one group of a bar chart.

The bars' direction and period are those of a peak of the area's spectrum. The area is then cut
into stripes of half a period, and the bars are the longest run of stripes that go up and down in
turn. So the area may be drawn loosely: the ground around the bars is not counted.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from napari_mosaic.analysis.measuring.patch import Patch, bin_means, unit_step
from napari_mosaic.analysis.measuring.profiles import Profile, measure_profile
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration

_PEAKS = 5
# Four steps enclose three whole stripes, the fewest that are a pattern.
_LEAST_STEPS = 4
# In errors. A single step needs little; the pattern is picked from thousands, so it needs more.
_STEP_EVIDENCE, _PATTERN_EVIDENCE = 1.5, 5.0
# A stripe's middle, in periods to each side: averaging a sine over it loses 1%.
_MIDDLE = 1 / 24
_UNRESOLVED = (
    "No bars stand out of the noise here: they are not resolved, or the area does not hold one "
    "group of them"
)


@dataclass(frozen=True, eq=False)
class Bars:
    """What `measure_bars` gives.

    Attributes
    ----------
    modulation, modulation_error
        (bright - dark) / (bright + dark), between the middles of the bars and of the gaps, and
        one standard deviation of its error.
    period, direction
        Of a bar and a gap together, in pixels, and the unit (row, col) step across the bars.
    stripes
        The middles of the bars and gaps that were used, on the axis of `profile`.
    profile
        The counts across the bars.
    """

    modulation: float
    modulation_error: float
    period: float
    direction: np.ndarray
    stripes: np.ndarray
    profile: Profile


@dataclass(frozen=True, eq=False)
class _Pattern:
    """`phase` counts half periods from a bright stripe; `stripes` are whole values of it."""

    angle: float
    period: float
    phase: np.ndarray
    beside: np.ndarray
    stripes: np.ndarray
    evidence: float


def measure_bars(result: Restoration, region: ArrayLike) -> Bars:
    """Find one group of equal bars in an area of `result.unsmoothed`, and measure it.

    Parameters
    ----------
    result
        A restoration.
    region
        A boolean mask of the image's shape, around three or more bars at any angle.

    Returns
    -------
    Bars
        The modulation, which has no unit, and the period in pixels.

    Raises
    ------
    MosaicError
        If no bars stand out of the noise.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_mosaic as nm
    >>> scene = np.tile(np.repeat([0.2, 0.6], 4), (64, 8))
    >>> result = nm.restore(nm.simulate(scene, radius=8, sigma=0.02, seed=0), "tv")
    >>> area = nm.Mark("bars", "bars", "rectangle", [(16, 16), (48, 48)]).mask(scene.shape)
    >>> bars = nm.measure_bars(result, area)
    >>> round(bars.modulation, 1), round(bars.period)
    (0.5, 8)
    """
    patch = Patch(result, region)
    pattern, enough = None, 0.0
    for height, frequency in _peaks(patch):
        # A peak half as high as one that has shown bars is only a side lobe of it.
        other = _pattern(patch, frequency) if height > enough / 2 else None
        if other and (pattern is None or other.evidence > pattern.evidence):
            pattern, enough = other, max(height, enough)
    if pattern is None:
        raise MosaicError(_UNRESOLVED)
    stripe, middle = _middles(pattern.phase, pattern.period, pattern.beside)
    middle &= np.isin(stripe, pattern.stripes)
    bright, dark = (part / part.sum() for part in (middle & (stripe % 2 == k) for k in (0, 1)))
    high, low = bright @ patch.values, dark @ patch.values
    gradient = 2 * (low * bright - high * dark) / (high + low) ** 2
    error, of_difference = patch.error(np.stack([gradient, bright - dark]))
    if min(high - low, high + low) < _PATTERN_EVIDENCE * of_difference:
        raise MosaicError(_UNRESOLVED)
    across, along = unit_step(pattern.angle), unit_step(pattern.angle + np.pi / 2)
    position, points = (
        pattern.phase[pattern.beside] * pattern.period / 2,
        patch.points[pattern.beside],
    )
    sideways = points @ along
    start = patch.center + (points @ across).min() * across + sideways.mean() * along
    line = [start, start + np.ptp(position) * across]
    return Bars(
        float((high - low) / (high + low)),
        float(error),
        pattern.period,
        across,
        pattern.stripes * pattern.period / 2 - position.min(),
        measure_profile(result, line, np.ptp(sideways) + 1),
    )


def _peaks(patch: Patch) -> Iterator[tuple[float, np.ndarray]]:
    """The highest peaks, and their (row, col) frequencies, of nearly two periods or more."""
    size = [fft.next_fast_len(side * (4 if side < 128 else 2)) for side in patch.mask.shape]
    power = np.abs(fft.rfft2(patch.image(patch.values - patch.values.mean()), size))
    down, across = np.meshgrid(fft.fftfreq(size[0]), fft.rfftfreq(size[1]), indexing="ij")
    periods = np.hypot(down * patch.mask.shape[0], across * patch.mask.shape[1])
    peaks = (power == ndimage.maximum_filter(power, 3, mode=("wrap", "nearest"))) & (periods > 1.7)
    # The spectrum's first column holds each frequency twice.
    peaks[size[0] // 2 + 1 :, 0] = False
    for peak in np.argsort(-power[peaks])[:_PEAKS]:
        frequency = np.array([down[peaks][peak], across[peaks][peak]])
        yield power[peaks][peak], frequency
        # Near the sampling limit a peak merges with its mirror image, which displaces it.
        if np.abs(frequency).max() > 0.4:
            yield power[peaks][peak], np.where(np.abs(frequency) > 0.4, 0.5, 0.0)


def _pattern(patch: Patch, frequency: np.ndarray) -> _Pattern | None:
    """The bars near a frequency. The first pass finds them, and the second fits them alone."""
    fitted, pattern = np.ones(len(patch.values), bool), None
    for _ in range(2):
        frequency, offset = _fit_wave(patch.points[fitted], patch.values[fitted], frequency)
        if not frequency.any():
            return None
        angle, period = float(np.arctan2(*frequency)), float(1 / np.hypot(*frequency))
        phase = 2 * patch.points @ frequency - offset / np.pi
        wave = (patch.values - patch.values[fitted].mean()) * np.cos(np.pi * phase)
        across = fitted if pattern is None else np.isin(np.rint(phase), pattern.stripes)
        beside = _beside_bars(patch.along(angle + np.pi / 2), wave, across)
        stripes, evidence = _alternating(patch, *_middles(phase, period, beside))
        if not len(stripes):
            return None
        pattern = _Pattern(angle, period, phase, beside, stripes, evidence)
        fitted = beside & (phase > stripes[0] - 0.75) & (phase < stripes[-1] + 0.75)
    return pattern


def _fit_wave(
    points: np.ndarray, values: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """The frequency and phase of the sine that fits best, on a constant level."""
    values = values - values.mean()

    wave = 2 * np.mean(values * np.exp(2j * np.pi * points @ start))
    # Bars of one pixel are at the sampling limit, where a sine's frequency and size trade freely.
    if np.abs(start).max() == 0.5:
        return start, float(np.angle(wave))
    # Gauss-Newton, from a start that is already within a small part of the peak's width.
    frequency, a, b = start, wave.real, wave.imag
    for _ in range(4):
        turn = 2 * np.pi * points @ frequency
        cos, sin = np.cos(turn), np.sin(turn)
        columns = np.array([*(2 * np.pi * (b * cos - a * sin) * points.T), cos, sin, 0 * cos + 1])
        normal = np.einsum("in,jn->ij", columns, columns)
        *step, a, b, _ = np.linalg.lstsq(normal, columns @ values)[0]
        frequency = frequency + np.clip(step, -0.02, 0.02)
    return frequency, float(np.arctan2(b, a))


def _beside_bars(position: np.ndarray, wave: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The pixels along the bars' length, short of their blurred ends."""
    line = np.rint(position - position.min()).astype(int)
    strength = np.bincount(line[across], wave[across], line.max() + 1)
    count = np.bincount(line[across], minlength=line.max() + 1)
    # The stretch that most exceeds half of its own mean strength.
    first, last = 0, len(count)
    for _ in range(3):
        typical = strength[first:last].sum() / max(count[first:last].sum(), 1)
        gain = np.r_[0, np.cumsum(strength - count * typical / 2)]
        last = int((gain - np.minimum.accumulate(gain)).argmax())
        first = int(gain[: last + 1].argmin())
    trim = (last - first) // 8
    return (line >= first + trim * (first > 0)) & (line < last - trim * (last < len(count)))


def _middles(phase: np.ndarray, period: float, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's stripe, and whether it is one of those nearest to that stripe's middle."""
    stripe = np.rint(phase).astype(int)
    off = np.abs(phase - stripe) * period / 2
    nearest = np.full(np.ptp(stripe) + 1, np.inf)
    np.minimum.at(nearest, stripe[among] - stripe.min(), off[among])
    # A bar of an even width has two middle pixels, which a slight error of phase must not part.
    limit = np.maximum(np.where(nearest > 0.25, 0.7, nearest + 0.1), _MIDDLE * period)
    return stripe, among & (off <= limit[stripe - stripe.min()])


def _alternating(patch: Patch, stripe: np.ndarray, middle: np.ndarray) -> tuple[np.ndarray, float]:
    """The stripes inside the longest run of steps up and down, and how many errors high they are.

    The run's two ends are left out: they are the ground, or bars that the area cuts.
    """
    none = np.zeros(0, int), 0.0
    if not middle.any():
        return none
    first = stripe[middle].min()
    bins = stripe[middle] - first
    levels = bin_means(bins, patch.values[middle])
    variances = bin_means(bins, patch.white[middle]) / np.maximum(np.bincount(bins), 1)
    steps = np.diff(levels) * np.where((first + np.arange(len(levels) - 1)) % 2, 1, -1)
    clear = steps > _STEP_EVIDENCE * np.sqrt(variances[1:] + variances[:-1])
    if not clear.any():
        return none
    runs, _ = ndimage.label(clear & (steps > np.median(steps[clear]) / 3))
    run = np.flatnonzero(runs == np.bincount(runs)[1:].argmax() + 1)
    if len(run) < _LEAST_STEPS:
        return none
    inner = run[1:]
    signs = np.where((first + inner) % 2, -1.0, 1.0)
    signs -= signs.mean()
    return first + inner, float(signs @ levels[inner] / np.sqrt(signs**2 @ variances[inner]))
