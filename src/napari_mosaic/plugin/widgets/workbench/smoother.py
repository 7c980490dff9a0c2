"""The image step alone, again and again, for the smoothing slider."""

from dataclasses import replace

from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_mosaic.model.settings import Settings
from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets.workbench.latest import Latest
from napari_mosaic.plugin.widgets.workbench.painter import Painter
from napari_mosaic.restoration import Restoration

_REST_MS = 150
_FOLLOW_THE_IMAGE = {Role.ERROR, Role.UNCERTAINTY, Role.RESIDUALS, Role.DIFFERENCE, Role.GATES}


class Smoother:
    """Redraws the estimate at once, and all else when the requests have come to rest."""

    rested = Signal(Study)

    def __init__(self, painter: Painter) -> None:
        self._painter = painter
        self._latest = Latest()
        self._smoothed: Study | None = None
        self._rest = QTimer(self._latest.runner.native)
        self._rest.setSingleShot(True)
        self._rest.timeout.connect(self._on_rest)

    @property
    def busy(self) -> bool:
        return self._latest.busy or self._smoothed is not None

    def request(self, study: Study, settings: Settings) -> None:
        """Of the requests that come while one is being worked on, only the latest counts."""
        result = study.result
        assert result

        def work() -> Restoration:
            from napari_mosaic.pipeline import resmooth

            return resmooth(result, settings)

        def show(smoothed: Restoration) -> None:
            study.result, self._smoothed = smoothed, study
            self._painter.draw_now(study, Role.ESTIMATE)
            self._rest.start(_REST_MS)

        self._latest.request(work, show)

    def stop(self) -> None:
        self._latest.stop()
        self._smoothed = None

    def _on_rest(self) -> None:
        study, self._smoothed = self._smoothed, None
        if study and not self._latest.busy:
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


def with_denoiser(settings: Settings) -> Settings:
    """The learned denoiser, on the domes as they were fitted."""
    method = "learned" if settings.method_name == "tv" else settings.method_name
    step = None if method == "learned" else "learned"
    return replace(settings, method=method, image_step=step, beta=None, smoothing=None)
