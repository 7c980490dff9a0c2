"""The dome table, for any number of shots."""

from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_mosaic.analysis.colors import EXCLUDED_COLOR
from napari_mosaic.analysis.shots import worst_first
from napari_mosaic.analysis.wording import is_flagged
from napari_mosaic.plugin.rings import COLUMN_LABELS, ring_features
from napari_mosaic.restoration import Restoration

# Each column's heading and format.
_COLUMNS = {
    "shot": ("Shot", "d"),
    "flag": ("Flag", "s"),
    "chi2": ("χ²", ".2f"),
    "gain": ("Gain", ".3f"),
    "radius": ("w (px)", ".2f"),
    "drift": ("Drift", ".2f"),
    "file": ("File", "s"),
}
_NAMES = list(_COLUMNS)
_ROLE = Qt.ItemDataRole
_TOP = QModelIndex()
# Legible on both themes.
_FLAGGED_TEXT = "#f0602a"


class _Model(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.result: Restoration | None = None
        self.features: dict[str, np.ndarray] = {}
        self.order = np.zeros(0, int)
        self.names: tuple[str, ...] = ()

    def arrange(self, result: Restoration | None, column: int, descending: bool) -> None:
        self.beginResetModel()
        self.result, self.order = result, np.zeros(0, int)
        if result:
            self.features = ring_features(result)
            self.features["file"] = np.array(self.names or [""] * len(self.features["shot"]))
            name = "shot" if _NAMES[column] == "file" else _NAMES[column]
            rising = worst_first(result)[::-1] if name == "flag" else self.features[name].argsort()
            self.order = rising[::-1] if descending else rising
        self.endResetModel()

    def rowCount(self, parent: QModelIndex = _TOP) -> int:
        return 0 if parent.isValid() else len(self.order)

    def columnCount(self, parent: QModelIndex = _TOP) -> int:
        return len(_NAMES)

    def headerData(self, section: int, orientation: Any, role: int = _ROLE.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        name = _NAMES[section]
        if role == _ROLE.ToolTipRole:
            how = "worst first: flagged shots, then by χ²" if name == "flag" else "by it"
            return f"{COLUMN_LABELS.get(name, 'File')}. Click to sort {how}"
        return _COLUMNS[name][0] if role == _ROLE.DisplayRole else None

    def data(self, index: QModelIndex, role: int = _ROLE.DisplayRole) -> Any:
        if role == _ROLE.DisplayRole:
            name = _NAMES[index.column()]
            return format(self.features[name][self.order[index.row()]], _COLUMNS[name][1])
        if role == _ROLE.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter
        if role == _ROLE.ForegroundRole and (
            flag := self.features["flag"][self.order[index.row()]]
        ):
            return QColor(_FLAGGED_TEXT if is_flagged(flag) else EXCLUDED_COLOR)
        return None


class ShotTable(QTableView):
    """A row per shot, worst first until a heading is clicked."""

    picked = Signal(int)
    regrouped = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._model = _Model()
        self._shot = 0
        self._row_height = self.fontMetrics().height() + 4
        self._quiet = False
        self.setModel(self._model)
        self.setToolTip(
            "Click a row, or use the arrow keys, to inspect that shot.\n"
            "Hold Shift or Ctrl to select several"
        )
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        rows, header, selection = (
            self.verticalHeader(),
            self.horizontalHeader(),
            self.selectionModel(),
        )
        assert rows is not None and header is not None and selection is not None
        rows.hide()
        rows.setDefaultSectionSize(self._row_height)
        self._header = header
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setHighlightSections(False)
        header.setSectionsClickable(True)
        header.setSortIndicatorShown(True)
        header.setSortIndicator(_NAMES.index("flag"), Qt.SortOrder.DescendingOrder)
        header.sortIndicatorChanged.connect(self._sort)
        header.moveSection(_NAMES.index("file"), 1)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.setWordWrap(False)
        self._selection = selection
        selection.currentRowChanged.connect(self._on_row)
        selection.selectionChanged.connect(lambda: self.regrouped.emit())

    @property
    def shots(self) -> list[int]:
        """Those of the selected rows."""
        return [int(self._model.order[index.row()]) for index in self._selection.selectedRows()]

    def show_names(self, names: tuple[str, ...]) -> None:
        """The shots' files, if they have any, take the place of the radii."""
        self._model.names, file = names, _NAMES.index("file")
        self.setColumnHidden(file, not names)
        self.setColumnHidden(_NAMES.index("radius"), bool(names))
        self._header.setSectionResizeMode(file, QHeaderView.ResizeMode.Fixed)
        self.setColumnWidth(file, 15 * self.fontMetrics().horizontalAdvance("n"))

    def show_result(self, result: Restoration | None) -> None:
        descending = self._header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        self._model.arrange(result, self._header.sortIndicatorSection(), descending)

    def show_shot(self, shot: int, scroll: bool = True) -> None:
        self._shot = shot
        for row in np.flatnonzero(self._model.order == shot):
            if row == self.currentIndex().row():
                return
            self._quiet = True
            self.setAutoScroll(scroll)
            flags = QItemSelectionModel.SelectionFlag
            alone = flags.ClearAndSelect | flags.Rows
            self._selection.setCurrentIndex(self._model.index(int(row), 0), alone)
            self.setAutoScroll(True)
            self._quiet = False

    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()

    def minimumSizeHint(self) -> QSize:
        return QSize(200, 5 * self._row_height)

    def keyPressEvent(self, event: Any) -> None:
        # Letters are the workbench's shortcuts, which napari's window receives.
        if Qt.Key.Key_A <= event.key() <= Qt.Key.Key_Z:
            event.ignore()
        else:
            super().keyPressEvent(event)

    def _sort(self) -> None:
        self.show_result(self._model.result)
        self.show_shot(self._shot, scroll=False)
        self.scrollToTop()

    def _on_row(self, current: QModelIndex) -> None:
        if current.isValid() and not self._quiet:
            self.picked.emit(int(self._model.order[current.row()]))
