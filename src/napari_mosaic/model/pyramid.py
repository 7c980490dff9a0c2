"""Images from W and B by ever wider averages: gaps filled in, or noise smoothed away."""

import numpy as np

from napari_mosaic.model.compiled import finite_kernel, inlined


def filled(weight: np.ndarray, back: np.ndarray, enough: float) -> np.ndarray:
    """B/W, with the weight that a pixel lacks of `enough` made up from ever wider averages."""
    if weight.size == 1 or weight.min() >= enough:
        return back / np.maximum(weight, np.float32(1e-30))
    return _refined(weight, back, filled(*_halved(weight, back), enough), enough, (0, 0, 0))


def thresholded(weight: np.ndarray, back: np.ndarray, limit: tuple[float, ...]) -> np.ndarray:
    """B/W with only the detail that stands out of the noise, at every scale.

    Detail is kept if its square times W exceeds the polynomial `limit` in the local mean.
    """
    if weight.size == 1:
        return back / np.maximum(weight, np.float32(1e-30))
    return _refined(weight, back, thresholded(*_halved(weight, back), limit), 0, limit)


def _halved(weight: np.ndarray, back: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return block_sums(weight, 2), block_sums(back, 2)


def block_sums(values: np.ndarray, size: int) -> np.ndarray:
    """The sum over each `size` × `size` block; those at the far edges may be smaller."""
    sums = np.zeros([-(-side // size) for side in values.shape], np.float32)
    _add_blocks(np.ascontiguousarray(values, np.float32), size, sums[None, None])
    return sums


def _refined(
    weight: np.ndarray, back: np.ndarray, coarse: np.ndarray, enough: float, limit: tuple
) -> np.ndarray:
    image = np.empty(weight.shape, np.float32)
    maps = (np.ascontiguousarray(values, np.float32) for values in (weight, back, coarse))
    _refine(*maps, np.array([max(enough, 1e-30), *limit], np.float32), image)
    return image


@finite_kernel
def _add_blocks(values: np.ndarray, size: int, sums: np.ndarray) -> None:
    strips = np.zeros((1, sums.shape[3] * size), np.float32)
    for i in range(len(values)):
        for j in range(values.shape[1]):
            strips[0, j] += values[i, j]
        if (i + 1) % size == 0 or i + 1 == len(values):
            add_runs(strips, size, sums, 0, i // size)


@inlined
def add_runs(strips: np.ndarray, size: int, sums: np.ndarray, k: int, row: int) -> None:
    """Move each run of `size` values of `strips[n]` into `sums[n, k, row]`, leaving zeros."""
    one, step, count = np.uint64(1), np.uint64(size), np.uint64(sums.shape[3])
    for n in range(np.uint64(len(strips))):
        k_, row_ = np.uint64(k), np.uint64(row)
        if size == 2:
            for j in range(count):
                sums[n, k_, row_, j] = strips[n, j + j] + strips[n, j + j + one]
        else:
            for offset in range(step):
                for j in range(count):
                    sums[n, k_, row_, j] += strips[n, j * step + offset]
        for j in range(count * step):
            strips[n, j] = 0


@finite_kernel
def _refine(
    weight: np.ndarray, back: np.ndarray, coarse: np.ndarray, rule: np.ndarray, image: np.ndarray
) -> None:
    """Interpolate `coarse` linearly, and add the share of B/W's detail that `rule` keeps."""
    enough, constant, linear, square = rule[0], rule[1], rule[2], rule[3]
    zero, near, far = np.float32(0), np.float32(0.75), np.float32(0.25)
    height, width = coarse.shape
    line, around = np.empty(width + 2, np.float32), np.empty(2 * width, np.float32)
    for i in range(len(image)):
        own, other = coarse[i // 2], coarse[min(max(i // 2 + 2 * (i % 2) - 1, 0), height - 1)]
        for j in range(width):
            line[j + 1] = near * own[j] + far * other[j]
        line[0], line[-1] = line[1], line[-2]
        for j in range(width):
            around[2 * j] = near * line[j + 1] + far * line[j]
            around[2 * j + 1] = near * line[j + 1] + far * line[j + 2]
        for j in range(image.shape[1]):
            pull, mean = back[i, j] - weight[i, j] * around[j], max(around[j], zero)
            detail = pull / max(weight[i, j], enough)
            noise = constant + mean * (linear + mean * square)
            kept = pull * detail > noise
            image[i, j] = around[j] + (detail - noise / pull if kept else zero)


def block_means(values: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """The weighted mean over each block of `block_sums`."""
    return block_sums(values * weight, size) / (block_sums(weight, size) + np.float32(1e-30))


def wide_mean(values: np.ndarray, weight: np.ndarray, side: int) -> np.ndarray:
    """The weighted mean over the `side` × `side` pixels around each one."""
    from scipy.ndimage import uniform_filter

    total = uniform_filter(weight, max(side, 1))
    return uniform_filter(values * weight, max(side, 1)) / np.maximum(total, 1e-6 * total.max())
