"""The viewer's side of inspecting: the shot slider, clicks on rings, dragged rings and keys."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from napari.layers import Points
from psygnal import Signal

from napari_mosaic.plugin.display import restyle
from napari_mosaic.plugin.rings import ring_borders
from napari_mosaic.plugin.study import METADATA_KEY, Role, Study, layers_of
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.marker import Marker
from napari_mosaic.plugin.widgets.workbench.masker import Masker
from napari_mosaic.plugin.widgets.workbench.viewpoint import Viewpoint

# A press that travels further than this, in screen pixels, pans the view.
_CLICK_SLACK = 4
_WITH_COLORBAR = (
    Role.ERROR,
    Role.UNCERTAINTY,
    Role.RESIDUALS,
    Role.COVERAGE,
    Role.DIFFERENCE,
    Role.RANGE,
    Role.RANGE_UNCERTAINTY,
)
_SHOWN_ALIKE = (Role.ESTIMATE, Role.UNSMOOTHED, Role.KEPT)


def clicked(viewer: Any, event: Any) -> Generator[None, None, Any]:
    """Follow a press until it ends. Return its place if it was a left click on a flat view."""
    pressed, position, left = np.array(event.pos), event.position, event.button == 1
    yield
    while event.type == "mouse_move":
        yield
    still = np.abs(event.pos - pressed).max() <= _CLICK_SLACK
    return position if left and still and viewer.dims.ndisplay == 2 else None


class Pointer:
    """Keeps the slider and the rings on the selected shot, and turns gestures into edits."""

    clicked = Signal(description="A ring was clicked")
    layers_changed = Signal(description="A layer was added, removed, shown, hidden or retooled")

    def __init__(self, panel: Panel, bench: Bench) -> None:
        self.viewer, self.bench = panel.viewer, bench
        self._highlighting = self._physical = False
        self._on_close = panel.on_close
        self._watched = panel.on_close.enter_context(ExitStack())
        layers = self.viewer.layers.events
        for event in (layers.inserted, layers.removed, bench.changed):
            panel.listen(event, self._watch_layers)
        panel.listen(self.viewer.dims.events.point, self._follow_slider)
        for event in (layers.inserted, layers.removed, layers.reordered):
            panel.listen(event, bench.comparer.follow_viewer)
        panel.listen(self.viewer.canvas.grid.events.enabled, bench.comparer.follow_viewer)
        self.marker, self.masker = Marker(panel, bench), Masker(bench)
        self.viewpoint = Viewpoint(panel, bench)
        bench.selected.connect(self._show_selection)
        bench.painter.drawn.connect(self._after_drawing)
        self.viewer.mouse_drag_callbacks.append(self._on_press)
        panel.on_close.callback(self.viewer.mouse_drag_callbacks.remove, self._on_press)

    @property
    def rings(self) -> Points | None:
        return layers_of(self.viewer.layers, self.bench.study).get(Role.FITS)

    @property
    def moving(self) -> bool:
        rings = self.rings
        return rings is not None and rings.mode == "select"

    def set_moving(self, moving: bool) -> None:
        """Hand the rings to napari's own select tool, or take them back."""
        if (rings := self.rings) is None:
            return
        if moving:
            rings.visible = True
            self.viewer.layers.selection.active = rings
        rings.selected_data = set()
        rings.mode = "select" if moving else "pan_zoom"

    def highlight(self, highlighting: bool) -> None:
        """Mark the selected ring, or leave the view calm."""
        self._highlighting = highlighting
        self._mark_ring()

    def bind(self, key: str, action: Callable[[], Any]) -> None:
        """Give a key to the workbench until it closes, unless something else has it."""
        keymap = self.viewer.keymap
        before = set(keymap)
        try:
            self.viewer.bind_key(key, lambda viewer: action() and None)
        except ValueError:
            return
        for binding in set(keymap) - before:
            self._on_close.callback(keymap.pop, binding, None)

    def _watch_layers(self) -> None:
        self._watched.close()
        for role, layer in layers_of(self.viewer.layers, self.bench.study).items():
            hooks: list[tuple[Any, Callable[..., None]]] = [(layer.events.visible, self._relay)]
            if role is Role.FITS:
                hooks += [(layer.events.mode, self._relay), (layer.events.data, self._on_edit)]
            if role in (Role.FITS, Role.OUTLINES):
                hooks.append((layer.events.visible, self._link_outlines))
            if role in _WITH_COLORBAR:
                layer.colorbar.visible = True
            if role in _SHOWN_ALIKE:
                hooks.append((layer.events.contrast_limits, self._share_contrast))
            for event, callback in hooks:
                event.connect(callback)
                self._watched.callback(event.disconnect, callback)
        self._show_scale_bar()
        self.layers_changed.emit()

    def _show_scale_bar(self) -> None:
        """While there is one physical unit; among mixed ones it would show a bare number."""
        units = self.viewer.layers.units if self.bench.study else None
        physical = units is not None and str(units[-1]) != "pixel"
        if physical != self._physical:
            self.viewer.canvas.overlays.scale_bar.visible = self._physical = physical

    def _share_contrast(self, event: Any) -> None:
        """Images of the scene are shown alike, whichever of them is adjusted."""
        limits = event.source.contrast_limits
        for role, layer in layers_of(self.viewer.layers, self.bench.study).items():
            if role in _SHOWN_ALIKE and layer.contrast_limits != limits:
                layer.contrast_limits = limits

    def _link_outlines(self) -> None:
        """The outlines are part of the rings, and show only with them."""
        layers = layers_of(self.viewer.layers, self.bench.study)
        if {Role.FITS, Role.OUTLINES} <= layers.keys():
            restyle(layers[Role.OUTLINES], {"visible": layers[Role.FITS].visible})

    def _relay(self) -> None:
        self.layers_changed.emit()

    def _follow_slider(self) -> None:
        dims, study = self.viewer.dims, self.bench.study
        flat = dims.ndim >= 3 and not self.viewpoint.in_space
        if study and flat and Role.SHOTS in layers_of(self.viewer.layers, study):
            axis = study.shot_axis
            self.bench.select(round((dims.point[-3] - axis.translate) / axis.scale))

    def _show_selection(self) -> None:
        dims, study = self.viewer.dims, self.bench.study
        if study and dims.ndim >= 3 and len(study.acquisition) > 1:
            axis = study.shot_axis
            dims.set_point(dims.ndim - 3, axis.translate + study.shot * axis.scale)
        if self._highlighting:
            self._mark_ring()
            self._bring_into_view()

    def _after_drawing(self, study: Study, role: Role) -> None:
        if role is Role.FITS and self._highlighting:
            self._mark_ring()
        layers = layers_of(self.viewer.layers, study)
        if role in _SHOWN_ALIKE[1:] and {role, Role.ESTIMATE} <= layers.keys():
            layers[role].contrast_limits = layers[Role.ESTIMATE].contrast_limits

    def _mark_ring(self) -> None:
        rings, study = self.rings, self.bench.study
        if rings is not None and study and study.result and len(rings.data) == len(study.opened):
            borders = ring_borders(study, self._highlighting)
            if not np.array_equal(borders["border_width"], rings.border_width):
                restyle(rings, borders)

    def _bring_into_view(self) -> None:
        """When zoomed in, follow the selection to a ring that lies outside the view."""
        rings, study, camera = self.rings, self.bench.study, self.viewer.scene.camera
        if rings is not None and study and study.result and self.viewer.dims.ndisplay == 2:
            center = np.array(rings.data_to_world(study.result.fitted.centers[study.shot]))
            half = np.array(self.viewer.canvas.size) / camera.zoom / 2
            if (np.abs(center - camera.center[-2:]) > half).any():
                camera.center = tuple(center)

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        position = yield from clicked(viewer, event)
        rings, result = self.rings, self.bench.result
        active = viewer.layers.selection.active
        drawing = active not in (None, rings) and active.mode != "pan_zoom"
        if position is None or rings is None or drawing or not (result and rings.visible):
            return
        # Rings overlap, so the nearest centre wins and not the ring that is drawn last.
        domes = result.fitted
        distances = np.hypot(*(domes.centers - rings.world_to_data(position)).T) / domes.radii
        if result.ranging and (study := self.bench.study):
            gates = result.ranging.gates.of_shot
            distances[(gates != gates[study.shot]) | (not self._highlighting)] = np.inf
        if distances.min() <= 1.5:
            self.bench.select(int(distances.argmin()))
            self.clicked.emit()

    def _on_edit(self, event: Any) -> None:
        """A dragged ring is a better start for its dome, and a deleted one excludes its shot."""
        study, rings = self.bench.study, event.source
        action, ours = str(event.action), rings.metadata[METADATA_KEY].updating
        if ours or not (study and study.result and action in ("added", "changed", "removed")):
            return
        shots = [int(k) for k in event.data_indices if 0 <= k < len(study.opened)]
        if self.bench.can_mend and shots and action == "changed":
            moves = [(k, float(rings.data[k, 0]), float(rings.data[k, 1])) for k in shots]
            self.bench.mend(lambda edits: edits.moving(*moves))
            self.bench.select(shots[0])
            return
        if self.bench.can_mend and shots and action == "removed":
            self.bench.mend(lambda edits: edits.excluding(*shots))
        # There is a ring for each shot, no more and no less.
        self.bench.painter.draw(study, {Role.FITS: True})
