"""NPY and NPZ. Arrays of Python objects are never unpickled."""

import math
import struct
import zipfile
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from napari_mosaic.io.errors import NoImage, check_holds, truncated
from napari_mosaic.io.file_stacks import BlockStack, RawStack
from napari_mosaic.io.formats.frames import Frames, flattened
from napari_mosaic.io.formats.variables import Variable, choose
from napari_mosaic.io.stack import ArrayStack, LazyStack
from napari_mosaic.model.blocks import BLOCK_BYTES
from napari_mosaic.model.limits import check_memory, check_stack

# A zip member's own header ends with the lengths of two fields that come before its data.
_ZIP_HEADER = struct.Struct("<26xHH")
_Header = tuple[tuple[int, ...], bool, np.dtype]


def open_frames(path: Path, array: str | None) -> Frames:
    if path.suffix.lower() == ".npz":
        return choose(path, _members(path), array)
    with path.open("rb") as file:
        header, start = _read_header(file), file.tell()
    if header[2].kind not in "buif":
        raise NoImage(f"{path}: it holds values of type {header[2]}, not real numbers")
    return choose(
        path, {path.stem: Variable(header[0], partial(_stack, path, header, start))}, None
    )


def _read_header(file: IO[bytes]) -> _Header:
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def _stack(path: Path, header: _Header, start: int) -> LazyStack:
    shape, fortran, stored = header
    if fortran:
        return _FortranStack(path, shape, stored, start)
    return RawStack(path, flattened(shape), stored, start)


def _members(path: Path) -> dict[str, Variable]:
    variables = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    header, start = _read_header(file), file.tell()
                if header[2].kind in "buif":
                    opener = partial(_member_stack, path, member, header, start)
                    variables[member.filename.removesuffix(".npy")] = Variable(header[0], opener)
    return variables


def _member_stack(path: Path, member: zipfile.ZipInfo, header: _Header, start: int) -> LazyStack:
    shape, _, stored = header
    check_stack(*flattened(shape), str(path))
    if start + math.prod(shape) * stored.itemsize > member.file_size:
        raise truncated(path, f"{member.filename} claims more data than it holds")
    if member.compress_type != zipfile.ZIP_STORED:
        check_memory(2 * member.file_size, f"unpacking {member.filename}", str(path))
        with zipfile.ZipFile(path) as archive, archive.open(member) as data:
            return ArrayStack(npy.read_array(data, allow_pickle=False))
    with path.open("rb") as file:
        file.seek(member.header_offset)
        skipped = _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size)))
    return _stack(path, header, member.header_offset + skipped + start)


class _FortranStack(BlockStack):
    """Column-major data, in which every frame is spread over the whole file."""

    def __init__(self, path: Path, shape: tuple[int, ...], stored: np.dtype, start: int) -> None:
        super().__init__(path, flattened(shape), stored, depth=math.prod(shape[:-2]))
        check_holds(path, start + self.nbytes)
        self.leading, self.stored, self.start = shape[:-2] or (1,), stored, start

    def block(self, start: int, stop: int) -> np.ndarray:
        count, height, width = self.shape
        places = np.unravel_index(np.arange(start, stop), self.leading)
        wanted = np.ravel_multi_index(places, self.leading, order="F")
        pixels = np.empty((height * width, stop - start), self.dtype)
        step = max(1, BLOCK_BYTES // (count * self.dtype.itemsize))
        with self.path.open("rb") as file:
            file.seek(self.start)
            for first in range(0, len(pixels), step):
                part = pixels[first : first + step]
                series = np.fromfile(file, self.stored, len(part) * count)
                part[:] = series.reshape(len(part), count)[:, wanted]
        return np.ascontiguousarray(pixels.reshape(width, height, -1).T)
