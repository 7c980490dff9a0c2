"""Stacks of frames that are read when they are indexed."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_mosaic.model.blocks import blocks
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import check_memory


class LazyStack:
    """A read-only (K, h, w) array in native byte order. Indexing gives NumPy arrays.

    A stack holds no open file, so threads and processes can share it. `files` lists the inputs of
    the acquisition that it belongs to, and `mosaic_length` is the frames of each stack or leading
    index that it was joined from, if they have one number.
    """

    ndim = 3
    mosaic_length: int | None = None

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self.shape = tuple(int(side) for side in shape)
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.files: tuple[Path, ...] = ()

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        """Read the frames at `indices`, which are in range, into the contiguous array `out`."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape} {self.dtype}>"

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in blocks(self):
            yield from block

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = (key or (Ellipsis,)) if isinstance(key, tuple) else (key,)
        if first is Ellipsis or first is None:
            return self._take(np.arange(len(self)))[key]
        if isinstance(first, int | np.integer):
            return self._take(np.array([range(len(self))[first]]))[(0, *rest)]
        if isinstance(first, slice):
            return self._take(np.arange(*first.indices(len(self))))[(slice(None), *rest)]
        indices = np.arange(len(self))[first]
        places = np.arange(indices.size).reshape(indices.shape)
        frames = self._take(indices.ravel())
        return frames[(places, *rest)] if rest else frames.reshape(places.shape + self.shape[1:])

    def _take(self, indices: np.ndarray) -> np.ndarray:
        check_memory(self.nbytes / len(self) * len(indices), f"reading {len(indices):,} frames")
        out = np.empty((len(indices), *self.shape[1:]), self.dtype)
        if len(indices):
            self.fill(indices, out)
        return out


class ArrayStack(LazyStack):
    """Frames from a format that has to be loaded whole."""

    def __init__(self, frames: np.ndarray) -> None:
        self.frames = frames.reshape(-1, *frames.shape[-2:])
        super().__init__(self.frames.shape, frames.dtype)

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        for start, stop in runs(indices, 1):
            out[start:stop] = self.frames[indices[start] : indices[start] + stop - start]


class PickedStack(LazyStack):
    """Some frames of another stack."""

    def __init__(self, whole: LazyStack, picked: np.ndarray) -> None:
        super().__init__((len(picked), *whole.shape[1:]), whole.dtype)
        self.whole, self.picked, self.files = whole, picked, whole.files

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        self.whole.fill(self.picked[indices], out)


class JoinedStack(LazyStack):
    """Stacks with frames of one size, end to end."""

    def __init__(self, parts: Sequence[LazyStack]) -> None:
        self.parts = tuple(parts)
        self.starts = np.cumsum([0, *map(len, parts)])
        dtype = np.result_type(*{part.dtype for part in parts})
        super().__init__((self.starts[-1], *parts[0].shape[1:]), dtype)

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        owners = np.searchsorted(self.starts, indices, "right") - 1
        for start, stop in runs(owners, 0):
            part, own = self.parts[owners[start]], indices[start:stop] - self.starts[owners[start]]
            if part.dtype == self.dtype:
                part.fill(own, out[start:stop])
            else:
                out[start:stop] = part[own]


class UnreadableStack(LazyStack):
    """Keeps the place of frames that are damaged or missing, and says why when they are read."""

    def __init__(self, like: LazyStack, message: str) -> None:
        super().__init__(like.shape, like.dtype)
        self.message = message

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        raise MosaicError(self.message)


def runs(values: np.ndarray, step: int) -> Iterator[tuple[int, int]]:
    """The (start, stop) of each stretch in which `values` rise by `step`."""
    breaks = (np.flatnonzero(np.diff(values) != step) + 1).tolist() if len(values) > 1 else []
    return zip([0, *breaks], [*breaks, len(values)], strict=True)


def mean_frame(shots: Any) -> np.ndarray:
    return sum(block.sum(0, float) for block in blocks(shots)) / shots.shape[0]
