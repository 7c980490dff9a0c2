"""Drawing a model for a simulated bench, and the light that reaches the sensor in each shot."""

from functools import partial

import numpy as np

from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.bench import Laser, ReturnPath
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.forward import (
    Background,
    Model,
    Motion,
    Sensor,
    Window,
    laser_return,
    unlit_counts,
)

# A stray reflection's distance from the dome's centre, and its own radius, in radii.
_STRAY_DISTANCE, _STRAY_RADIUS = 0.8, 0.3


def draw_domes(
    centers: np.ndarray,
    radii: np.ndarray,
    sigma_c: float,
    sigma_w: float,
    laser: Laser,
    rng: np.random.Generator,
) -> Domes:
    """The true domes about these nominal ones."""
    count = len(centers)
    wander = sigma_c * rng.standard_normal((count, 2))
    # Far tails of the Gaussian laws would give a negative radius or energy.
    radii = np.maximum(radii + sigma_w * rng.standard_normal(count), radii / 10)
    gains = np.maximum(1 + laser.jitter * rng.standard_normal(count), 0)
    gains[rng.choice(count, int(laser.misfires), replace=False)] = 0
    return Domes(centers + wander, radii, gains, laser.beam or Beam())


def draw_model(
    scene: np.ndarray, domes: Domes, path: ReturnPath, corners: np.ndarray, rng: np.random.Generator
) -> Model:
    """All that lies between the laser and the sensor, in units of scene."""
    count, motion, daylight = len(domes), None, None
    shake = path.shift * rng.standard_normal((count, 2))
    if path.shift or path.roll or any(path.drift):
        times = np.linspace(-0.5, 0.5, count)
        angles, arms = (
            np.radians(path.roll) * times,
            domes.centers - np.subtract(scene.shape, 1) / 2,
        )
        turns = angles[:, None] * arms[:, ::-1] * (-1, 1)
        motion = Motion(shake + np.outer(times, path.drift) + turns, angles)
    if path.daylight:
        # Another waveband sees other contrasts, and the sun casts light where the laser does not.
        peak = float(scene.max()) or 1.0
        daylight = path.daylight * (np.sqrt(peak * np.maximum(scene, 0)) + scene[:, ::-1]) / 2
    exposures = 1 + path.flicker * rng.standard_normal(count)
    background = Background(0.0, np.zeros(count), exposures, daylight=daylight)
    return Model(domes, motion, background, Sensor(NoiseLaw(1), psf=path.psf), corners)


class Exposure:
    """Lights a scene with that `peak` under `model`, with the random parts that no model holds."""

    def __init__(
        self,
        peak: float,
        model: Model,
        laser: Laser,
        path: ReturnPath,
        rng: np.random.Generator,
    ) -> None:
        self.peak, self.model, self.path = peak, model, path
        grains, self._stray = rng.spawn(2)
        self._speckle = None
        if laser.speckle:
            self._speckle = partial(
                speckle_pattern, contrast=laser.speckle, grain=laser.grain, rng=grains
            )

    def light(self, scene: np.ndarray, k: int, window: Window) -> np.ndarray:
        """Shot k without the camera, on a `window` of the field."""
        frame = laser_return(self.model, scene, k, window, self._speckle)
        if self.path.daylight:
            frame += unlit_counts(self.model, k, window)
        if k == self.path.stray_shot:
            frame += self._reflection(k, scene.shape).light(
                0, [span.start for span in window], frame.shape
            )
        return frame

    def _reflection(self, k: int, shape: tuple[int, ...]) -> Domes:
        """A small bright spot inside dome k, on the side of the field's centre so that it shows."""
        center, radius = self.model.domes.centers[k], self.model.domes.radii[k]
        inward = np.array(shape) / 2 - center
        angle = np.arctan2(*inward) + self._stray.uniform(-0.5, 0.5)
        spot = center + _STRAY_DISTANCE * radius * np.array([np.sin(angle), np.cos(angle)])
        strength = self.path.stray_strength * self.peak
        return Domes(spot[None], np.array([_STRAY_RADIUS * radius]), np.array([strength]))


def smooth_noise(shape: tuple[int, ...], width: float, rng: np.random.Generator) -> np.ndarray:
    """Normal noise of variance 1, smoothed by a Gaussian of standard deviation `width` pixels."""
    from scipy import ndimage

    half = int(np.ceil(3 * width))
    kernel = np.exp(-0.5 * (np.arange(-half, half + 1) / (width or 1)) ** 2)
    kernel /= np.linalg.norm(kernel)
    field = rng.standard_normal((shape[0] + 2 * half, shape[1] + 2 * half), np.float32)
    field = ndimage.correlate1d(field, kernel, 1)[:, half : half + shape[1]]
    return ndimage.correlate1d(field, kernel, 0)[half : half + shape[0]]


def speckle_pattern(
    shape: tuple[int, ...], contrast: float, grain: float, rng: np.random.Generator
) -> np.ndarray:
    """A log-normal texture of mean 1 and standard deviation `contrast`."""
    variance = float(np.log1p(contrast**2))
    return np.exp(variance**0.5 * smooth_noise(shape, grain, rng) - variance / 2)
