"""The Recording widget's second page: doubts, plots over time, playback and exports."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_mosaic.analysis.wording import NO_DOUBT
from napari_mosaic.plugin.image_layers import opened_files
from napari_mosaic.plugin.movie import MovieLayer
from napari_mosaic.plugin.widgets import dialogs, forms
from napari_mosaic.plugin.widgets.metered import Meter, SideRunner
from napari_mosaic.plugin.widgets.panel import Panel, Scroller
from napari_mosaic.plugin.widgets.player import Player
from napari_mosaic.plugin.widgets.runner import Runner

if TYPE_CHECKING:
    from napari_mosaic.batch.movie import Movie
    from napari_mosaic.plugin.widgets.timeline import Timeline

_ERRORS_SHOWN = 3
# Describing a long movie takes a while, so under a running job it gets only this share of the time.
_DUTY = 0.1


class MoviePage:
    def __init__(self, panel: Panel, inspect: Callable[[int], Any], measure: Callable[[], Any]):
        self._viewer, self._inspect = panel.viewer, inspect
        self.view: MovieLayer | None = None
        self.timeline: Timeline | None = None
        self._news: Sequence[str] = ()
        self._described: tuple[int, int] | None = None
        self._describe_after = 0.0
        # An export has a runner of its own, so that a watch goes on meanwhile.
        self.exporter, self.player = SideRunner(), Player()
        for stop in (self.exporter.abandon, self.player.release):
            panel.on_close.callback(stop)
        self._make_controls(measure)
        self._plots = forms.column()
        self._hint = forms.text("Restore the recording first.", "hint")
        findings = forms.Section("What was found", "Over all the mosaics", self.findings)
        self._body = forms.column(
            Scroller(self.doubts, self.failures, self._plots, self.measure_button, findings),
            forms.Form(self.player.frame_rate),
            forms.row(self.player.button, self.inspect_button),
            forms.row(self.video_button, self.export_button, self.series_button),
        )
        self.box = forms.column(self._hint, self._body)
        self.box.native.layout().addStretch()
        self.box.native.layout().setStretchFactor(self._body.native, 1)
        panel.listen(self._viewer.dims.events.point, self._point)
        panel.listen(self._viewer.events.theme, self._apply_theme)

    def load(self, view: MovieLayer, news: Sequence[str]) -> None:
        """Show this movie in place of the last. `news` grows with what a watch tells."""
        old, self.view, self._news, self._described = self.view, view, news, None
        if old:
            old.remove()

    def refresh(self, follow: bool, busy: bool) -> None:
        view = self.view
        self._hint.native.setVisible(view is None)
        self._body.native.setVisible(view is not None)
        if view:
            view.refresh(follow and not self.player.playing)
        self.player.load(view if view and view.shown else None)
        for button in (self.video_button, self.export_button, self.series_button):
            button.enabled = view is not None and view.layer is not None
        self.inspect_button.enabled = view is not None and view.shown
        self.measure_button.enabled = not busy
        state, began = (view.movie.version, len(self._news)) if view else None, time.monotonic()
        if view and state != self._described and (not busy or began > self._describe_after):
            self._described = state
            self._describe(view.movie)
            self._describe_after = began + (time.monotonic() - began) / _DUTY

    def say_outcome(self, runner: Runner) -> None:
        if self.view:
            movie = self.view.movie
            runner.say(f"Restored {len(movie.summaries):,} of {len(movie):,} mosaics.")

    def _make_controls(self, measure: Callable[[], Any]) -> None:
        self.doubts, self.failures = forms.text(), forms.text(style="warning")
        self.findings = forms.Bullets()
        self.inspect_button = forms.button(
            "Inspect this mosaic",
            "Open the mosaic under the time slider in Inspect. Its edits reach the movie",
            lambda: self._inspect(self.view.index) if self.view else None,
        )
        self.measure_button = forms.button(
            "Measure the marks over time",
            "Restore again, and measure in every mosaic the marks that you drew on one",
            measure,
        )
        self.video_button = forms.button(
            "Export MP4…",
            "A movie that anyone can play, in the layer's colours, with a scale bar and a clock",
            lambda: self._export("restored.mp4", "MP4 video (*.mp4)"),
        )
        self.export_button = forms.button(
            "Export TIFF…",
            "The frames as a float32 time series, to measure on",
            lambda: self._export("restored.tif", "TIFF (*.tif *.tiff)"),
        )
        self.series_button = forms.button(
            "Export CSV…",
            "The numbers over time, a row for each mosaic",
            lambda: self._export("series.csv", "CSV (*.csv)"),
        )

    def _describe(self, movie: "Movie") -> None:
        summary = movie.summary() if movie.summaries else None
        doubts, errors = summary.doubts if summary else (), movie.errors.copy()
        self.doubts.value = "\n".join(doubts) or NO_DOUBT * bool(summary)
        forms.set_style(self.doubts, "warning" if doubts else "")
        self.findings.show_lines(summary.notes if summary else ())
        latest = [f"Frame {t}: {error}" for t, error in list(errors.items())[-_ERRORS_SHOWN:]]
        failed = [f"Failed, and shown in purple: {len(errors):,}.", *latest] * bool(errors)
        self.failures.value = "\n".join([*failed, *self._news[-_ERRORS_SHOWN:]])
        self.failures.native.setVisible(bool(self.failures.value))
        if self.timeline is None:
            # Built on first use, with the plotting library, so that the widget opens at once.
            from napari_mosaic.plugin.widgets.timeline import Timeline

            self.timeline = Timeline()
            self.timeline.clicked.connect(self._open)
            self._plots.native.layout().addWidget(self.timeline.box.native)
            self.timeline.box.native.show()
            self._apply_theme()
        self.timeline.show(movie.series())
        self._point()

    def _apply_theme(self) -> None:
        if self.timeline:
            self.timeline.apply_theme(self._viewer)

    def _point(self) -> None:
        if self.timeline and self.view and self.view.shown and self._viewer.dims.ndim >= 4:
            self.timeline.point_at(self.view.index)

    def _open(self, index: int) -> None:
        self.player.pause()
        if self.view and self.view.shown:
            self.view.index = index
        self._inspect(index)

    def _export(self, name: str, file_filter: str) -> None:
        path = dialogs.ask_save_path("Export the recording", name, file_filter)
        if path is None or self.view is None or self.view.layer is None:
            return
        movie, layer, rate = self.view.movie, self.view.layer, self.player.given_rate
        colors = layer.colormap.map(np.linspace(0, 1, 256) ** layer.gamma)
        limits, inputs = layer.contrast_limits, opened_files(list(self._viewer.layers))

        def work(meter: Meter) -> None:
            from napari_mosaic.batch.movie_files import export_movie, export_series
            from napari_mosaic.io.report_pictures import Scale

            if name.endswith(".csv"):
                export_series(path, movie, rate, inputs)
            else:
                scale = Scale.of_colors(colors, *limits)
                export_movie(path, movie, rate, scale, inputs, meter.report)

        self.exporter.start_metered(
            work, "Saving…", lambda _: self.exporter.say(f"Saved {path.name}.")
        )
