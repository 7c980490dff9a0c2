"""Showing users' text, such as file names, where napari would read it as HTML."""

from napari.utils import notifications

# Invisible, but it keeps Qt from seeing a tag or an entity.
_WORD_JOINER = "\u2060"


def as_text(text: object) -> str:
    """Text that a label shows letter for letter, even if its format is not ours to set."""
    return str(text).replace("<", f"<{_WORD_JOINER}").replace("&lt;", f"&{_WORD_JOINER}lt;")


def show_error(message: object) -> None:
    notifications.show_error(as_text(message))


def show_info(message: object) -> None:
    notifications.show_info(as_text(message))


def keep_status_bar_plain() -> None:
    """napari's status bar shows the name of each layer's file."""
    from qtpy.QtCore import Qt
    from qtpy.QtWidgets import QApplication, QLabel, QStatusBar

    for window in QApplication.topLevelWidgets():
        for bar in window.findChildren(QStatusBar):
            for label in bar.findChildren(QLabel):
                label.setTextFormat(Qt.TextFormat.PlainText)
