"""A sweep's result: what to show of it, and one pixel's response against the delay."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg

from napari_mosaic.analysis.colors import DATA_COLOR
from napari_mosaic.analysis.relief import response_at
from napari_mosaic.analysis.wording import describe_pixel_range, describe_ranges
from napari_mosaic.plugin.range_layers import depth_scale
from napari_mosaic.plugin.study import COVERING, Role, Study, layers_of
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.plots import Figure, dots, line
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer, clicked
from napari_mosaic.plugin.widgets.workbench.tab import Tab

_VIEWS = {
    Role.ESTIMATE: ("Image", "The reflectance: the scene as all the gates together show it"),
    Role.RANGE: ("Range", "In metres. Where there is none, the image shows through"),
    Role.RANGE_UNCERTAINTY: ("Error", "The standard deviation of each range, in metres"),
    Role.GATES: ("Gates", "Each gate by itself, on a slider"),
    Role.SURFACE: ("3-D", "The scene as a surface. Drag to turn it"),
}
_MOST_REACH = 25


class RangeTab(Tab):
    waiting = "The range image, the gates and the scene in 3-D are then shown here."

    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        self.views = {
            role: forms.button(text, tooltip, partial(self._show_view, role))
            for role, (text, tooltip) in _VIEWS.items()
        }
        for button in self.views.values():
            button.native.setCheckable(True)
        self.summary, self.caption = forms.text(), forms.text(style="hint")
        self.by_range = forms.tick("Colour the surface by range", "In place of its reflectance")
        self.reach = forms.integer(
            "Average within",
            "Take in the pixels up to this far from it",
            0,
            0,
            _MOST_REACH,
            "itself",
        )
        self.reach.native.setSuffix(" px")
        self.figure = Figure(190, "Grey: each gate's unsmoothed counts, ±2 σ. Blue: the fit")
        self._plot = self.figure.add_plot(0, "")
        self._bars = line(self._plot, DATA_COLOR, 1)
        self.fit, self.data = line(self._plot), dots(self._plot, DATA_COLOR, 6)
        self._shown_gate = pg.InfiniteLine(pen=pg.mkPen(DATA_COLOR, dash=[3, 4]))
        self._plot.addItem(self._shown_gate, ignoreBounds=True)
        self.reading = forms.text()
        self.lay_out(
            forms.row(*self.views.values()),
            self.caption,
            self.by_range,
            self.summary,
            forms.text("Response against delay", "heading"),
            forms.text("Click a pixel in the viewer.", "hint"),
            self.figure,
            self.reading,
            forms.Form(self.reach),
        )
        self.reach.changed.connect(self._show_pixel)
        self.by_range.changed.connect(pointer.viewpoint.color_by_range)
        pointer.layers_changed.connect(self._show_buttons)
        bench.painter.drawn.connect(self._after_drawing)
        panel.listen(panel.viewer.dims.events.point, self._show_buttons)
        panel.viewer.mouse_drag_callbacks.append(self._on_press)
        panel.on_close.callback(panel.viewer.mouse_drag_callbacks.remove, self._on_press)
        panel.listen(panel.viewer.events.theme, lambda: self.figure.apply_theme(panel.viewer))
        self.figure.apply_theme(panel.viewer)

    @property
    def ready(self) -> bool:
        return bool(self.bench.result and self.bench.result.ranging)

    def refresh(self) -> None:
        study, result = self.bench.study, self.bench.result
        assert study and result and result.ranging
        self.summary.value = describe_ranges(result.ranging)
        with self.by_range.changed.blocked():
            self.by_range.value = study.surface_by_range
        if study.pixel is None:
            study.pixel = _telling_pixel(study)
        self._show_buttons()
        self._show_pixel()
        self.bench.painter.draw(study, {Role.PIXEL: True})

    def leave(self) -> None:
        if study := self.bench.study:
            self.bench.painter.erase(study, Role.PIXEL)

    def pick(self, row: int, col: int) -> None:
        """Show the response of this pixel."""
        study = self.bench.study
        if (
            study
            and 0 <= row < study.acquisition.shape[0]
            and 0 <= col < study.acquisition.shape[1]
        ):
            study.pixel = row, col
            self._show_pixel()
            self.bench.painter.draw(study, {Role.PIXEL: True})

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        position = yield from clicked(viewer, event)
        image = layers_of(viewer.layers, self.bench.study).get(Role.ESTIMATE)
        if position is not None and image is not None and self.in_front and self.ready:
            self.pick(*np.rint(image.world_to_data(position)).astype(int).tolist())

    def _show_view(self, role: Role) -> None:
        study, viewer = self.bench.study, self.panel.viewer
        assert study
        self.pointer.viewpoint.show(role is Role.SURFACE)
        if role is not Role.SURFACE:
            for other in layers_of(viewer.layers, study).keys() & COVERING - {role, Role.ESTIMATE}:
                self.bench.set_shown(other, False)
            for wanted in dict.fromkeys((Role.ESTIMATE, role)):
                self.bench.set_shown(wanted, True)
        self._show_buttons()

    def _after_drawing(self, study: Study, role: Role) -> None:
        """The gates open on the one in which the chosen pixel is brightest."""
        if role is Role.GATES and self.in_front and study.result and study.pixel:
            dims, values = self.panel.viewer.dims, response_at(study.result, *study.pixel).values
            dims.set_point(dims.ndim - 4, int(np.nan_to_num(values).argmax()))

    def _show_buttons(self) -> None:
        study, result, viewer = self.bench.study, self.bench.result, self.panel.viewer
        if not (self.in_front and study and result and result.ranging):
            return
        layers = layers_of(viewer.layers, study)
        shown = [role for role in layers if role in _VIEWS and layers[role].visible]
        top = Role.SURFACE if self.pointer.viewpoint.in_space else next(reversed(shown), None)
        for role, button in self.views.items():
            button.native.setChecked(role is top)
        self.by_range.native.setVisible(top is Role.SURFACE)
        self._shown_gate.setVisible(top is Role.GATES)
        caption = f"{_VIEWS[top][1]}." if top else ""
        if top is Role.GATES:
            gates = result.ranging.gates
            gate = int(np.clip(round(viewer.dims.point[-4]), 0, len(gates) - 1))
            self._shown_gate.setValue(gates.delays[gate])
            caption = f"The gate at {gates.label(gate)}. Move the slider named gate for the others."
        elif top is Role.SURFACE:
            caption += f" {depth_scale(study)[1]}"
        self.caption.value = caption

    def _show_pixel(self) -> None:
        study, result = self.bench.study, self.bench.result
        if not (study and study.pixel and result and result.ranging):
            return
        response = response_at(result, *study.pixel, int(self.reach.value))
        known = np.isfinite(response.values)
        delays, values, errors = (
            x[known] for x in (response.delays, response.values, response.errors)
        )
        self.data.setData(delays, values)
        ends = values[:, None] + 2 * errors[:, None] * (-1, 1)
        self._bars.setData(delays.repeat(2), ends.ravel(), connect="pairs")
        self.fit.setData(*(([], []) if response.fitted is None else response.fitted))
        axis = "delay (ns)" if result.ranging.gates.timed else "gate"
        self.figure.set_title(self._plot, f"Counts by {axis}")
        self.reading.value = describe_pixel_range(result, *study.pixel)
        forms.set_style(self.reading, "warning" if result.ranging.unexplained[study.pixel] else "")


def _telling_pixel(study: Study) -> tuple[int, int]:
    """One to start with: the best-ranged of those near the middle."""
    assert study.result and study.result.ranging
    errors = np.nan_to_num(study.result.ranging.uncertainty, nan=np.inf)
    rows, cols = (np.abs(np.linspace(-1, 1, side)) for side in errors.shape)
    row, col = np.unravel_index(
        (errors * (1 + 3 * np.maximum.outer(rows, cols))).argmin(), errors.shape
    )
    return int(row), int(col)
