"""PGM. Pillow stretches counts to the full range of their type, so the header is read here."""

import re
from pathlib import Path

import numpy as np

from napari_mosaic.io.errors import file_error, truncated
from napari_mosaic.io.file_stacks import RawStack
from napari_mosaic.io.formats.frames import Frames
from napari_mosaic.io.stack import ArrayStack, LazyStack
from napari_mosaic.model.limits import check_memory, check_stack

_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,12})"
_HEADER = re.compile(rb"P([25])" + 3 * _NUMBER + rb"\s")
_LONGEST_HEADER = 1 << 16


def open_frames(path: Path, array: str | None) -> Frames:
    with path.open("rb") as file:
        header = _HEADER.match(file.read(_LONGEST_HEADER))
    if header is None:
        raise file_error(path, "not a PGM file, or its header is truncated")
    kind, width, height, maxval = map(int, header.groups())
    check_stack(1, height, width, str(path))
    if not 0 < maxval < 1 << 16:
        raise truncated(path, f"its largest value is given as {maxval}")
    stored = np.dtype("u1" if maxval < 256 else ">u2")
    read = _binary if kind == 5 else _plain
    return Frames(read(path, header, (height, width), stored), full_scale=maxval)


def _binary(path: Path, header: re.Match, shape: tuple[int, int], stored: np.dtype) -> LazyStack:
    """A file may hold several images, one after another."""
    frame_bytes, size = shape[0] * shape[1] * stored.itemsize, path.stat().st_size
    starts = [header.end()]
    if header[0].endswith(b"\r") and size == header.end() + 1 + frame_bytes:
        starts[0] += 1  # The header's last line ends in CR LF.
    with path.open("rb") as file:
        while (end := starts[-1] + frame_bytes) < size:
            file.seek(end)
            rest = file.read(_LONGEST_HEADER)
            if not rest.strip():
                break
            following = _HEADER.match(rest)
            if following is None or following.groups() != header.groups():
                raise truncated(path, f"what follows image {len(starts)} is no image of its size")
            starts.append(end + following.end())
    return RawStack(path, (len(starts), *shape), stored, starts)


def _plain(path: Path, header: re.Match, shape: tuple[int, int], stored: np.dtype) -> LazyStack:
    check_memory(30 * path.stat().st_size, "reading its text", str(path))
    words = re.sub(rb"#[^\r\n]*", b"", path.read_bytes()[header.end() :]).split()
    if len(words) != shape[0] * shape[1]:
        raise truncated(path, f"it has {len(words):,} values for {shape[0]}×{shape[1]} pixels")
    return ArrayStack(np.array([int(word) for word in words], stored).reshape(shape))
