"""Saturation, found from the counts: their type says nothing of a camera's full scale."""

import numpy as np

_LEAST_PILE = 5


def clipping_level(frames: np.ndarray, full_scale: float | None = None) -> float:
    """The count at which a camera clips.

    Parameters
    ----------
    frames
        Any array of counts.
    full_scale
        The camera's largest count, if it is known. Reaching it once is clipping; otherwise samples
        must pile up on the highest count.

    Returns
    -------
    float
        The level in counts, or infinity if the frames do not clip.

    Examples
    --------
    >>> clipping_level(np.minimum(np.arange(100).reshape(10, 10), 63))
    63.0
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
