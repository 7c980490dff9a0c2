"""A stack whose frames are made when the slider asks for them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class LazyStack:
    """The array `[frame(0), frame(1), ...]`, as far as napari needs one.

    Unlike a dask array it costs nothing to build for a million shots, and caches nothing.
    """

    def __init__(
        self, frame: Callable[[int], np.ndarray], shape: tuple[int, ...], dtype: DTypeLike
    ) -> None:
        self._frame = frame
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.ndim = len(shape)
        self.size = math.prod(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        key = key if isinstance(key, tuple) else (key,)
        first, rest = (slice(None), key) if key[0] is Ellipsis else (key[0], key[1:])
        if isinstance(first, int | np.integer):
            return np.asarray(self._frame(range(len(self))[first]), self.dtype)[rest]
        indices = range(len(self))[first] if isinstance(first, slice) else first
        frames = np.empty((len(indices), *self.shape[1:]), self.dtype)
        for place, k in enumerate(indices):
            frames[place] = self[k]
        return frames[(slice(None), *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
