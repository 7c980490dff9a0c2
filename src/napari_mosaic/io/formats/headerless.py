"""Bare pixels, frame after frame, whose layout the user gives."""

import re
from pathlib import Path

import numpy as np

from napari_mosaic.io.errors import UnknownLayout
from napari_mosaic.io.file_stacks import SALVAGING, RawStack
from napari_mosaic.io.formats.frames import Frames
from napari_mosaic.model.limits import check_stack

_LAYOUT = re.compile(
    r"(?:(?P<count>\d+) ?[x×] ?)?(?P<rows>\d+) ?[x×] ?(?P<columns>\d+),? "
    r"(?P<type>u?int(?:8|16|32|64)|float(?:32|64))(?:,? (?P<order>big|little)-endian)?"
    r"(?:,? offset (?P<offset>\d+))?(?:,? gap (?P<gap>\d+))?"
)
# Pixels of a row that are averaged, to see past the noise.
_RUN = 8
_HOW = (
    'give its frames\' rows, columns and type as the array, as in "480x640 uint16"; if needed add '
    '"big-endian", "offset N" for bytes before the first frame, and "gap N" for bytes after each'
)


def open_frames(path: Path, array: str | None) -> Frames:
    layout = _LAYOUT.fullmatch(" ".join((array or "").lower().split()))
    if layout is None:
        said = "it has no header" if array is None else f"{array!r} is no layout"
        raise UnknownLayout(f"{path}: {said}: {_HOW}")
    rows, columns, offset, gap = (int(layout[n] or 0) for n in ("rows", "columns", "offset", "gap"))
    check_stack(1, rows, columns, str(path))
    stored = np.dtype(layout["type"]).newbyteorder(">" if layout["order"] == "big" else "<")
    stride, size = rows * columns * stored.itemsize + gap, path.stat().st_size
    count, rest = divmod(size - offset + gap, stride)
    whole = rest in (0, gap) and int(layout["count"] or count) == count
    if count < 1 or not (whole or SALVAGING.get()):
        cause = f"its {size:,} bytes are {(size - offset) / stride:,.2f} frames of {array!r}"
        raise UnknownLayout(f"{path}: {cause}: check the layout")
    stack = RawStack(path, (count, rows, columns), stored, offset, stride)
    if rows != columns and min(rows, columns) >= 2 * _RUN:
        frames = stack[count // 2 : count // 2 + 1]
        if 2 * _roughness(frames.reshape(-1, columns, rows)) < _roughness(frames):
            cause = f"its frames look like {columns} rows of {rows} columns"
            raise UnknownLayout(f"{path}: {cause}: give the rows first, as in {columns}x{rows}")
    return Frames(stack)


def _roughness(frames: np.ndarray) -> float:
    """How much each row differs from the next. Swapped sides fit the file's size, but shear it."""
    with np.errstate(all="ignore"):
        steps = np.diff(frames[..., : frames.shape[-1] // _RUN * _RUN].astype(float), axis=1)
        return float(np.mean(steps.reshape(-1, _RUN).mean(1) ** 2))
