"""The error of any weighted sum of the unsmoothed image's pixels.

It has three independent parts: each pixel's own noise, speckle that a grain of pixels shares, and
the shading that a whole dome shares.
"""

from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from napari_mosaic.analysis.shading import Shading
from napari_mosaic.model.fused import Fused
from napari_mosaic.restoration import Restoration

Window = tuple[slice, slice]

# Shading is smooth, so a map of it is interpolated between this many points a side.
_STATIONS = 12


class ErrorModel:
    """Variances in counts², for one fit. Get it from `error_model`, which keeps it.

    Attributes
    ----------
    measured
        The pixels that hold data, and are not merely filled in.
    white, speckle
        Each pixel's own variance, and the standard deviation of the speckle in it.
    grain
        The standard deviation, in pixels, of the Gaussian that gives white noise the speckle's
        correlation.
    """

    def __init__(self, result: Restoration) -> None:
        fused, law = result.fused, result.calibration.noise
        self.measured = result.lit & (fused.weight > 0)
        self._scene = result.image
        total = np.zeros(self.measured.shape, np.float32)
        np.divide(fused.sigma**2, fused.weight, out=total, where=self.measured)
        self.speckle = np.zeros_like(total) if fused.speckle is None else fused.speckle
        self.white = np.maximum(total - fused.grain * self.speckle**2, 0)
        area = law.grain if law and law.speckle else 1.0
        self.grain = float(np.sqrt(area / (4 * np.pi)))
        self.shading = Shading(result, area)

    def variance(self, weights: np.ndarray, window: Window) -> np.ndarray:
        """Of n sums over a window of the field, given their (n, h, w) weights."""
        origin = window[0].start, window[1].start
        shading = self.shading.variance(weights * self._scene[window], origin)
        return self.local_variance(weights, window) + shading

    def local_variance(self, weights: np.ndarray, window: Window) -> np.ndarray:
        """As `variance`, without the shading."""
        variance = np.einsum("nij,nij,ij->n", weights, weights, self.white[window], dtype=float)
        speckle = (weights * self.speckle[window]).astype(np.float32)
        if speckle.any():
            shared = speckle
            for axis in (1, 2):
                shared = ndimage.correlate1d(shared, self._correlation(), axis, mode="constant")
            variance += np.einsum("nij,nij->n", speckle, shared, dtype=float)
        return variance

    def correlation(self, distance: np.ndarray) -> np.ndarray:
        """Of the speckle in two pixels that far apart."""
        return np.exp(-((distance / (2 * self.grain)) ** 2))

    def pixel_variance(self) -> np.ndarray:
        """Of each single pixel; infinite where nothing was measured."""
        shape = self._scene.shape
        stations = np.meshgrid(*(np.linspace(0, n - 1, _STATIONS) for n in shape), indexing="ij")
        shading = self.shading.relative_variance(np.reshape(stations, (2, -1)).T)
        zoom = np.divide(shape, _STATIONS)
        shading = ndimage.zoom(shading.reshape(_STATIONS, -1), zoom, np.float32, 1, "nearest")
        variance = self.white + self.speckle**2 + shading * self._scene**2
        return np.where(self.measured, variance, np.inf)

    def _correlation(self) -> np.ndarray:
        reach = int(5 * self.grain)
        return self.correlation(np.arange(-reach, reach + 1))


_MODELS: WeakKeyDictionary[Fused, ErrorModel] = WeakKeyDictionary()
_LOCK = Lock()


def error_model(result: Restoration) -> ErrorModel:
    """Built once for a fit, and shared by every smoothing of it."""
    with _LOCK:
        if result.fused not in _MODELS:
            _MODELS[result.fused] = ErrorModel(result)
        return _MODELS[result.fused]


def window_of(mask: np.ndarray) -> Window:
    """The smallest window that holds every pixel of a mask that is not empty."""
    rows, cols = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(cols[0]), int(cols[-1]) + 1)
