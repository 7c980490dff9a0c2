"""The overlays, a tick box each, and the rings' legend."""

from functools import partial

from magicgui.widgets import Widget
from napari.utils.colormaps.standardize_color import rgb_to_hex
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QLabel

from napari_mosaic.analysis.wander import drift_magnification
from napari_mosaic.plugin.layers import available
from napari_mosaic.plugin.rings import COLUMN_LABELS, Coloring, color_rings
from napari_mosaic.plugin.study import Role, layers_of
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.tab import Tab

_GROUPS = {
    "Domes": {
        Role.FITS: (
            "Fitted rings",
            "Around each fitted centre: a ring of radius w, or the beam's outline",
        ),
        Role.TILING: ("Nominal tiling", "A cross where the scanner aimed each shot"),
        Role.DRIFT: ("Drift arrows", "Magnified arrows from each nominal centre to the fitted one"),
        Role.DOMES: ("Light of the selected shot", "Its fitted dome, in green"),
        Role.BEAM: ("Beam", "The fitted profile, at its true size in the field's corner"),
    },
    "Image": {
        Role.ESTIMATE: ("Estimate", "The restored scene. Untick it to see the shots beneath"),
        Role.UNSMOOTHED: ("Unsmoothed", "The data before any smoothing: what is measured"),
        Role.UNLIT: ("Unlit pixels", "In purple: pixels that no dome lit, and are only filled in"),
        Role.SATURATED: ("Saturated pixels", "In red: where the image is only a lower bound"),
        Role.LEFT_OUT: ("Left-out samples", "In orange: where one shot contradicted the others"),
        Role.DAYLIGHT: ("Daylight", "The passive image: the scene without the laser"),
        Role.COVERAGE: ("Coverage", "The light received; 1 is the centre of one lone dome"),
        Role.UNCERTAINTY: ("Uncertainty (counts)", "Each pixel's expected error"),
        Role.RESIDUALS: ("Residual stack (σ)", "Each shot minus its model, in units of its noise"),
    },
    "Range gates": {
        Role.RANGE: ("Range (m)", "How far away each pixel is"),
        Role.RANGE_UNCERTAINTY: ("Range uncertainty (m)", "Each range's expected error"),
        Role.UNEXPLAINED: ("Several surfaces", "In white: where one does not explain the gates"),
        Role.GATES: ("Gates", "Each gate by itself, on a slider"),
    },
    "The papers' composites": {
        Role.SHOT_MAXIMUM: ("Maximum over shots", "Each pixel's largest count in any shot"),
        Role.DOME_MAXIMUM: ("Maximum over domes", "Each pixel's strongest fitted light"),
    },
    "Simulations only": {
        Role.TRUTH: ("Truth", "The scene that was simulated"),
        Role.ERROR: ("Error (counts)", "The estimate minus the truth"),
    },
}


class Legend:
    """Named swatches, or a colour ramp between its two limits."""

    def __init__(self) -> None:
        self.low, self.high, self._ramp = QLabel(), QLabel(), QFrame()
        self.low.setTextFormat(Qt.TextFormat.RichText)
        self._ramp.setFixedHeight(10)
        self.box = forms.row(self.low, self._ramp, self.high, label="Legend")
        self.box.native.layout().setStretch(1, 1)
        self.box.tooltip = "What the rings' colours mean. The scale spans the shots in use"

    def show(self, coloring: Coloring) -> None:
        for part in (self._ramp, self.high):
            part.setVisible(coloring.ramp is not None)
        if coloring.ramp is None:
            swatch = '<span style="color: {1}">●</span> {0}'
            self.low.setText(" &nbsp; ".join(swatch.format(*pair) for pair in coloring.swatches))
            return
        self.low.setText(f"{coloring.limits[0]:.4g}")
        self.high.setText(f"{coloring.limits[1]:.4g}")
        last = len(coloring.ramp) - 1
        shades = enumerate(rgb_to_hex(coloring.ramp))
        stops = ", ".join(f"stop: {place / last:.3f} {shade[:7]}" for place, shade in shades)
        self._ramp.setStyleSheet(f"background: qlineargradient(x1: 0, x2: 1, {stops});")


class OverlaysTab(Tab):
    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        self.column = forms.choice(
            "Colour by",
            "The column of the dome table that colours the rings",
            [(label, name) for name, label in COLUMN_LABELS.items()],
        )
        self.legend = Legend()
        self._coloring = forms.Form(self.column, self.legend.box)
        self._coloring.margins = (22, 0, 0, 0)
        self.ticks = {}
        parts: list[Widget] = []
        for heading, overlays in _GROUPS.items():
            parts.append(forms.text(heading, "heading"))
            for role, (text, tooltip) in overlays.items():
                self.ticks[role] = forms.tick(text, tooltip)
                self.ticks[role].changed.connect(partial(bench.set_shown, role))
                parts.append(self.ticks[role])
                if role is Role.FITS:
                    parts.append(self._coloring)
        self.lay_out(*parts, bench.painter.runner)
        self.column.changed.connect(self._color_by)
        pointer.layers_changed.connect(self._show_ticks)

    def refresh(self) -> None:
        study, result = self.bench.study, self.bench.result
        self._show_ticks()
        self._coloring.enabled = result is not None
        self._coloring.show_row(self.legend.box, result is not None)
        times = f" (× {drift_magnification(result)})" if result else ""
        self.ticks[Role.DRIFT].text = _GROUPS["Domes"][Role.DRIFT][0] + times
        if study and result:
            with self.column.changed.blocked():
                self.column.value = study.ring_column
            self.legend.show(color_rings(result, study.ring_column))

    def _show_ticks(self) -> None:
        study = self.bench.study
        layers = layers_of(self.panel.viewer.layers, study)
        for role, tick in self.ticks.items():
            tick.enabled = study is not None and available(study, role)
            if not (study and self.bench.painter.pending(study, role)):
                with tick.changed.blocked():
                    tick.value = role in layers and layers[role].visible

    def _color_by(self, column: str) -> None:
        if study := self.bench.study:
            study.ring_column = column
            for role in layers_of(self.panel.viewer.layers, study).keys() & {Role.OUTLINES} | {
                Role.FITS
            }:
                self.bench.painter.draw_now(study, role)
            self.refresh()
