"""Recordings in the viewer: one that was dropped on it, and any layer or file taken for one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Layer

from napari_mosaic.plugin.display import LayerData
from napari_mosaic.plugin.image_layers import full_resolution, is_picture
from napari_mosaic.plugin.layers import layer_data
from napari_mosaic.plugin.lazy import LazyStack, Regrouped
from napari_mosaic.plugin.study import METADATA_KEY, Role, Study, Tag, holds_shots, study_of, tag_of

if TYPE_CHECKING:
    from napari_mosaic.io.recording import Recording

# Time has a slider of its own, before that of the shots.
AXES = ("mosaic", "shot", "-2", "-1")


@dataclass(frozen=True, eq=False)
class Opened:
    """A recording, and what it was read from."""

    recording: "Recording"
    paths: tuple[Path, ...]
    array: str | None


class _RecordedShots(LazyStack):
    """(mosaic, shot, row, col), with thumbnails in their places on the field."""

    def __init__(self, opened: Opened) -> None:
        from napari_mosaic.analysis.shots import on_field

        self.opened, first = opened, opened.recording.first

        def frame(number: int) -> np.ndarray:
            mosaic, k = opened.recording[number // len(first)], number % len(first)
            return on_field(mosaic.frame(k), mosaic.corners[k], mosaic.shape)

        count = len(opened.recording) * len(first)
        super().__init__(
            frame, (count, *first.shape), np.dtype(first.shots.dtype).newbyteorder("=")
        )


def over_time(study: Study, role: Role, data: Any, **options: Any) -> LayerData:
    """A layer with the `AXES`."""
    common: dict[str, Any] = {
        "name": study.layer_name(role),
        "metadata": {METADATA_KEY: Tag(study, role)},
    }
    common |= {"axis_labels": AXES, "rgb": False, "multiscale": False}
    return data, common | study.placement.options(4) | options, "image"


def recorded_layer(study: Study, opened: Opened) -> LayerData:
    """The shots of a recording, whose first mosaic is the study's acquisition."""
    limits = layer_data(study, Role.SHOTS)[1]["contrast_limits"]
    data = Regrouped(_RecordedShots(opened), len(study.acquisition))
    return over_time(study, Role.RECORDED, data, contrast_limits=limits)


def is_recorded(layers: Sequence[LayerData]) -> bool:
    return layers[0][1]["metadata"][METADATA_KEY].role is Role.RECORDED


def opened_as(layer: Layer | None) -> Opened | None:
    """What the layer shows, if it is a recording that we opened."""
    stack = getattr(layer.data, "stack", None) if isinstance(layer, Image) else None
    return stack.opened if isinstance(stack, _RecordedShots) else None


def may_be_recording(layer: Layer) -> bool:
    if tag_of(layer):
        return holds_shots(layer) or opened_as(layer) is not None
    return is_picture(layer) and layer.ndim >= 3 and not layer.rgb


@dataclass(frozen=True, eq=False)
class Source:
    """A layer, or else a file or a folder, to be cut into mosaics of `length` shots."""

    layer: Image | None
    path: Path
    length: int | None = None
    array: str | None = None

    @property
    def name(self) -> str:
        study = study_of(self.layer)
        return study.short_name if study else self.layer.name if self.layer else self.path.stem

    def read(self, table: Path | None = None, columns: dict[str, str] | None = None) -> "Recording":
        """This loads the readers, so call it off the UI thread."""
        from napari_mosaic.io.recording import cut_recording, read_recording

        layer, length, columns = self.layer, self.length, columns or None
        if layer is None:
            return read_recording(self.path, length, self.array, table=table, columns=columns)
        if opened := opened_as(layer):
            length = length or len(opened.recording.first)
            paths = list(opened.paths)
            return read_recording(paths, length, opened.array, table=table, columns=columns)
        if study := study_of(layer):
            return cut_recording(study.acquisition, length, table, columns)
        data = full_resolution(layer)
        *sliders, height, width = data.shape
        shots = LazyStack(
            lambda k: data[tuple(map(int, np.unravel_index(k, sliders)))],
            (math.prod(sliders), height, width),
            data.dtype,
        )
        length = length or (sliders[-1] if len(sliders) > 1 else None)
        return cut_recording(Study.of_stack(layer, shots).acquisition, length, table, columns)
