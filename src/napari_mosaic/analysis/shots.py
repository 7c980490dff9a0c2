"""One shot against the model that the restoration fitted to it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_mosaic.analysis.wording import FINE
from napari_mosaic.model.acquisition import Acquisition, overlap
from napari_mosaic.model.forward import Window, predict, unlit_counts, window_at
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
    return np.lexsort((-chi2, np.isin(result.columns["flag"], FINE)))


def verdict(result: Restoration, k: int) -> str:
    """What became of shot k and why, in plain words."""
    flag, used = str(result.columns["flag"][k]), result.columns["used"][k]
    if not flag:
        if np.isnan(result.columns["chi2"][k]):
            return "Used, but no other shot overlaps it, so it cannot be checked."
        return "Used, and not flagged. A good fit has χ² near 1, and only noise in its residual."
    if flag == "excluded":
        return FLAGS[flag]
    fate = "Left out"
    if used:
        partly = result.left_out is not None and k in result.left_out[:, 0]
        fate = "Used, less the part that disagrees" if partly else "Used"
        fate = "Used at your request" if not partly and flag != "no return" else fate
    return f"{fate} ({flag}). {FLAGS.get(flag, '')}".strip()


def compare_shot(
    acquisition: Acquisition, result: Restoration, k: int, close_up: bool = False
) -> ShotComparison:
    """Shot k against its model, over its whole frame or in a `close_up` of the spot."""
    model = result.model(acquisition)
    center, radius, sensor = model.domes.centers[k], float(model.domes.radii[k]), model.sensor

    corner = acquisition.corners[k]
    start = np.maximum(corner, 0)
    stop = np.minimum(corner + acquisition.frame_shape, acquisition.shape)
    if close_up:
        reach = int(np.ceil(CLOSE_UP_RADII * radius))
        # At an edge the window slides inward, so that every close-up has the same size.
        last_start = np.maximum(stop - 2 * reach - 1, start)
        start = np.clip(np.rint(center).astype(int) - reach, start, last_start)
        stop = np.minimum(start + 2 * reach + 1, stop)
    window = window_at(start, stop - start)
    data = acquisition.frame(k)[window_at(start - corner, stop - start)].astype(float)

    expected = predict(model, result.scene_of(k), k, window)
    valid = np.isfinite(data) & np.isfinite(expected) & (data < sensor.saturation)
    if sensor.response is not None:
        valid &= sensor.response[window] > 0
    bad = sensor.bad_pixels
    valid[*(bad[((bad >= start) & (bad < stop)).all(1)] - start).T] = False
    variance = sensor.noise.variance(np.nan_to_num(expected - unlit_counts(model, k, window)))
    residual = np.where(valid, data - expected, 0) / np.sqrt(variance)
    origin = (int(start[0]), int(start[1]))
    return ShotComparison(data, expected, residual, valid, origin, center, radius)


def background(acquisition: Acquisition, result: Restoration, k: int, window: Window) -> np.ndarray:
    """What shot k would read without the laser: the camera's own counts, and any daylight."""
    return unlit_counts(result.model(acquisition), k, window)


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
