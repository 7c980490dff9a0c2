"""Where the scanner aims: square and hexagonal tilings, symmetric about the field's centre."""

import numpy as np

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_SHOTS


def square_tiling(shape: tuple[int, int], n: int) -> np.ndarray:
    """The (n², 2) centres, as (row, col), of n rows of n domes."""
    _check_count(n)
    rows, cols = (side / n * (np.arange(n) + 0.5) - 0.5 for side in shape)
    return np.column_stack([np.repeat(rows, n), np.tile(cols, n)])


def hexagonal_tiling(shape: tuple[int, int], n: int) -> np.ndarray:
    """The centres of n rows that hold n and n - 1 domes in turn (2014 paper, eq. 6)."""
    _check_count(n)
    height, width = shape
    row, place = np.divmod(np.arange(n * n), n)
    short = row % 2
    rows = (height - 1) / 2 + (row - (n - 1) / 2) * height / n * np.sqrt(3) / 2
    cols = width / n * (place + 0.5 + 0.5 * short) - 0.5
    return np.column_stack([rows, cols])[place < n - short]


TILINGS = {"square": square_tiling, "hexagonal": hexagonal_tiling}


def _check_count(n: int) -> None:
    most = int(MAX_SHOTS**0.5)
    if not (1 <= n <= most and n == int(n)):
        raise MosaicError(f"A tiling needs a whole number of 1 to {most} domes a side, not {n}")
