"""A painted mask as the runs of pixels that `Settings.masked` holds, and back."""

from collections.abc import Iterable

import numpy as np

from napari_mosaic.restoration import Restoration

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


def left_out_of(result: Restoration, shot: int) -> np.ndarray:
    """On the field: the samples of a shot that the fit left out, or that were painted out."""
    mask = mask_of(result.settings.masked, shot, result.lit.shape)
    if result.left_out is not None:
        mask[tuple(result.left_out[result.left_out[:, 0] == shot, 1:].T)] = True
    return mask
