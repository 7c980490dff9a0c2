"""Playing a restored recording at the speed at which it was shot."""

from qtpy.QtCore import QElapsedTimer, Qt, QTimer

from napari_mosaic.analysis.series import FRAME_RATE
from napari_mosaic.plugin.movie import MovieLayer
from napari_mosaic.plugin.widgets import forms

_SCREEN_RATE = 60


class Player:
    """The clock picks the frame, so a slow screen skips frames and never slows the movie."""

    def __init__(self) -> None:
        self._view: MovieLayer | None = None
        self._clock = QElapsedTimer()
        self._start = self._shown = 0
        self._rate = FRAME_RATE
        self.frame_rate = forms.number(
            "Frame rate (mosaics/s)",
            "The rate at which the instrument completed mosaics, for playing and for the clock.\n"
            f"Automatic takes it from the shot table's times, or else is {FRAME_RATE:g}",
            *(0, 0, 10_000, 0.1, "automatic"),
        )
        self.button = forms.button(
            "Play", "Move the time slider at the speed at which the mosaics were shot", self._toggle
        )
        self._timer = QTimer(self.button.native)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._advance)
        self.frame_rate.changed.connect(self._set_speed)

    @property
    def playing(self) -> bool:
        return self._timer.isActive()

    @property
    def given_rate(self) -> float | None:
        return self.frame_rate.value or None

    def load(self, view: MovieLayer | None) -> None:
        """Play this from now on; None is for nothing to play."""
        if view is not self._view:
            self.pause()
            self._view = view
            self._set_speed()
        self.button.enabled = view is not None

    def pause(self) -> None:
        self._timer.stop()
        self.button.text = "Play"

    def release(self) -> None:
        """Let go of the movie without touching a widget, as when the window is gone."""
        self._view = None

    def _toggle(self) -> None:
        if self.playing:
            self.pause()
            return
        if self._view:
            self._view.to_front()
        self.button.text = "Pause"
        self._timer.start()
        self._set_speed()

    def _set_speed(self) -> None:
        if self._view:
            self._rate = self._view.movie.frame_rate(self.given_rate)
            # Ticking twice a frame keeps the steps even.
            ticks = min(max(2 * self._rate, 10), _SCREEN_RATE)
            self._timer.setInterval(round(1000 / ticks))
            self._restart(self._view.index)

    def _restart(self, index: int) -> None:
        self._start = self._shown = index
        self._clock.start()

    def _advance(self) -> None:
        view = self._view
        if view is None or not view.shown:
            self.pause()
            return
        if view.index != self._shown:  # The user moved the slider.
            self._restart(view.index)
        played = int(self._clock.elapsed() / 1000 * self._rate)
        view.index = self._shown = (self._start + played) % view.length
