"""Where each shot's dome is, from the frames alone.

A spot's brightest point follows the scene as much as the laser. So each shot is divided by the
light of all the shots, which cancels the scene, and its dome is where it outshines the others.
"""

from dataclasses import dataclass, replace

import numpy as np

from napari_mosaic.calibration.binning import binned
from napari_mosaic.calibration.levels import Levels
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.tiling import STANDARD_PITCH

# The signal-to-noise ratio that a spot needs; noise alone reaches about 5 somewhere in a frame.
SURE = 6.5
# Cells of all shots together, which bounds the memory; and the least noise, as a share of the peak.
_MOST_CELLS, _FINEST = 16_000_000, 2e-3
# The cells are smoothed over this share of a radius.
_SMOOTHING = 0.35


@dataclass(frozen=True, eq=False)
class Survey:
    """The spots, and each shot's light and its share of all light, on cells of `size` pixels.

    `strength` is a spot's signal-to-noise ratio, and `focus` the part of its frame's light that
    lies in it. `corners` holds the first cell of each frame in the field. `anchored` marks the
    shots that were placed by their thumbnails, if any were.
    """

    centers: np.ndarray
    radius: float
    strength: np.ndarray
    focus: np.ndarray
    cells: np.ndarray
    share: np.ndarray
    corners: np.ndarray
    size: int
    anchored: np.ndarray | None = None

    @property
    def lit(self) -> np.ndarray:
        """Which shots show a spot."""
        return self.strength > SURE

    @property
    def sure(self) -> np.ndarray:
        """Which shots have a known place."""
        return self.lit if self.anchored is None else self.anchored

    def share_at(self, shots: np.ndarray, places: np.ndarray) -> np.ndarray:
        """How much of the light at `places` (..., 2) came from `shots` (...)."""
        return self._look_up(self.share, shots, shots, places)

    def strength_at(self, shots: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The signal-to-noise ratio of a spot at each of `places`, in each of `shots`."""
        width = self.radius / self.size
        matched = _blurred(self.cells[shots], width) * (2 * np.sqrt(np.pi) * width)
        return self._look_up(matched, np.arange(len(shots))[:, None], shots[:, None], places)

    def misfit_at(self, places: np.ndarray, radius: float) -> np.ndarray:
        """(K, n): each shot's χ², less a constant, if it were the one of n domes at `places`.

        The scene is all the shots' light over all the domes', in whatever order they were taken.
        """
        rows, cols = (self.corners[:, a, None] + np.arange(self.cells.shape[1 + a]) for a in (0, 1))
        first, shape = self.corners.min(0), np.ptp(self.corners, axis=0) + self.cells.shape[1:]
        index = (rows - first[0])[:, :, None] * shape[1] + (cols - first[1])[:, None]
        down, across = _bells((places + 0.5) / self.size - 0.5 - first, radius / self.size, shape)
        light, count = (
            np.bincount(index.ravel(), x, shape.prod()) for x in (self.cells.ravel(), None)
        )
        scene = (light * (light > 3 * np.sqrt(count))).reshape(shape) / (down.T @ across + 0.1)
        misfits = np.empty((len(rows), len(places)))
        for k, own in enumerate(scene.ravel()[index]):
            bells = down[:, rows[k] - first[0]], across[:, cols[k] - first[1]]
            misfits[k] = ((bells[0] ** 2 @ own**2) * bells[1] ** 2).sum(1)
            misfits[k] -= 2 * ((bells[0] @ (own * self.cells[k])) * bells[1]).sum(1)
        return misfits

    def _look_up(
        self, maps: np.ndarray, which: np.ndarray, shots: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        cells = np.floor((places + 0.5) / self.size).astype(int) - self.corners[shots]
        rows, cols = np.moveaxis(np.clip(cells, 0, np.array(maps.shape[1:]) - 1), -1, 0)
        inside = ((cells >= -1) & (cells <= maps.shape[1:])).all(-1)
        return maps[which, rows, cols] * inside


def survey(acquisition: Acquisition, levels: Levels, like: Survey | None = None) -> Survey:
    """Find every spot, and their common radius; on the cells of another survey, if it is `like`."""
    # Faint wings say nothing reliable, however little noise they have.
    levels = replace(levels, sigma=max(levels.sigma, _FINEST * levels.peak))
    if like is not None:
        own = binned(acquisition, levels, like.size, like.radius)
        return _survey(acquisition, *own, like.size, like.radius)
    # The first guess is that the domes just cover the field.
    pitch = np.sqrt(np.prod(acquisition.shape, dtype=float) / len(acquisition))
    radius, size, cells = min(pitch / STANDARD_PITCH, min(acquisition.frame_shape) / 3), 0, None
    for _ in range(4):
        wanted = _cell_size(acquisition, radius)
        if cells is None or not 0.6 < size / wanted < 1.4:
            size, cells = wanted, binned(acquisition, levels, wanted, radius)
        found = _survey(acquisition, *cells, size, radius)
        if abs(np.log(found.radius / radius)) < 0.3:
            break
        radius = found.radius
    return found


def _cell_size(acquisition: Acquisition, radius: float) -> int:
    count, frame_shape = len(acquisition), acquisition.frame_shape
    least = np.sqrt(count * np.prod(frame_shape, dtype=float) / _MOST_CELLS)
    return int(max(1, min(max(radius / 2, np.ceil(least)), min(frame_shape) // 4)))


def _survey(
    acquisition: Acquisition, cells: np.ndarray, corners: np.ndarray, size: int, radius: float
) -> Survey:
    count = len(cells)
    width = max(radius / size, 0.7)
    rows, cols = (corners[:, axis, None] + np.arange(cells.shape[1 + axis]) for axis in (0, 1))
    places = (rows - rows.min())[:, :, None] * (np.ptp(cols) + 1) + (cols - cols.min())[:, None]

    # In units of its own noise, which smoothing divides by 2√π·width.
    smooth = _blurred(cells, _SMOOTHING * width) * np.float32(
        max(2 * np.pi**0.5 * _SMOOTHING * width, 1)
    )
    power = np.where(smooth > 2.5, smooth * smooth, 0)
    total = np.bincount(places.ravel(), power.ravel()).astype(np.float32)
    floor = 4 + 0.05 * float(np.median(smooth.max((1, 2))))
    share = np.maximum(smooth, 0) / np.sqrt(total + np.float32(floor**2))[places]
    claim = np.square(np.square(share))
    peaks = _blurred(claim, width).reshape(count, -1).argmax(1)
    centers = np.column_stack(np.unravel_index(peaks, cells.shape[1:])).astype(float)
    for _ in range(3):
        down, across = _bells(centers, 1.5 * width, cells.shape[1:])
        by_row = down * (claim @ across[:, :, None])[:, :, 0] + 1e-30
        by_col = across * (down[:, None] @ claim)[:, 0] + 1e-30
        centers = np.column_stack([m @ np.arange(m.shape[1]) / m.sum(1) for m in (by_row, by_col)])

    down, across = _bells(centers, width, cells.shape[1:])
    strength = _weighted_sums(cells, down, across) / np.sqrt((down**2).sum(1) * (across**2).sum(1))
    near = [(bell > np.exp(-0.5 * 3**2)).astype(np.float32) for bell in (down, across)]
    power[smooth < 4] = 0
    focus = (_weighted_sums(power, *near) + 1) / (power.sum((1, 2)) + 1)
    overlap_width = _width_from_overlaps(smooth * (share > 0.1), places, centers, strength > SURE)
    radius = size * (overlap_width or _width_from_area(smooth, width))
    radius = float(np.clip(radius, 0.8, 0.5 * max(acquisition.shape)))
    centers = (centers + corners) * size + (size - 1) / 2
    return Survey(
        centers, radius, strength, focus, cells, _blurred(share, 0.5 * width), corners, size
    )


def _width_from_area(smooth: np.ndarray, width: float) -> float:
    """A Gaussian has (Σv)² / Σv² = 4πw². Without any spot, smaller ones are looked for next."""
    spots = np.where(smooth > np.maximum(smooth.max((1, 2), keepdims=True) / 20, 4), smooth, 0)
    sums, squares = spots.sum((1, 2)), np.square(spots).sum((1, 2))
    if np.count_nonzero(squares) < max(2, len(smooth) // 10):
        return width / 3
    area = np.quantile(sums[squares > 0] ** 2 / squares[squares > 0], 0.75) / (4 * np.pi)
    return float(np.sqrt(max(area - (_SMOOTHING * width) ** 2, area / 4)))


def _width_from_overlaps(
    smooth: np.ndarray, places: np.ndarray, centers: np.ndarray, sure: np.ndarray
) -> float | None:
    """Two shots on one cell differ by exp((d₂² - d₁²) / 2w²), whatever the scene is."""
    shots, rows, cols = np.nonzero((smooth > 5) & sure[:, None, None])
    light, cell = smooth[shots, rows, cols].astype(float), places[shots, rows, cols]
    squares = (rows - centers[shots, 0]) ** 2 + (cols - centers[shots, 1]) ** 2
    # A regression within each cell; faint samples have noisy logarithms and count for less.
    logs, total = np.log(light), np.maximum(np.bincount(cell, light), 1)
    logs, squares = (x - (np.bincount(cell, light * x) / total)[cell] for x in (logs, squares))
    overlaps = np.count_nonzero(np.abs(squares) > 1e-3)
    slope, scatter = -np.sum(light * logs * squares), np.sum(light * logs * logs)
    spread = np.sum(light * squares * squares)
    if overlaps < 4 * max(sure.sum(), 2) or slope <= 0.5 * np.sqrt(scatter * spread):
        return None
    return float(np.sqrt(np.sqrt(spread / scatter) / 2 / (1 + _SMOOTHING**2)))


def _blurred(stack: np.ndarray, width: float) -> np.ndarray:
    """A Gaussian blur of each image. They are small, so two products beat a filter."""
    sides = [np.arange(side) for side in stack.shape[1:]]
    bells = [np.exp(-0.5 * ((side[:, None] - side) / width) ** 2) for side in sides]
    down, across = (
        np.where(bell > 0.01, bell / bell.sum(1).max(), 0).astype("f4") for bell in bells
    )
    return down @ (stack.reshape(-1, len(across)) @ across).reshape(stack.shape)


def _bells(centers: np.ndarray, width: float, shape: tuple[int, ...]) -> list[np.ndarray]:
    return [
        np.exp(
            -np.minimum(0.5 * ((np.arange(side) - centers[:, axis, None]) / width) ** 2, 30),
            dtype="f4",
        )
        for axis, side in enumerate(shape)
    ]


def _weighted_sums(stack: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    return (down[:, None] @ stack @ across[:, :, None])[:, 0, 0]
