"""One shot against the model that the restoration fitted to it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from napari_mosaic.model.acquisition import Acquisition, overlap
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.psf import blur
from napari_mosaic.restoration import FLAGS, Restoration

# A close-up reaches this many radii from the centre, and a profile averages over this many.
CLOSE_UP_RADII = 3.5
PROFILE_RADII = 0.25


@dataclass(frozen=True, eq=False)
class ShotComparison:
    """A window of one frame, in counts as stored.

    Attributes
    ----------
    residual
        Data minus model, in standard deviations of the noise. It is 0 where `valid` is False.
    valid
        False for pixels that measure nothing: bad, missing, clipped or off the field.
    origin, center
        The window's top-left pixel and the spot's centre, in the field.
    """

    data: np.ndarray
    model: np.ndarray
    residual: np.ndarray
    valid: np.ndarray
    origin: tuple[int, int]
    center: np.ndarray
    radius: float

    def profile(self, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Field positions along `axis`, with the data and the model in a band through the spot."""
        across = 1 - axis
        lines = self.origin[across] + np.arange(self.data.shape[across])
        distance = np.abs(lines - self.center[across])
        band = distance <= max(PROFILE_RADII * self.radius, distance.min())
        valid = self.valid.compress(band, across)
        count = valid.sum(across)
        data, model = (
            np.where(valid, image.compress(band, across), 0).sum(across)[count > 0]
            / count[count > 0]
            for image in (self.data, self.model)
        )
        return self.origin[axis] + np.flatnonzero(count), data, model


def worst_first(result: Restoration) -> np.ndarray:
    """The shots in the order in which to look at them: flagged ones first, then by χ²."""
    chi2 = np.nan_to_num(result.columns["chi2"])
    return np.lexsort((-chi2, result.columns["flag"] == ""))


def verdict(result: Restoration, k: int) -> str:
    """What became of shot k and why, in plain words."""
    flag, used = str(result.columns["flag"][k]), result.columns["used"][k]
    if not flag:
        if np.isnan(result.columns["chi2"][k]):
            return "Used, but no other shot overlaps it, so it cannot be checked."
        return "Used, and not flagged. A good fit has χ² near 1, and only noise in its residual."
    if flag == "excluded":
        return FLAGS[flag]
    fate = "Used at your request" if used else "Left out"
    return f"{fate} ({flag}). {FLAGS.get(flag, '')}".strip()


def compare_shot(
    acquisition: Acquisition, result: Restoration, k: int, close_up: bool = False
) -> ShotComparison:
    """Shot k against its model, over its whole frame or in a `close_up` of the spot."""
    columns, calibration = result.columns, result.calibration
    shift = np.array([columns["shift_row"][k], columns["shift_col"][k]], float)
    center = np.array([columns["row"][k], columns["col"][k]]) + shift
    radius = float(columns["radius"][k])

    corner = acquisition.corners[k]
    start = np.maximum(corner, 0)
    stop = np.minimum(corner + acquisition.frame_shape, acquisition.shape)
    if close_up:
        reach = int(np.ceil(CLOSE_UP_RADII * radius))
        # At an edge the window slides inward, so that every close-up has the same size.
        last_start = np.maximum(stop - 2 * reach - 1, start)
        start = np.clip(np.rint(center).astype(int) - reach, start, last_start)
        stop = np.minimum(start + 2 * reach + 1, stop)
    window = _slices(start, stop)
    data = acquisition.frame(k)[_slices(start - corner, stop - corner)].astype(float)

    signal = _returned_light(acquisition, result, k, shift, start, stop)
    model = signal + background(acquisition, result, k, window)
    saturation = np.inf if calibration.saturation is None else calibration.saturation
    valid = np.isfinite(data) & np.isfinite(model) & (data < saturation)
    if result.fused.response is not None:
        valid &= result.fused.response[window] > 0
    if calibration.bad_pixels is not None:
        bad = np.reshape(calibration.bad_pixels, (-1, 2)).astype(int)
        valid[tuple((bad[((bad >= start) & (bad < stop)).all(1)] - start).T)] = False

    noise = calibration.noise or NoiseLaw(result.sigma)
    residual = np.where(valid, data - model, 0) / np.sqrt(noise.variance(np.nan_to_num(signal)))
    origin = (int(start[0]), int(start[1]))
    model = np.minimum(model, saturation)
    return ShotComparison(data, model, residual, valid, origin, center, radius)


def background(
    acquisition: Acquisition, result: Restoration, k: int, window: tuple[slice, ...]
) -> np.ndarray | float:
    """What the camera reads in the dark of shot k: its offset, dark frame and fixed pattern."""
    maps = (acquisition.dark, result.calibration.pattern)
    level = result.calibration.offset or 0.0
    if "background" in result.columns:
        level += float(result.columns["background"][k])
    return level + sum(image[window] for image in maps if image is not None and image.size)


def on_field(image: np.ndarray, origin: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    """`image` pasted at `origin` on a field of zeros, for display."""
    in_image, in_field = overlap(origin, image.shape, shape)
    field = np.zeros(shape, image.dtype)
    field[in_field] = image[in_image]
    return field


def residual_on_field(acquisition: Acquisition, result: Restoration, k: int) -> np.ndarray:
    """One frame of the residual stack, in standard deviations of the noise."""
    shot = compare_shot(acquisition, result, k)
    return on_field(shot.residual.astype(np.float32), shot.origin, acquisition.shape)


def _returned_light(
    acquisition: Acquisition,
    result: Restoration,
    k: int,
    shift: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
) -> np.ndarray:
    """flat · light · image from `start` to `stop`, displaced by the shot's shift and blurred."""
    psf = result.fused.psf
    margin = 0 if psf is None else max(psf.shape) // 2
    low, high = start - margin, stop + margin
    scene = result.image
    for axis in (0, 1):
        scene = _interpolate(scene, np.arange(low[axis], high[axis]) - shift[axis], axis)
    domes = result.fitted
    displaced = replace(domes, centers=domes.centers + shift)
    signal = scene * displaced.light(k, tuple(low), tuple(high - low))
    if psf is not None:
        signal = blur(signal, psf)
    signal = signal[_slices(start - low, stop - low)]
    response = result.fused.response
    return signal if response is None else signal * response[_slices(start, stop)]


def _interpolate(image: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    """`image` at evenly spaced `positions` along `axis`, linearly, with its edges repeated."""
    below = np.floor(positions).astype(int)
    share = positions[0] - below[0]
    first, second = (image.take(below + step, axis, mode="clip") for step in (0, 1))
    return first + share * (second - first)


def _slices(start: np.ndarray, stop: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(int(first), int(last)) for first, last in zip(start, stop, strict=True))
