"""Work off the UI thread, with a progress bar and Cancel."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import Any

from magicgui.widgets import Container
from napari.utils.notifications import notification_manager
from qtpy.QtWidgets import QProgressBar
from superqt.utils import GeneratorWorker

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.notices import show_error
from napari_mosaic.plugin.widgets import forms


@dataclass(frozen=True)
class _Failure:
    error: Exception


class Runner(Container):
    """Runs one job at a time and says how it goes. Callbacks run on the UI thread."""

    def __init__(self, can_cancel: bool = True) -> None:
        super().__init__(labels=False)
        self._can_cancel = can_cancel
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(2)
        self._worker: GeneratorWorker | None = None
        self._abandoned = Event()
        self._on_end: Callable[[], Any] | None = None
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.cancel_button = forms.button("Cancel", "Stop this work", self.cancel)
        self.status = forms.text()
        line = forms.row(self.status, self.cancel_button)
        line.native.layout().setStretch(0, 1)
        # The room stays taken between jobs, so that nothing jumps under the mouse.
        line.native.layout().addStrut(self.cancel_button.native.sizeHint().height())
        policy = self.bar.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.bar.setSizePolicy(policy)
        self.bar.setFixedHeight(4)
        self.append(line)
        self.native.layout().addWidget(self.bar)
        self._show_busy(False)

    @property
    def busy(self) -> bool:
        return self._worker is not None

    def start(
        self,
        work: Callable[[], Any],
        message: str,
        on_done: Callable[[Any], Any] | None = None,
        on_step: Callable[[Any], Any] | None = None,
        on_end: Callable[[], Any] | None = None,
        on_failure: Callable[[Exception], Any] | None = None,
    ) -> None:
        """Call `work` in a thread, in place of any job that is still running.

        If it is a generator function, `on_step` gets what it yields, and Cancel stops it at the
        next yield. `on_done` gets what it returns. `on_end` comes before it, however the job
        ends, and `on_failure` before that.
        """
        self._end()
        self._abandoned = Event()
        worker = self._worker = GeneratorWorker(_steps, work, self._abandoned)
        self._on_end = on_end

        def step(value: Any) -> None:
            if worker is self._worker and on_step:
                on_step(value)

        def done(value: Any) -> None:
            if worker is not self._worker:
                return
            self.say("")
            if isinstance(value, _Failure) and on_failure:
                on_failure(value.error)
            self._end()
            if isinstance(value, _Failure):
                self.fail(value.error)
            elif on_done:
                on_done(value)

        worker.yielded.connect(step)
        worker.returned.connect(done)
        self.progress(0, 0)
        self.say(message)
        self._show_busy(True)
        worker.start()

    def progress(self, done: int, total: int) -> None:
        """Fill the bar; with a total of 0 it only shows that work goes on."""
        self.bar.setRange(0, total)
        self.bar.setValue(done)

    def say(self, message: str, style: str = "") -> None:
        self.status.value = message
        forms.set_style(self.status, style)

    def fail(self, error: Exception) -> None:
        """Report an error here and as one notification; only a bug comes with a traceback."""
        self.say(str(error) or type(error).__name__, "warning")
        if isinstance(error, MosaicError | OSError):
            show_error(str(error))
        else:
            notification_manager.receive_error(type(error), error, error.__traceback__)

    def cancel(self) -> None:
        if self.busy:
            self._end()
            self.say("Cancelled.")

    def abandon(self) -> None:
        """Stop the job without touching a widget, as when the window is gone."""
        self._abandoned.set()
        self._worker = None

    def _show_busy(self, busy: bool) -> None:
        self.bar.setVisible(busy)
        self.cancel_button.native.setVisible(busy and self._can_cancel)

    def _end(self) -> None:
        on_end, self._on_end = self._on_end, None
        self.abandon()
        self._show_busy(False)
        if on_end:
            on_end()


def _steps(work: Callable[[], Any], abandoned: Event) -> Generator[Any, Any, Any]:
    # Errors travel as values, because superqt swallows a generator's RuntimeError.
    try:
        outcome = work()
        if not isinstance(outcome, Generator):
            return outcome
        # Closing it here frees a cancelled job's memory and files at once.
        with closing(outcome):
            while not abandoned.is_set():
                yield next(outcome)
        return None
    except StopIteration as end:
        return end.value
    except Exception as error:
        return _Failure(error)
