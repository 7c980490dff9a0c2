"""MATLAB 5 and 7.3. Both give MATLAB's (row, column, frame) as (frame, row, column)."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from napari_mosaic.io.formats import hdf5
from napari_mosaic.io.formats.frames import Frames, flattened
from napari_mosaic.io.formats.hdf5_links import Links
from napari_mosaic.io.formats.variables import Variable, choose
from napari_mosaic.io.stack import ArrayStack, LazyStack
from napari_mosaic.model.limits import check_memory, check_stack

_CLASSES = {"double": "f8", "single": "f4", "logical": "?"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


def open_frames(path: Path, array: str | None) -> Frames:
    array = array and array.replace(".", "/")
    if h5py.is_hdf5(path):
        with Links(path) as links:
            return choose(path, dict(_version_7_3(links)), array)
    return choose(path, dict(_version_5(path)), array)


def _frames_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:1:-1], *shape[:2])


def _version_5(path: Path) -> Iterator[tuple[str, Variable]]:
    for name, shape, kind in scipy.io.whosmat(path, appendmat=False):
        if kind in _CLASSES:
            shape = _frames_first(shape)
            yield name, Variable(shape, partial(_numeric_stack, path, name, shape, _CLASSES[kind]))
        elif kind in ("struct", "cell"):
            yield from _nested(name, _load(path, name))


def _load(path: Path, name: str) -> np.ndarray:
    return scipy.io.loadmat(path, appendmat=False, variable_names=[name])[name]


def _numeric_stack(path: Path, name: str, shape: tuple[int, ...], dtype: str) -> LazyStack:
    check_stack(*flattened(shape), str(path))
    check_memory(3 * math.prod(shape) * np.dtype(dtype).itemsize, f"loading {name}", str(path))
    values = _load(path, name)
    # MATLAB stores whole numbers in the smallest type that holds them.
    return _in_memory(values if np.iscomplexobj(values) else values.astype(dtype, copy=False))


def _in_memory(values: np.ndarray) -> LazyStack:
    return ArrayStack(values.T.swapaxes(-1, -2))


def _nested(name: str, values: object) -> Iterator[tuple[str, Variable]]:
    """The arrays inside structures and cells."""
    if not isinstance(values, np.ndarray):
        return
    if values.dtype.kind in "buif":
        yield name, Variable(_frames_first(values.shape), partial(_in_memory, values))
    elif values.dtype.names or values.dtype == object:
        for number, item in enumerate(values.ravel("F"), 1):
            label = f"{name}{{{number}}}" if values.size > 1 else name
            for field in values.dtype.names or ():
                yield from _nested(f"{label}/{field}", item[field])
            yield from _nested(label, item)


def _version_7_3(links: Links) -> Iterator[tuple[str, Variable]]:
    path, file = links.path, links.file(links.path)
    found = {name: data for name, data in links.datasets() if name[0] != "#" and data.file == file}
    for name, data in list(found.items()):
        if h5py.check_ref_dtype(data.dtype) is h5py.Reference:
            hdf5.check_stored(path, data)
            for number, reference in enumerate(np.ravel(data), 1):
                found[f"{name}{{{number}}}"] = file[reference]
    for name, data in found.items():
        kind = np.asarray(data.attrs.get("MATLAB_class", "double")).astype(str).item()
        if isinstance(data, h5py.Dataset) and hdf5.is_real(data) and kind in _CLASSES:
            shape = _frames_first(data.shape[::-1])
            yield name, Variable(shape, partial(_Transposed, path, data))


class _Transposed(LazyStack):
    """HDF5 lists MATLAB's axes backwards, as (frame, column, row)."""

    def __init__(self, path: Path, data: h5py.Dataset) -> None:
        self.stored = hdf5.dataset_stack(path, data)
        count, width, height = self.stored.shape
        super().__init__((count, height, width), self.stored.dtype)

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        stored = np.empty((len(indices), *self.stored.shape[1:]), self.dtype)
        self.stored.fill(indices, stored)
        out[:] = stored.swapaxes(1, 2)
