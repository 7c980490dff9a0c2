"""What an analyst draws on the field to be measured."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_FIELD_SIDE

AREA_KINDS = ("region", "background", "bars", "edge")
PROFILE = "profile"
# napari's shapes, with the fewest vertices of each.
AREA_SHAPES = {"rectangle": 4, "ellipse": 4, "polygon": 3}
LINE_SHAPES = {"line": 2, "path": 2}


@dataclass(frozen=True)
class Mark:
    """A shape on the field, and what is measured in it.

    Parameters
    ----------
    name
        What tables and reports call it.
    kind
        For an area: "region" (its mean, and its contrast against the nearest "background"),
        "bars" (the modulation of one group of bars) or "edge" (the MTF). For a line: "profile".
    shape
        "rectangle", "ellipse" or "polygon" for an area; "line" or "path" for a line.
    vertices
        (n, 2) as (row, col), in pixels. An ellipse has the corners of its box. Two opposite
        corners stand for an upright rectangle or ellipse.
    width
        The pixels across a line that its profile averages.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> panel = nm.Mark("panel", "region", "rectangle", [(9.5, 19.5), (29.5, 59.5)])
    >>> int(panel.mask((64, 64)).sum())
    800
    """

    name: str
    kind: str
    shape: str
    vertices: Any
    width: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in (*AREA_KINDS, PROFILE):
            raise self._refusal(f"must be one of {', '.join(AREA_KINDS)} or {PROFILE}")
        shapes = LINE_SHAPES if self.kind == PROFILE else AREA_SHAPES
        if self.shape not in shapes:
            raise self._refusal(f"must be drawn as one of {', '.join(shapes)}, not {self.shape!r}")
        try:
            points = np.array(self.vertices, float)
        except (TypeError, ValueError):
            points = np.zeros(0)
        boxed = self.shape in ("rectangle", "ellipse")
        if boxed and points.shape == (2, 2):
            (top, left), (bottom, right) = points
            points = np.array([(top, left), (top, right), (bottom, right), (bottom, left)])
        least = shapes[self.shape]
        if points.shape[1:] != (2,) or len(points) < least or (boxed and len(points) > least):
            raise self._refusal(f"needs {least} vertices as (row, col)")
        if not (np.abs(points) < 4 * MAX_FIELD_SIDE).all():
            raise self._refusal("has a vertex that is no number, or far off any field")
        if not 1 <= self.width <= MAX_FIELD_SIDE:
            raise self._refusal(f"must be at least one pixel wide, not {self.width:g}")
        object.__setattr__(self, "vertices", tuple(map(tuple, points.tolist())))

    @property
    def center(self) -> np.ndarray:
        """The mean of the vertices, as (row, col)."""
        return np.mean(self.vertices, 0)

    @property
    def outline(self) -> np.ndarray:
        """(n, 2) points along the shape, for drawing it."""
        points = np.array(self.vertices)
        if self.shape != "ellipse":
            return points
        turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        circle = np.column_stack([np.cos(turn), np.sin(turn)])
        return self.center + circle @ (points[[1, 3]] - points[0]) / 2

    def mask(self, shape: tuple[int, int]) -> np.ndarray:
        """The pixels of a field of `shape` whose centres lie inside this area."""
        points, inside = np.array(self.vertices), np.zeros(shape, bool)
        low, high = (
            np.clip(bound, 0, shape).astype(int) for bound in (points.min(0), points.max(0) + 1)
        )
        rows, cols = np.ogrid[low[0] : high[0], low[1] : high[1]]
        part = inside[low[0] : high[0], low[1] : high[1]]
        if self.shape == "ellipse":
            half_axes = (points[[1, 3]] - points[0]) / 2
            if np.linalg.det(half_axes):
                down, right = rows - self.center[0], cols - self.center[1]
                first, second = (down * a + right * b for a, b in np.linalg.inv(half_axes).T)
                part[:] = first**2 + second**2 <= 1
            return inside
        # The even-odd rule, one side at a time.
        for (r0, c0), (r1, c1) in zip(points, np.roll(points, 1, 0), strict=True):
            crossed = np.flatnonzero((r0 > rows) != (r1 > rows))
            if crossed.size:
                part[crossed] ^= cols < c0 + (rows[crossed] - r0) * (c1 - c0) / (r1 - r0)
        return inside

    def _refusal(self, cause: str) -> MosaicError:
        return MosaicError(f"The mark {self.name!r} ({self.kind}) {cause}")
