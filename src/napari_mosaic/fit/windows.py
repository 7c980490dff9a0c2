"""The lit part of each shot, which is all that the fit keeps in memory."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mosaic.calibration.clipping import clipping_level
from napari_mosaic.calibration.levels import Levels, less_offset
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.blocks import each_frame
from napari_mosaic.model.forward import Model, Window, window_at
from napari_mosaic.model.ranks import median

# Windows reach to where the brightest spot is this share of the noise.
FAINTEST = 1 / 8


@dataclass(frozen=True, eq=False)
class Windows:
    """Shot k covers `boxes[k]` = (top, left, height, width) of a field of `shape`.

    Attributes
    ----------
    values
        (K, h, w) counts, less `offset` and the camera's structure. NaN marks a sample that is
        missing, and +inf one that is saturated.
    saturation, saturated
        The count at which the camera clips, and how many samples are there.
    hidden
        The sum of the variances, in counts², that the camera's floor has cut from each shot.
    """

    values: np.ndarray
    boxes: np.ndarray
    shape: tuple[int, int]
    offset: float
    saturation: float
    saturated: int
    hidden: np.ndarray

    def places(self, dtype: type = np.float32) -> list[np.ndarray]:
        """The (K, h) rows and the (K, w) columns of the field that the windows cover."""
        sides = enumerate(self.values.shape[1:])
        return [np.add(self.boxes[:, axis, None], np.arange(n), dtype=dtype) for axis, n in sides]

    def factors(self, domes: Domes) -> tuple[np.ndarray, np.ndarray]:
        """(K, h, R) and (K, R, w), whose product is the light on each window."""
        rows, cols = domes.distances(*self.places())
        down = domes.beam.factor(rows, 0) * domes.gains.astype(np.float32)[:, None, None]
        across = domes.beam.factor(cols, 1).swapaxes(1, 2)
        return np.ascontiguousarray(down), np.ascontiguousarray(across)

    def window(self, k: int) -> Window:
        """Shot k's part of the field."""
        return window_at(self.boxes[k, :2], self.boxes[k, 2:])

    def shot(self, k: int) -> np.ndarray:
        """Shot k's samples."""
        return self.values[k, : self.boxes[k, 2], : self.boxes[k, 3]]

    def mark_missing(self, samples: np.ndarray) -> None:
        """Set the (n, 3) samples at (shot, row, col) of the field to NaN."""
        shots = samples[:, 0]
        places = samples[:, 1:] - self.boxes[shots, :2]
        inside = ((places >= 0) & (places < self.boxes[shots, 2:])).all(1)
        self.values[shots[inside], *places[inside].T] = np.nan


def cut(
    acquisition: Acquisition,
    levels: Levels,
    model: Model,
    reach: float,
    left_out: np.ndarray,
    saturation: float | None,
) -> Windows:
    """Read each shot to `reach` pixels from a usual dome. A `saturation` of None is looked for."""
    domes, background, corners = model.domes, model.background, acquisition.corners
    low = np.maximum(corners, 0)
    high = np.minimum(corners + acquisition.frame_shape, acquisition.shape)
    # Equal domes get windows of one size, in whole vector registers, so the array has no slack.
    side = 8 * np.maximum(np.rint(reach / 4 * domes.radii[:, None] / median(domes.radii)), 1)
    start = np.rint(domes.centers + 0.5 - side / 2)
    first, last = (np.clip(edge, low, high).astype(np.int64) for edge in (start, start + side))
    boxes, hidden = np.hstack([first, last - first]), np.zeros(len(first))
    values = np.full((len(boxes), *np.maximum(boxes[:, 2:].max(0), 1)), np.nan, np.float32)
    offset, floor = background.offset, levels.floor
    crops = np.hstack([first - corners, last - first]).tolist()
    frames = each_frame(acquisition.shots)
    for k, (frame, (top, left, height, width)) in enumerate(zip(frames, crops, strict=True)):
        crop, window = frame[top : top + height, left : left + width], values[k, :height, :width]
        less_offset(crop, offset, window)
        if floor is not None:
            window[cut_off := crop <= floor.level] = floor.mean - offset
            hidden[k] = np.count_nonzero(cut_off) * floor.variance

    windows = Windows(values, boxes, acquisition.shape, offset, np.inf, 0, hidden)
    if not np.isfinite(np.fmin.reduce(values, None)):
        values[values == -np.inf] = np.nan
    windows.mark_missing(left_out)
    bad = model.sensor.bad_pixels
    if len(bad):
        blank = np.zeros(acquisition.shape, np.float32)
        blank[*bad.T] = np.nan
        for k in range(len(boxes)):
            windows.shot(k)[:] += blank[windows.window(k)]
    if saturation is None:
        full_scale = acquisition.full_scale
        saturation = offset + clipping_level(values, full_scale and full_scale - offset)
    if np.isfinite(saturation):
        # A level kept from another run was rounded about another offset.
        ceiling = saturation - offset
        values[clipped := values >= np.float32(ceiling - 1e-6 * abs(ceiling))] = np.inf
        windows = replace(windows, saturation=saturation, saturated=int(np.count_nonzero(clipped)))
    for k in range(len(boxes) if background.structure(0, windows.window(0), corners[0]) else 0):
        windows.shot(k)[:] -= sum(background.structure(k, windows.window(k), corners[k]))
    return windows


def registered(windows: Windows, model: Model) -> Windows:
    """The windows moved back to where the scene lies in the image."""
    if model.motion is None:
        return windows
    from napari_mosaic.model.resampling import resample_windows

    start = windows.boxes[:, :2] - np.rint(model.motion.shifts).astype(int)
    first, last = (np.clip(at, 0, windows.shape) for at in (start, start + windows.boxes[:, 2:]))
    values, response = windows.values, model.sensor.response
    moved = replace(
        windows, values=np.full_like(values, np.nan), boxes=np.hstack([first, last - first])
    )
    if response is not None:
        # The flat field stays with the camera.
        values = _times(windows, 1 / np.where(response > 0, response, np.nan))
    corners = model.source(np.arange(len(first)), first, 1) - windows.boxes[:, :2]
    sizes = windows.boxes[:, 2:], moved.boxes[:, 2:]
    resample_windows(values, *sizes, corners, model.motion.angles, moved.values)
    return moved if response is None else replace(moved, values=_times(moved, response))


def _times(windows: Windows, factor: np.ndarray) -> np.ndarray:
    rows, cols = (np.minimum(at, n - 1) for at, n in zip(windows.places(int), factor.shape))  # noqa: B905
    return windows.values * factor[rows[:, :, None], cols[:, None]]
