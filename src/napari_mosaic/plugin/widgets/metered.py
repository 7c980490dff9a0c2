"""Work that reports through a callback instead of yielding, with the same progress and Cancel."""

import atexit
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from qtpy.QtCore import QTimer

from napari_mosaic.plugin.widgets.runner import Runner


@dataclass
class Meter:
    """Shared by a job and the UI thread. `stop` is set once nobody waits for the job."""

    counts: tuple[int, int] = (0, 0)
    stop: Event = field(default_factory=Event)

    def report(self, done: int, total: int) -> None:
        self.counts = done, total
        if self.stop.is_set():
            raise CancelledError


class MeteredRunner(Runner):
    """Reads the meter on a timer, so that a job can report as often as it likes."""

    def __init__(self, can_cancel: bool = True) -> None:
        super().__init__(can_cancel)
        self._meter = Meter()
        self._on_tick: Callable[[], Any] = lambda: None
        self._timer = QTimer(self.native)
        self._timer.timeout.connect(self._tick)

    def start_metered(
        self,
        work: Callable[[Meter], Any],
        message: str,
        on_done: Callable[[Any], Any],
        on_tick: Callable[[], Any] = lambda: None,
    ) -> None:
        """As `start`. `on_tick` is called now and then, and once more however the job ends."""
        meter = Meter()

        def end() -> None:
            self._timer.stop()
            on_tick()

        self.start(lambda: work(meter), message, on_done, on_end=end)
        self._meter, self._on_tick = meter, on_tick
        # Python cannot exit while a job waits, as a watch does.
        atexit.register(meter.stop.set)
        self._timer.start(200)

    def abandon(self) -> None:
        self._meter.stop.set()
        atexit.unregister(self._meter.stop.set)
        super().abandon()

    def _tick(self) -> None:
        if self.busy:
            self.progress(*self._meter.counts)
            self._on_tick()


class SideRunner(MeteredRunner):
    """For a job beside the main one. It takes room only while it has something to say."""

    def __init__(self, can_cancel: bool = True) -> None:
        super().__init__(can_cancel)
        self.native.hide()

    def say(self, message: str, style: str = "") -> None:
        super().say(message, style)
        self.native.setVisible(bool(message) and self.native.parent() is not None)
