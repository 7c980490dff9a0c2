"""A stack whose frames are made when the slider asks for them."""

from collections.abc import Callable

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
