"""Saturation, found from the counts: their type says nothing of a camera's full scale."""

import numpy as np

_LEAST_PILE = 5


def clipping_level(frames: np.ndarray, full_scale: float | None = None) -> float:
    """The count at which `frames` clip, or infinity if they do not.

    They clip if they reach a known `full_scale`, or if samples pile up on the highest count.
    """
    rows = np.asarray(frames).reshape(len(frames), -1)
    rows = rows.astype(np.result_type(rows, np.float32), copy=False)
    tops = np.fmax.reduce(rows, 1)
    if np.isinf(tops).any():
        tops = np.max(rows, 1, where=np.isfinite(rows), initial=-np.inf)
    top = np.fmax.reduce(tops)
    if full_scale is not None and top >= rows.dtype.type(full_scale):
        return full_scale
    pile = np.count_nonzero(rows[tops == top] == top)
    if pile < _LEAST_PILE:
        return np.inf
    below = np.max(rows, where=rows < top, initial=-np.inf)
    piles_up = below > -np.inf and pile > 2 * np.count_nonzero(rows == below)
    return float(top) if piles_up else np.inf
