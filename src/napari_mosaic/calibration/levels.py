"""A first look at a few frames: how dark, how noisy and how bright they are."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.ranks import quantile

_FRAMES = 6
_BLOCK = 4
# Float32 sums resolve no noise finer than this share of the peak.
_FINEST_NOISE = 1e-5


@dataclass(frozen=True)
class Levels:
    """Rough figures in counts, which the fit refines. `peak` is above `offset`.

    The noise cannot be below `least_sigma`, that of rounding. A camera that cuts off its dark
    noise has a `floor`: the count at which it does, and the mean of what that count stands for.
    """

    offset: float
    sigma: float
    peak: float
    least_sigma: float
    floor: tuple[float, float] | None


def spread_shots(count: int, most: int) -> np.ndarray:
    """Up to `most` shots spread through the run, at steps that follow no scan's period."""
    if count <= most:
        return np.arange(count)
    return np.unique((np.arange(1, most + 1) * 0.618034 % 1 * count).astype(int))


def less_offset(counts: np.ndarray, offset: float, out: np.ndarray) -> np.ndarray:
    """Subtract into float32 `out`, without first rounding counts that need more digits."""
    precise = counts.dtype.itemsize > 2 and counts.dtype.char != "f"
    return np.subtract(counts, np.float64(offset) if precise else np.float32(offset), out=out)


def signal(acquisition: Acquisition, k: int, offset: float) -> np.ndarray:
    """Frame k as floats, less the offset and any dark frame; 0 where it has no value."""
    frame = less_offset(acquisition.frame(k), offset, np.empty(acquisition.frame_shape, np.float32))
    if acquisition.dark is not None:
        inside, field = acquisition.overlap(k)
        frame[inside] -= acquisition.dark[field]
    frame[~np.isfinite(frame)] = 0
    return frame


def block_means(image: np.ndarray, size: int) -> np.ndarray:
    """The mean of each whole `size` × `size` block."""
    rows, cols = (side // size for side in image.shape)
    strips = image[: rows * size, : cols * size].reshape(rows, size, cols * size).sum(1)
    return strips.reshape(rows, cols, size) @ np.full(size, size**-2.0, image.dtype)


def first_look(acquisition: Acquisition) -> Levels:
    """Measure the levels, and refuse a stack in which there is nothing to restore."""
    if len(acquisition) < 2:
        raise acquisition.refusal("a single frame is no mosaic: restoring needs many shots")
    if min(acquisition.frame_shape) <= 2 * _BLOCK - 2:
        height, width = acquisition.frame_shape
        raise acquisition.refusal(f"frames of {height}×{width} pixels are too small to hold a spot")
    looks = [
        look for k in spread_shots(len(acquisition), _FRAMES) if (look := _look(acquisition, k))
    ]
    if not looks:
        first = next(filter(None, (_look(acquisition, k) for k in range(len(acquisition)))), None)
        if first is None:
            raise acquisition.refusal(
                "the frames hold no light: each is all zero, constant or missing"
            )
        looks = [first]
    pairs, tops = np.concatenate([pairs for pairs, _ in looks]), [top for _, top in looks]

    means = np.nanmean(pairs, (1, 2))
    darkest = np.argsort(means)[: len(means) // 2 + 1]
    offset = float(means[darkest[len(darkest) // 2]])
    peak = max(max(tops) - offset, float(np.ptp(means)))
    steps = np.abs(pairs[:, 0] - pairs[:, 1])
    quantum = float(np.min(steps, where=steps > 0, initial=peak))
    least = max(quantum / np.sqrt(12), _FINEST_NOISE * peak)
    steps = steps[darkest][np.isfinite(steps[darkest])]
    # The rms without hot pixels; a median would fail on counts that differ by 0 or 1.
    steps = steps[steps <= 3 * quantile(steps, 0.95)]
    sigma = max(float(np.sqrt(np.mean(steps**2) / 2)), least)
    floor = None if acquisition.dark is not None else _floor(pairs[darkest].ravel(), quantum)
    return Levels(offset, sigma, max(peak - 3 * sigma, sigma), least, floor)


def _look(acquisition: Acquisition, k: int) -> tuple[np.ndarray, float] | None:
    """Blocks of pairs of neighbouring pixels, (n, 2, 16), and the frame's top; None if blank."""
    frame = acquisition.frame(k)
    if acquisition.dark is not None:
        inside, field = acquisition.overlap(k)
        frame = frame[inside] - acquisition.dark[field]
    top, bottom = float(np.fmax.reduce(frame, None)), float(np.fmin.reduce(frame, None))
    if not np.isfinite(top - bottom):
        finite = frame[np.isfinite(frame)]
        top, bottom = (float(finite.max()), float(finite.min())) if finite.size else (0, 0)
    stride = max(1, min(frame.shape) // 32)
    both = np.stack([frame[::stride, :-1:stride], frame[::stride, 1::stride]], dtype=float)
    both[np.isinf(both)] = np.nan
    rows, cols = (side // _BLOCK for side in both.shape[1:])
    blocks = both[:, : rows * _BLOCK, : cols * _BLOCK].reshape(2, rows, _BLOCK, cols, _BLOCK)
    pairs = blocks.transpose(1, 3, 0, 2, 4).reshape(-1, 2, _BLOCK**2)
    pairs = pairs[np.isfinite(pairs[:, 0] + pairs[:, 1]).sum(1) > _BLOCK**2 / 4]
    return (pairs, top) if top > bottom and len(pairs) else None


def _floor(dark: np.ndarray, quantum: float) -> tuple[float, float] | None:
    """Where Gaussian noise is cut off from below, if it is. Photon counts of 0 are no such cut."""
    lowest = float(np.fmin.reduce(dark))
    above = dark[dark > lowest]
    cut = float(np.mean(dark == lowest))
    if not 0.04 < cut < 0.85 or not len(above):
        return None
    normal, edge = NormalDist(), lowest + quantum / 2
    height = normal.inv_cdf(cut)
    sigma = (quantile(above, 0.7) - edge) / (normal.inv_cdf(cut + 0.7 * (1 - cut)) - height)
    if sigma < 1.5 * quantum or cut < 1.5 * np.mean(dark == above.min()):
        return None
    return lowest, edge - sigma * (height + normal.pdf(height) / cut)
