"""What every dock widget has: a body that scrolls, the product's look, and a clean exit."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any

import napari
from magicgui.widgets import ComboBox, Container, Widget
from napari.layers import Layer
from napari.utils.theme import get_theme
from qtpy.QtCore import QObject, QSize, Qt
from qtpy.QtWidgets import QFrame, QMainWindow, QOpenGLWidget, QScrollArea, QSizePolicy, QWidget

from napari_mosaic.analysis.colors import FLAGGED_COLOR
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.runner import Runner

WIDTH = 390
_SCROLL_BAR = 14

_STYLE = """
QPushButton[primary="true"]:enabled {{ background: {current}; font-weight: bold; }}
QPushButton[primary="true"] {{ padding: 5px 14px; }}
QProgressBar {{ border: none; border-radius: 0; background: {foreground}; }}
QProgressBar::chunk {{ background: {current}; border-radius: 0; }}
QPushButton:checked {{ background: {current}; }}
QLabel[tone="heading"] {{ font-weight: bold; padding-top: 4px; }}
QLabel[tone="hint"] {{ color: {hint}; }}
QLabel[tone="warning"] {{ border-left: 3px solid {warning}; padding-left: 4px; }}
QTabBar::tab {{ padding: 3px 2px; margin: 0 1px 0 0; }}
QToolButton#section {{ background: transparent; border: none; font-weight: bold;
    border-top: 1px solid {foreground}; border-radius: 0; padding: 4px 0 0 0; }}
"""

# What each open panel must undo. Qt may destroy a widget in the middle of a garbage collection,
# when a closure over the panel has already been emptied, so its slot holds only a key to this.
_OPEN: dict[int, ExitStack] = {}
_KEYS = count()


def _close(key: int, *_: Any) -> None:
    if key in _OPEN:
        _OPEN[key].close()


class Scroller(QScrollArea):
    """A column of parts that scrolls when the window is too short for it."""

    def __init__(self, *parts: Widget | QWidget, growing: QWidget | None = None) -> None:
        """Spare height goes to the `growing` part, or else stays empty at the bottom."""
        super().__init__()
        self._column = forms.column(*parts)
        self._column.margins = (0, 6, 2, 0)
        if growing is None:
            self._column.native.layout().addStretch()
        else:
            self._column.native.layout().setStretchFactor(growing, 1)
        self.setWidget(self._column.native)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def sizeHint(self) -> QSize:
        return QSize(WIDTH, 300)

    def minimumSizeHint(self) -> QSize:
        return QSize(self._column.native.minimumSizeHint().width() + _SCROLL_BAR, 60)


class Panel(Container):
    """A dock widget. What it hooks into the viewer through `listen` ends when it is closed."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(labels=False)
        # napari's proxy would wrap our own objects too, as our name starts like its own.
        self.viewer: napari.Viewer = getattr(viewer, "__wrapped__", viewer)
        self.on_close = ExitStack()
        self.runner = Runner()
        self.on_close.callback(self.runner.abandon)
        self.margins = (6, 4, 6, 4)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.native_parent_changed.connect(self._close_if_undocked)
        _OPEN[key := next(_KEYS)] = self.on_close
        self.on_close.callback(_OPEN.pop, key)
        # A closed panel is garbage, and Qt would crash on a slot that the collector has emptied.
        self.on_close.callback(
            QObject.disconnect, self.native.destroyed.connect(partial(_close, key))
        )
        for event in self._layer_events():
            # napari connects this one when it docks a widget, and never lets go.
            self.on_close.callback(event.disconnect, self.reset_choices)
        self.listen(self.viewer.events.theme, self._apply_theme)
        self.listen(self.viewer.layers.events.removing, self._claim_gl_context)
        self._apply_theme()

    def lay_out(self, *parts: Widget | QWidget) -> None:
        """Stack the parts. Put what may grow long in a `Scroller`, and the main button outside."""
        self.native.layout().addWidget(forms.column(*parts).native)

    def listen(self, event: Any, callback: Callable[[], Any]) -> None:
        """Call back on a napari event or a psygnal signal, for as long as the panel is open."""

        def relay(event: Any = None) -> None:
            callback()

        event.connect(relay)
        self.on_close.callback(event.disconnect, relay)

    def layer_choice(
        self,
        label: str,
        tooltip: str,
        accepts: Callable[[Layer], bool],
        describe: Callable[[Layer], str] = lambda layer: layer.name,
    ) -> ComboBox:
        """A dropdown that follows the viewer's layers. Its value is None while it is empty."""

        def choices(_: Any) -> list[tuple[str, Layer]]:
            layers = filter(accepts, self.viewer.layers)
            return forms.told_apart((describe(layer), layer) for layer in layers)

        box = forms.choice(label, tooltip, choices)
        for event in self._layer_events():
            self.listen(event, box.reset_choices)
        return box

    def undocked(self) -> None:
        """The panel is about to close while its viewer stays open."""

    def _layer_events(self) -> list[Any]:
        events = self.viewer.layers.events
        return [events.inserted, events.removed, events.reordered, events.renamed]

    def _close_if_undocked(self) -> None:
        if self.native.parent() is None:
            self.undocked()
            self.on_close.close()

    def _claim_gl_context(self) -> None:
        # napari 0.10 frees a removed layer's buffers in whichever OpenGL context is current. In
        # Qt's own, that leaves the canvas bound to dead buffers, and a later frame crashes.
        window = self.native
        while window.parentWidget() is not None:
            window = window.parentWidget()
        if isinstance(window, QMainWindow) and (center := window.centralWidget()):
            for canvas in center.findChildren(QOpenGLWidget):
                canvas.makeCurrent()

    def _apply_theme(self) -> None:
        theme = get_theme(self.viewer.theme)
        colors = {name: getattr(theme, name).as_hex() for name in ("current", "foreground")}
        hint = "#a9b0b8" if theme.type == "dark" else "#66605e"
        self.native.setStyleSheet(_STYLE.format(hint=hint, warning=FLAGGED_COLOR, **colors))
