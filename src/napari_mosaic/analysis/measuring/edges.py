"""The MTF from a slanted edge, as in ISO 12233.

The pixels are sorted by their distance from the edge into bins finer than a pixel. The spectrum of
that profile's derivative is the MTF. All of this is linear in the pixels, which gives its errors.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, optimize, special

from napari_mosaic.analysis.measuring.patch import Patch, bin_means, unit_step
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration

FREQUENCIES = np.linspace(0, 0.5, 21)  # cycles per pixel, up to the sampling limit
_BIN_WIDTHS = (0.25, 0.5, 1.0)
# The profile counts in full out to this many of the blur's standard deviations, and at least to
# this many pixels. It then fades out over as far again, since the tails add only noise.
_FLAT_BLURS, _FLAT_PIXELS = 3.0, 2.5
_LEAST_EVIDENCE = 10.0  # the step, in its own errors
# What one straight edge leaves unexplained beyond the noise, as a share of its step.
_MOST_MISFIT = 0.2


@dataclass(frozen=True, eq=False)
class Edge:
    """What `measure_edge` gives. Each error is one standard deviation.

    Attributes
    ----------
    frequency, mtf, mtf_error
        The modulation transfer function, by cycles per pixel.
    mtf50, mtf50_error
        Where it first falls to a half, in cycles per pixel; NaN if it never does.
    direction, slant
        The unit (row, col) step across the edge, and its angle to the nearest axis in degrees.
    oversampled
        False if the slant is too slight to sample the edge between pixels, so that the MTF may be
        aliased.
    """

    frequency: np.ndarray
    mtf: np.ndarray
    mtf_error: np.ndarray
    mtf50: float
    mtf50_error: float
    direction: np.ndarray
    slant: float
    oversampled: bool


def measure_edge(result: Restoration, region: ArrayLike) -> Edge:
    """Find one straight edge in an area of `result.unsmoothed`, and measure the MTF across it.

    Parameters
    ----------
    result
        A restoration.
    region
        A boolean mask of the image's shape, with an even surface on each side of the edge. The
        edge should be a few degrees off the rows or columns.

    Returns
    -------
    Edge
        The MTF and its half-way point, in cycles per pixel.

    Raises
    ------
    MosaicError
        If the area holds no single clear edge, or too little on one side of it.

    Examples
    --------
    A Gaussian blur of 1 px halves the modulation at 0.187 cycles per pixel.

    >>> import numpy as np
    >>> from scipy.special import ndtr
    >>> import napari_mosaic as nm
    >>> rows, cols = np.indices((64, 64))
    >>> scene = 0.2 + 0.6 * ndtr(cols - 29 - 0.1 * rows)
    >>> result = nm.restore(nm.simulate(scene, radius=8, sigma=0.01, seed=0), "tv")
    >>> edge = nm.measure_edge(result, abs(cols - 32) < 16)
    >>> abs(edge.mtf50 - 0.187) < 3 * edge.mtf50_error < 0.02
    True
    """
    patch = Patch(result, region)
    angle, distance, blur = _fit_edge(patch)
    flat = max(_FLAT_BLURS * blur, _FLAT_PIXELS)
    reach = min(2 * flat, -distance.min(), distance.max())
    if reach < flat + 1:
        raise MosaicError(f"The area must reach {flat + 1:.0f} px to each side of the edge")
    near = np.abs(distance) <= reach
    for width in _BIN_WIDTHS:
        bins = np.floor((distance[near] - distance[near].min()) / width + 0.5).astype(int)
        if np.bincount(bins).min():
            break
    bins = np.unique(bins, return_inverse=True)[1]
    places = bin_means(bins, distance[near])
    between = (places[1:] + places[:-1]) / 2
    taper = np.cos(np.pi / 2 * np.clip((np.abs(between) - flat) / (reach - flat), 0, 1)) ** 2
    # Averaging over a bin, and the difference between two, each blur a little themselves.
    spread = np.mean((distance[near] - places[bins]) ** 2)
    frequency = FREQUENCIES[:, None]
    blurred = np.sinc(frequency * np.diff(places)) * np.sinc(frequency * math.sqrt(12 * spread))
    on_steps = taper * np.exp(-2j * np.pi * frequency * between) / blurred
    on_bins = -np.diff(on_steps, axis=1, prepend=0, append=0)
    weights = np.zeros((len(FREQUENCIES), len(distance)), complex)
    weights[:, near] = (on_bins / np.bincount(bins))[:, bins]

    spectrum = weights @ patch.values
    step = abs(spectrum[0])
    turned = weights * np.exp(-1j * np.angle(spectrum))[:, None]
    gradients = (turned.real - np.abs(spectrum)[:, None] / step * turned[0].real) / step
    # Shading is all but even over a few pixels, and so drops out of a ratio.
    errors = np.sqrt(patch.errors.local_variance(patch.image(gradients), patch.window))
    if step < _LEAST_EVIDENCE * patch.error(turned[:1].real)[0]:
        raise MosaicError("No edge stands clear of the noise here: draw the area longer")
    # Noise at right angles to a spectrum adds to its modulus.
    mtf = np.sqrt(np.maximum(np.abs(spectrum) ** 2 - turned.imag**2 @ patch.white, 0)) / step
    slant = abs((math.degrees(angle) + 45) % 90 - 45)
    half = _half_way(mtf, errors)
    return Edge(FREQUENCIES, mtf, errors, *half, unit_step(angle), slant, width < 1)


def _fit_edge(patch: Patch) -> tuple[float, np.ndarray, float]:
    """The edge's normal, each pixel's distance from it, and its Gaussian blur in pixels."""
    inner = ndimage.binary_erosion(patch.mask)[patch.mask]
    slopes = np.array(
        [slope[patch.mask] * inner for slope in np.gradient(patch.image(patch.estimate))]
    )
    angle = float(np.arctan2(*slopes.sum(1)))
    pull = np.maximum(unit_step(angle) @ slopes, 0) ** 2
    low, high = np.percentile(patch.estimate, [5, 95])

    def misfit(unknowns: np.ndarray) -> np.ndarray:
        angle, offset, log_blur, low, step = unknowns
        blur = np.exp(np.clip(log_blur, -3, 5))
        return low + step * special.ndtr((patch.along(angle) - offset) / blur) - patch.values

    start = [angle, pull @ patch.along(angle) / (pull.sum() or 1), 0.1, low, high - low]
    best = optimize.leastsq(misfit, start, ftol=1e-5, full_output=True)[0]
    noise = patch.white + patch.errors.speckle[patch.window][patch.mask] ** 2
    if np.mean(misfit(best) ** 2 - noise) > (_MOST_MISFIT * best[4]) ** 2:
        raise MosaicError("The area must hold one straight edge, with an even surface on each side")
    return float(best[0]), patch.along(best[0]) - best[1], float(np.exp(np.clip(best[2], -3, 5)))


def _half_way(mtf: np.ndarray, errors: np.ndarray) -> tuple[float, float]:
    after = int(np.argmax(mtf < 0.5))
    if not after:
        return math.nan, math.nan
    pair = [after, after - 1]
    frequency = float(np.interp(0.5, mtf[pair], FREQUENCIES[pair]))
    slope = np.diff(mtf[pair])[0] / FREQUENCIES[1]
    return frequency, float(np.interp(frequency, FREQUENCIES, errors) / slope)
