"""A simulated camera: from the light on a window of pixels to the counts that it stores."""

import numpy as np

from napari_mosaic.model.bench import Camera
from napari_mosaic.simulation.exposure import smooth_noise

# A hot pixel's extra level, as a multiple of the scene's peak.
_HOT_LEVELS = (0.5, 2.0)


class Readout:
    """One `camera`, with its fixed pattern and its faulty pixels drawn once for a field."""

    def __init__(
        self,
        camera: Camera,
        sigma: float,
        shape: tuple[int, int],
        peak: float,
        rng: np.random.Generator,
    ) -> None:
        self.camera, self.sigma = camera, sigma
        self._thermal, self._photon, faults, self._rows = rng.spawn(4)
        self._dark = self._stuck = None
        if camera.pattern or camera.hot:
            self._dark = camera.pattern * faults.standard_normal(shape, np.float32)
            hot = _some_pixels(camera.hot, shape, faults)
            self._dark.flat[hot] += peak * faults.uniform(*_HOT_LEVELS, len(hot))
        if camera.dead or camera.missing:
            self._stuck = np.ones(shape, np.float32)
            self._stuck.flat[_some_pixels(camera.dead, shape, faults)] = 0
            self._stuck.flat[_some_pixels(camera.missing, shape, faults)] = np.nan

    def read(self, light: np.ndarray, window: tuple[slice, ...]) -> np.ndarray:
        """The counts for `light`, in units of scene, on that `window` of the field."""
        camera = self.camera
        if camera.smear:
            light = light + camera.smear * light.sum(0)
        if camera.photons is not None:
            electrons = camera.photons * camera.efficiency
            light = self._photon.poisson(np.maximum(light, 0) * electrons) / electrons
        if camera.correlation:
            counts = smooth_noise(light.shape, camera.correlation, self._thermal)
        else:
            counts = self._thermal.standard_normal(light.shape, np.float32)
        counts *= self.sigma
        if camera.banding:
            counts += camera.banding * self._rows.standard_normal((len(light), 1))
        counts += light
        if self._dark is not None:
            counts += self._dark[window]
        counts *= camera.gain
        counts += camera.offset
        if camera.bits is not None:
            np.maximum(np.rint(counts), 0, out=counts)
        if camera.full_scale is not None:
            np.minimum(counts, camera.full_scale, out=counts)
        if self._stuck is not None:
            counts *= self._stuck[window]
        return counts


def stored_type(camera: Camera) -> np.dtype:
    """The smallest type that holds the camera's counts; only floats can hold a NaN."""
    if camera.bits is None or camera.missing:
        return np.dtype(np.float32)
    return np.dtype(np.uint8 if camera.bits <= 8 else np.uint16)


def _some_pixels(share: float, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    size = shape[0] * shape[1]
    return rng.choice(size, int(np.ceil(share * size)), replace=False)
