"""The image step alone, again and again, for the smoothing slider."""

from dataclasses import replace

from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_mosaic.model.settings import Settings
from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets.runner import Runner
from napari_mosaic.plugin.widgets.workbench.painter import Painter
from napari_mosaic.restoration import Restoration

_REST_MS = 150
_FOLLOW_THE_IMAGE = {Role.ERROR, Role.UNCERTAINTY, Role.RESIDUALS}


class Smoother:
    """Redraws the estimate at once, and all else when the requests have come to rest."""

    rested = Signal(Study)

    def __init__(self, painter: Painter) -> None:
        self._painter = painter
        self._runner = Runner()
        self._next: tuple[Study, float | None] | None = None
        self._smoothed: Study | None = None
        self._rest = QTimer(self._runner.native)
        self._rest.setSingleShot(True)
        self._rest.timeout.connect(self._on_rest)

    @property
    def busy(self) -> bool:
        return self._runner.busy or self._smoothed is not None

    def request(self, study: Study, smoothing: float | None) -> None:
        """Of the requests that come while one is being worked on, only the latest counts."""
        self._next = study, smoothing
        if not self._runner.busy:
            self._start_next()

    def stop(self) -> None:
        self._runner.abandon()
        self._next = self._smoothed = None

    def _start_next(self) -> None:
        if self._next is None:
            return
        (study, smoothing), self._next = self._next, None
        result = study.result
        assert result

        def work() -> Restoration:
            from napari_mosaic.pipeline import resmooth

            return resmooth(result, with_smoothing(result.settings, smoothing))

        def show(smoothed: Restoration) -> None:
            study.result, self._smoothed = smoothed, study
            self._start_next()
            self._painter.draw_now(study, Role.ESTIMATE)
            self._rest.start(_REST_MS)

        self._runner.start(work, "", show)

    def _on_rest(self) -> None:
        study, self._smoothed = self._smoothed, None
        if study and not self._runner.busy:
            stale = layers_of(self._painter.viewer.layers, study).keys() & _FOLLOW_THE_IMAGE
            self._painter.draw(study, dict.fromkeys(stale, True))
            self.rested.emit(study)


def with_smoothing(settings: Settings, smoothing: float | None) -> Settings:
    """The learned denoiser has no smoothing, so the slider turns to total variation."""
    learned = settings.steps.image_step == "learned"
    return replace(
        settings,
        method="tv" if settings.method_name == "learned" else settings.method_name,
        image_step=None if learned else settings.image_step,
        beta=None,
        smoothing=smoothing,
    )
