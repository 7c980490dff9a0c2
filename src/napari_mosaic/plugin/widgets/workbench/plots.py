"""Small, still plots in the viewer's theme."""

import math
from html import escape
from typing import Any

import napari
import pyqtgraph as pg
from napari.utils.theme import get_theme
from qtpy.QtGui import QColor, QFont

from napari_mosaic.analysis.colors import MODEL_COLOR


class _CountingAxis(pg.AxisItem):
    """An axis with no tick between two whole numbers."""

    def tickSpacing(self, minVal: float, maxVal: float, size: float) -> list[tuple[float, float]]:
        return [(max(1, math.ceil(25 * (maxVal - minVal) / max(size, 1))), 0)]


class _DecadeAxis(pg.AxisItem):
    """An axis for logarithms, labelled with the numbers themselves."""

    def tickSpacing(self, minVal: float, maxVal: float, size: float) -> list[tuple[float, float]]:
        span = maxVal - minVal
        return [(math.ceil(span / 4) if span > 1.5 else span / 3 or 1, 0)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [f"{float(f'{10.0 ** min(value, 300):.1e}'):g}" for value in values]


class Figure(pg.GraphicsLayoutWidget):
    """Plots on a grid. They neither zoom nor pan, so the wheel scrolls the panel."""

    def __init__(self, height: int, tooltip: str) -> None:
        super().__init__()
        self.setFixedHeight(height)
        self.setToolTip(tooltip)
        self.ci.setContentsMargins(0, 0, 0, 0)
        self.ci.setSpacing(4)
        self._color = QColor()
        self._titles: dict[pg.PlotItem, str] = {}
        self._font = QFont(self.font())
        self._font.setPointSize(7)

    def add_plot(
        self,
        column: int,
        title: str,
        axes: bool = True,
        whole_steps: bool = False,
        decades: bool = False,
    ) -> pg.PlotItem:
        bottom = (_CountingAxis if whole_steps else pg.AxisItem)("bottom")
        left = (_DecadeAxis if decades else pg.AxisItem)("left")
        plot = self.addPlot(0, column, enableMenu=False, axisItems={"bottom": bottom, "left": left})
        plot.setMouseEnabled(False, False)
        plot.hideButtons()
        for side in ("left", "bottom"):
            plot.showAxis(side, axes)
            plot.getAxis(side).setStyle(tickFont=self._font, tickLength=3, maxTickLevel=1)
            plot.getAxis(side).enableAutoSIPrefix(False)
        self.ci.layout.setColumnStretchFactor(column, 1)
        # Equal columns, however long their titles.
        plot.setMinimumWidth(1)
        plot.setPreferredWidth(1)
        self.set_title(plot, title)
        return plot

    def set_title(self, plot: pg.PlotItem, title: str) -> None:
        self._titles[plot] = title
        plot.setTitle(escape(title), color=self._color, size="8pt")
        plot.titleLabel.setMaximumHeight(18)
        plot.layout.setRowFixedHeight(0, 18)

    def apply_theme(self, viewer: napari.Viewer) -> None:
        theme = get_theme(viewer.theme)
        self._color = QColor(theme.text.as_hex())
        self.setBackground(theme.background.as_hex())
        for plot, title in self._titles.items():
            self.set_title(plot, title)
            for side in ("left", "bottom"):
                plot.getAxis(side).setPen(theme.highlight.as_hex())
                plot.getAxis(side).setTextPen(self._color)

    def wheelEvent(self, event: Any) -> None:
        event.ignore()

    def keyPressEvent(self, event: Any) -> None:
        event.ignore()


def dots(plot: pg.PlotItem, color: str, size: float) -> pg.ScatterPlotItem:
    item = pg.ScatterPlotItem(pen=None, brush=color, size=size)
    plot.addItem(item)
    return item


def line(plot: pg.PlotItem, color: str = MODEL_COLOR, width: float = 1.5) -> pg.PlotCurveItem:
    item = pg.PlotCurveItem(pen=pg.mkPen(color, width=width), antialias=True)
    plot.addItem(item)
    return item
