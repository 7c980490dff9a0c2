"""Signs that a dark frame or a flat field is not what its name says.

Each function gives the end of a sentence about it, or "" if it finds nothing.
"""

import numpy as np

from napari_mosaic.io.names import Role
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.model.acquisition import Acquisition, overlap

_SAMPLED_FRAMES = 9
_SAMPLED_SIDE = 96
# A difference counts from this many times the noise, and from this share of the level: a
# camera's offset drifts.
_NOISE_TIMES, _DRIFT = 3, 0.05


def _sample(image: np.ndarray) -> np.ndarray:
    rows, columns = (max(1, side // _SAMPLED_SIDE) for side in image.shape)
    return image[::rows, ::columns].astype(float)


def _finite(values: np.ndarray) -> np.ndarray:
    kept = values[np.isfinite(values)]
    return kept if kept.size else np.zeros(1)


def _noise(image: np.ndarray) -> float:
    """The standard deviation of white noise, from the median step between neighbours."""
    return float(np.median(np.abs(_finite(np.diff(image)))) / 0.954)


def _some(count: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, _SAMPLED_FRAMES).astype(int)).tolist()


def stack_fault(kind: Role, stack: LazyStack) -> str:
    """Dark frames that differ in level were taken with different settings, or with light."""
    if kind != "dark" or len(stack) == 1:
        return ""
    frames = [_sample(stack[k]) for k in _some(len(stack))]
    low, high = np.sort([np.median(_finite(frame)) for frame in frames])[[0, -1]]
    differ = high - low > max(_NOISE_TIMES * _noise(frames[0]), _DRIFT * abs(high))
    return f"is the mean of frames that range from {low:.4g} to {high:.4g} counts" * bool(differ)


def dark_fault(acquisition: Acquisition, dark: np.ndarray) -> str:
    """No part of a dark frame is much brighter than the shots, which only add light to it."""
    if not np.isfinite(dark).any():
        return "holds no number"
    rests, noises, peaks = [], [], []
    for k in _some(len(acquisition)):
        inside, place = overlap(acquisition.corners[k], acquisition.frame_shape, dark.shape)
        frame = _sample(acquisition.frame(k)[inside])
        if frame.size and frame.any():  # A dropped frame is all zeros.
            rests.append(frame - _sample(dark[place]))
            noises.append(_noise(rests[-1]))
            peaks.append(_finite(frame).max())
    if not rests:
        return ""
    allowed = max(2 * _NOISE_TIMES * float(np.median(noises)), _DRIFT * float(np.median(peaks)))
    # In most shots, a hundredth of the pixels would be this far below zero.
    excess = -float(np.median([np.percentile(_finite(rest), 1) for rest in rests]))
    return f"is up to {excess:.4g} counts brighter than the shots" * (excess > allowed)


def flat_fault(dark: np.ndarray | None, flat: np.ndarray) -> str:
    sample = _sample(flat)
    values = _finite(sample)
    top = values.max()
    is_full_scale = top >= 255 and np.log2(top + 1).is_integer()
    if is_full_scale and np.mean(values == top) > 0.05:
        return f"is saturated: {np.mean(values == top):.0%} of its pixels are at {top:g}"
    if dark is not None:
        level, lit = float(np.median(_finite(_sample(dark)))), sample - _sample(dark)
        if abs(np.median(_finite(lit))) <= min(_DRIFT * abs(level), _NOISE_TIMES * _noise(lit) + 1):
            return "is no brighter than the dark frame over most of the field"
        values = _finite(lit) if np.median(_finite(lit)) > 0 else values
    if np.median(values) <= np.percentile(values, 99.5) / 5:
        return "is dark over most of the field, as a shot is"
    return ""
