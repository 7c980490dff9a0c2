"""A tiling plan drawn over an image: its coverage, its rings and its darkest point."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_mosaic.analysis.colors import COVERAGE_COLORMAP, FLAGGED_COLOR
from napari_mosaic.analysis.tiling_plan import TilingPlan
from napari_mosaic.plugin.layers import ring_options
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.plugin.study import AID_KEY, study_of

# More rings than this are too small to see, and too slow to redraw live.
MAX_RINGS = 12_000


class PlanLayers:
    """Three layers, updated in place. One that the user deletes returns with the next drawing."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._field: object = None
        self.layers: dict[str, Layer] = {}

    def draw(self, plan: TilingPlan, placement: Placement, coverage: bool, rings: bool) -> None:
        place = placement.options()
        step = plan.map_step
        light = plan.coverage(step)
        self._show(
            "image",
            "planned coverage",
            light,
            {"colormap": COVERAGE_COLORMAP, "opacity": 0.55},
            place
            | {
                "scale": tuple(step * size for size in place["scale"]),
                "contrast_limits": (0, float(light.max()) or 1),
                "visible": coverage,
            },
        )
        style = ring_options(plan.radius, "white")
        self._show(
            "points",
            "planned domes",
            plan.centers if rings and plan.shots <= MAX_RINGS else np.empty((0, 2)),
            style,
            place | {"size": float(style["size"]), "visible": rings},
        )
        self._show(
            "points",
            "darkest point",
            np.array([plan.darkest[0]]),
            {"face_color": FLAGGED_COLOR, "border_color": "white", "symbol": "diamond"},
            place | {"size": max(plan.shape) / 36, "visible": True},
        )
        self._raise()
        if self._field != (field := (plan.shape, placement.scale, placement.translate)):
            self._field = field
            self._viewer.reset_view()

    def give_way(self) -> None:
        """Hide the plan once an acquisition is laid over it; the next drawing shows it again."""
        if study_of(self._viewer.layers[-1]):
            for layer in self.layers.values():
                layer.visible = False

    def clear(self) -> None:
        for layer in self.layers.values():
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
        self.layers.clear()

    def _show(
        self, kind: str, name: str, data: np.ndarray, style: dict[str, Any], state: dict[str, Any]
    ) -> None:
        """`style` is set once, and is then the user's to change; `state` is set every time."""
        layer = self.layers.get(name)
        if layer is None or layer not in self._viewer.layers:
            options = style | state | {"name": name, "metadata": {AID_KEY: name}}
            layer = self.layers[name] = Layer.create(data, options, kind)
            layer.editable = False
            self._viewer.add_layer(layer)
            if kind == "image":
                layer.colorbar.visible = True
            return
        # Each assignment redraws the layer, so only what has changed is assigned.
        if not np.array_equal(layer.data, data):
            layer.data = data
            layer.editable = False
        for key, value in state.items():
            old = getattr(layer, key)
            if not (np.all(old == value) if key == "size" else np.array_equal(old, value)):
                setattr(layer, key, value)

    def _raise(self) -> None:
        layers, ours = self._viewer.layers, list(self.layers.values())
        if list(layers)[-len(ours) :] != ours:
            for layer in ours:
                layers.move(layers.index(layer), len(layers))
