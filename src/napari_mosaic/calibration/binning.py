"""Every frame on coarse cells, with all that is no laser spot taken off."""

import numpy as np

from napari_mosaic.calibration.levels import Levels, signal
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.compiled import finite_kernel
from napari_mosaic.model.cores import in_parts

# With fewer full frames, a pixel is not dark often enough to show its own background.
_FRAMES_FOR_BACKGROUND = 12
# A frame of this many radii a side is mostly dark, and shows its own background.
_ROOMY = 7


def binned(
    acquisition: Acquisition, levels: Levels, size: int, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The (K, h, w) cells of `size` pixels in units of their noise, and each frame's first cell."""
    corners, skipped = -(-acquisition.corners // size), -acquisition.corners % size
    rows, cols = (side // size for side in acquisition.frame_shape)
    cells = np.zeros((len(acquisition), rows, cols), np.float32)

    def read(first: int, last: int) -> None:
        for k, (top, left) in enumerate(skipped[first:last].tolist(), first):
            frame = signal(acquisition, k, levels)
            _bin_despiked(frame, top, left, size, np.float32(levels.sigma), cells[k])

    pixels = rows * cols * size**2
    in_parts(
        read,
        len(cells),
        len(cells) * pixels * isinstance(acquisition.shots, np.ndarray) * (pixels > 100_000),
    )
    roomy = np.prod(acquisition.frame_shape) > (_ROOMY * radius) ** 2
    if roomy:
        cells -= np.median(cells[:, ::2, ::2], (1, 2), keepdims=True)
    if len(cells) < _FRAMES_FOR_BACKGROUND or np.ptp(acquisition.corners, axis=0).any():
        return cells, corners
    steady = _lower_quartile(cells, 0)[0]
    cells -= steady
    if roomy and _scatter(cells) > 1.2:
        # Daylight may flicker, and the camera may give each row and column a level.
        steady -= steady.mean()
        for _ in range(2):
            tame = cells.clip(-(limit := 3 * _scatter(cells)), limit)
            cells -= (
                np.tensordot(tame, steady / (np.vdot(steady, steady) + 1), 2)[:, None, None]
                * steady
            )
            cells -= np.median(cells, 0)
        for axis in (2, 1):
            cells -= _lower_quartile(cells, axis)
        cells -= np.median(cells)
        cells /= np.float32(max(_scatter(cells), 1))
    return cells, corners


@finite_kernel
def _bin_despiked(
    frame: np.ndarray, top: int, left: int, size: int, sigma: float, cells: np.ndarray
) -> None:
    """Fill the whole cells from (top, left) on, with no pixel far above both of its neighbours."""
    height, width = frame.shape
    strip, leeway, one = np.empty(width, np.float32), np.float32(5 * sigma), np.uint64(1)
    for row in range((height - top) // size):
        strip[:] = 0
        for i in range(np.uint64(top + row * size), np.uint64(top + (row + 1) * size)):
            strip[0] += min(frame[i, 0], frame[i, 1] + leeway)
            strip[-1] += min(frame[i, -1], frame[i, -2] + leeway)
            for j in range(one, np.uint64(width - 1)):
                strip[j] += min(frame[i, j], max(frame[i, j - one], frame[i, j + one]) + leeway)
        for col in range((width - left) // size):
            total = np.float32(0)
            for j in range(np.uint64(left + col * size), np.uint64(left + (col + 1) * size)):
                total += strip[j]
            cells[row, col] = total / (size * sigma)


def _lower_quartile(cells: np.ndarray, axis: int) -> np.ndarray:
    """The mean of unit noise along `axis`, unmoved by light in most of the cells."""
    rank = cells.shape[axis] // 4
    return np.sort(cells, axis).take([rank], axis) + np.float32(0.674)


def _scatter(cells: np.ndarray) -> float:
    """The standard deviation of the cells, from their lower half, where no spot is."""
    low, middle = np.quantile(cells.ravel()[:: cells.size // 5000 | 1], [0.159, 0.5])
    return float(middle - low)
