"""Any stack of frames, in memory or lazy, read in pieces of a bounded size."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

# The most that is read at once when a stack is streamed or cached.
BLOCK_BYTES = 32 << 20


def frames_per_block(shots: Any) -> int:
    frame_bytes = math.prod(shots.shape[1:]) * np.dtype(shots.dtype).itemsize
    return max(1, BLOCK_BYTES // max(1, frame_bytes))


def each_frame(shots: Any) -> Iterator[np.ndarray]:
    """Any stack, a frame at a time."""
    if isinstance(shots, Picked):
        return (np.asarray(shots[k]) for k in range(shots.shape[0]))
    return chain.from_iterable(blocks(shots))


def blocks(shots: Any) -> Iterator[np.ndarray]:
    """Any stack, in order, as contiguous native arrays of a bounded size."""
    count, step = shots.shape[0], frames_per_block(shots)
    native = np.dtype(shots.dtype).newbyteorder("=")
    for start in range(0, count, step):
        stop = min(start + step, count)
        if hasattr(shots, "__array__"):
            yield np.ascontiguousarray(shots[start:stop], native)
        else:
            yield np.array([np.asarray(shots[k]) for k in range(start, stop)], native)


class Picked:
    """The shots with these `numbers` in another stack, read when they are indexed."""

    def __init__(self, whole: Any, numbers: np.ndarray) -> None:
        self.whole, self.numbers = whole, numbers
        self.shape, self.dtype = (len(numbers), *whole.shape[1:]), whole.dtype

    def __getitem__(self, k: int) -> Any:
        return self.whole[int(self.numbers[k])]
