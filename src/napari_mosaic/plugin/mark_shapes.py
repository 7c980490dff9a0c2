"""Marks as a napari Shapes layer, and back. Each shape's name, kind and width are its features."""

from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
from napari.layers import Layer, Shapes

from napari_mosaic.analysis.colors import MARK_COLORS
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.marks import AREA_KINDS, LINE_SHAPES, PROFILE, Mark

# A shape that has just been drawn has no name yet.
UNNAMED = {"name": "", "kind": "region", "width": 1.0}
# Legible on black and on white.
_LABEL = "#ff9500"


def shapes_options(marks: tuple[Mark, ...], field: tuple[int, int]) -> dict[str, Any]:
    """The keywords of a Shapes layer whose data are the marks' vertices."""
    options = {
        "ndim": 2,
        "face_color": "transparent",
        "edge_width": hairline(field),
        "opacity": 0.9,
        "blending": "translucent_no_depth",
        "features": features(marks),
        "feature_defaults": {name: [value] for name, value in UNNAMED.items()},
        "text": {"string": "{name}", "anchor": "upper_left", "size": 8, "color": _LABEL},
    }
    return options | (
        {"shape_type": [m.shape for m in marks]} | looks(marks, field) if marks else {}
    )


def features(marks: Any) -> dict[str, np.ndarray]:
    types = {"name": object, "kind": object, "width": float}
    return {key: np.array([getattr(m, key) for m in marks], kind) for key, kind in types.items()}


def looks(marks: Any, field: tuple[int, int]) -> dict[str, Any]:
    """A line is drawn as wide as it measures, and a wide one lets the image show through."""
    return {
        "edge_color": [MARK_COLORS[m.kind] + ("66" if m.width > 2 else "ff") for m in marks],
        "edge_width": [max(m.width, hairline(field)) for m in marks],
    }


def hairline(field: tuple[int, int]) -> float:
    return max(field) / 500


def marks_in(shapes: Shapes, field: Layer | None = None) -> list[Mark | None]:
    """A mark for each shape, or None while it is still being drawn.

    New and pasted shapes get a name of their own. The shapes of another layer than ours are
    brought into the pixels of the layer `field`.
    """
    rows = shapes.features.to_dict("records")
    rows += [{}] * (len(shapes.data) - len(rows))
    given = {row.get("name") for row in rows}
    marks: list[Mark | None] = []
    for vertices, shape, row in zip(shapes.data, shapes.shape_type, rows, strict=False):
        kind = row.get("kind") if row.get("kind") in AREA_KINDS else UNNAMED["kind"]
        kind = PROFILE if shape in LINE_SHAPES else kind
        name, taken = row.get("name"), {mark.name for mark in marks if mark}
        if not (isinstance(name, str) and name) or name in taken:
            name = next(new for n in count(1) if (new := f"{kind} {n}") not in given | taken)
        if field is not None:
            vertices = [_in_pixels(field, shapes.data_to_world(one)) for one in vertices]
        marks.append(None)
        with suppress(MosaicError, TypeError, ValueError):
            width = max(float(row.get("width", 1)), 1) if kind == PROFILE else 1.0
            marks[-1] = Mark(name, str(kind), shape, np.asarray(vertices)[:, -2:], width)
    return marks


def _in_pixels(field: Layer, place: tuple[float, ...]) -> np.ndarray:
    return field.world_to_data((0,) * (field.ndim - 2) + tuple(place[-2:]))[-2:]
