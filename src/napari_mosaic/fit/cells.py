"""A coarse grid over the field. The light is smooth, so its derivatives are needed only there."""

from dataclasses import dataclass

import numpy as np

from napari_mosaic.fit.windows import Windows
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.compiled import finite_kernel


@dataclass(frozen=True, eq=False)
class Cells:
    """Each shot's patch of a grid of `shape` cells, `size` pixels a side, flattened to (K, n).

    `index` places the patches in the grid, `corners` holds each one's first cell, and `places` the
    rows and the columns of its cells' centres, in pixels.
    """

    size: int
    shape: tuple[int, int]
    index: np.ndarray
    corners: np.ndarray
    places: tuple[np.ndarray, np.ndarray]

    @classmethod
    def under(cls, windows: Windows, size: int) -> "Cells":
        """The cells that the windows touch."""
        height, width = (-(-side // size) for side in windows.shape)
        corners = windows.boxes[:, :2] // size
        patch = (-(-(windows.boxes[:, :2] + windows.boxes[:, 2:]) // size) - corners).max(0)
        rows, cols = (corners[:, axis, None] + np.arange(max(patch[axis], 1)) for axis in (0, 1))
        index = np.minimum(rows, height - 1)[:, :, None] * width + cols.clip(0, width - 1)[:, None]
        down, across = ((at * size + (size - 1) / 2).astype(np.float32) for at in (rows, cols))
        flat = index.reshape(len(index), -1).astype(np.uint32)
        return cls(size, (height, width), flat, corners, (down, across))

    @property
    def patch(self) -> tuple[int, int]:
        """The rows and columns of cells in each shot's patch."""
        return self.places[0].shape[1], self.places[1].shape[1]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum (K, n) values over the shots, onto the grid."""
        sums = np.zeros(self.shape, np.float32)
        _scatter(np.ascontiguousarray(values, np.float32), self.index, sums.reshape(-1))
        return sums

    def at(self, grid: np.ndarray) -> np.ndarray:
        """A map on the grid, as each shot sees it."""
        values = np.empty(self.index.shape, np.float32)
        _gather(np.ascontiguousarray(grid, np.float32).reshape(-1), self.index, values)
        return values

    def unfolded(self, values: np.ndarray) -> np.ndarray:
        """(K, n) values with each patch's rows and columns apart."""
        return values.reshape(len(values), *self.patch)

    def light(self, domes: Domes) -> np.ndarray:
        """(K, 4, n): the light's derivatives by row, column, radius and gain."""
        rows, cols = domes.distances(*self.places)
        down, across, down_slope, across_slope = profile_factors(domes, rows, cols)
        scale = (-domes.gains / domes.radii).astype(np.float32)[:, None, None]
        planes = np.empty((len(domes), 4, *self.patch), np.float32)
        outer = np.matmul if down.shape[2] > 1 else np.multiply
        outer(down_slope * scale, across, out=planes[:, 0])
        outer(down * scale, across_slope, out=planes[:, 1])
        np.multiply(planes[:, 0], rows[:, :, None], out=planes[:, 2])
        planes[:, 2] += planes[:, 1] * cols[:, None]
        outer(down, across, out=planes[:, 3])
        return planes.reshape(len(domes), 4, -1)


def cell_size(radius: float, per_radius: float) -> int:
    """The side in pixels of cells that many to a radius."""
    # Cells of one pixel cost four times as much as cells of two, for little.
    return max(int(radius / per_radius + 0.25), 1 + (radius >= 4))


def profile_factors(domes: Domes, rows: np.ndarray, cols: np.ndarray) -> list[np.ndarray]:
    """The beam as (K, h, R) @ (K, R, w) at these distances, and the slope of each factor."""
    factor = domes.beam.factor
    return [
        part
        for slope in (False, True)
        for part in (factor(rows, 0, slope), factor(cols, 1, slope).swapaxes(1, 2))
    ]


@finite_kernel
def _scatter(values: np.ndarray, index: np.ndarray, sums: np.ndarray) -> None:
    for k in range(len(values)):
        for n in range(values.shape[1]):
            sums[index[k, n]] += values[k, n]


@finite_kernel
def _gather(grid: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(values)):
        for n in range(values.shape[1]):
            values[k, n] = grid[index[k, n]]
