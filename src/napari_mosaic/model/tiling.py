"""Where the scanner aims: square and hexagonal tilings, symmetric about the field's centre."""

import math
from collections.abc import Sequence

import numpy as np

from napari_mosaic.model.bench import DOMES_PER_SIDE, FIELD_SIDE, RADIUS
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_SHOTS

# The distance between the papers' domes, in radii.
STANDARD_PITCH = FIELD_SIDE / DOMES_PER_SIDE / RADIUS


def square_tiling(shape: tuple[int, int], n: int) -> np.ndarray:
    """The centres of n rows of n domes.

    Parameters
    ----------
    shape
        The field's rows and columns, in pixels.
    n
        The domes along each side.

    Returns
    -------
    numpy.ndarray
        (n², 2) as (row, col) in pixels, row by row.

    Examples
    --------
    >>> square_tiling((100, 100), 2).tolist()
    [[24.5, 24.5], [24.5, 74.5], [74.5, 24.5], [74.5, 74.5]]
    """
    _check_count(n)
    return _grid(shape, (n, n))


def covering_tiling(shape: tuple[int, ...], radius: float = RADIUS) -> np.ndarray:
    """Centres in rows and columns that cover a field as densely as the standard setting does."""
    counts = [max(3, math.ceil(side / (STANDARD_PITCH * radius) - 0.25)) for side in shape]
    if math.prod(counts) > MAX_SHOTS:
        raise MosaicError(f"Domes of radius {radius:g} need more than {MAX_SHOTS:,} shots here")
    return _grid(shape, counts)


def _grid(shape: tuple[int, ...], counts: Sequence[int]) -> np.ndarray:
    rows, cols = (
        side / n * (np.arange(n) + 0.5) - 0.5 for side, n in zip(shape, counts, strict=True)
    )
    return np.column_stack([np.repeat(rows, len(cols)), np.tile(cols, len(rows))])


def hexagonal_tiling(shape: tuple[int, int], n: int) -> np.ndarray:
    """The centres of n rows that hold n and n - 1 domes in turn (2014 paper, eq. 6).

    Parameters
    ----------
    shape
        The field's rows and columns, in pixels.
    n
        The number of rows.

    Returns
    -------
    numpy.ndarray
        (K, 2) as (row, col) in pixels, row by row.

    Examples
    --------
    >>> len(hexagonal_tiling((256, 256), 9))
    77
    """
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
