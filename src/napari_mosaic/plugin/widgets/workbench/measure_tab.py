"""Measuring: shapes on the image become numbers with error bars, live as they are dragged."""

import time
from functools import partial

import numpy as np
import pyqtgraph as pg
from magicgui.widgets import LineEdit
from napari.layers import Shapes
from qtpy.QtGui import QColor

from napari_mosaic.analysis.colors import DATA_COLOR, MARK_COLORS
from napari_mosaic.analysis.measuring.readings import Curve, Readout, background_of, read_mark
from napari_mosaic.analysis.units import pixel_sizes
from napari_mosaic.model.marks import AREA_KINDS, PROFILE
from napari_mosaic.plugin.study import Role, layers_of, study_of
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.plots import Figure, line
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.tab import Tab
from napari_mosaic.plugin.widgets.workbench.text_table import TextTable
from napari_mosaic.restoration import Restoration

_TOOLS = {
    "region": "Drag a box over a target, for its mean and its contrast.",
    "background": "Drag a box over even ground. Each region is compared with the nearest one.",
    PROFILE: "Drag a line, for the counts along it and its length.",
    "bars": "Drag a box around one group of three or more bars, for their modulation.",
    "edge": "Drag a box across one straight, slightly slanted edge, for the MTF.",
}
_WELCOME = (
    "Choose what to measure, then drag on the image. Every number comes from the unsmoothed data, "
    "since smoothing makes faint things look surer than they are."
)
_MOST_WIDTH = 999
# Work that took less than this is next done on the UI thread.
_QUICK_SECONDS = 0.08


class CurveView:
    """A curve in its error band, with the estimate drawn over it."""

    def __init__(self) -> None:
        self.figure = Figure(150, "The unsmoothed data, in a band of two standard deviations")
        self._plot = self.figure.add_plot(0, "")
        self._bounds = pg.PlotCurveItem(), pg.PlotCurveItem()
        shade = QColor(DATA_COLOR)
        shade.setAlpha(90)
        self._plot.addItem(pg.FillBetweenItem(*self._bounds, brush=shade))
        self._ticks = line(self._plot, MARK_COLORS["bars"], 1)
        self.data, self.estimate = line(self._plot, DATA_COLOR, 1), line(self._plot)

    def show(self, curve: Curve) -> None:
        name = curve.quantity[0].upper() + curve.quantity[1:]
        self.figure.set_title(self._plot, f"{name} by {curve.axis} ({curve.unit})")
        known = np.isfinite(curve.values)
        for item, bound in zip(self._bounds, curve.band, strict=True):
            item.setData(curve.at[known], bound[known])
        self.data.setData(curve.at, curve.values, connect="finite")
        estimate = ([], []) if curve.estimate is None else (curve.at, curve.estimate)
        self.estimate.setData(*estimate, connect="finite")
        span = [np.nanmin(curve.values), np.nanmax(curve.values)] * len(curve.ticks)
        self._ticks.setData(np.repeat(curve.ticks, 2), np.array(span), connect="pairs")


class MeasureTab(Tab):
    waiting = "Regions, lines, bar charts and edges are then measured here, with error bars."

    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        self.marker = pointer.marker
        self.readouts: list[Readout] = []
        self._known: dict[tuple, Readout] = {}
        self._quick: Restoration | None = None
        self._owners: list[str] = []
        self.tools = {
            kind: forms.button(kind.capitalize(), tip[:-1], partial(self._draw, kind))
            for kind, tip in _TOOLS.items()
        }
        self.adopt = forms.button(
            "Measure the shapes of the selected layer",
            "Copy them into the measurements",
            self._adopt,
        )
        self.unsmoothed = forms.tick("Show the unsmoothed image", "The image that is measured")
        self.table = TextTable(
            (3, 3, 4), "Each ± is one standard deviation, speckle and the domes' errors included"
        )
        self.name = LineEdit(tooltip="What tables and the report call the selected mark")
        self.kind = forms.choice("", "What is measured in the selected area", AREA_KINDS)
        self.width = forms.integer(
            "", "The pixels across the line that are averaged", 1, 1, _MOST_WIDTH
        )
        self.width.native.setSuffix(" px wide")
        self.delete = forms.button("Delete", "Remove the selected mark", self.marker.delete)
        self._editor = forms.row(self.name, self.kind, self.width, self.delete)
        for place in range(3):
            self._editor.native.layout().setStretch(place, 1)
        self.curve, self.ranges = CurveView(), CurveView()
        self.note = forms.text(_WELCOME, "hint")
        tools = forms.row(*self.tools.values())
        self._results = forms.column(
            self.table, self._editor, self.curve.figure, self.ranges.figure
        )
        self._results.native.layout().setStretch(0, 1)
        self.lay_out(
            tools,
            self.adopt,
            self.unsmoothed,
            self._results,
            self.note,
            growing=self._results.native,
        )
        self.table.cellClicked.connect(lambda row, _: self.marker.select(self._owners[row]))
        self.name.native.editingFinished.connect(
            lambda: self.marker.change(name=self.name.value.strip())
        )
        self.kind.changed.connect(lambda kind: self.marker.change(kind=kind))
        self.width.changed.connect(lambda width: self.marker.change(width=float(width)))
        self.unsmoothed.changed.connect(partial(bench.set_shown, Role.UNSMOOTHED))
        self.marker.changed.connect(self._measure)
        pointer.layers_changed.connect(self._show_layers)
        panel.listen(panel.viewer.layers.selection.events.active, self._show_layers)
        for view in (self.curve, self.ranges):
            panel.listen(panel.viewer.events.theme, partial(view.figure.apply_theme, panel.viewer))
            view.figure.apply_theme(panel.viewer)
        self._show([])

    def refresh(self) -> None:
        self._show_layers()
        self._measure()

    def _draw(self, kind: str) -> None:
        self.bench.set_shown(Role.FITS, False)
        self.marker.draw(kind)
        self.bench.painter.later("hint", partial(setattr, self.note, "value", _TOOLS[kind]))

    def _foreign_shapes(self) -> Shapes | None:
        layer = self.panel.viewer.layers.selection.active
        return layer if isinstance(layer, Shapes) and study_of(layer) is None else None

    def _adopt(self) -> None:
        if (shapes := self._foreign_shapes()) is not None:
            self.marker.adopt(shapes)

    def _show_layers(self) -> None:
        layer = layers_of(self.panel.viewer.layers, self.bench.study).get(Role.UNSMOOTHED)
        study = self.bench.study
        if not (study and self.bench.painter.pending(study, Role.UNSMOOTHED)):
            with self.unsmoothed.changed.blocked():
                self.unsmoothed.value = layer is not None and layer.visible
        self.adopt.native.setVisible(self._foreign_shapes() is not None)

    def _measure(self) -> None:
        study, result = self.bench.study, self.bench.result
        if not (self.in_front and study and result):
            return
        marks, sizes = study.marks, pixel_sizes(study.acquisition, result)
        jobs = [(result, mark, background_of(mark, marks), sizes) for mark in marks]
        known = self._known

        def work() -> tuple[dict[tuple, Readout], float]:
            began = time.thread_time()
            # A drag moves one mark, and the others need no measuring again.
            found = {job: known.get(job) or read_mark(*job) for job in jobs}
            return found, time.thread_time() - began

        def show(done: tuple[dict[tuple, Readout], float]) -> None:
            self._known, seconds = done
            if self._known.keys() - known.keys():
                self._quick = result if seconds < _QUICK_SECONDS else None
            if study is self.bench.study:
                self._show(list(self._known.values()))

        # While napari redraws a drag, a thread gets the interpreter only in scraps.
        at_once = self._quick is result or known.keys() >= set(jobs)
        if at_once and not self.bench.measurer.busy:
            show(work())
        else:
            self.bench.measurer.request(work, show)

    def _show(self, readouts: list[Readout]) -> None:
        self.readouts, rows, self._owners = readouts, [], []
        for readout in readouts:
            lines = readout.lines or [("", "not measured")]
            for place, (quantity, text) in enumerate(lines):
                rows.append(
                    ("" if place else readout.mark.name, quantity, text.replace(", or ", "\n"))
                )
                self._owners.append(readout.mark.name)
        self.table.show_rows(("Mark", "Quantity", "Value ± error"), rows)
        self._results.native.setVisible(bool(readouts))
        mark = self.marker.selected
        self._show_selected(next((r for r in readouts if mark and r.mark.name == mark.name), None))

    def _show_selected(self, readout: Readout | None) -> None:
        self._editor.native.setVisible(readout is not None)
        self.curve.figure.setVisible(bool(readout and readout.curve))
        self.ranges.figure.setVisible(bool(readout and readout.ranges))
        forms.set_style(self.note, "warning" if readout and not readout.readings else "hint")
        if readout is None:
            self.table.clearSelection()
            self.note.value = "Click a row or a shape to see more." if self.readouts else _WELCOME
            return
        mark, row = readout.mark, self._owners.index(readout.mark.name)
        if not self.table.selectedIndexes() or self._owners[self.table.currentRow()] != mark.name:
            self.table.selectRow(row)
        if self.name.value.strip() != mark.name and not self.name.native.isModified():
            self.name.value = mark.name
        self.name.native.setModified(self.name.native.isModified() and self.name.native.hasFocus())
        self.kind.native.setVisible(mark.kind != PROFILE)
        self.width.native.setVisible(mark.kind == PROFILE)
        with self.kind.changed.blocked(), self.width.changed.blocked():
            self.kind.value = mark.kind if mark.kind in AREA_KINDS else AREA_KINDS[0]
            self.width.value = min(mark.width, _MOST_WIDTH)
        lacking = mark.kind == "region" and len(readout.readings) == 1
        advice = "Draw a background for its contrast." if lacking else ""
        legend = readout.curve.legend if readout.curve else ""
        self.note.value = " ".join(filter(None, (readout.note or advice, legend)))
        for view, curve in zip((self.curve, self.ranges), readout.curves, strict=False):
            view.show(curve)
