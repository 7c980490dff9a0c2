"""One acquisition in the viewer, with its result and the analyst's edits.

Layers point to their study through `layer.metadata`, so names and order mean nothing.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from napari.layers import Layer

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.solver.restoration import Restoration

METADATA_KEY = "napari-mosaic"


class Role(StrEnum):
    """What a layer shows, from the bottom of the list up. The value is its first name."""

    SHOTS = "laser shots"
    ESTIMATE = "estimate"
    DOMES = "illumination domes"
    TILING = "tiling"
    FITS = "dome fits"


class Study:
    """What the widgets know about one acquisition."""

    def __init__(
        self,
        acquisition: Acquisition,
        result: Restoration | None = None,
        name: str = "",
        placement: Placement | None = None,
    ) -> None:
        self.acquisition = acquisition
        self.result = result
        self.name = name or Path(acquisition.source).name or "acquisition"
        self.placement = placement or Placement.of_acquisition(acquisition)


@dataclass(frozen=True, eq=False)
class Tag:
    """A layer's place in a study."""

    study: Study
    role: Role

    def __deepcopy__(self, memo: Any) -> None:
        """A duplicated layer is the user's own, and is left alone."""


def tag_in(metadata: Mapping[str, Any]) -> Tag | None:
    return metadata.get(METADATA_KEY)


def study_of(layer: Layer | None) -> Study | None:
    tag = None if layer is None else tag_in(layer.metadata)
    return tag.study if tag else None


def layers_of(layers: Iterable[Layer], study: Study) -> dict[Role, Layer]:
    """The study's layers among `layers`."""
    tags = ((tag_in(layer.metadata), layer) for layer in layers)
    return {tag.role: layer for tag, layer in tags if tag and tag.study is study}
