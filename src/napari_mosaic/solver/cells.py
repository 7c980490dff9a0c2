"""The shots on a coarse grid. Domes are smooth, so this is all that fitting them needs."""

from dataclasses import dataclass

import numpy as np

from napari_mosaic.model.beam import Domes, hermite_functions, hermite_slopes
from napari_mosaic.model.ranks import median
from napari_mosaic.solver.passes import bin_windows
from napari_mosaic.solver.windows import Windows

_CELLS_PER_RADIUS = 2.6


def cell_size(radii: np.ndarray) -> int:
    radius = median(radii)
    # Cells of one pixel cost four times as much as cells of two, for little.
    return max(int(radius / _CELLS_PER_RADIUS), 1 + (radius >= 4))


@dataclass(frozen=True, eq=False)
class Cells:
    """Each shot's patch of the grid, flattened to (K, n).

    `values` are the means, `dark` is what an offset of 1 adds to them, and `count` is the inverse
    of their variance for unit noise, 0 where there is no data. `index` places them in the grid of
    `shape`, `corners` holds each patch's first cell, and `places` its rows and columns in pixels.
    """

    values: np.ndarray
    dark: np.ndarray
    count: np.ndarray
    index: np.ndarray
    corners: np.ndarray
    places: tuple[np.ndarray, ...]
    shape: tuple[int, int]

    @property
    def patch(self) -> tuple[int, int]:
        return self.places[0].shape[1], self.places[1].shape[1]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum over the shots, onto the grid."""
        sums = np.bincount(self.index.ravel(), values.ravel(), self.shape[0] * self.shape[1])
        return sums.astype(np.float32).reshape(self.shape)

    def at(self, grid: np.ndarray) -> np.ndarray:
        """A map on the grid, as each shot sees it."""
        return grid.ravel().take(self.index)

    def distances(self, domes: Domes) -> list[np.ndarray]:
        return [
            ((places - domes.centers[:, axis, None]) / domes.radii[:, None]).astype(np.float32)
            for axis, places in enumerate(self.places)
        ]

    def light(self, domes: Domes) -> np.ndarray:
        """(K, 4, n): the light's derivatives by row, column, radius and gain."""
        rows, cols = self.distances(domes)
        down, across, down_slope, across_slope = profile_factors(domes, rows, cols)
        scale = (-domes.gains / domes.radii).astype(np.float32)[:, None, None]
        planes = np.empty((len(domes), 4, *self.patch), np.float32)
        outer = np.matmul if domes.beam.order else np.multiply
        outer(down_slope * scale, across, out=planes[:, 0])
        outer(down * scale, across_slope, out=planes[:, 1])
        np.multiply(planes[:, 0], rows[:, :, None], out=planes[:, 2])
        planes[:, 2] += planes[:, 1] * cols[:, None]
        outer(down, across, out=planes[:, 3])
        return planes.reshape(len(domes), 4, -1)


def profile_factors(domes: Domes, rows: np.ndarray, cols: np.ndarray) -> list[np.ndarray]:
    """The beam as (K, h, R) @ (K, R, w) at these distances, and the slope of each factor."""
    mix = domes.beam.coefficients.astype(rows.dtype)
    down, across = (hermite_functions(x, domes.beam.order) for x in (rows, cols))
    return [
        _mixed(down, mix),
        across.swapaxes(1, 2),
        _mixed(hermite_slopes(rows, down), mix),
        hermite_slopes(cols, across).swapaxes(1, 2),
    ]


def _mixed(factor: np.ndarray, mix: np.ndarray) -> np.ndarray:
    return factor @ mix if len(mix) > 1 else factor * mix


def binned(windows: Windows, domes: Domes, size: int) -> Cells:
    """The windows averaged over cells of `size` pixels a side."""
    spans = _spans(windows, size)
    cells = np.zeros((3, len(spans), *np.maximum(spans[:, 2:].max(0), 1)), np.float32)
    places = np.column_stack([domes.centers, domes.radii])
    bin_windows(windows.values, windows.boxes, spans, places, size, cells)
    return _on_grid(cells, spans, windows, size, (size - 1) / 2)


def sampled(windows: Windows, size: int) -> Cells:
    """One pixel from each cell, for statistics that averaging would spoil."""
    spans = _spans(windows, size)
    rows, cols = (
        (spans[:, axis, None] + np.arange(max(spans[:, 2 + axis].max(), 1))) * size
        - windows.boxes[:, axis, None]
        for axis in (0, 1)
    )
    height, width = windows.values.shape[1:]
    shots = np.arange(len(spans))[:, None, None]
    values = windows.values[
        shots, rows.clip(0, height - 1)[..., None], cols.clip(0, width - 1)[:, None]
    ]
    known = np.isfinite(values) & (rows < height)[..., None] & (cols < width)[:, None]
    cells = np.array([np.where(known, values, 0), known, known], np.float32)
    return _on_grid(cells, spans, windows, size, 0)


def _spans(windows: Windows, size: int) -> np.ndarray:
    """Each window's cells. A cut one counts only at the field's edge, where all cut it alike."""
    first = -(-windows.boxes[:, :2] // size)
    end = windows.boxes[:, :2] + windows.boxes[:, 2:]
    last = np.where(end == windows.shape, -(-end // size), end // size)
    return np.hstack([first, np.maximum(last - first, 0)])


def _on_grid(
    cells: np.ndarray, spans: np.ndarray, windows: Windows, size: int, middle: float
) -> Cells:
    height, width = (-(-side // size) for side in windows.shape)
    rows, cols = (spans[:, axis, None] + np.arange(cells.shape[2 + axis]) for axis in (0, 1))
    index = np.minimum(rows, height - 1)[:, :, None] * width + np.minimum(cols, width - 1)[:, None]
    values, dark, count = cells.reshape(3, len(spans), -1)
    places = (rows * size + middle, cols * size + middle)
    corners = np.ascontiguousarray(spans[:, :2])
    return Cells(
        values, dark, count, index.reshape(len(spans), -1), corners, places, (height, width)
    )
