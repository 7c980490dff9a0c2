"""A first look at a few frames: how dark, how noisy and how bright they are."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.ranks import quantile

# Frames that are looked at, and the side of the blocks of samples that are taken from them.
_FRAMES, _BLOCK = 6, 4
# Float32 sums resolve no noise finer than this share of the peak.
_FINEST_NOISE = 1e-5


class Floor(NamedTuple):
    """The count at which dark noise is cut off, and the mean and variance of what it hides."""

    level: float
    mean: float
    variance: float


@dataclass(frozen=True, eq=False)
class Levels:
    """Rough figures in counts, which the fit refines.

    Attributes
    ----------
    peak
        The brightest spot, above `offset`.
    least_sigma
        The noise of rounding to whole counts.
    markers
        (n, 2) rows and columns of a frame that hold a marker or metadata, not light.
    """

    offset: float
    sigma: float
    peak: float
    least_sigma: float
    floor: Floor | None
    markers: np.ndarray

    @property
    def counts_photons(self) -> bool:
        """Whether the dark is whole counts with no other noise, as a photon counter's is."""
        return 2 * _FINEST_NOISE * self.peak < self.least_sigma >= self.sigma


def spread_shots(count: int, most: int) -> np.ndarray:
    """Up to `most` shots spread through the run, by the golden ratio, which fits no period."""
    if count <= most:
        return np.arange(count)
    return np.unique((np.arange(1, most + 1) * (5**0.5 - 1) / 2 % 1 * count).astype(int))


def less_offset(counts: np.ndarray, offset: float, out: np.ndarray) -> np.ndarray:
    """Subtract into float32 `out`, without first rounding counts that need more digits."""
    precise = counts.dtype.itemsize > 2 and counts.dtype.char != "f"
    return np.subtract(counts, np.float64(offset) if precise else np.float32(offset), out=out)


def signal(acquisition: Acquisition, k: int, levels: Levels) -> np.ndarray:
    """Frame k as floats, less the offset and any dark frame; 0 where it has no value."""
    frame = np.empty(acquisition.frame_shape, np.float32)
    less_offset(stored := acquisition.frame(k), levels.offset, frame)
    if acquisition.dark is not None:
        inside, field = acquisition.overlap(k)
        frame[inside] -= acquisition.dark[field]
    if len(levels.markers):
        frame[*levels.markers.T] = 0
    whole_counts = stored.dtype.kind != "f" and acquisition.dark is None
    if not (whole_counts or np.isfinite(np.vdot(frame, frame))):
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
    if min(acquisition.frame_shape) < 2 * _BLOCK - 1:
        height, width = acquisition.frame_shape
        raise acquisition.refusal(f"frames of {height}×{width} pixels are too small to hold a spot")
    shots = spread_shots(len(acquisition), _FRAMES)
    frames = [frame for k in shots if (frame := _varied(acquisition, k)) is not None]
    others = (_varied(acquisition, k) for k in range(len(acquisition)))
    frames = frames or [next((frame for frame in others if frame is not None), np.empty(0))]
    if not frames[0].size:
        raise acquisition.refusal("the frames hold no light: each is all zero, constant or missing")

    pairs = np.concatenate([_pairs(frame) for frame in frames])
    means = np.nanmean(pairs, (1, 2))
    darkest = np.argsort(means)[: len(means) // 2 + 1]
    offset = float(means[darkest[len(darkest) // 2]])
    steps = np.abs(pairs[:, 0] - pairs[:, 1])
    peak = max(map(_top, frames)) - offset
    quantum = float(np.min(steps, where=steps > 0, initial=abs(peak) or 1))
    least = max(quantum / np.sqrt(12), _FINEST_NOISE * peak)
    steps = steps[darkest][np.isfinite(steps[darkest])]
    # The rms without hot pixels; a median would fail on counts that differ by 0 or 1.
    steps = steps[steps <= 3 * quantile(steps, 0.95)]
    sigma, floor = max(float(np.sqrt(np.mean(steps**2) / 2)), least), None
    if acquisition.dark is None and (cut := _floor(pairs[darkest].ravel(), quantum)):
        floor, offset, sigma = cut
    peak = max(peak, sigma)
    return Levels(offset, sigma, peak, least, floor, _markers(frames, offset, peak + 6 * sigma))


def _varied(acquisition: Acquisition, k: int) -> np.ndarray | None:
    """Frame k less the dark frame, with NaN where it has no value; None if it is blank."""
    frame = acquisition.frame(k)
    frame = frame.astype(np.result_type(frame, np.float32))
    if acquisition.dark is not None:
        inside, field = acquisition.overlap(k)
        frame[inside] -= acquisition.dark[field]
    if np.isfinite(span := np.ptp(frame)):
        return frame if span else None
    frame[np.isinf(frame)] = np.nan
    varies = np.fmax.reduce(frame, None) > np.fmin.reduce(frame, None)
    return frame if varies and np.isfinite(frame[:, 1:] + frame[:, :-1]).mean() > 0.25 else None


def _pairs(frame: np.ndarray) -> np.ndarray:
    """Blocks of pairs of neighbouring pixels from all over the frame, (n, 2, 16)."""
    stride = max(1, min(frame.shape) // 32)
    both = np.stack([frame[::stride, :-1:stride], frame[::stride, 1::stride]], dtype=float)
    rows, cols = (side // _BLOCK for side in both.shape[1:])
    blocks = both[:, : rows * _BLOCK, : cols * _BLOCK].reshape(2, rows, _BLOCK, cols, _BLOCK)
    pairs = blocks.transpose(1, 3, 0, 2, 4).reshape(-1, 2, _BLOCK**2)
    return pairs[np.isfinite(pairs[:, 0] + pairs[:, 1]).any(1)]


def _top(frame: np.ndarray) -> float:
    """The highest level that is several pixels wide, which a hot pixel or a marker row is not."""
    eroded = np.fmin(frame[:-2], frame[2:])
    return float(np.fmax.reduce(np.fmin(eroded[:, :-2], eroded[:, 2:]), None))


def _markers(frames: list[np.ndarray], offset: float, reach: float) -> np.ndarray:
    """Pixels that are further from the offset than any light, in a third of the frames or more."""
    wild = [np.flatnonzero(np.abs(frame - offset) > 2 * reach) for frame in frames]
    pixels, counts = np.unique(np.concatenate(wild), return_counts=True)
    often = pixels[counts > max(len(frames) / 3, 1)]
    return np.column_stack(np.unravel_index(often, frames[0].shape))


def _floor(dark: np.ndarray, quantum: float) -> tuple[Floor, float, float] | None:
    """Where Gaussian noise is cut off from below, if it is; and its mean and σ before the cut."""
    lowest = float(np.fmin.reduce(dark))
    above = dark[dark > lowest]
    cut = float(np.mean(dark == lowest))
    if not 0.04 < cut < 0.85 or not len(above):
        return None
    normal, edge = NormalDist(), lowest + quantum / 2
    height = normal.inv_cdf(cut)
    sigma = (quantile(above, 0.5) - edge) / (normal.inv_cdf((1 + cut) / 2) - height)
    # Photon counts of 0 are no such cut.
    if sigma < 1.5 * quantum or cut < 1.5 * np.mean(dark == above.min()):
        return None
    mean, hazard = edge - sigma * height, normal.pdf(height) / cut
    variance = sigma**2 * (1 - hazard * (height + hazard))
    return Floor(lowest, mean - sigma * hazard, variance), mean, sigma
