"""One acquisition in the viewer, with its result and the analyst's edits.

Layers point to their study through `layer.metadata`, so names and order mean nothing.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from napari.layers import Image, Layer

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.plugin.edits import Edits, History
from napari_mosaic.plugin.placement import Placement, ShotAxis
from napari_mosaic.restoration import Restoration

METADATA_KEY = "napari-mosaic"
# Marks the layers that a widget draws for itself.
AID_KEY = "napari-mosaic-aid"


class Role(StrEnum):
    """What a layer shows, from the bottom of the list up. The value is its first name."""

    SHOTS = "laser shots"
    ESTIMATE = "estimate"
    SHOT_MAXIMUM = "maximum of shots"
    DOME_MAXIMUM = "maximum of domes"
    TRUTH = "truth"
    ERROR = "error"
    UNCERTAINTY = "uncertainty"
    RESIDUALS = "residuals"
    COVERAGE = "coverage"
    UNLIT = "unlit"
    DOMES = "illumination domes"
    TILING = "tiling"
    FITS = "dome fits"
    DRIFT = "drift"
    KEPT = "kept result"


class Study:
    """What the widgets know about one acquisition.

    Attributes
    ----------
    opened, acquisition
        As it was opened, and as it was restored: with any dark frame, flat field or blur added.
    borrowed
        Whether the shots are the layer of another reader.
    history
        The edits. While a rerun is under way they are ahead of `result`.
    shot, ring_column
        The selected shot, and the column that colours the rings.
    inputs
        What the analyst typed or chose for this acquisition in the Restore tab.
    kept
        An earlier result, to compare with.
    parked
        The layers that were visible when another study came to the front.
    drop
        What napari was asked to open, and which of those files this study came from.
    input_files
        Inputs that the acquisition does not know of, which no export may replace either.
    """

    def __init__(
        self,
        acquisition: Acquisition,
        result: Restoration | None = None,
        name: str = "",
        placement: Placement | None = None,
    ) -> None:
        self.opened = self.acquisition = acquisition
        self.result = result
        self.name = name or Path(acquisition.source).name or "acquisition"
        self.placement = placement or Placement.of_acquisition(acquisition)
        self.shot_axis = ShotAxis()
        self.borrowed = False
        self.history = History()
        if result:
            edits = Edits.of(result.settings)
            self.history = self.history.then(edits) if edits != Edits() else self.history
            self.history = self.history.with_fit(result.fitted)
        self.shot = len(acquisition) // 2
        self.ring_column = "flag"
        self.inputs: dict[str, Any] = {}
        self.kept: Restoration | None = None
        self.parked: set[Role] | None = None
        self.drop: tuple[object, tuple[Path, ...]] | None = None
        self.input_files: tuple[Path, ...] = ()

    @classmethod
    def of_stack(cls, layer: Image, shots: Any = None) -> "Study":
        """A study of a stack that another reader opened, which stays where its layer lies."""
        if shots is None:
            shots = layer.data[0] if layer.multiscale else layer.data
        placement = Placement.of_layer(layer)
        unit = "" if placement.units[0] == "pixel" else f"{layer.units[-1]:~}"
        sized = unit or placement.scale != (1, 1)
        acquisition = Acquisition(
            shots,
            pixel_size=(abs(placement.scale[0]), abs(placement.scale[1])) if sized else None,
            pixel_unit=unit,
            source=layer.source.path or layer.name,
        )
        study = cls(acquisition, name=layer.name, placement=placement)
        study.borrowed = True
        study.shot_axis = ShotAxis(layer.scale[0], layer.translate[0], str(layer.units[0]))
        study.input_files = (Path(layer.source.path),) if layer.source.path else ()
        return study


@dataclass(eq=False)
class Tag:
    """A layer's place in a study.

    `limits` is the contrast that we last set, and `updating` is True while we change the layer:
    both tell our changes from the user's.
    """

    study: Study
    role: Role
    limits: tuple[float, ...] = ()
    updating: bool = False

    def __deepcopy__(self, memo: Any) -> None:
        """A duplicated layer is the user's own, and is left alone."""


def tag_in(metadata: Mapping[str, Any]) -> Tag | None:
    return metadata.get(METADATA_KEY)


def study_of(layer: Layer | None) -> Study | None:
    tag = None if layer is None else tag_in(layer.metadata)
    return tag.study if tag else None


def layers_of(layers: Iterable[Layer], study: Study | None) -> dict[Role, Layer]:
    """The study's layers among `layers`."""
    tags = ((tag_in(layer.metadata), layer) for layer in layers)
    return {tag.role: layer for tag, layer in tags if tag and tag.study is study}


def holds_shots(layer: Layer) -> bool:
    """Whether Restore can be asked to work on a layer: our shots, or anyone's grey stack."""
    if tag := tag_in(layer.metadata):
        return tag.role is Role.SHOTS
    return (
        isinstance(layer, Image)
        and layer.ndim == 3
        and not (layer.rgb or AID_KEY in layer.metadata)
    )
