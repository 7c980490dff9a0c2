"""Telling a file's shots from its colours and channels."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_mosaic.io.errors import AmbiguousArray, file_error, listed
from napari_mosaic.io.formats.colours import COLOUR_NOTE, grey
from napari_mosaic.io.formats.frames import Frames, mosaic_length
from napari_mosaic.io.stack import ArrayStack, LazyStack, PickedStack
from napari_mosaic.io.suffixes import FORMATS
from napari_mosaic.model.limits import check_memory

ALL_CHANNELS = "all channels"
# An axis that has no label may be one of colours or channels up to this length.
MOST_CHANNELS = 4
_ORDERS = {"frames last": "YXQ", "frames first": "QYX"}
# These store any array, and do not say which of its axes are an image's.
_ARRAY_FORMATS = ("numpy_files", "hdf5")
_CHANNEL = re.compile(rf"(?:(.*), )?({ALL_CHANNELS}|channel .+|{'|'.join(_ORDERS)})", re.DOTALL)


def split_channel(array: str | None) -> tuple[str | None, str | None]:
    """The two parts of "entry/data, channel 1", of which either may be missing."""
    match = _CHANNEL.fullmatch(array or "")
    return (match[1], match[2]) if match else (array, None)


def arrange(path: Path, frames: Frames, array: str | None, channel: str | None) -> Frames:
    """A file's frames as grey shots of one channel."""
    shape = frames.shape or frames.stack.shape
    axes = frames.axes or guess_axes(shape)
    if channel in _ORDERS and len(shape) == 3:
        axes, channel = _ORDERS[channel], None
    elif (
        axes == "QYX"
        and not frames.axes
        and FORMATS[path.suffix.lower()] in _ARRAY_FORMATS
        and _seems_frames_last(frames.stack)
    ):
        raise _question(path, "its last axis seems to count the frames", array, list(_ORDERS))
    if not axes.endswith(("YX", "YXS")):
        frames, shape, axes = _rows_last(path, frames, shape, axes)
    if axes.endswith("S") and (shape[-1] == 2 or shape[-1] > MOST_CHANNELS):
        frames = replace(frames, stack=Samples(frames.stack, shape, as_grey=False))
        shape, axes = (*shape[:-3], shape[-1], *shape[-3:-1]), axes[:-3] + "CYX"
    elif axes.endswith("S"):
        notes = (*frames.notes, *[COLOUR_NOTE] * (shape[-1] > 1))
        frames = replace(frames, stack=Samples(frames.stack, shape, as_grey=True), notes=notes)
        shape, axes = shape[:-1], axes[:-1]
    labels, leading = frames.channels, list(shape[:-2])
    if "C" in axes and shape[at := axes.rindex("C")] > 1 and channel != ALL_CHANNELS:
        # A file that was cut short has fewer frames than its shape.
        numbers = np.arange(len(frames.stack)) // math.prod(leading[at + 1 :]) % leading.pop(at)
        labels = tuple(map(str, numbers))
    choices = [f"channel {label}" for label in dict.fromkeys(labels)]
    if len(choices) < 2 and channel not in (None, ALL_CHANNELS, "channel 0", *choices):
        raise file_error(path, f"it has no {channel}, but a single one")
    if len(choices) > 1 and channel in choices:
        picked = np.flatnonzero(np.array(labels) == channel.removeprefix("channel "))
        note = f"Read {channel} of {len(choices)} channels."
        frames = replace(
            frames, stack=PickedStack(frames.stack, picked), notes=(*frames.notes, note)
        )
    elif len(choices) > 1 and channel != ALL_CHANNELS:
        if channel or not frames.channels:
            raise which_channel(path, array, choices)
        note = (
            f"Read all {len(choices)} channels in turn; for one, give as the array {choices[0]!r}."
        )
        frames = replace(frames, choices=(*choices, ALL_CHANNELS), notes=(*frames.notes, note))
    if length := mosaic_length((*leading, 1, 1)):
        sides = "×".join(str(side) for side in leading if side > 1)
        note = f"Read the {sides} frames of its leading axes as one sequence."
        frames = replace(frames, mosaic_length=length, notes=(*frames.notes, note))
    return frames


def which_channel(path: Path, array: str | None, choices: list[str]) -> AmbiguousArray:
    return _question(path, f"it holds {len(choices)} channels", array, [*choices, ALL_CHANNELS])


def _question(path: Path, cause: str, array: str | None, choices: list[str]) -> AmbiguousArray:
    named = [f"{array}, {choice}" if array else choice for choice in choices]
    return AmbiguousArray(
        f"{path}: {cause}; give as the array one of {listed(map(repr, named), 20)}", named
    )


def _seems_frames_last(stack: LazyStack) -> bool:
    """Whether the values change far more along the last axis than along the other two.

    Light varies less from pixel to pixel than from shot to shot.
    """
    if min(stack.shape) <= MOST_CHANNELS or not 400 < math.prod(stack.shape[1:]) < 1 << 22:
        return False
    with np.errstate(all="ignore"):
        middle = len(stack) // 2
        # Taking away a distant plane removes a sensor's column pattern.
        planes = stack[middle : middle + 2].astype(float) - stack[0]
        first, second, last = (np.mean(np.diff(planes, axis=axis) ** 2) for axis in range(3))
    return bool(last > (1.2 + 10 / math.sqrt(planes.size)) * max(first, second) and first > 0)


def guess_axes(shape: tuple[int, ...]) -> str:
    """No camera's frames are four pixels wide, and a mosaic has more than four shots."""
    if len(shape) > 2 and shape[-1] <= MOST_CHANNELS < min(shape[-3:-1]):
        return "Q" * (len(shape) - 3) + "YXS"
    if len(shape) > 3 and shape[-3] <= MOST_CHANNELS < math.prod(shape[:-3]):
        return "Q" * (len(shape) - 3) + "CYX"
    return "Q" * (len(shape) - 2) + "YX"


def _rows_last(
    path: Path, frames: Frames, shape: tuple[int, ...], axes: str
) -> tuple[Frames, tuple[int, ...], str]:
    """Frames that are spread over the whole file, which is therefore loaded."""
    check_memory(2 * frames.stack.nbytes, "reordering its axes", str(path))
    order = sorted(range(len(axes)), key=lambda at: "YXS".find(axes[at]))
    values = np.ascontiguousarray(frames.stack[:].reshape(shape).transpose(order))
    return (
        replace(frames, stack=ArrayStack(values)),
        values.shape,
        "".join(axes[at] for at in order),
    )


class Samples(LazyStack):
    """(..., rows, columns, samples), which the format's reader took for frames of one row each."""

    def __init__(self, rows: LazyStack, shape: tuple[int, ...], as_grey: bool) -> None:
        self.rows, self.each = rows, 1 if as_grey else shape[-1]
        super().__init__((len(rows) // shape[-3] * self.each, *shape[-3:-1]), rows.dtype)

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        height = self.shape[1]
        for frame, index in zip(out, indices.tolist(), strict=True):
            number, sample = divmod(index, self.each)
            pixels = self.rows[number * height : (number + 1) * height]
            frame[:] = grey(pixels) if self.each == 1 else pixels[..., sample]
