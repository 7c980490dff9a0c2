"""A recording's numbers, plotted over time. A click on a plot names a mosaic."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import napari
import numpy as np
import pyqtgraph as pg
from psygnal import Signal

from napari_mosaic.analysis import series
from napari_mosaic.analysis.colors import DATA_COLOR, FLAGGED_COLOR, MODEL_COLOR
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.workbench.plots import Figure, dots, line

_HEIGHT, _AXIS_HEIGHT, _AXIS_WIDTH = 54, 16, 40
# More dots and error bars than this hide each other, and only slow the plot.
_MOST_DOTS = 300
_COLORS = MODEL_COLOR, FLAGGED_COLOR
_NOT_NUMBERS = ("mosaic", "time (s)", series.REMARK)

Table = Mapping[str, Sequence[Any]]


class _Strip:
    """One or two curves, the first with any error bars, and a cursor."""

    def __init__(self, clicked: Any, numbered: bool) -> None:
        height = _HEIGHT + numbered * _AXIS_HEIGHT
        self.figure = Figure(height, "By mosaic. Click to open that mosaic in Inspect")
        self.plot = self.figure.add_plot(0, "", whole_steps=True)
        self.plot.getAxis("left").setWidth(_AXIS_WIDTH)
        self.plot.getAxis("bottom").setStyle(showValues=numbered)
        self.bars = pg.ErrorBarItem(x=np.zeros(0), y=np.zeros(0), pen=pg.mkPen(DATA_COLOR))
        self.cursor = pg.InfiniteLine(0, pen=pg.mkPen(DATA_COLOR))
        for item in (self.bars, self.cursor):
            self.plot.addItem(item, ignoreBounds=item is self.cursor)
        self.curves = [(line(self.plot, color), dots(self.plot, color, 4)) for color in _COLORS]
        self.figure.scene().sigMouseClicked.connect(partial(self._click, clicked))

    def show(self, title: str, table: Table, *names: str) -> None:
        self.figure.set_title(self.plot, title)
        count = len(table["mosaic"])
        columns = [np.asarray(table.get(name, np.full(count, np.nan)), float) for name in names]
        for (curve, points), values in zip(self.curves, columns, strict=False):
            curve.setData(np.arange(count), values, connect="finite")
            known = np.flatnonzero(np.isfinite(values) & (count <= _MOST_DOTS))
            points.setData(known, values[known])
        errors = np.asarray(table.get(series.error_of(names[0]), np.nan), float)
        known = np.flatnonzero(np.isfinite(columns[0] + errors) & (count <= _MOST_DOTS))
        heights = 2 * errors[known] if known.size else known
        self.bars.setData(x=known, y=columns[0][known], height=heights)
        self.plot.setXRange(-0.5, count - 0.5, padding=0)
        self._span(np.hstack([*columns, *(columns[0] + by * errors for by in (-1, 1))]))

    def _span(self, values: np.ndarray) -> None:
        """There is room for two ticks, so they stand at the least and the greatest value."""
        known = values[np.isfinite(values)]
        low, high = (known.min(), known.max()) if known.size else (0, 0)
        margin = 0.25 * (high - low) or 1
        self.plot.setYRange(low - margin, high + margin, padding=0)
        digits = next((n for n in (3, 4, 5) if f"{low:.{n}g}" != f"{high:.{n}g}"), 3)
        ticks = [(end, f"{float(f'{end:.{digits}g}'):g}") for end in {low, high}]
        self.plot.getAxis("left").setTicks([ticks])

    def _click(self, clicked: Any, event: Any) -> None:
        clicked(round(self.plot.vb.mapSceneToView(event.scenePos()).x()))


class Timeline:
    clicked = Signal(int, description="The index of a mosaic")

    def __init__(self) -> None:
        self._table: Table = {"mosaic": []}
        self.strips = {
            name: _Strip(self._click, numbered=name in ("faults", "other"))
            for name in ("wander", "energy", "drift", "faults", "other")
        }
        self.other = forms.choice("Also plot", "Any other number, or a measurement", self._others)
        self.other.changed.connect(self._show_other)
        *fixed, last = (strip.figure for strip in self.strips.values())
        self.box = forms.column(*fixed, forms.Form(self.other), last)
        self.box.native.layout().setSpacing(1)

    def apply_theme(self, viewer: napari.Viewer) -> None:
        for strip in self.strips.values():
            strip.figure.apply_theme(viewer)

    def show(self, table: Table) -> None:
        before, self._table, strips = set(self.other.choices), table, self.strips
        strips["wander"].show("Wander σ_c (px)", table, series.WANDER)
        if series.ENERGY in table:
            strips["energy"].show("Pulse energy, as metered", table, series.ENERGY)
        else:
            strips["energy"].show("Pulse energy, by the mean return (counts)", table, series.LEVEL)
        strips["drift"].show(
            "Scene's drift (px): down in blue, across in orange", table, *series.DRIFT
        )
        faults = series.FLAGGED, series.DOUBTS
        strips["faults"].show("Flagged shots in blue, doubts in orange", table, *faults)
        if set(names := self._others()) != before:
            self.other.reset_choices()
            # A measurement that was just asked for is what the analyst wants to see.
            if measured := [name for name in names if ": " in name and name not in before]:
                self.other.value = measured[0]
        self._show_other()

    def point_at(self, index: int) -> None:
        for strip in self.strips.values():
            strip.cursor.setValue(index)

    def _others(self, _: Any = None) -> list[str]:
        shown = {*_NOT_NUMBERS, series.WANDER, *series.DRIFT, series.FLAGGED, series.DOUBTS}
        shown |= {series.ENERGY if series.ENERGY in self._table else series.LEVEL}
        shown |= set(map(series.error_of, self._table))
        return [name for name in self._table if name not in shown]

    def _show_other(self) -> None:
        name = self.other.value or ""
        self.strips["other"].show(name[:1].upper() + name[1:], self._table, name)

    def _click(self, index: int) -> None:
        if count := len(self._table["mosaic"]):
            self.clicked.emit(int(np.clip(index, 0, count - 1)))
