"""The measured pixels of a drawn area, as bars and edges are searched for in them."""

import numpy as np
from numpy.typing import ArrayLike

from napari_mosaic.analysis.error_model import error_model, window_of
from napari_mosaic.analysis.measuring.regions import as_mask, count_saturated, measured_part
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration

_LEAST_PIXELS = 24
# A search in more than this would no longer follow the mouse, and a test target is never so large.
_MOST_SIDE = 512


class Patch:
    """`values` and `white` (their own variances) are flat; `points` is (n, 2), about `center`."""

    def __init__(self, result: Restoration, region: ArrayLike) -> None:
        self.errors = error_model(result)
        mask = measured_part(as_mask(region, result, "area"), self.errors, "area")
        self.window = window_of(mask)
        self.mask = mask[self.window]
        if self.mask.sum() < _LEAST_PIXELS or min(self.mask.shape) < 3:
            raise MosaicError("The area is too small to measure in: draw it larger")
        if max(self.mask.shape) > _MOST_SIDE:
            raise MosaicError(f"The area is over {_MOST_SIDE} px a side: draw it closer")
        if count_saturated(result, mask):
            raise MosaicError("The camera saturated in this area, which flattens bars and edges")
        self.values = result.unsmoothed[self.window][self.mask].astype(float)
        self.estimate = result.image[self.window][self.mask].astype(float)
        self.white = self.errors.white[self.window][self.mask].astype(float)
        points = np.argwhere(self.mask)
        self.points = points - points.mean(0)
        self.center = points.mean(0) + [part.start for part in self.window]

    def along(self, angle: float) -> np.ndarray:
        """Each pixel's position in the direction `angle`, in radians from the rows' direction."""
        return self.points @ unit_step(angle)

    def image(self, values: np.ndarray) -> np.ndarray:
        """(..., n) values put back in their window, with zeros around them."""
        image = np.zeros((*values.shape[:-1], *self.mask.shape), np.float32)
        image[..., self.mask] = values
        return image

    def error(self, weights: np.ndarray) -> np.ndarray:
        """One standard deviation of each sum of the values with (m, n) weights."""
        return np.sqrt(self.errors.variance(self.image(weights), self.window))


def unit_step(angle: float) -> np.ndarray:
    return np.array([np.sin(angle), np.cos(angle)])


def bin_means(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of the values in each bin; NaN in an empty one."""
    sizes = np.bincount(bins)
    return np.bincount(bins, values) / np.where(sizes, sizes, np.nan)
