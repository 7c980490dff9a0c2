"""A box for a file's path, with a button that opens the file dialog."""

from functools import partial

from magicgui.widgets import LineEdit
from psygnal import Signal
from qtpy.QtWidgets import QToolButton

from napari_mosaic.plugin.widgets import dialogs, forms


class FileField:
    """A path, typed or chosen. Empty means none."""

    chosen = Signal(description="A file was chosen, or the typing of its path has ended")

    def __init__(self, label: str, tooltip: str, file_filter: str = "") -> None:
        self.path = LineEdit(tooltip=tooltip)
        self.path.native.setClearButtonEnabled(True)
        self.path.native.findChild(QToolButton).setToolTip("Use no file")
        self.path.native.editingFinished.connect(lambda: self.chosen.emit())
        self.browse = forms.button("…", "Choose the file", partial(self._ask, label, file_filter))
        self.browse.native.setFixedWidth(28)
        self.row = forms.row(self.path, self.browse, label=label)
        self.row.tooltip = tooltip

    @property
    def value(self) -> str:
        return self.path.value.strip()

    def _ask(self, title: str, file_filter: str) -> None:
        if path := dialogs.ask_open_path(title, file_filter):
            self.path.value = str(path)
            self.chosen.emit()
