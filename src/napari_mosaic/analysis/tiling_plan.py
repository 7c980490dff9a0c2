"""A planned scan, and the coverage that it predicts.

Gaussian domes on a grid are separable, and a hexagonal tiling is two interleaved grids. So
W = Σ G_k² is a product of a (height, 2) and a (2, width) matrix, and nothing here costs
shots × pixels.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_SHOTS, check_field
from napari_mosaic.model.tiling import TILINGS

MAX_DOMES_A_SIDE = math.isqrt(MAX_SHOTS)
PULSE_RATE = 10_000.0  # Hz, the papers' instrument
_REACH = 6  # radii, where G² has fallen to the rounding error of float64
_MAP_SIDE = 1024


@dataclass(frozen=True)
class Axis:
    """The domes of a plan along its rows (`index` 0) or its columns (1)."""

    index: int
    side: int
    count: int
    hexagonal: bool
    radius: float
    margin: float

    @property
    def spacing(self) -> float:
        return (self.side - 2 * self.margin) / self.count

    @property
    def first(self) -> float:
        return self.margin + self.spacing / 2 - 0.5

    @property
    def pixels(self) -> range:
        """The pixels that are meant to be lit."""
        border = max(0, math.ceil(self.margin - 0.5))
        return range(border, self.side - border)

    def light(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 2): this axis's factor of W, for the long rows and for the short rows."""
        step, first, count = self.spacing, self.first, self.count
        if not self.hexagonal:
            grids = (first, step, count), (first, step, 0)
        elif self.index == 0:
            grids = (first, 2 * step, count - count // 2), (first + step, 2 * step, count // 2)
        else:
            grids = (first, step, count), (first + step / 2, step, count - 1)
        return np.column_stack([self._sum(pixels, *grid) for grid in grids])

    def _sum(self, pixels: np.ndarray, first: float, step: float, count: int) -> np.ndarray:
        near = min(2 * math.ceil(_REACH * self.radius / step) + 1, count)
        start = np.clip(np.rint((pixels - first) / step) - near // 2, 0, count - near)
        distance = (pixels - first - step * start)[:, None] - step * np.arange(near)
        return np.exp(-((distance / self.radius) ** 2)).sum(1)


@dataclass(frozen=True)
class TilingPlan:
    """`rows` rows of `columns` domes of radius w, spread evenly over a field of `shape`.

    Every other row of a hexagonal tiling is shifted by half a step and holds one dome fewer.
    A positive `margin` is a border, in pixels, that is neither tiled nor judged. A negative one
    carries the tiling past the field's edges, which are otherwise its darkest part.
    """

    shape: tuple[int, int]
    tiling: str
    rows: int
    columns: int
    radius: float
    margin: float = 0.0

    def __post_init__(self) -> None:
        check_field(*self.shape)
        if self.tiling not in TILINGS:
            raise MosaicError(f"Unknown tiling {self.tiling!r}: choose {', '.join(TILINGS)}")
        for count in (self.rows, self.columns):
            if not (1 <= count <= MAX_DOMES_A_SIDE and count == int(count)):
                raise MosaicError(
                    f"A plan needs a whole number of 1 to {MAX_DOMES_A_SIDE} domes a side, "
                    f"not {count}"
                )
        if not 0 < self.radius < math.inf:
            raise MosaicError(f"The radius must be positive, not {self.radius:g}")
        if not -math.inf < self.margin <= (min(self.shape) - 1) / 2:
            raise MosaicError(
                f"A margin of {self.margin:g} px leaves nothing of a field of "
                f"{self.shape[0]}×{self.shape[1]} px"
            )

    def axis(self, index: int, count: int | None = None) -> Axis:
        """One direction of this plan, or of the same plan with another `count` along it."""
        count = count or (self.rows, self.columns)[index]
        hexagonal = self.tiling == "hexagonal"
        return Axis(index, self.shape[index], int(count), hexagonal, self.radius, self.margin)

    @property
    def shots(self) -> int:
        return int(count_shots(self.tiling, self.rows, self.columns))

    @cached_property
    def centers(self) -> np.ndarray:
        """The (K, 2) centres as (row, col), in reading order."""
        return self.grid_centers()

    def grid_centers(self) -> np.ndarray:
        down, across = self.axis(0), self.axis(1)
        row, place = np.divmod(np.arange(down.count * across.count), across.count)
        short = row % 2 * down.hexagonal
        rows = down.first + down.spacing * row
        cols = across.first + across.spacing * (place + short / 2)
        return np.column_stack([rows, cols])[place < across.count - short]

    @property
    def table(self) -> dict[str, np.ndarray]:
        """The columns of its shot table."""
        rows, cols = self.centers.T
        return {"row": rows, "col": cols, "radius": np.full(self.shots, self.radius)}

    def frame_rate(self, pulse_rate: float = PULSE_RATE) -> float:
        """Mosaics a second, at one shot a pulse."""
        return pulse_rate / self.shots

    def coverage(self, step: int = 1) -> np.ndarray:
        """√W at every `step`-th row and column, as float32."""
        down, across = (light[::step] for light in self._light)
        return np.sqrt(down @ across.T).astype(np.float32)

    @property
    def map_step(self) -> int:
        """The `step` that keeps a coverage map small enough to redraw live."""
        return math.ceil(max(self.shape) / _MAP_SIDE)

    @cached_property
    def darkest(self) -> tuple[tuple[int, int], float]:
        """The (row, col) of the worst lit pixel inside the margin, and its coverage."""
        rows, cols = (self._darkest_lines(index) for index in (0, 1))
        across = self._light[1][cols].T
        weight, row, col = math.inf, 0, 0
        for part in np.array_split(rows, math.ceil(len(rows) / 256)):
            block = self._light[0][part] @ across
            i, j = np.unravel_index(block.argmin(), block.shape)
            weight, row, col = min((weight, row, col), (block[i, j], part[i], cols[j]))
        # A plan is its own mirror image; naming the left twin keeps the point from jumping.
        return (int(row), int(min(col, self.shape[1] - 1 - col))), math.sqrt(weight)

    @cached_property
    def median_coverage(self) -> float:
        """The coverage of a typical pixel inside the margin, from at most 256 × 256 of them."""
        lines = []
        for index, light in enumerate(self._light):
            pixels = self.axis(index).pixels
            # Drawn at random, because evenly spaced lines could beat against the tiling.
            lines.append(light[np.random.default_rng(0).permutation(pixels)[:256]])
        return float(np.median(np.sqrt(lines[0] @ lines[1].T)))

    @cached_property
    def _light(self) -> list[np.ndarray]:
        return [self.axis(index).light(np.arange(side)) for index, side in enumerate(self.shape)]

    def _darkest_lines(self, index: int) -> np.ndarray:
        """The rows, or columns, that no other undercuts in both factors: the minimum is on one."""
        pixels = np.array(self.axis(index).pixels)
        long, short = self._light[index][pixels].T
        order = np.lexsort((short, long))
        least = np.minimum.accumulate(short[order])
        return pixels[order[np.diff(least, prepend=np.inf) < 0]]


def count_shots(tiling: str, rows: int, columns: int | np.ndarray) -> int | np.ndarray:
    return rows * columns - (rows // 2 if tiling == "hexagonal" else 0)


def predicted_noise(sigma: float, coverage: float) -> float:
    """The noise of a pixel before any smoothing, for shots with noise `sigma`."""
    return sigma / coverage if coverage > 0 else math.inf
