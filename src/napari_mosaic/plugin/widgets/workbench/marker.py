"""The viewer's side of measuring: the study's marks follow the shapes of its Shapes layer."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Shapes
from psygnal import Signal

from napari_mosaic.analysis.colors import MARK_COLORS
from napari_mosaic.model.marks import PROFILE, Mark
from napari_mosaic.plugin.display import raise_layer, restyle
from napari_mosaic.plugin.mark_shapes import UNNAMED, features, looks, marks_in
from napari_mosaic.plugin.study import Role, layers_of
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench


class Marker:
    changed = Signal(description="A mark was drawn, moved, renamed, deleted or selected")

    def __init__(self, panel: Panel, bench: Bench) -> None:
        self.viewer, self.bench = panel.viewer, bench
        self.layer: Shapes | None = None
        self._marks: list[Mark | None] = []
        self._hooks = panel.on_close.enter_context(ExitStack())
        layers = self.viewer.layers.events
        for event in (layers.inserted, layers.removed, bench.changed):
            panel.listen(event, self._watch)

    @property
    def selected(self) -> Mark | None:
        """The selected mark, if it is the only one."""
        chosen = set() if self.layer is None else self.layer.selected_data
        marks = [mark for place, mark in enumerate(self._marks) if place in chosen]
        return marks[0] if len(marks) == 1 else None

    def show(self) -> Shapes:
        """The layer, made if it is missing, with napari's tools at work on it."""
        assert self.bench.study
        if self.layer is None:
            self.bench.painter.draw_now(self.bench.study, Role.MARKS)
        layer = self.layer
        assert layer is not None
        layer.visible = True
        if self.bench.study.comparing != "side":
            raise_layer(self.viewer, layer)
        self.viewer.layers.selection.active = layer
        return layer

    def draw(self, kind: str) -> None:
        """Let the next drag on the canvas draw a mark of this kind."""
        layer = self.show()
        layer.selected_data = set()
        layer.mode = "add_line" if kind == PROFILE else "add_rectangle"
        layer.feature_defaults = UNNAMED | {"kind": kind}
        layer.current_edge_color = MARK_COLORS[kind]

    def select(self, name: str) -> None:
        layer = self.show()
        layer.mode = "select"
        layer.selected_data = {k for k, m in enumerate(self._marks) if m and m.name == name}

    def change(self, **fields: Any) -> None:
        """Rename the selected mark, or give it another kind or width."""
        if old := self.selected:
            self._label([replace(old, **fields) if mark is old else mark for mark in self._marks])
            self._settle()

    def delete(self) -> None:
        if self.layer is not None:
            self.layer.remove_selected()

    def adopt(self, shapes: Shapes) -> None:
        """Take over the shapes of another layer, and hide it."""
        layer = self.show()
        for mark in filter(None, marks_in(shapes, layer)):
            layer.feature_defaults = {name: getattr(mark, name) for name in UNNAMED}
            layer.add([np.array(mark.vertices)], shape_type=mark.shape)
        shapes.visible = False

    def _watch(self) -> None:
        layer = layers_of(self.viewer.layers, self.bench.study).get(Role.MARKS)
        if layer is self.layer:
            return
        self._hooks.close()
        self.layer, self._marks = layer, []
        if layer is not None:
            for event, callback in (
                # napari redraws at every step of a drag, and reports the data only at its end.
                (layer.events.set_data, self._soon),
                (layer.events.features, self._soon),
                (layer.events.data, self._on_data),
                (layer.selected_data.events.items_changed, self._soon),
            ):
                event.connect(callback)
                self._hooks.callback(event.disconnect, callback)
        self._read()

    def _soon(self, *_: Any) -> None:
        self.bench.painter.before_paint("marks", self._read)

    def _on_data(self, event: Any) -> None:
        if str(event.action) == "added":
            self.bench.painter.later("new mark", self._hold_last)
        self._soon()

    def _read(self) -> None:
        if self.layer is not None and self.bench.study:
            self._marks = marks_in(self.layer)
            self.bench.study.annotate(marks=tuple(filter(None, self._marks)))
        self.changed.emit()

    def _hold_last(self) -> None:
        """A new shape gets its name and colour, and is ready to be dragged."""
        if self.layer is not None and self.layer.nshapes:
            self._settle()
            self.layer.mode = "select"
            self.layer.selected_data = {self.layer.nshapes - 1}

    def _settle(self) -> None:
        self._read()
        self._label(self._marks)

    def _label(self, marks: list[Mark | None]) -> None:
        assert self.layer is not None and self.bench.study
        if marks and all(marks):
            field = self.bench.study.acquisition.shape
            restyle(self.layer, {"features": features(marks)} | looks(marks, field))
