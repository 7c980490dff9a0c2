"""A planned scan of a drawn region, with a beam of any shape.

The beam's square is a sum of a few separable terms (its singular vectors), so W is still a sum of
matrix products, and nothing costs shots × pixels.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from napari_mosaic.analysis.tiling_plan import Axis, TilingPlan
from napari_mosaic.model.beam import Beam
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.marks import Mark

_AWAY = np.linspace(-5, 5, 401)  # radii
_NEGLIGIBLE = 1e-4  # of the largest term


@dataclass(frozen=True)
class ShapedPlan(TilingPlan):
    """The rows and columns span the box around `region`, and domes that miss it are dropped.

    Without a region it is the whole field, and without a beam the Gaussian. The darkest point is
    sought among the pixels of the coverage map.
    """

    region: tuple[Mark, ...] = ()
    beam: Beam | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._judged.any():
            raise MosaicError("The region, inside the margin, holds no pixel of the field")

    def axis(self, index: int, count: int | None = None) -> Axis:
        low, high = self._box[:, index]
        return replace(super().axis(index, count), side=int(high - low))

    @property
    def shots(self) -> int:
        return int(self._kept.sum())

    @cached_property
    def centers(self) -> np.ndarray:
        return self._grid[self._kept]

    def coverage(self, step: int = 1) -> np.ndarray:
        """√W at every `step`-th row and column, as float32."""
        lines, place = zip(
            *(np.unique(x, return_inverse=True) for x in self.centers.T), strict=True
        )
        fired = np.zeros((len(lines[0]), len(lines[1])), np.float32)
        fired[place] = 1
        away = [
            (np.arange(0, side, step)[:, None] - line) / self.radius
            for side, line in zip(self.shape, lines, strict=True)
        ]
        power = np.zeros((len(away[0]), len(away[1])), np.float32)
        for term in _terms(self.beam):
            down, across = (
                np.interp(x, _AWAY, factor, 0, 0).astype(np.float32)
                for x, factor in zip(away, term, strict=True)
            )
            power += down @ fired @ across.T
        return np.sqrt(np.maximum(power, 0))

    @cached_property
    def darkest(self) -> tuple[tuple[int, int], float]:
        row, col = np.argwhere(self._judged)[self._judged_light.argmin()] * self.map_step
        return (int(row), int(col)), float(self._judged_light.min())

    @cached_property
    def median_coverage(self) -> float:
        return float(np.median(self._judged_light))

    @cached_property
    def _judged_light(self) -> np.ndarray:
        return self.coverage(self.map_step)[self._judged]

    @cached_property
    def _box(self) -> np.ndarray:
        """The first pixel of the region's box, and the one past its last."""
        if not self.region:
            return np.array([(0, 0), self.shape])
        points = np.vstack([mark.outline for mark in self.region])
        return np.clip([np.ceil(points.min(0)), points.max(0) // 1 + 1], 0, self.shape).astype(int)

    @cached_property
    def _judged(self) -> np.ndarray:
        """The map's pixels that are meant to be lit."""
        step, (low, high) = self.map_step, self._box
        rows, cols = (
            np.abs(np.arange(0, side, step) - (first + past - 1) / 2)
            < (past - first) / 2 - self.margin
            for side, first, past in zip(self.shape, low, high, strict=True)
        )
        return (_distance_to(self.region, self.shape, step) == 0) & rows[:, None] & cols

    @cached_property
    def _grid(self) -> np.ndarray:
        return self.grid_centers() + self._box[0]

    @cached_property
    def _kept(self) -> np.ndarray:
        """The domes whose own cell of the tiling may reach the region."""
        step = self.map_step
        distance = _distance_to(self.region, self.shape, step)
        nearest = np.rint(self._grid / step).astype(int).clip(0, np.subtract(distance.shape, 1))
        cell = math.hypot(self.axis(0).spacing, self.axis(1).spacing) / 2
        return distance[tuple(nearest.T)] <= max(cell, step, -self.margin)


@lru_cache(maxsize=2)
def _distance_to(region: tuple[Mark, ...], shape: tuple[int, int], step: int) -> np.ndarray:
    """In pixels, from every `step`-th row and column to the nearest one in the region."""
    from scipy.ndimage import distance_transform_edt

    size = math.ceil(shape[0] / step), math.ceil(shape[1] / step)
    masks = [replace(mark, vertices=np.divide(mark.vertices, step)).mask(size) for mark in region]
    inside = np.any(masks, 0) if masks else np.ones(size, bool)
    return step * distance_transform_edt(~inside) if inside.any() else np.full(size, np.inf)


@lru_cache(maxsize=2)
def _terms(beam: Beam | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """The beam's square on `_AWAY`, as a sum of products of a column and a row."""
    down, sizes, across = np.linalg.svd((beam or Beam()).sample(_AWAY, _AWAY) ** 2)
    return [
        (down[:, k] * sizes[k], across[k]) for k in np.flatnonzero(sizes > _NEGLIGIBLE * sizes[0])
    ]
