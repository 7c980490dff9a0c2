"""Any image layer as a field: grey or colour, multiscale or not, with any number of sliders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_mosaic.plugin.study import AID_KEY, study_of


def is_picture(layer: Layer) -> bool:
    """Whether `layer` is an image, other than one of the widgets' own drawings."""
    return isinstance(layer, Image) and AID_KEY not in layer.metadata


def full_resolution(layer: Image) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def field_shape(layer: Image) -> tuple[int, int]:
    height, width = layer.level_shapes[0][-2:]
    return int(height), int(width)


def shown_index(viewer: ViewerModel, layer: Image) -> tuple[int, ...]:
    """The index of the plane that the sliders select; empty for a 2-D image."""
    place = np.rint(layer.world_to_data(viewer.dims.point))[:-2]
    return tuple(int(k) for k in np.clip(place, 0, layer.level_shapes[0][:-2] - 1))


def opened_files(layers: Sequence[Layer]) -> list[Path]:
    """The files behind these layers, which no export may replace."""
    from napari_mosaic.io.reading import input_files

    files = [Path(layer.source.path) for layer in layers if layer.source.path]
    for study in {study_of(layer) for layer in layers}:
        files += (*input_files(study.acquisition), *study.input_files) if study else ()
    return files
