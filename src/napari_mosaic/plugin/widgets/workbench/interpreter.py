"""Sharing Python's one interpreter between the solver's thread and the window."""

import gc
import sys
from collections.abc import Callable

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

_SWITCH_SECONDS = 0.0003
_POLL_MS = 250


class Favour:
    """Favours the UI thread from `begin` until the work is idle again.

    A frame lets go of the interpreter at each of its hundreds of OpenGL calls, and by default
    waits up to 5 ms each time to have it back. A full garbage collection of napari stops every
    thread for a fifth of a second, and loading the solver sets off several.
    """

    def __init__(self, idle: Callable[[], bool], parent: QWidget) -> None:
        self._usual: float | None = None
        self._timer = QTimer(parent)
        self._timer.timeout.connect(self._poll)
        self._idle = idle

    def begin(self) -> None:
        if sys.getswitchinterval() > 2 * _SWITCH_SECONDS:
            self._usual = sys.getswitchinterval()
            sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()
        self._timer.start(_POLL_MS)

    def end(self) -> None:
        if self._usual:
            sys.setswitchinterval(self._usual)
        self._usual = None
        gc.unfreeze()

    def _poll(self) -> None:
        if self._idle():
            self._timer.stop()
            self.end()
