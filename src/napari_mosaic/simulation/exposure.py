"""The light that reaches the sensor in each simulated shot."""

import numpy as np

from napari_mosaic.model.beam import Domes
from napari_mosaic.model.bench import Laser, ReturnPath
from napari_mosaic.model.psf import as_kernel

# In radii: a Gaussian is below 1e-9 of its peak from here on.
_REACH = 6.5
# A stray reflection's distance from the dome's centre, and its own radius, in radii.
_STRAY_DISTANCE, _STRAY_RADIUS = 0.8, 0.3


class Exposure:
    """Lights `scene` with `domes`, which are in the frames' coordinates, one window at a time."""

    def __init__(
        self,
        scene: np.ndarray,
        domes: Domes,
        shifts: np.ndarray | None,
        laser: Laser,
        path: ReturnPath,
        rng: np.random.Generator,
    ) -> None:
        self.domes, self.shifts, self.laser, self.path = domes, shifts, laser, path
        self.peak = float(scene.max())
        self._speckle, self._stray = rng.spawn(2)
        self._reach = _REACH + np.sqrt(domes.beam.order)
        # Blur brings in light from beyond a window, and so from beyond the field.
        self._kernel = None if path.psf is None else as_kernel(path.psf)
        self._margin = np.array((0, 0) if self._kernel is None else self._kernel.shape) // 2
        self._scene = np.pad(scene, self._margin[:, None], "symmetric")
        if shifts is not None:
            from scipy import ndimage

            self._scene = ndimage.spline_filter(self._scene, output=np.float32, mode="reflect")

    def light(self, k: int, origin: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Shot k without noise, on the window of `shape` whose top-left pixel is `origin`."""
        frame = np.zeros(shape, np.float32)
        reach = self._reach * self.domes.radii[k] + self._margin
        center = self.domes.centers[k] - origin
        low = np.clip(np.floor(center - reach), 0, shape).astype(int)
        high = np.clip(np.ceil(center + reach), 0, shape).astype(int)
        if (high > low).all():
            frame[low[0] : high[0], low[1] : high[1]] = self._image(k, origin + low, high - low)
        if k == self.path.stray_shot:
            frame += self._reflection(k).light(0, tuple(origin), shape)
        return frame

    def _image(self, k: int, origin: np.ndarray, size: np.ndarray) -> np.ndarray:
        padded = tuple(size + 2 * self._margin)
        lit = self._scene_in(k, origin, padded) * self.domes.light(k, origin - self._margin, padded)
        if self.laser.speckle:
            lit *= speckle_pattern(padded, self.laser.speckle, self.laser.grain, self._speckle)
        if self._kernel is None:
            return lit
        from scipy import signal

        return signal.fftconvolve(lit, self._kernel, "valid")

    def _scene_in(self, k: int, origin: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        if self.shifts is None:
            return self._scene[origin[0] : origin[0] + shape[0], origin[1] : origin[1] + shape[1]]
        from scipy import ndimage

        return ndimage.affine_transform(
            self._scene, (1, 1), origin - self.shifts[k], shape, mode="reflect", prefilter=False
        )

    def _reflection(self, k: int) -> Domes:
        """A small bright spot inside dome k, on the side of the field's centre so that it shows."""
        center, radius = self.domes.centers[k], self.domes.radii[k]
        inward = np.array(self._scene.shape) / 2 - center
        angle = np.arctan2(*inward) + self._stray.uniform(-0.5, 0.5)
        spot = center + _STRAY_DISTANCE * radius * np.array([np.sin(angle), np.cos(angle)])
        strength = self.path.stray_strength * self.peak
        return Domes(spot[None], np.array([_STRAY_RADIUS * radius]), np.array([strength]))


def speckle_pattern(
    shape: tuple[int, int], contrast: float, grain: float, rng: np.random.Generator
) -> np.ndarray:
    """A log-normal texture of mean 1 and standard deviation `contrast`."""
    from scipy import ndimage

    half = int(np.ceil(3 * grain))
    kernel = np.exp(-0.5 * (np.arange(-half, half + 1) / (grain or 1)) ** 2)
    kernel /= np.linalg.norm(kernel)
    field = rng.standard_normal((shape[0] + 2 * half, shape[1] + 2 * half), np.float32)
    field = ndimage.correlate1d(field, kernel, 1)[:, half : half + shape[1]]
    field = ndimage.correlate1d(field, kernel, 0)[half : half + shape[0]]
    variance = float(np.log1p(contrast**2))
    return np.exp(variance**0.5 * field - variance / 2)
