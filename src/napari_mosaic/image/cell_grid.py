"""Images cut into small square cells, each of which moves as one.

A flow has an (across, down) shift in pixels for each cell: OpenCV's order.
"""

from functools import cache

import cv2
import numpy as np

from napari_mosaic.model.compiled import finite_kernel

CELL = 4
# OpenCV's optical flow needs room for its pyramid of patches.
_LEAST_SIDE = 48
# Filters are tabulated for this many places between two pixels.
_PHASE_BITS = 7
_PHASES = 2**_PHASE_BITS
# The pixels that each filter reads. As tuples, their lengths are known when a kernel is compiled.
_SHARP, _QUICK = tuple(range(-3, 5)), tuple(range(-1, 3))
_MARGIN = 2 * len(_SHARP)


@cache
def _taps(reads: tuple[int, ...]) -> np.ndarray:
    """For each phase, the filter with the least error on scenes whose power falls as 1/f³.

    It keeps detail sharp and noise nearly white. OpenCV's cubic filter misplaces edges, and its
    Lanczos filter is slower.
    """
    frequencies = np.pi * (np.arange(200)[:, None] + 0.5) / 200
    given, wanted = (
        np.exp(1j * frequencies * places) / frequencies**1.5
        for places in (np.array(reads), np.arange(_PHASES) / _PHASES)
    )
    taps = np.linalg.solve((given.conj().T @ given).real, (given.conj().T @ wanted).real).T
    return np.ascontiguousarray(taps / taps.sum(1, keepdims=True), np.float32)


def padded(image: np.ndarray, blank: bool = False) -> np.ndarray:
    """The image as float32, continued to whole cells: by zeros if `blank`, or by its edge."""
    margins = [(0, max(-side % CELL, _LEAST_SIDE - side)) for side in image.shape]
    return np.pad(np.asarray(image, np.float32), margins, "constant" if blank else "edge")


def smoothed(values: np.ndarray, width: float) -> np.ndarray:
    """A Gaussian mean with a standard deviation of `width` samples."""
    side = 2 * round(2.5 * width) + 1
    return cv2.GaussianBlur(values, (side, side), width, borderType=cv2.BORDER_REFLECT)


def on_cells(image: np.ndarray) -> np.ndarray:
    """The mean of each cell."""
    return cv2.resize(image, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)


def on_pixels(cells: np.ndarray) -> np.ndarray:
    """The cells' values, interpolated to every pixel."""
    return cv2.resize(cells, None, fx=CELL, fy=CELL)


def cell_places(flow: np.ndarray) -> np.ndarray:
    """Where each cell lies, in pixels from the first."""
    places = np.empty_like(flow)
    places[..., 0] = CELL * np.arange(flow.shape[1])
    places[..., 1] = CELL * np.arange(flow.shape[0])[:, None]
    return places


def cells_along(cells: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """What `cells` holds where the flow leads."""
    places = (cell_places(flow) + flow) / CELL
    return cv2.remap(cells, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def image_along(image: np.ndarray, flow: np.ndarray, sharp: bool = True) -> np.ndarray:
    """What `image` shows where the flow leads. Past its edges it repeats its last pixel."""
    moved, reads = np.empty_like(image), _SHARP if sharp else _QUICK
    framed = cv2.copyMakeBorder(image, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_REPLICATE)
    _interpolate(framed, flow, _taps(reads), reads, moved)
    return moved


@finite_kernel
def weights_along(weights: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """As `image_along`, but by the nearest pixel, and 0 past the edges."""
    height, width = weights.shape
    moved = np.zeros_like(weights)
    for m in range(height // CELL):
        for n in range(width // CELL):
            across, down = int(np.rint(flow[m, n, 0])), int(np.rint(flow[m, n, 1]))
            for i in range(max(m * CELL, -down), min(m * CELL + CELL, height - down)):
                for j in range(max(n * CELL, -across), min(n * CELL + CELL, width - across)):
                    moved[i, j] = weights[np.uint64(i + down), np.uint64(j + across)]
    return moved


@finite_kernel
def _interpolate(
    framed: np.ndarray, flow: np.ndarray, taps: np.ndarray, reads: tuple[int, ...], out: np.ndarray
) -> None:
    """All of a cell's pixels share one filter, so it is applied down and then across."""
    height, width = framed.shape
    count = len(reads)
    # More than the filter needs, so that each line fills the processor's vectors.
    side = 2 * count
    pixels, lines = framed.ravel(), np.zeros(CELL * side + count, np.float32)
    cell = np.empty(CELL * side, np.float32)
    tap, phases = taps.ravel(), np.float32(_PHASES)
    for m in range(flow.shape[0]):
        for n in range(flow.shape[1]):
            x, y = (
                np.int32(np.rint(flow[m, n, 0] * phases)),
                np.int32(np.rint(flow[m, n, 1] * phases)),
            )
            left, top = x >> _PHASE_BITS, y >> _PHASE_BITS
            across, down = x & (_PHASES - 1), y & (_PHASES - 1)
            top = min(max(top + m * CELL + reads[0] + _MARGIN, 0), height - side)
            left = min(max(left + n * CELL + reads[0] + _MARGIN, 0), width - side)
            # Unsigned indices spare the tests for negative ones.
            for i in range(CELL):
                start = (top + i) * width + left
                for j in range(side):
                    total = np.float32(0)
                    for t in range(count):
                        value = pixels[np.uint64(start + t * width + j)]
                        total += tap[np.uint64(down * count + t)] * value
                    lines[i * side + j] = total
            for p in range(CELL * side):
                total = np.float32(0)
                for t in range(count):
                    total += tap[np.uint64(across * count + t)] * lines[p + t]
                cell[p] = total
            for i in range(CELL):
                for j in range(CELL):
                    out[np.uint64(m * CELL + i), np.uint64(n * CELL + j)] = cell[i * side + j]
