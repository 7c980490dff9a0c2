"""The error of any weighted sum of the unsmoothed image's pixels.

It has three independent parts: each pixel's own noise, speckle that a grain of pixels shares, and
the shading that a whole dome shares.
"""

from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from napari_mosaic.analysis.shading import Shading
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.fused import Fused
from napari_mosaic.restoration import Restoration

Window = tuple[slice, slice]

# Shading is smooth, so a map of it is interpolated between this many points a side.
_STATIONS = 12
# The image is the scene under the beam's peak, which a fitted picture of the beam gives to about
# this share: the rms over flat-topped, hollow and fringed beams.
_PEAK_ERROR = 0.03
# What is left of a pixel's variance if rounding would give all of it to speckle.
_LEAST_OWN = 1e-3


class ErrorModel:
    """Variances in counts², for one fit. Get it from `error_model`, which keeps it.

    Attributes
    ----------
    measured
        The pixels that hold data, and are not merely filled in.
    white, speckle
        Each pixel's variance from read and photon noise, and its speckle's standard deviation.
    level
        The relative error that all pixels share.
    grain
        The standard deviation, in pixels, of the Gaussian that gives white noise the speckle's
        correlation.
    """

    def __init__(self, result: Restoration) -> None:
        fused, law = result.fused, result.calibration.noise or NoiseLaw(result.sigma)
        self.measured = result.lit & (fused.weight > 0)
        self._scene, self._spread = result.image, fused.correlation
        # The first release's files know only how many times speckle counted in the weights.
        area = (law.area or law.grain) if law.speckle else 1.0
        self.grain = float(np.sqrt(area / (4 * np.pi)))
        self.shading = Shading(result, area)
        self.level = _PEAK_ERROR * bool(result.fitted.beam.order)
        total = np.zeros(self.measured.shape, np.float32)
        np.divide(fused.sigma**2, fused.weight, out=total, where=self.measured)
        if fused.speckle is None:
            self.speckle = np.float32(law.speckle) * np.abs(result.image) * self.shading.dilution()
        else:
            self.speckle = fused.speckle
        self.white = np.maximum(total - fused.grain * self.speckle**2, _LEAST_OWN * total)

    def variance(self, weights: np.ndarray, window: Window) -> np.ndarray:
        """Of n sums over a window of the field, given their (n, h, w) weights."""
        origin = window[0].start, window[1].start
        weighted = weights * self._scene[window]
        shading = self.shading.variance(weighted, origin)
        shading += (self.level * weighted.sum((1, 2), dtype=float)) ** 2
        return self.local_variance(weights, window) + shading

    def local_variance(self, weights: np.ndarray, window: Window) -> np.ndarray:
        """As `variance`, without the shading."""
        variance = np.zeros(len(weights))
        for deviation, width in self._noises(window):
            own = shared = (weights * deviation).astype(np.float32)
            if (reach := int(5 * width)) and deviation.any():
                kernel = _correlation(np.arange(-reach, reach + 1), width)
                for axis in (1, 2):
                    shared = ndimage.correlate1d(shared, kernel, axis, mode="constant")
            variance += np.einsum("nij,nij->n", own, shared, dtype=float)
        return variance

    def line_variance(self, weights: np.ndarray, pixels: tuple[np.ndarray, ...]) -> np.ndarray:
        """As `local_variance`, of n sums over m `pixels` in a line, with (n, m) weights."""
        apart = np.subtract.outer(*[np.arange(weights.shape[1])] * 2)
        parts = ((weights * deviation, width) for deviation, width in self._noises(pixels))
        return np.sum(
            [(own * (own @ _correlation(apart, width))).sum(1) for own, width in parts], 0
        )

    def pixel_variance(self) -> np.ndarray:
        """Of each single pixel; infinite where nothing was measured."""
        shape = self._scene.shape
        stations = np.meshgrid(*(np.linspace(0, n - 1, _STATIONS) for n in shape), indexing="ij")
        shading = self.shading.relative_variance(np.reshape(stations, (2, -1)).T)
        zoom = np.divide(shape, _STATIONS)
        shading = ndimage.zoom(shading.reshape(_STATIONS, -1), zoom, np.float32, 1, "nearest")
        variance = self.white + self.speckle**2 + (shading + self.level**2) * self._scene**2
        return np.where(self.measured, variance, np.inf)

    def _noises(self, where: Any) -> list[tuple[np.ndarray, float]]:
        """The camera's noise, which an intensifier spreads, and speckle: sizes, and widths."""
        return [(np.sqrt(self.white[where]), self._spread), (self.speckle[where], self.grain)]


def _correlation(distance: np.ndarray, width: float) -> np.ndarray:
    """Between two pixels of white noise that a Gaussian of that `width` has smoothed."""
    return np.exp(-((distance / (2 * width + 1e-9)) ** 2))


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
