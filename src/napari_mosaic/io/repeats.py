"""Whether a stack holds one scan after another, and how long each is."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from napari_mosaic.model.acquisition import Acquisition

# A scan has at least this many shots. A few shots of it are compared, in so many blocks a side.
_FEWEST_SHOTS, _PROBES, _BLOCKS = 4, 8, 32
# The same spot differs from itself by less than this share of what it differs from the next ones.
_SAME_SPOT = 0.5
# At most this many pixels are read in looking for a length that nothing gives.
_MOST_PIXELS = 2**27


def scan_length(acquisition: Acquisition, hint: int | None = None) -> int | None:
    """The number of shots after which the scan starts again, or None if it never does.

    The positions of a shot table decide, or else the spots themselves. `hint` is tried first.
    """
    count = len(acquisition)
    lengths = [n for n in range(_FEWEST_SHOTS, count // 2 + 1) if count % n == 0]
    lengths.sort(key=lambda length: length != hint)
    for places in (acquisition.commands, acquisition.centers, acquisition.origins):
        if places is not None:
            return next((n for n in lengths if _returns(np.asarray(places, float), n)), None)
    spot = cache(lambda k: _spot(acquisition.frame(k)))
    for length in lengths:
        if spot.cache_info().currsize * math.prod(acquisition.frame_shape) > _MOST_PIXELS:
            return None
        if _shines_again(spot, length):
            return length
    return None


def repeats_after(shots: Any, first: Acquisition) -> bool:
    """Whether the `shots` show the spots of the `first` mosaic again. Thumbnails cannot tell."""
    if first.origins is not None:
        return True
    return len(first) >= _FEWEST_SHOTS and _shines_again(lambda k: _spot(shots[k]), len(first))


def _returns(places: np.ndarray, length: int) -> bool:
    again, onward = (np.abs(places[lag:] - places[:-lag]).sum(1).mean() for lag in (length, 1))
    return bool(again < _SAME_SPOT**2 * onward)


def _spot(frame: np.ndarray) -> np.ndarray:
    step = max(min(frame.shape) // _BLOCKS, 1)
    rows, cols = (side // step for side in frame.shape)
    blocks = np.nan_to_num(
        np.asarray(frame, np.float32)[: rows * step, : cols * step], posinf=0, neginf=0
    )
    return blocks.reshape(rows, step, cols, step).mean((1, 3)).ravel()


def _shines_again(spot: Callable[[int], np.ndarray], length: int) -> bool:
    probes = np.unique(np.linspace(0, length - 3, _PROBES).round().astype(int)).tolist()
    # The next two shots, in case every other frame is without the laser.
    spots = np.array([[spot(k + lag) for k in probes] for lag in (0, length, 1, 2)], float)
    # What most frames share is no spot: the camera's pattern, or daylight.
    spots -= np.median(spots, (0, 1))
    spots /= np.linalg.norm(spots, axis=2, keepdims=True) + 1e-300
    again, *onward = 1 - np.einsum("kp,lkp->lk", spots[0], spots[1:])
    return bool(np.mean(again < _SAME_SPOT * np.min(onward, 0)) > 2 / 3)
