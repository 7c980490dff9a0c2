"""The one route from data to layers: names, colours and transforms are decided here."""

from typing import Any

import numpy as np
from napari.components import ViewerModel

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.plugin.study import METADATA_KEY, Role, Study, Tag, layers_of
from napari_mosaic.solver.restoration import Restoration

LayerData = tuple[Any, dict[str, Any], str]

RING_COLOR = "#35c4dc"
TILING_COLOR = "#f2d14b"
COVERAGE_COLORMAP = "viridis"


def ring_options(radii: np.ndarray | float, color: Any = RING_COLOR) -> dict[str, Any]:
    """The keywords that draw a Points layer as rings of radius w."""
    return {
        "size": 2 * np.asarray(radii),
        "face_color": "transparent",
        "border_color": color,
        "border_width": 0.025,
    }


def show_acquisition(
    viewer: ViewerModel,
    acquisition: Acquisition,
    result: Restoration | None = None,
    *,
    name: str = "",
    placement: Placement | None = None,
    replace: Study | None = None,
) -> Study:
    study = Study(acquisition, result, name, placement)
    if replace:
        for layer in layers_of(viewer.layers, replace).values():
            viewer.layers.remove(layer)
    metadata = {METADATA_KEY: Tag(study, Role.SHOTS)}
    viewer.add_image(
        acquisition.shots, name=Role.SHOTS.value, metadata=metadata, **study.placement.options(3)
    )
    return study
