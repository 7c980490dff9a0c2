"""Questions to the user. File dialogs start in the folder that was last used."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog, QInputDialog, QLabel

from napari_mosaic.plugin.widgets.memory import recall, store

_FOLDER = "dialogs/folder"


def ask_save_path(title: str, name: str, file_filter: str) -> Path | None:
    """Where to write; a name typed without a suffix gets that of the suggested `name`."""
    dialog = _file_dialog(title, file_filter)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(name).suffix[1:])
    dialog.selectFile(name)
    return _answer(dialog)


def ask_open_path(title: str, file_filter: str = "") -> Path | None:
    dialog = _file_dialog(title, file_filter)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return _answer(dialog)


def ask_folder(title: str) -> Path | None:
    dialog = _file_dialog(title, "")
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return _answer(dialog)


def ask_choice(title: str, question: str, choices: Sequence[str]) -> str | None:
    dialog = QInputDialog(QApplication.activeWindow())
    dialog.setWindowTitle(title)
    dialog.setLabelText(question)
    dialog.setComboBoxItems(list(choices))
    for label in dialog.findChildren(QLabel):
        label.setTextFormat(Qt.TextFormat.PlainText)
    answer = dialog.textValue() if dialog.exec() else None
    dialog.deleteLater()
    return answer


def _file_dialog(title: str, file_filter: str) -> QFileDialog:
    return QFileDialog(QApplication.activeWindow(), title, recall(_FOLDER, ""), file_filter)


def _answer(dialog: QFileDialog) -> Path | None:
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    if path:
        store(_FOLDER, str(path.parent))
    return path
