"""The one interpolation: a sinc-like filter, which keeps detail sharp and noise nearly white."""

from functools import partial
from typing import Any

import numpy as np

from napari_mosaic.model.compiled import kernel
from napari_mosaic.model.cores import in_parts

# Samples that are used on each side, and steps into which a pixel is cut: 0.002 px at worst.
REACH, _PHASES = 6, 256


def _taps() -> np.ndarray:
    """For each phase, the filter with the least error on scenes whose power falls as 1/f⁴."""
    waves = 2j * np.pi * (np.arange(200) + 0.5) / 400
    shifted = np.exp(np.outer(waves, np.arange(1 - REACH, REACH + 1))) / waves[:, None] ** 2
    wanted = np.exp(np.outer(waves, np.arange(_PHASES) / _PHASES)) / waves[:, None] ** 2
    taps = np.linalg.solve((shifted.conj().T @ shifted).real, (shifted.conj().T @ wanted).real).T
    return (taps / taps.sum(1, keepdims=True)).astype(np.float32)


_TAPS = _taps()


def resample(image: np.ndarray, corner: np.ndarray, angle: float, size: Any) -> np.ndarray:
    """An array of `size` whose [i, j] is `image` at `corner` + (i - angle·j, j + angle·i).

    The angle is in radians, and small. Past its edges the image repeats its last pixel. A sample
    that is not finite passes to the nearest output.
    """
    out = np.empty((1, *size), np.float32)
    sizes = np.array([image.shape]), np.array([size])
    stack = np.ascontiguousarray(image, np.float32)[None]
    resample_windows(stack, *sizes, np.array([corner], float), np.array([angle], float), out)
    return out[0]


def resample_windows(
    images: np.ndarray,
    sizes: np.ndarray,
    out_sizes: np.ndarray,
    corners: np.ndarray,
    angles: np.ndarray,
    out: np.ndarray,
) -> None:
    """`resample` for a stack, of which only the top-left parts of these (K, 2) sizes count."""
    both = np.hstack([sizes, out_sizes])
    in_parts(partial(_resample, images, both, corners, angles, out), len(out), out.size)


def noise_gain(shifts: np.ndarray) -> np.ndarray:
    """The share of white noise's variance that is left after each of the (K, 2) `shifts`."""
    return np.square(_TAPS).sum(1)[np.rint(shifts * _PHASES).astype(int) % _PHASES].prod(1)


@kernel
def _resample(
    images: np.ndarray,
    sizes: np.ndarray,
    corners: np.ndarray,
    angles: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """A small turn is two shears, each of which slides whole lines."""
    for k in range(start, stop):
        (height, width, rows, cols), (row, col), angle = sizes[k], corners[k], angles[k]
        if height * width == 0:
            continue
        swing = abs(angle) * cols + REACH
        first = int(min(max(row - swing, 0), height - 1))
        last = int(min(max(row + rows + swing, first + 1), height))
        turned = np.empty((cols, last - first), np.float32)
        _slide(images[k, first:last], width, col + angle * (first - row), angle, turned)
        _slide(turned, last - first, row - first, -angle, out[k, :rows])


@kernel
def _slide(image: np.ndarray, width: int, start: float, shear: float, out: np.ndarray) -> None:
    """`out[j, i]` is row i of `image`, cut to `width`, at `start` + j + shear·i."""
    count = len(out)
    line, sums = np.empty(count + 2 * REACH, np.float32), np.empty(count, np.float32)
    for i in range(len(image)):
        whole, phase = divmod(int(np.rint((start + shear * i) * _PHASES)), _PHASES)
        row, taps, gaps = image[i], _TAPS[phase], False
        for j in range(len(line)):
            line[j] = row[np.uint64(min(max(whole + 1 - REACH + j, 0), width - 1))]
            gaps |= not abs(line[j]) < np.inf
        if gaps:
            known = np.flatnonzero(np.isfinite(line))
            last = line[known[0]] if len(known) else np.float32(0)
            for j in range(len(line)):
                line[j] = last = line[j] if abs(line[j]) < np.inf else last
        for j in range(count):
            total = np.float32(0)
            for t in range(2 * REACH):
                total += taps[t] * line[j + t]
            sums[j] = total
        for j in range(count if gaps else 0):
            nearest = row[min(max(whole + j + 2 * phase // _PHASES, 0), width - 1)]
            sums[j] = sums[j] if abs(nearest) < np.inf else nearest
        for j in range(count):
            out[j, i] = sums[j]
