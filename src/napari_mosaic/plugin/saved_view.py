"""What a .mosaic file keeps of the workbench, as plain JSON: it reopens as it was left."""

import math
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image

from napari_mosaic.plugin.display import LayerData, has_our_contrast, visible_roles
from napari_mosaic.plugin.edits import Edits, History, Step
from napari_mosaic.plugin.layers import first_layers
from napari_mosaic.plugin.rings import COLUMN_LABELS
from napari_mosaic.plugin.study import METADATA_KEY, Role, Study, layers_of


def capture_view(viewer: ViewerModel | None, study: Study) -> dict[str, Any]:
    view = {
        "shot": study.shot,
        "ring_column": study.ring_column,
        "overrides": study.inputs.get("overrides", {}),
        "edits": [asdict(step.edits) for step in study.history.steps],
        "place": study.history.place,
        "comparing": study.comparing,
    }
    if viewer and (visible := visible_roles(viewer, study)):
        view["visible"] = sorted(map(_key, visible))
        view["contrast"] = {
            _key(role): [float(limit) for limit in layer.contrast_limits]
            for role, layer in layers_of(viewer.layers, study).items()
            if isinstance(layer, Image) and not has_our_contrast(layer)
        }
    return view


def reopen(study: Study, view: Any) -> list[LayerData]:
    """Put a study back as `view` describes it, and give its layers.

    A view holds no measurement, so a part that makes no sense here is skipped.
    """
    view = view if isinstance(view, dict) else {}
    odd = (KeyError, TypeError, ValueError, IndexError, AttributeError)
    with suppress(*odd):
        study.shot = range(len(study.acquisition))[view["shot"]]
    with suppress(*odd):
        if view["ring_column"] in COLUMN_LABELS:
            study.ring_column = view["ring_column"]
    with suppress(*odd):
        study.inputs["overrides"] = {name: str(text) for name, text in view["overrides"].items()}
    with suppress(*odd):
        history = History(tuple(Step(_edits(**edits)) for edits in view["edits"]), view["place"])
        # A file saved in the middle of a rerun holds edits that its result has not seen.
        if study.result and history.can_go(0) and history.now.edits == study.history.now.edits:
            study.history = history.with_fit(study.result.fitted)
    with suppress(*odd):
        if study.kept and view["comparing"] in ("side", "blink", "difference"):
            study.comparing = view["comparing"]
    visible = None
    with suppress(*odd):
        visible = {role for role in Role if _key(role) in view["visible"]}
        # The comparison and the tools put up their own layers.
        visible -= {Role.KEPT, Role.DIFFERENCE, Role.MASK, Role.SURFACE, Role.PIXEL}
    layers = first_layers(study, visible)
    for _, options, kind in layers:
        with suppress(*odd):
            low, high = map(float, view["contrast"][_key(options["metadata"][METADATA_KEY].role)])
            if kind == "image" and -math.inf < low < high < math.inf:
                options["contrast_limits"] = low, high
    return layers


def _key(role: Role) -> str:
    """What files call a layer, which stays the same if its name in the viewer changes."""
    return role.name.lower()


def _edits(
    exclude: list[int], include: list[int], moved: list[list[float]], masked: Any = ()
) -> Edits:
    moves = tuple((int(shot), float(row), float(col)) for shot, row, col in moved)
    runs = tuple((int(k), int(row), int(first), int(past)) for k, row, first, past in masked)
    return Edits(tuple(map(int, exclude)), tuple(map(int, include)), moves, runs)
