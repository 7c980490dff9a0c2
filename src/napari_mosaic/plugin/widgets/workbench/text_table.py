"""A small table of plain text, which can be copied into a spreadsheet."""

import csv
import io
from collections.abc import Sequence
from html import escape
from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
)

from napari_mosaic.io.exports import as_cell


class TextTable(QTableWidget):
    """Its columns share the width in the ratio of `shares`, and long cells wrap."""

    def __init__(self, shares: Sequence[float], tooltip: str, ruled: bool = False) -> None:
        super().__init__(0, len(shares))
        self.rows: list[Sequence[str]] = []
        self._shares = shares
        self.setToolTip(f"{tooltip}. Ctrl+C copies the table")
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setShowGrid(ruled)
        self.setTabKeyNavigation(False)
        side, top = self.verticalHeader(), self.horizontalHeader()
        assert side is not None and top is not None
        side.hide()
        side.setMinimumSectionSize(self.fontMetrics().height())
        side.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        top.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        top.setHighlightSections(False)
        top.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self._headings: Sequence[str] = ()

    def show_rows(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self._headings, self.rows = headings, list(rows)
        self.setHorizontalHeaderLabels(list(headings))
        self.setRowCount(len(rows))
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                if (old := self.item(row, column)) is None or old.text() != text:
                    item = QTableWidgetItem(text)
                    item.setTextAlignment(Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft)
                    item.setToolTip(f"<p style='white-space: pre-line'>{escape(text)}</p>")
                    self.setItem(row, column, item)

    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()

    def minimumSizeHint(self) -> QSize:
        return QSize(200, 6 * self.fontMetrics().height())

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        for column, share in enumerate(self._shares):
            self.setColumnWidth(column, int(event.size().width() * share / sum(self._shares)))

    def keyPressEvent(self, event: Any) -> None:
        if event.matches(QKeySequence.StandardKey.Copy) and (board := QApplication.clipboard()):
            text = io.StringIO()
            rows = (map(as_cell, cells) for cells in (self._headings, *self.rows))
            csv.writer(text, "excel-tab").writerows(rows)
            board.setText(text.getvalue())
        else:
            super().keyPressEvent(event)
