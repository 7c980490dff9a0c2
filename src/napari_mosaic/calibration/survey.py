"""Where each shot's dome is, from the frames alone.

A spot's brightest point follows the scene as much as the laser. So each shot is divided by the
light of all the shots, which cancels the scene, and its dome is where it outshines the others.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_mosaic.calibration.levels import Levels, block_means, signal, spread_shots
from napari_mosaic.calibration.spot import fit_spot
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError

# The signal-to-noise ratio that a spot needs; noise alone reaches about 5 somewhere in a frame.
SURE = 6.5
_MOST_CELLS = 16_000_000
_FINEST = 2e-3
_SAMPLED_FRAMES = 5
# With fewer full frames, a pixel is not dark often enough to show its own background.
_FRAMES_FOR_BACKGROUND = 12


@dataclass(frozen=True, eq=False)
class Survey:
    """The spots, and each shot's light and its share of all light, on cells of `size` pixels.

    `strength` is a spot's signal-to-noise ratio, and `focus` the part of its frame's light that
    lies in it. `corners` holds the first cell of each frame in the field.
    """

    centers: np.ndarray
    radius: float
    strength: np.ndarray
    focus: np.ndarray
    cells: np.ndarray
    share: np.ndarray
    corners: np.ndarray
    size: int

    @property
    def sure(self) -> np.ndarray:
        return self.strength > SURE

    def share_at(self, shots: np.ndarray, places: np.ndarray) -> np.ndarray:
        """How much of the light at `places` (..., 2) came from `shots` (...)."""
        return self._look_up(self.share, shots, shots, places)

    def strength_at(self, shots: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The signal-to-noise ratio of a spot at each of `places`, in each of `shots`."""
        width = self.radius / self.size
        matched = _blurred(self.cells[shots], width) * (2 * np.sqrt(np.pi) * width)
        return self._look_up(matched, np.arange(len(shots))[:, None], shots[:, None], places)

    def _look_up(
        self, maps: np.ndarray, which: np.ndarray, shots: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        cells = np.floor((places + 0.5) / self.size).astype(int) - self.corners[shots]
        rows, cols = np.moveaxis(np.clip(cells, 0, np.array(maps.shape[1:]) - 1), -1, 0)
        inside = ((cells >= -1) & (cells <= maps.shape[1:])).all(-1)
        return maps[which, rows, cols] * inside


def survey(acquisition: Acquisition, levels: Levels) -> Survey:
    """Find every spot, and their common radius."""
    # Faint wings say nothing reliable, however little noise they have.
    levels = replace(levels, sigma=max(levels.sigma, _FINEST * levels.peak))
    radius = _typical_radius(acquisition, levels)
    for _ in range(3):
        found = _survey(acquisition, levels, radius)
        if 0.7 < found.radius / radius < 1.4:
            break
        radius = found.radius
    return found


def _typical_radius(acquisition: Acquisition, levels: Levels) -> float:
    spots = []
    for k in spread_shots(len(acquisition), _SAMPLED_FRAMES):
        try:
            spots.append(fit_spot(_despiked(acquisition, k, levels)))
        except MosaicError:
            continue  # a blank frame
    # A fit narrower than a pixel is a hot pixel or noise.
    radii = [
        spot.radius
        for spot in spots
        if spot.radius > 0.8 and spot.amplitude * spot.radius * np.pi**0.5 > SURE * levels.sigma
    ]
    if radii:
        return float(np.median(radii))
    return 0.5 * float(np.sqrt(np.prod(acquisition.shape, dtype=float) / len(acquisition)))


def _survey(acquisition: Acquisition, levels: Levels, radius: float) -> Survey:
    count, frame_shape = len(acquisition), acquisition.frame_shape
    least = np.sqrt(count * np.prod(frame_shape, dtype=float) / _MOST_CELLS)
    size = int(max(1, min(max(radius / 2, np.ceil(least)), min(frame_shape) // 4)))
    cells, corners = _binned(acquisition, levels, size, radius)
    width = max(radius / size, 0.7)
    rows, cols = (corners[:, axis, None] + np.arange(cells.shape[1 + axis]) for axis in (0, 1))
    places = (rows - rows.min())[:, :, None] * (np.ptp(cols) + 1) + (cols - cols.min())[:, None]

    # In units of its own noise, which smoothing divides by 2√π·width.
    smooth = _blurred(cells, 0.35 * width) * np.float32(max(1.24 * width, 1))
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
    if overlap_width:
        radius = min(size * overlap_width, 0.5 * max(acquisition.shape))
    centers = (centers + corners) * size + (size - 1) / 2
    return Survey(
        centers, radius, strength, focus, cells, _blurred(share, 0.5 * width), corners, size
    )


def _despiked(acquisition: Acquisition, k: int, levels: Levels) -> np.ndarray:
    """Frame k's signal, with no pixel far above both of its neighbours in the row."""
    frame = signal(acquisition, k, levels.offset)
    flat = frame.reshape(-1)
    ceiling = np.maximum(flat[:-2], flat[2:])
    ceiling += np.float32(5 * levels.sigma)
    np.minimum(flat[1:-1], ceiling, out=flat[1:-1])
    return frame


def _binned(
    acquisition: Acquisition, levels: Levels, size: int, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Every frame on the field's grid of cells, less the background, in units of a cell's noise."""
    corners, skipped = -(-acquisition.corners // size), -acquisition.corners % size
    rows, cols = (side // size for side in acquisition.frame_shape)
    cells = np.zeros((len(acquisition), rows, cols), np.float32)
    for k, (top, left) in enumerate(skipped):
        blocks = block_means(_despiked(acquisition, k, levels)[top:, left:], size)
        cells[k, : blocks.shape[0], : blocks.shape[1]] = blocks * (size / levels.sigma)
    if np.prod(acquisition.frame_shape) > 50 * radius**2:
        # Most of such a frame is dark, which shows its own background.
        cells -= np.median(cells, (1, 2), keepdims=True)
    if len(cells) >= _FRAMES_FOR_BACKGROUND and not np.ptp(acquisition.corners, axis=0).any():
        # The lower quartile of pure noise lies 0.67 below its mean.
        cells -= np.partition(cells, len(cells) // 4, axis=0)[len(cells) // 4] + np.float32(0.67)
    return cells, corners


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
    # Smoothing widened the domes by 0.35 of their radius.
    return float(np.sqrt(np.sqrt(spread / scatter) / 2 / (1 + 0.35**2)))


def _blurred(stack: np.ndarray, width: float) -> np.ndarray:
    return ndimage.gaussian_filter(stack, (0, width, width), mode="constant", truncate=2.5)


def _bells(centers: np.ndarray, width: float, shape: tuple[int, ...]) -> list[np.ndarray]:
    return [
        np.exp(-0.5 * ((np.arange(side) - centers[:, axis, None]) / width) ** 2).astype(np.float32)
        for axis, side in enumerate(shape)
    ]


def _weighted_sums(stack: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    return (down[:, None] @ stack @ across[:, :, None])[:, 0, 0]
