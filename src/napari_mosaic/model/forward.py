"""The forward model: what a shot should read, given the scene and everything about the instrument.

The simulator, the fit's checks of whole frames, the inspector and the residual layers all call
`predict` or its parts. The fit's kernels compute the same on windows, and are tested against it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.psf import as_kernel

Window = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Motion:
    """How far the scene lies displaced in each frame.

    `shifts` (K, 2) are in pixels, at the dome's centre; `angles` (K,) are in radians, about it.
    """

    shifts: np.ndarray
    angles: np.ndarray


@dataclass(frozen=True, eq=False)
class Background:
    """What a frame reads without the laser, in counts.

    Attributes
    ----------
    offset, levels
        The camera's level, and each shot's (K,) addition to it.
    dark, pattern
        Maps of the field that stay with the camera: the one given, and the one found.
    rows, columns
        Each shot's own level in each row and column of its frame, (K, h) and (K, w).
    daylight, exposures
        The passive image, which moves with the scene, and its (K,) strength in each shot.
    """

    offset: float
    levels: np.ndarray
    exposures: np.ndarray
    dark: np.ndarray | None = None
    pattern: np.ndarray | None = None
    rows: np.ndarray | None = None
    columns: np.ndarray | None = None
    daylight: np.ndarray | None = None

    def structure(self, k: int, window: Window, corner: np.ndarray) -> list[np.ndarray]:
        """The camera's parts that vary over a `window` of the field, for a frame at `corner`."""
        parts = [image[window] for image in (self.dark, self.pattern) if image is not None]
        for axis, lines in enumerate((self.rows, self.columns)):
            if lines is not None:
                span = slice(window[axis].start - corner[axis], window[axis].stop - corner[axis])
                parts.append(np.expand_dims(lines[k, span], 1 - axis))
        return parts


@dataclass(frozen=True, eq=False)
class Sensor:
    """How light becomes counts.

    Attributes
    ----------
    floor, saturation
        The counts at which the camera clips.
    bad_pixels
        (n, 2) rows and columns of the field that measure nothing.
    response, psf
        The flat field, about 1, and the optics' point-spread function.
    """

    noise: NoiseLaw
    floor: float = -np.inf
    saturation: float = np.inf
    bad_pixels: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))
    response: np.ndarray | None = None
    psf: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """An instrument with every value known. `domes` are where the camera sees them.

    `corners` (K, 2) are the frames' top-left pixels in the field.
    """

    domes: Domes
    motion: Motion | None
    background: Background
    sensor: Sensor
    corners: np.ndarray

    @cached_property
    def on_scene(self) -> Domes:
        """The domes in the coordinates of the scene."""
        if self.motion is None:
            return self.domes
        return replace(self.domes, centers=self.domes.centers - self.motion.shifts)

    def source(self, k: Any, places: np.ndarray, sign: int) -> np.ndarray:
        """Where frame k shows `places` of the scene (`sign` 1), or the reverse (-1)."""
        assert self.motion is not None
        arm = places - (self.domes if sign < 0 else self.on_scene).centers[k]
        turn = self.motion.angles[k, None] * arm[..., ::-1] * (-1, 1)
        return places + sign * (self.motion.shifts[k] + turn)

    def seen(self, image: np.ndarray, k: int, origin: np.ndarray, size: np.ndarray) -> np.ndarray:
        """An image of the scene as frame k sees it, on a window that may pass the field's edge."""
        if self.motion is not None:
            from napari_mosaic.model.resampling import resample

            return resample(image, self.source(k, origin, -1), -self.motion.angles[k], size)
        if (origin >= 0).all() and (origin + size <= image.shape).all():
            return image[window_at(origin, size)]
        rows, cols = (np.arange(first, first + n) for first, n in zip(origin, size, strict=True))
        return image.take(rows, 0, mode="clip").take(cols, 1, mode="clip")


def window_at(origin: Any, size: Any) -> Window:
    """The slices of the window of `size` whose top-left pixel is `origin`."""
    return slice(origin[0], origin[0] + size[0]), slice(origin[1], origin[1] + size[1])


def predict(model: Model, scene: np.ndarray, k: int, window: Window) -> np.ndarray:
    """Shot k's expected counts.

    Parameters
    ----------
    model
        The instrument.
    scene
        The scene in counts under a light of 1, shaped like the field.
    k
        The shot.
    window
        The part of the field, inside frame k, to predict: two slices with starts and stops.

    Returns
    -------
    numpy.ndarray
        Counts as stored, shaped like the window. Where the camera cuts off its dark noise, the
        mean of what is left.
    """
    signal = laser_return(model, scene, k, window)
    counts, sensor = signal + unlit_counts(model, k, window), model.sensor
    if np.isfinite(sensor.floor):
        from scipy.special import ndtr

        sigma = np.sqrt(sensor.noise.variance(signal))
        above = (counts - sensor.floor) / sigma
        density = np.exp(-(above**2) / 2) / np.sqrt(2 * np.pi)
        counts = sensor.floor + sigma * (above * ndtr(above) + density)
    return np.minimum(counts, sensor.saturation)


def laser_return(
    model: Model,
    scene: np.ndarray,
    k: int,
    window: Window,
    speckle: Callable[[tuple[int, ...]], np.ndarray] | None = None,
) -> np.ndarray:
    """The laser's part of shot k: response · psf ∗ (light · scene), times `speckle(shape)`."""
    domes, sensor = model.domes, model.sensor
    origin, end = _ends(window)
    kernel = None if sensor.psf is None else as_kernel(sensor.psf)
    # Blur brings in light from beyond the window.
    margin = np.array((0, 0) if kernel is None else kernel.shape) // 2
    reach = domes.beam.extent * domes.radii[k] + margin
    low, high = np.clip(domes.centers[k] + [-reach, reach + 1], origin, end).astype(int)
    signal = np.zeros(end - origin, np.float32)
    if (high <= low).any():
        return signal
    first, size = low - margin, high - low + 2 * margin
    lit = model.seen(scene, k, first, size) * domes.light(k, first, size)
    if speckle:
        lit *= speckle(lit.shape)
    if kernel is not None:
        from scipy.signal import fftconvolve

        lit = fftconvolve(lit, kernel, "valid")
    signal[window_at(low - origin, high - low)] = lit
    return signal if sensor.response is None else signal * sensor.response[window]


def unlit_counts(model: Model, k: int, window: Window) -> np.ndarray:
    """What shot k would read without the laser; it broadcasts to the window."""
    background, (origin, end) = model.background, _ends(window)
    parts = background.structure(k, window, model.corners[k])
    if background.daylight is not None:
        daylight = model.seen(background.daylight, k, origin, end - origin)
        parts.append(daylight * np.float32(background.exposures[k]))
    return np.asarray(sum(parts) + (background.offset + float(background.levels[k])))


def _ends(window: Window) -> np.ndarray:
    return np.array([[span.start for span in window], [span.stop for span in window]])
