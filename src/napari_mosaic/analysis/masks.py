"""A painted mask as the runs of pixels that `Settings.masked` holds, and back."""

from collections.abc import Iterable

import numpy as np

Runs = tuple[tuple[int, int, int, int], ...]


def runs_of(mask: np.ndarray, shot: int) -> Runs:
    """(shot, row, first column, column past the last) for each stretch of a mask on the field."""
    rows, cols = np.nonzero(np.diff(mask.astype(bool), axis=1, prepend=False, append=False))
    spans = zip(rows[::2].tolist(), cols[::2].tolist(), cols[1::2].tolist(), strict=True)
    return tuple((shot, *span) for span in spans)


def mask_of(runs: Iterable[tuple[int, ...]], shot: int, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for owner, row, first, past in runs:
        if owner == shot:
            mask[row : row + 1, first:past] = True
    return mask
