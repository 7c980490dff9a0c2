"""Stacks whose frames are made when the slider asks for them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_mosaic.io import stack


class LazyStack(stack.LazyStack):
    """The array `[frame(0), frame(1), ...]`.

    Unlike a dask array it costs nothing to build for a million shots, and caches nothing.
    """

    def __init__(
        self, frame: Callable[[int], np.ndarray], shape: tuple[int, ...], dtype: DTypeLike
    ) -> None:
        super().__init__(shape, dtype)
        self._frame = frame

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        for place, k in enumerate(indices):
            out[place] = self._frame(int(k))


class Regrouped:
    """A stack as a 4-D array that reads only the frames that are asked for."""

    ndim = 4

    def __init__(self, stack: Any, length: int) -> None:
        self.stack, self.dtype = stack, stack.dtype
        self._numbers = np.arange(len(stack)).reshape(-1, length)
        self.shape = (*self._numbers.shape, *stack.shape[1:])
        self.size = math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        key = key if isinstance(key, tuple) else (key,)
        numbers = np.asarray(self._numbers[key[:2]])
        frames = self.stack[numbers.ravel()][(slice(None), *key[2:])]
        return frames.reshape(*numbers.shape, *frames.shape[1:])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
