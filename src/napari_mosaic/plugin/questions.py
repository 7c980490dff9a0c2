"""Asking what a file leaves open: which array, channel or series, or a headerless file's layout."""

import textwrap
from collections.abc import Callable
from typing import TypeVar

from qtpy.QtWidgets import QApplication, QInputDialog

from napari_mosaic.io.errors import AmbiguousArray, UnknownLayout
from napari_mosaic.plugin.notices import as_text
from napari_mosaic.plugin.widgets import dialogs
from napari_mosaic.plugin.widgets.memory import recall, store

Read = TypeVar("Read")
_LAYOUT = "reader/layout"


def ask_until_read(read: Callable[[str | None], Read], name: str) -> Read | None:
    """Call `read(array)`, asking for as long as the file `name` is ambiguous; None if cancelled."""
    array = None
    while True:
        try:
            return read(array)
        except AmbiguousArray as error:
            if (array := ask_array(error, name)) is None:
                return None


def ask_array(error: AmbiguousArray, name: str) -> str | None:
    if isinstance(error, UnknownLayout):
        return ask_layout(f"{name}: {str(error).split(': ', 1)[-1]}.")
    question = f"{name} holds several arrays, channels or series. Which are the shots?"
    return dialogs.ask_choice("Choose the shots", question, error.candidates)


def ask_layout(question: str) -> str | None:
    lines = "\n".join(textwrap.wrap(as_text(question), 70))
    window, last = QApplication.activeWindow(), recall(_LAYOUT, "")
    layout, accepted = QInputDialog.getText(window, "Describe the frames", lines, text=last)
    if accepted:
        store(_LAYOUT, layout)
    return layout if accepted else None
