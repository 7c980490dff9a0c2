"""Stacks that fetch their frames from one file, opening it for each read.

Nothing is memory-mapped: mapped pages count as the process's memory, a mapped file cannot be
replaced on Windows, and one that shrinks kills the process.
"""

import math
import os
from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from napari_mosaic.io.errors import check_holds, file_error, reading, truncated
from napari_mosaic.io.stack import LazyStack, runs
from napari_mosaic.model.blocks import frames_per_block
from napari_mosaic.model.limits import check_stack

# While this is set, a stack that is cut short gives its whole frames instead of being refused.
SALVAGING = ContextVar("salvaging", default=False)


def stamp_of(status: os.stat_result) -> tuple[int, int]:
    """What tells one state of a file from the next."""
    return status.st_size, status.st_mtime_ns


class FileStack(LazyStack):
    """Frames in a file, which must stay as it was when it was opened."""

    def __init__(self, path: Path, shape: Sequence[int], dtype: Any) -> None:
        super().__init__(shape, dtype)
        check_stack(len(self), self.shape[1], self.shape[2], str(path))
        self.path = path.absolute()
        self.stamp = stamp_of(path.stat())

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        with reading(self.path):
            self.check_unchanged()
            self.load(indices, out)
            # No lock keeps a writer out meanwhile.
            self.check_unchanged()

    def check_unchanged(self) -> None:
        if stamp_of(self.path.stat()) != self.stamp:
            raise file_error(self.path, "the file has changed since it was opened: open it again")

    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        raise NotImplementedError


class RawStack(FileStack):
    """Uncompressed frames: from byte `start` on, `stride` bytes apart, or at a list of starts."""

    def __init__(
        self,
        path: Path,
        shape: Sequence[int],
        stored: Any,
        start: int | Sequence[int],
        stride: int | None = None,
    ) -> None:
        super().__init__(path, shape, stored)
        self.swapped = not np.dtype(stored).isnative
        self.frame_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if isinstance(start, Sequence):
            self.starts = np.array(start, np.int64)
        else:
            self.starts = start + (stride or self.frame_bytes) * np.arange(len(self))
        if SALVAGING.get():
            self.starts = self.starts[
                : max(1, np.sum(self.starts + self.frame_bytes <= self.stamp[0]))
            ]
            self.shape = (len(self.starts), *self.shape[1:])
        check_holds(path, int(self.starts.max()) + self.frame_bytes)

    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        starts = self.starts[indices]
        with self.path.open("rb") as file:
            for first, last in runs(starts, self.frame_bytes):
                file.seek(starts[first])
                if file.readinto(out[first:last].data) != (last - first) * self.frame_bytes:
                    raise truncated(self.path, f"frame {indices[last - 1]} is incomplete")
        if self.swapped:
            out.byteswap(inplace=True)


class BlockStack(FileStack):
    """Frames that are cheap only `depth` at a time."""

    def __init__(self, path: Path, shape: Sequence[int], dtype: Any, depth: int) -> None:
        super().__init__(path, shape, dtype)
        self.depth = min(depth, frames_per_block(self))

    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        firsts = indices - indices % self.depth
        for start, stop in runs(firsts, 0):
            first = int(firsts[start])
            out[start:stop] = _recent_block(self, first)[indices[start:stop] - first]

    def block(self, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError


# One cache for all stacks, so that a folder of many files keeps no more than a single file does.
@lru_cache(maxsize=3)
def _recent_block(stack: BlockStack, first: int) -> np.ndarray:
    return stack.block(first, min(first + stack.depth, len(stack)))
