"""Work that follows the mouse: of the jobs that come while one runs, only the last is done."""

from collections.abc import Callable
from typing import Any

from napari_mosaic.plugin.widgets.runner import Runner


class Latest:
    def __init__(self) -> None:
        self.runner = Runner()
        self._next: tuple[Callable[[], Any], Callable[[Any], Any]] | None = None

    @property
    def busy(self) -> bool:
        return self.runner.busy

    def request(self, work: Callable[[], Any], show: Callable[[Any], Any]) -> None:
        """Call `work` in a thread, and `show` what it returns."""
        self._next = work, show
        if not self.busy:
            self._start_next()

    def stop(self) -> None:
        self.runner.abandon()
        self._next = None

    def _start_next(self) -> None:
        if self._next:
            (work, show), self._next = self._next, None

            def done(value: Any) -> None:
                self._start_next()
                show(value)

            self.runner.start(work, "", done)
