"""The camera's response, from a flat field."""

import numpy as np

from napari_mosaic.model.acquisition import Acquisition

# A flat field this far below its median marks pixels that saw nothing.
DEAD_RESPONSE = 0.02
# The mean of more frames than this cannot be told from a computed flat in single precision.
_MOST_FRAMES = 256


def response_of(acquisition: Acquisition, offset: float, sigma: float) -> np.ndarray | None:
    """The flat field about 1, and 0 where it is dead."""
    if acquisition.flat is None:
        return None
    flat = np.where(np.isfinite(acquisition.flat), acquisition.flat, 0)
    if holds_offset(acquisition, offset, sigma):
        flat = flat - offset
    flat = flat / np.median(flat[flat > 0])
    return np.where(flat > DEAD_RESPONSE, flat, 0).astype(np.float32)


def holds_offset(acquisition: Acquisition, offset: float, sigma: float) -> bool:
    """Whether the flat is a raw frame or a mean of them, from which no dark frame has come off.

    Such a flat is made of whole counts, or of whole fractions of one. A computed one is not,
    whatever its scale.
    """
    if acquisition.flat is None or acquisition.dark is not None:
        return False
    values = acquisition.flat.ravel()[:: acquisition.flat.size // 97 + 1]
    values = values[np.isfinite(values)]
    if not len(values) or np.median(values) < offset + 3 * sigma:
        return False
    sums = values * np.arange(1, _MOST_FRAMES + 1)[:, None]
    return bool((np.abs(sums - np.rint(sums)) <= np.abs(sums) * np.finfo("f4").eps).all(1).any())
