"""A region's mean, and its contrast against a background."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_mosaic.analysis.error_model import ErrorModel, error_model, window_of
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration

# A ratio's error is no longer symmetric once its denominator is within this many errors of zero.
_CLEAR_OF_ZERO = 3.0


@dataclass(frozen=True)
class Measurement:
    """What `measure` gives. Each error is one standard deviation.

    Attributes
    ----------
    mean, mean_error
        Of the region, in the shots' counts.
    pixels, skipped
        How many of its pixels were averaged, and how many were left out as not measured.
    saturated
        How many of its pixels, and of the background's, are only lower bounds: the camera clipped.
    contrast, contrast_error
        region / background - 1. NaN without a background, or if that cannot be told from black.
    cnr, cnr_error
        The contrast-to-noise ratio: region minus background, over the standard deviation of the
        background's pixels, clutter included. NaN without a background.
    """

    mean: float
    mean_error: float
    pixels: int
    skipped: int
    saturated: int
    contrast: float = math.nan
    contrast_error: float = math.nan
    cnr: float = math.nan
    cnr_error: float = math.nan


def measure(
    result: Restoration, region: ArrayLike, background: ArrayLike | None = None
) -> Measurement:
    """Measure a region of `result.unsmoothed`, with error bars that hold for any size of region.

    The errors include what neighbouring pixels share: speckle, and the errors of the fitted domes
    and gains. Pixels that are only filled in are left out.

    Parameters
    ----------
    result
        A restoration, by any method: the method's smoothing plays no part.
    region, background
        Boolean masks of the image's shape. Pixels of the region never count as background, so a
        background may be drawn around it.

    Returns
    -------
    Measurement
        The mean in counts and, with a background, the contrast and the contrast-to-noise ratio.

    Raises
    ------
    MosaicError
        If a mask has another shape than the image, or holds no measured pixel.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_mosaic as nm
    >>> scene = np.full((64, 64), 0.5)
    >>> scene[20:40, 20:40] = 0.6
    >>> result = nm.restore(nm.simulate(scene, radius=8, sigma=0.05, seed=0), "tv")
    >>> m = nm.measure(result, scene > 0.55, background=scene < 0.55)
    >>> abs(m.contrast - 0.2) < 3 * m.contrast_error < 0.05
    True
    """
    errors = error_model(result)
    drawn = as_mask(region, result, "region")
    inside = measured_part(drawn, errors, "region")
    around = None
    if background is not None:
        around = as_mask(background, result, "background") & ~drawn
        around = measured_part(around, errors, "background, outside the region,")
    both = inside if around is None else inside | around
    window = window_of(both)
    values, count = result.unsmoothed[window], int(np.count_nonzero(inside))
    mean = float(values[inside[window]].mean(dtype=float))
    own = inside[window] / np.float32(count)
    pixels = count, int(np.count_nonzero(drawn)) - count, count_saturated(result, both)
    if around is None:
        return Measurement(mean, math.sqrt(errors.variance(own[None], window)[0]), *pixels)

    ground = values[around[window]].astype(float)
    level, spread = float(ground.mean()), float(ground.std(ddof=1 if ground.size > 1 else 0))
    other = around[window] / np.float32(ground.size)
    variances = errors.variance(np.stack([own, other, own - other]), window)
    of_mean, of_level, of_difference = map(float, variances)
    contrast = cnr = math.nan, math.nan
    if level > _CLEAR_OF_ZERO * math.sqrt(of_level):
        ratio, shared = mean / level, (of_mean + of_level - of_difference) / 2
        variance = of_mean - 2 * ratio * shared + ratio**2 * of_level
        contrast = ratio - 1, math.sqrt(max(variance, 0)) / level
    if spread > 0:
        ratio = (mean - level) / spread
        of_spread = _relative_variance_of_spread(errors, around, spread)
        cnr = ratio, math.sqrt(of_difference / spread**2 + ratio**2 * of_spread)
    return Measurement(mean, math.sqrt(of_mean), *pixels, *contrast, *cnr)


def count_saturated(result: Restoration, mask: np.ndarray) -> int:
    return 0 if result.saturated is None else int(np.count_nonzero(result.saturated & mask))


def as_mask(mask: ArrayLike, result: Restoration, name: str) -> np.ndarray:
    """A user's mask, refused unless it is one for this image."""
    values = np.asarray(mask)
    if values.shape != result.image.shape:
        raise MosaicError(
            f"The {name} must be a mask of the image's shape {result.image.shape}, "
            f"not {values.shape}"
        )
    if values.dtype != bool and not np.isin(values, (0, 1)).all():
        raise MosaicError(f"The {name} must be a boolean mask, such as labels == 2")
    return values.astype(bool, copy=False)


def measured_part(mask: np.ndarray, errors: ErrorModel, name: str) -> np.ndarray:
    """The pixels of a mask that hold data; refused if there are none."""
    part = mask & errors.measured
    if not part.any():
        cause = "lies where no dome gave light" if mask.any() else "holds no pixel of the image"
        raise MosaicError(f"The {name} {cause}")
    return part


def _relative_variance_of_spread(errors: ErrorModel, mask: np.ndarray, spread: float) -> float:
    """A standard deviation from n independent pixels is known to 1/√(2n); a grain counts once."""
    share = min(float(np.mean(errors.speckle[mask] ** 2)) / spread**2, 1)
    together = 1 + share**2 * max(2 * np.pi * errors.grain**2 - 1, 0)
    return together / (2 * np.count_nonzero(mask))
