"""The lit part of each shot, which is all that the solver keeps in memory."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from napari_mosaic.calibration.clipping import clipping_level
from napari_mosaic.calibration.levels import less_offset
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes, hermite_functions
from napari_mosaic.model.blocks import blocks

_SHIFT_MARGIN = 8


@dataclass(frozen=True, eq=False)
class Sensor:
    """What is taken off the raw counts, and which of them are not to be believed.

    `background` is field-shaped, on top of `offset`, and NaN at bad pixels. `spikes` holds
    (shot, row, col) of single wild samples. A `saturation` of None is looked for. `drift` is
    each shot's own addition to the offset, and `floor` is that of `Levels`.
    """

    offset: float
    unit: float
    background: np.ndarray | None
    spikes: np.ndarray
    saturation: float | None
    drift: np.ndarray
    floor: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class Windows:
    """Shot k covers `boxes[k]` = (top, left, height, width) of the field.

    Its samples are `values[k, :height, :width]`, in the sensor's unit. NaN marks a sample that
    is missing, and +inf one that is saturated.
    """

    values: np.ndarray
    boxes: np.ndarray
    shape: tuple[int, int]
    saturation: float
    saturated: int

    def distances(self, domes: Domes) -> list[np.ndarray]:
        """How far each window's rows, and its columns, are from its dome's centre, in radii."""
        return [
            ((self.boxes[:, axis] - domes.centers[:, axis])[:, None] + np.arange(side))
            / domes.radii[:, None]
            for axis, side in enumerate(self.values.shape[1:])
        ]

    def factors(self, domes: Domes) -> tuple[np.ndarray, np.ndarray]:
        """(K, h, R) and (K, R, w), whose product is the light on each window."""
        down, across = (
            hermite_functions(x.astype(np.float32), domes.beam.order) for x in self.distances(domes)
        )
        down = np.tensordot(down, domes.beam.coefficients, 1) * domes.gains[:, None, None]
        return down.astype(np.float32, order="C"), np.ascontiguousarray(across.swapaxes(1, 2))

    def field_slices(self, k: int) -> tuple[slice, slice]:
        top, left, height, width = self.boxes[k]
        return slice(top, top + height), slice(left, left + width)

    def shot(self, k: int) -> np.ndarray:
        return self.values[k, : self.boxes[k, 2], : self.boxes[k, 3]]


def cut(
    acquisition: Acquisition,
    sensor: Sensor,
    domes: Domes,
    reach: float,
    grid: int,
    shifts: np.ndarray | None = None,
) -> Windows:
    """Read each shot to `reach` radii from its dome, in steps of `grid`, and undo its shift."""
    half, corners = reach * domes.radii[:, None], acquisition.corners
    low, high = (
        np.maximum(corners, 0),
        np.minimum(corners + acquisition.frame_shape, acquisition.shape),
    )
    # Equal domes get windows of one size, so that the array that holds them has no slack.
    side = np.maximum(np.rint(2 * half / grid), 1) * grid
    start = np.rint((domes.centers + 0.5 - side / 2) / grid) * grid
    first, last = (np.clip(edge, low, high).astype(np.int64) for edge in (start, start + side))
    boxes = np.hstack([first, last - first])
    values = np.full((len(boxes), *np.maximum(boxes[:, 2:].max(0), 1)), np.nan, np.float32)
    offset = sensor.offset
    crops = np.hstack([first - corners, last - first]).tolist()
    for frame, window, (top, left, height, width) in zip(
        chain.from_iterable(blocks(acquisition.shots)), values, crops, strict=True
    ):
        crop = frame[top : top + height, left : left + width]
        less_offset(crop, offset, window[:height, :width])
        if sensor.floor is not None:
            window[:height, :width][crop <= sensor.floor[0]] = sensor.floor[1] - offset

    windows = Windows(values, boxes, acquisition.shape, np.inf, 0)
    if not np.isfinite(np.fmin.reduce(values, None)):
        values[values == -np.inf] = np.nan
    shots, places = sensor.spikes[:, 0], sensor.spikes[:, 1:] - first[sensor.spikes[:, 0]]
    inside = ((places >= 0) & (places < boxes[shots, 2:])).all(1)
    values[shots[inside], places[inside, 0], places[inside, 1]] = np.nan
    if sensor.background is not None:
        bad = np.isnan(sensor.background)
        for k in range(len(boxes) if bad.any() else 0):
            windows.shot(k)[bad[windows.field_slices(k)]] = np.nan
    if sensor.saturation is None:
        full_scale = acquisition.full_scale
        ceiling = clipping_level(values, None if full_scale is None else full_scale - offset)
    else:
        ceiling = sensor.saturation - offset
    saturated = 0
    if np.isfinite(ceiling):
        # A level kept from another run was rounded about another offset.
        clipped = values >= np.float32(ceiling - 1e-6 * abs(ceiling))
        values[clipped], saturated = np.inf, int(np.count_nonzero(clipped))
    if sensor.background is not None:
        for k in range(len(boxes)):
            windows.shot(k)[:] -= sensor.background[windows.field_slices(k)]
    if sensor.drift.any():
        values -= sensor.drift.astype(np.float32)[:, None, None]
    values *= np.float32(1 / sensor.unit)
    if shifts is not None:
        for k in np.flatnonzero(shifts.any(1) & boxes[:, 2:].all(1)).tolist():
            windows.shot(k)[:] = _moved(windows.shot(k), -shifts[k])
    return Windows(values, boxes, acquisition.shape, ceiling + offset, saturated)


def _moved(window: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The window displaced by a fraction of a pixel, by a filter that keeps noise white."""
    from scipy import fft, ndimage

    known = np.isfinite(window)
    marks = np.where(known, 0, window)
    if not known.any():
        return window
    if not known.all():
        nearest = ndimage.distance_transform_edt(
            ~known, return_distances=False, return_indices=True
        )
        window = window[tuple(nearest)]
    margin = _SHIFT_MARGIN + int(np.abs(shift).max())
    sizes = [fft.next_fast_len(side + 2 * margin, real=True) for side in window.shape]
    pads = [(margin, size - side - margin) for size, side in zip(sizes, window.shape, strict=True)]
    down, across = _delay(fft.fftfreq(sizes[0]), shift[0]), _delay(fft.rfftfreq(sizes[1]), shift[1])
    moved = fft.irfft2(fft.rfft2(np.pad(window, pads, "edge")) * down[:, None] * across, sizes)
    marks = np.roll(np.pad(marks, pads, constant_values=np.nan), np.rint(shift).astype(int), (0, 1))
    return (moved + marks)[margin : margin + window.shape[0], margin : margin + window.shape[1]]


def _delay(frequencies: np.ndarray, shift: float) -> np.ndarray:
    """A cubic spline's phase with no loss of amplitude. A pure delay would ring at sharp edges."""
    aliases = frequencies + np.arange(-2, 3)[:, None]
    response = np.sum(np.sinc(aliases) ** 4 * np.exp(-2j * np.pi * aliases * shift), axis=0)
    return np.exp(1j * np.angle(response)).astype(np.complex64)
