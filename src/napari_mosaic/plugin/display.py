"""Putting layer data into a viewer, so that running again updates layers and adds none."""

from contextlib import ExitStack
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_mosaic.plugin.notices import keep_status_bar_plain
from napari_mosaic.plugin.study import COVERING, METADATA_KEY, Role, Study, Tag, layers_of

LayerData = tuple[Any, dict[str, Any], str]

PLUGIN = "napari-mosaic"
WORKBENCH, RECORDING = "Restore", "Recording"

# What follows the result. Everything else about a layer is the user's to change.
_LIVE = ("features", "size", "border_width", "border_color", "length", "edge_color")
# The image asked for last goes on top of the rest, and the estimate stays beneath them.
_COVERING = COVERING - {Role.ESTIMATE}


def open_workbench(viewer: ViewerModel | None) -> Any:
    """The Restore widget, opened and raised; None for a viewer without a window."""
    return _open(viewer, WORKBENCH, "is_workbench")


def open_recorder(viewer: ViewerModel | None) -> Any:
    """The same for the Recording widget."""
    return _open(viewer, RECORDING, "is_recorder")


def docked(viewer: ViewerModel, mark: str) -> Any:
    """The open widget that has this attribute: a script may have docked it under any name."""
    widgets = viewer.window.dock_widgets.values() if hasattr(viewer, "window") else ()
    return next((widget for widget in widgets if hasattr(widget, mark)), None)


def _open(viewer: ViewerModel | None, name: str, mark: str) -> Any:
    if viewer is None or not hasattr(viewer, "window"):
        return None
    keep_status_bar_plain()
    if (widget := docked(viewer, mark)) is None:
        widget = viewer.window.add_plugin_dock_widget(PLUGIN, name)[1]
    if (recorder := docked(viewer, "is_recorder")) is not None:
        recorder.share_the_window()
    dock = widget.native.parent()
    dock.show()
    dock.raise_()
    return widget


def put(viewer: ViewerModel, layer_data: LayerData, activate: bool = True) -> Layer:
    """Update the study's layer for this role, or add it in its place in the list."""
    data, options, kind = layer_data
    tag: Tag = options["metadata"][METADATA_KEY]
    siblings = layers_of(viewer.layers, tag.study)
    if (layer := siblings.get(tag.role)) is not None:
        _update(layer, data, options)
        return layer
    layer = Layer.create(data, options, kind)
    rank = list(Role).index
    above = [
        viewer.layers.index(other)
        for role, other in siblings.items()
        if rank(role) > rank(tag.role) and not {role, tag.role} <= _COVERING
    ]
    active = viewer.layers.selection.active
    viewer.layers.insert(min(above, default=len(viewer.layers)), layer)
    if not activate and active is not None:
        viewer.layers.selection.active = active
    return layer


def raise_layer(viewer: ViewerModel, layer: Layer) -> None:
    if viewer.layers[-1] is not layer:
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))


def set_visible(viewer: ViewerModel, study: Study, role: Role, visible: bool = True) -> None:
    """Show or hide a layer, now or when its study comes to the front."""
    if study.parked is not None:
        study.parked = study.parked | {role} if visible else study.parked - {role}
    elif (layer := layers_of(viewer.layers, study).get(role)) is not None:
        layer.visible = visible


def remove(viewer: ViewerModel, study: Study, *roles: Role) -> None:
    layers = [layer for role, layer in layers_of(viewer.layers, study).items() if role in roles]
    if layers:
        # napari collects all garbage after each removal, or once after a batch.
        with viewer.layers.batched_update():
            for layer in layers:
                viewer.layers.remove(layer)


def visible_roles(viewer: ViewerModel, study: Study) -> set[Role]:
    shown = {role for role, layer in layers_of(viewer.layers, study).items() if layer.visible}
    return (shown | study.lifted | (study.parked or set())) - {Role.MASK}


def restyle(layer: Layer, values: dict[str, Any]) -> None:
    """Set several attributes and redraw once, where each alone would redraw the layer."""
    with ExitStack() as quiet:
        for name in {"set_data", *(values.keys() & {"border_color", "border_width"})}:
            quiet.enter_context(layer.events[name].blocker())
        for name, value in values.items():
            if name in ("data", "features") or not np.array_equal(getattr(layer, name), value):
                setattr(layer, name, value)
    layer.events.set_data()


def _update(layer: Layer, data: Any, options: dict[str, Any]) -> None:
    tag: Tag = layer.metadata[METADATA_KEY]
    tag.updating = True
    try:
        restyle(layer, {"data": data} | {name: options[name] for name in _LIVE if name in options})
    finally:
        tag.updating = False
    if isinstance(layer, Image) and has_our_contrast(layer):
        tag.limits = tuple(options["contrast_limits"])
        layer.contrast_limits = tag.limits


def has_our_contrast(layer: Image) -> bool:
    """False once the user has adjusted it."""
    tag: Tag = layer.metadata[METADATA_KEY]
    return bool(tag.limits) and np.allclose(layer.contrast_limits, tag.limits, rtol=1e-4, atol=0)
