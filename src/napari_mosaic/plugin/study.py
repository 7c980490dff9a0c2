"""One acquisition in the viewer, with its result and the analyst's edits.

Layers point to their study through `layer.metadata`, so names and order mean nothing.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any
from weakref import ReferenceType, WeakSet, ref

from napari.layers import Image, Layer

from napari_mosaic.analysis.run import Run
from napari_mosaic.analysis.units import PIXELS, angular, pixel_sizes
from napari_mosaic.io.suffixes import SUFFIXES
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.marks import Mark
from napari_mosaic.plugin.edits import Edits, History
from napari_mosaic.plugin.placement import Placement, ShotAxis, full_name
from napari_mosaic.restoration import Restoration

METADATA_KEY = "napari-mosaic"
# Marks the layers that a widget draws for itself.
AID_KEY = "napari-mosaic-aid"


class Role(StrEnum):
    """What a layer shows, from the bottom of the list up. The value is its first name."""

    SHOTS = "laser shots"
    ESTIMATE = "estimate"
    UNSMOOTHED = "unsmoothed"
    DAYLIGHT = "daylight"
    SHOT_MAXIMUM = "maximum of shots"
    DOME_MAXIMUM = "maximum of domes"
    TRUTH = "truth"
    ERROR = "error"
    UNCERTAINTY = "uncertainty"
    RESIDUALS = "residuals"
    COVERAGE = "coverage"
    DIFFERENCE = "difference"
    BEAM = "beam"
    GATES = "gates"
    RANGE = "range (m)"
    RANGE_UNCERTAINTY = "range uncertainty (m)"
    UNLIT = "unlit"
    SATURATED = "saturated"
    LEFT_OUT = "left out"
    UNEXPLAINED = "several surfaces"
    DOMES = "illumination domes"
    TILING = "tiling"
    OUTLINES = "beam outlines"
    FITS = "dome fits"
    DRIFT = "drift"
    PIXEL = "chosen pixel"
    SURFACE = "surface"
    MASK = "mask"
    MARKS = "measurements"
    KEPT = "kept result"
    RECORDED = "recorded shots"
    MOVIE = "restored recording"


# A recording's layers, whose study has no others.
OVER_TIME = frozenset((Role.RECORDED, Role.MOVIE))
# Images that hide the shots and each other.
COVERING = frozenset(list(Role)[1 : list(Role).index(Role.UNLIT)])


class Study:
    """What the widgets know about one acquisition.

    Attributes
    ----------
    opened, acquisition
        As it was opened, and as it was restored: with any table, dark frame, flat field or blur,
        and with what the analyst has added since by `annotate`.
    placement
        Where its layers lie now.
    borrowed
        Whether the shots are the layer of another reader.
    history
        The edits. While a rerun is under way they are ahead of `result`.
    shot, ring_column
        The selected shot, and the column that colours the rings.
    pixel, surface_by_range
        In a sweep: the pixel whose response is shown, and what colours the 3-D surface.
    inputs
        What the analyst typed or chose for this acquisition in the Restore tab.
    kept, kept_from, comparing
        Another result to compare with, the study that it is the result of, and how the two are
        shown: "side", "blink", "difference", or "" for not at all.
    failure
        Why the last run gave no result.
    parked, lifted
        The layers that were visible when another study came to the front, and those that a tool
        hides for a moment.
    followers
        Layers of the user's own that lay on its pixels, and so took on its units.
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
        self._annotations: dict[str, Any] = {}
        self.opened = self.acquisition = acquisition
        self.result = result
        self.name = name or Path(acquisition.source).name or "acquisition"
        self._home = placement or Placement.of_acquisition(acquisition)
        self.placement = self.natural_placement()
        self.shot_axis = ShotAxis()
        self.borrowed = False
        self.history = History()
        if result:
            edits = Edits.of(result.settings)
            self.history = self.history.then(edits) if edits != Edits() else self.history
            self.history = self.history.with_fit(result.fitted)
        self.shot = len(acquisition) // 2
        self.ring_column = "flag"
        self.pixel: tuple[int, int] | None = None
        self.surface_by_range = False
        self.inputs: dict[str, Any] = {}
        self.kept: Run | None = None
        self.kept_from: Study | None = None
        self.comparing = self.failure = ""
        self.parked: set[Role] | None = None
        self.lifted: set[Role] = set()
        self.followers: WeakSet[Layer] = WeakSet()
        self.one_of_several = False
        self.drop: tuple[object, tuple[Path, ...]] | None = None
        self.input_files: tuple[Path, ...] = ()

    @property
    def acquisition(self) -> Acquisition:
        return self._acquisition

    @acquisition.setter
    def acquisition(self, acquisition: Acquisition) -> None:
        self._acquisition = (
            replace(acquisition, **self._annotations) if self._annotations else acquisition
        )

    @property
    def marks(self) -> tuple[Mark, ...]:
        return self.acquisition.marks

    @property
    def short_name(self) -> str:
        """Its name without a file's suffix."""
        path = Path(self.name)
        return path.stem if path.suffix.lower() in SUFFIXES else self.name

    def annotate(self, **fields: Any) -> None:
        """Set fields of the acquisition that no fit reads. They outlast a run under way."""
        if any(getattr(self.acquisition, name) != value for name, value in fields.items()):
            self._acquisition = replace(self.acquisition, **fields)
            self._annotations |= fields

    def run(self, name: str = "") -> Run:
        """The present result, for another study or a later result to be compared with."""
        assert self.result
        return Run.of(name or self.short_name, self.acquisition, self.result)

    def natural_placement(self) -> Placement:
        """Where it was opened, in µrad or metres once the optics give those."""
        size = angular(pixel_sizes(self.acquisition, self.result))[-1]
        if size.unit == PIXELS:
            return self._home
        return self._home.resized((size.height, size.width), (full_name(size.unit),) * 2)

    def layer_name(self, role: Role) -> str:
        if role is Role.KEPT and self.kept:
            return f"compared: {self.kept.name}"
        return f"{role.value} ({self.short_name})" if self.one_of_several else role.value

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
    layer: ReferenceType[Layer] | None = None

    def __deepcopy__(self, memo: Any) -> None:
        """A copied layer is the user's own, and is left alone."""


def tag_in(metadata: Mapping[str, Any]) -> Tag | None:
    return metadata.get(METADATA_KEY)


def tag_of(layer: Layer) -> Tag | None:
    """A tag belongs to the first layer that is seen with it. A duplicate is the user's own."""
    if (tag := tag_in(layer.metadata)) is None:
        return None
    tag.layer = tag.layer or ref(layer)
    if tag.layer() is layer:
        return tag
    layer.metadata = {key: value for key, value in layer.metadata.items() if value is not tag}
    return None


def study_of(layer: Layer | None) -> Study | None:
    tag = None if layer is None else tag_of(layer)
    return tag.study if tag else None


def studies_in(layers: Iterable[Layer]) -> list[Study]:
    """Each once, in the order of the layers."""
    return list(dict.fromkeys(filter(None, map(study_of, layers))))


def layers_of(layers: Iterable[Layer], study: Study | None) -> dict[Role, Layer]:
    """The study's layers among `layers`."""
    tags = ((tag_of(layer), layer) for layer in layers)
    return {tag.role: layer for tag, layer in tags if tag and tag.study is study}


def holds_shots(layer: Layer) -> bool:
    """Whether Restore can be asked to work on a layer: our shots, or anyone's grey stack."""
    if tag := tag_of(layer):
        return tag.role is Role.SHOTS
    return (
        isinstance(layer, Image)
        and layer.ndim == 3
        and not (layer.rgb or AID_KEY in layer.metadata)
    )
