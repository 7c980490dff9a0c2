"""The range of a region."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_mosaic.analysis.measuring.regions import as_mask
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration

# The pixels of a range image that share one error, on drawn reliefs.
_SHARED_PIXELS = 60.0


@dataclass(frozen=True)
class RangeMeasurement:
    """What `measure_range` gives, in metres.

    Attributes
    ----------
    range, range_error
        The mean over the region, and the standard deviation of its error.
    relief
        The standard deviation of the region's ranges about that mean.
    pixels, skipped, unexplained
        How many of its pixels were averaged, how many have no range, and how many of the first one
        surface does not explain.
    """

    range: float
    range_error: float
    relief: float
    pixels: int
    skipped: int
    unexplained: int


def measure_range(result: Restoration, region: ArrayLike) -> RangeMeasurement:
    """Measure how far away a region of a restored sweep is.

    The error includes what all its pixels share: that of the pulse's width, of the gates' shading,
    and of fitted profiles. It does not include an error of the delays themselves.

    Parameters
    ----------
    result
        A restoration of a sweep.
    region
        A boolean mask of the image's shape.

    Returns
    -------
    RangeMeasurement
        The mean range and its error, in metres.

    Raises
    ------
    MosaicError
        If the result has no gates, or no pixel of the region has a range.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> scene, wall = np.full((64, 64), 0.6), np.full((64, 64), 800.0)
    >>> sweep = nm.simulate(scene, radius=8, seed=0, ranges=wall, gating=nm.Gating(3))
    >>> round(nm.measure_range(nm.restore(sweep), scene > 0).range, 1)
    800.0
    """
    if (ranging := result.ranging) is None:
        raise MosaicError("This result has no range: it was not restored from a sweep of gates")
    drawn = as_mask(region, result, "region")
    inside = drawn & np.isfinite(ranging.range)
    if not (count := int(np.count_nonzero(inside))):
        raise MosaicError("No pixel of the region has a range")
    ranges, errors = ranging.range[inside], ranging.uncertainty[inside].astype(float)
    profiles, mixed = ranging.profiles, ranging.unexplained[inside]
    shared = np.zeros(count)
    if profiles.errors is not None:
        shared = np.interp(ranges, profiles.ranges, profiles.errors)
    shared = np.where(mixed, errors, shared)
    own = np.maximum(errors**2 - shared**2, 0).mean() / max(count / _SHARED_PIXELS, 1)
    return RangeMeasurement(
        float(ranges.mean()),
        math.sqrt(own + shared.mean() ** 2),
        float(ranges.std()),
        count,
        int(np.count_nonzero(drawn)) - count,
        int(np.count_nonzero(mixed)),
    )
