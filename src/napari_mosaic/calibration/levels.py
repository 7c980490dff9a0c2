"""A first look at a few frames: how dark, how noisy and how bright they are."""

from dataclasses import dataclass

import numpy as np

from napari_mosaic.model.acquisition import Acquisition

_FRAMES = 6
_BLOCK = 4
# Float32 sums resolve no noise finer than this share of the peak.
_FINEST_NOISE = 1e-6


@dataclass(frozen=True)
class Levels:
    """Rough figures in counts, which the fit refines. `peak` is above `offset`."""

    offset: float
    sigma: float
    peak: float


def spread_shots(count: int, most: int) -> np.ndarray:
    """Up to `most` shots spread through the run, at steps that follow no scan's period."""
    if count <= most:
        return np.arange(count)
    return np.unique((np.arange(1, most + 1) * 0.618034 % 1 * count).astype(int))


def signal(acquisition: Acquisition, k: int, offset: float = 0.0) -> np.ndarray:
    """Frame k as floats, less the offset and any dark frame; 0 where it has no value."""
    frame = np.subtract(acquisition.frame(k), offset, dtype=np.float32, order="C")
    if acquisition.dark is not None:
        inside, field = acquisition.overlap(k)
        frame[inside] -= acquisition.dark[field]
    if not np.isfinite(frame.sum()):
        frame[~np.isfinite(frame)] = 0
    return frame


def block_means(image: np.ndarray, size: int) -> np.ndarray:
    """The mean of each whole `size` × `size` block."""
    rows, cols = (side // size for side in image.shape)
    strips = image[: rows * size].reshape(rows, size, -1).sum(1)
    return strips[:, : cols * size].reshape(rows, cols, size) @ np.full(
        size, size**-2.0, image.dtype
    )


def first_look(acquisition: Acquisition) -> Levels:
    """Measure the levels, and refuse a stack in which there is nothing to restore."""
    if len(acquisition) < 2:
        raise acquisition.refusal("a single frame is no mosaic: restoring needs many shots")
    if min(acquisition.frame_shape) < _BLOCK:
        height, width = acquisition.frame_shape
        raise acquisition.refusal(f"frames of {height}×{width} pixels are too small to hold a spot")
    levels = _measure(acquisition, spread_shots(len(acquisition), _FRAMES))
    if levels is None:
        varied = (k for k in range(len(acquisition)) if _measure(acquisition, np.array([k])))
        first = next(varied, None)
        levels = None if first is None else _measure(acquisition, np.array([first]))
    if levels is None:
        raise acquisition.refusal(
            "the frames hold no light: every pixel is zero, constant or missing"
        )
    return levels


def _measure(acquisition: Acquisition, shots: np.ndarray) -> Levels | None:
    height, width = acquisition.frame_shape
    stride = max(1, min(height, width) // 32)
    pairs, peak, varies = [], -np.inf, False
    for k in shots:
        frame = acquisition.frame(k)
        if acquisition.dark is not None:
            inside, field = acquisition.overlap(k)
            frame = frame[inside] - acquisition.dark[field]
        top, bottom = float(np.fmax.reduce(frame, None)), float(np.fmin.reduce(frame, None))
        if not np.isfinite(top - bottom):
            finite = frame[np.isfinite(frame)]
            top, bottom = (finite.max(), finite.min()) if finite.size else (-np.inf, np.inf)
        peak, varies = max(peak, top), varies or top > bottom
        both = np.stack([frame[::stride, :-1:stride], frame[::stride, 1::stride]])
        rows, cols = (side // _BLOCK for side in both.shape[1:])
        blocks = both[:, : rows * _BLOCK, : cols * _BLOCK].reshape(2, rows, _BLOCK, cols, _BLOCK)
        pairs.append(blocks.transpose(1, 3, 0, 2, 4).reshape(-1, 2, _BLOCK**2))
    samples = np.concatenate(pairs, dtype=float)
    samples[~np.isfinite(samples)] = np.nan
    known = np.isfinite(samples).sum((1, 2))
    samples, known = samples[known > _BLOCK**2], known[known > _BLOCK**2]
    if not varies or not len(samples):
        return None
    means = np.nansum(samples, (1, 2)) / known
    darkest = np.argsort(means)[: len(means) // 2 + 1]
    steps = np.abs(samples[darkest, 0] - samples[darkest, 1])
    steps = np.sort(steps[np.isfinite(steps)])
    # The rms without hot pixels; a median would fail on counts that differ by 0 or 1.
    steps = steps[steps <= 3 * steps[int(0.95 * len(steps))]]
    offset = float(means[darkest[len(darkest) // 2]])
    peak = max(float(peak) - offset, float(np.ptp(means)))
    sigma = max(float(np.sqrt(np.mean(steps**2) / 2)), _FINEST_NOISE * peak)
    return Levels(offset, sigma, max(peak - 3 * sigma, sigma)) if sigma > 0 else None
