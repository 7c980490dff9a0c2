"""The Recording widget: restore mosaic after mosaic, from a layer, a file or a watched folder."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import napari
import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QThreadPool

from napari_mosaic.analysis.wording import METHOD_LABELS
from napari_mosaic.io.errors import AmbiguousArray
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_SHOTS
from napari_mosaic.model.settings import DEFAULT_METHOD, Settings
from napari_mosaic.plugin.image_layers import is_picture, opened_files
from napari_mosaic.plugin.movie import Movie, MovieLayer
from napari_mosaic.plugin.questions import ask_array
from napari_mosaic.plugin.study import holds_shots, study_of
from napari_mosaic.plugin.widgets import dialogs, forms
from napari_mosaic.plugin.widgets.memory import remember
from napari_mosaic.plugin.widgets.metered import Meter, MeteredRunner
from napari_mosaic.plugin.widgets.panel import Panel, Scroller
from napari_mosaic.plugin.widgets.player import Player

if TYPE_CHECKING:
    from napari_mosaic.batch.stream import RestoredMosaic
    from napari_mosaic.io.recording import Recording

LAYER, FILE, WATCH = "an open layer", "a file or folder", "a folder, as it fills"
_ERRORS_SHOWN = 3


class RecordingWidget(Panel):
    runner: MeteredRunner

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.view: MovieLayer | None = None
        self.path: Path | None = None
        # An export has a runner of its own, so that a watch goes on meanwhile.
        self.runner, self.exporter = MeteredRunner(), MeteredRunner()
        self.player = Player()
        for stop in (self.runner.abandon, self.exporter.abandon, self.player.release):
            self.on_close.callback(stop)
        self._make_controls()
        self._where = forms.column(self.path_text, forms.row(self.file_button, self.folder_button))
        self._source_form = forms.Form(self.source, self.layer)
        self._playback = forms.column(
            forms.text("Movie", "heading"),
            self.doubts,
            self.summary,
            self.failures,
            forms.Form(self.player.frame_rate),
            forms.row(self.player.button, self.export_button),
            self.exporter,
        )
        self.lay_out(
            Scroller(
                self._source_form,
                self._where,
                forms.Form(self.shots_per_mosaic, self.method),
                self.hint,
                self._playback,
            ),
            self.run_button,
            self.runner,
        )
        remember(
            "recording",
            source=self.source,
            shots_per_mosaic=self.shots_per_mosaic,
            method=self.method,
            frame_rate=self.player.frame_rate,
        )
        for signal in (self.source.changed, self.layer.changed, self.viewer.layers.events.removed):
            self.listen(signal, self._follow)
        self._follow()

    def _make_controls(self) -> None:
        self.source = forms.choice(
            "Restore from",
            "A finished recording, or a folder that the camera is still writing to",
            [FILE, LAYER, WATCH],
        )
        self.layer = self.layer_choice(
            "Layer", "A 4-D layer of mosaics, or one long stack of shots", _is_recording
        )
        self.path_text = forms.text()
        self.file_button = forms.button(
            "Choose a file…",
            "A 4-D array or a long stack, in any format that the plugin reads",
            lambda: self._choose(dialogs.ask_open_path("Choose the recording")),
        )
        self.folder_button = forms.button(
            "Choose a folder…",
            "A folder with a file for each mosaic, or for each shot",
            lambda: self._choose(dialogs.ask_folder("Choose the folder")),
        )
        self.shots_per_mosaic = forms.integer(
            "Shots per mosaic",
            "Cut the shots into mosaics of this many.\n"
            "Automatic takes it from a 4-D array, a shot table, or a file for each mosaic.",
            1,
            1,
            MAX_SHOTS,
            "automatic",
        )
        self.method = forms.choice(
            "Method",
            "How each mosaic is restored",
            [(label, name) for name, label in METHOD_LABELS.items()],
            DEFAULT_METHOD,
        )
        self.hint = forms.text(style="hint")
        self.summary, self.failures = forms.text(), forms.text(style="warning")
        self.doubts = forms.text(style="warning")
        self.export_button = forms.button(
            "Export movie…", "Save the restored mosaics as a float32 TIFF", self._export
        )
        self.run_button = forms.button(
            "Restore", "Restore every mosaic, with one calibration", self._run, primary=True
        )

    def _choose(self, path: Path | None) -> None:
        self.path = path or self.path
        self._follow()

    def _follow(self) -> None:
        source = self.source.value
        path = None if source == WATCH and self.path and not self.path.is_dir() else self.path
        self._source_form.show_row(self.layer, source == LAYER)
        self._where.native.setVisible(source != LAYER)
        self.file_button.native.setVisible(source == FILE)
        self.path_text.value = str(path or "Nothing is chosen yet.")
        self.hint.value = (
            "Each new file is one mosaic. If each is one shot, give the shots per mosaic."
            if source == WATCH
            else "A long stack is cut into mosaics, which share one calibration."
        )
        self.run_button.text = "Start watching" if source == WATCH else "Restore recording"
        ready = (self.layer.value if source == LAYER else path) is not None
        self.run_button.enabled = ready and not self.runner.busy

        view = self.view
        self._playback.native.setVisible(view is not None and len(view.movie) > 0)
        self.export_button.enabled = view is not None and view.layer is not None
        self.player.load(view if view and view.shown else None)
        if view:
            self._describe(view.movie)

    def _describe(self, movie: Movie) -> None:
        from napari_mosaic.batch.summary import doubts_by_mosaic

        self.doubts.value = "\n".join(doubts_by_mosaic(dict(movie.doubts)))
        self.doubts.native.setVisible(bool(movie.doubts))
        errors = dict(movie.errors)
        restored = len(movie) - len(errors)
        notes = [*(movie.first.notes if movie.first else ()), *movie.news[-_ERRORS_SHOWN:]]
        self.summary.value = "\n".join([f"Mosaics restored: {restored:,}.", *notes])
        latest = [f"Frame {t}: {error}" for t, error in list(errors.items())[-_ERRORS_SHOWN:]]
        self.failures.value = "\n".join([f"Failed, and shown in purple: {len(errors):,}.", *latest])
        self.failures.native.setVisible(bool(errors))

    def _run(self, array: str | None = None) -> None:
        source, path = self.source.value, self.path or Path()
        layer = self.layer.value if source == LAYER else None
        count = int(self.shots_per_mosaic.value) if self.shots_per_mosaic.value > 1 else None
        settings, movie = Settings(self.method.value), Movie()
        view = MovieLayer(self.viewer, movie, layer)
        watching = source == WATCH

        def work(meter: Meter) -> list[AmbiguousArray]:
            from napari_mosaic.io.recording import read_recording
            from napari_mosaic.plugin.recordings import recording_of

            try:
                if watching:
                    _watch(path, count, array, settings, movie, meter)
                    return []
                recording = (
                    recording_of(layer, count, array)
                    if layer
                    else read_recording(path, count, array)
                )
            except AmbiguousArray as error:
                # In a list: superqt takes an exception that is returned for one that is raised.
                return [error]
            _restore(recording, settings, movie, meter)
            return []

        def refresh() -> None:
            # The last movie stays until there is a new one to show.
            if self.view is not view and (movie.first or (watching and len(movie))):
                old, self.view = self.view, view
                if old:
                    old.remove()
            view.refresh(follow=watching and not self.player.playing)
            self._follow()

        def done(ambiguity: list[AmbiguousArray]) -> None:
            if ambiguity and (answer := ask_array(ambiguity[0], (layer or path).name)):
                self._run(answer)

        self.runner.cancel_button.text = "Stop" if watching else "Cancel"
        message = "Watching for new mosaics…" if watching else "Restoring…"
        self.runner.start_metered(work, message, done, refresh)
        self._follow()

    def _export(self) -> None:
        path = dialogs.ask_save_path("Export the movie", "restored.tif", "TIFF (*.tif *.tiff)")
        if path is None or self.view is None:
            return
        work = partial(_write, path, self.view.movie, list(self.viewer.layers))
        self.exporter.start_metered(
            work,
            "Saving…",
            lambda count: self.exporter.say(f"Saved {count:,} frames to {path.name}."),
        )


def _is_recording(layer: Layer) -> bool:
    if study_of(layer):
        return holds_shots(layer)
    return is_picture(layer) and layer.ndim >= 3 and not layer.rgb


def _restore(recording: "Recording", settings: Settings, movie: Movie, meter: Meter) -> None:
    from napari_mosaic.batch.stream import restore_recording

    _collect(restore_recording(recording, settings), len(recording), movie, meter)
    if movie.first is None:
        raise MosaicError(f"No mosaic could be restored. {movie.errors[0]}")


def _watch(
    folder: Path,
    count: int | None,
    array: str | None,
    settings: Settings,
    movie: Movie,
    meter: Meter,
) -> None:
    from napari_mosaic.batch.watch import check_unambiguous, watch

    check_unambiguous(folder, array)
    mosaics = watch(
        folder,
        settings,
        shots_per_mosaic=count,
        array=array,
        stop=meter.stop,
        tell=movie.news.append,
    )
    # A watch may last for hours, and must not keep Qt's few workers from other jobs.
    pool = QThreadPool.globalInstance()
    assert pool
    pool.releaseThread()
    try:
        _collect(mosaics, 0, movie, meter)
    finally:
        pool.reserveThread()


def _collect(
    mosaics: Generator["RestoredMosaic", None, None], total: int, movie: Movie, meter: Meter
) -> None:
    from napari_mosaic.io.reading import input_files

    with closing(mosaics):
        for mosaic in mosaics:
            meter.report(len(movie), total)
            movie.append(mosaic)
            if mosaic.acquisition and (not total or not movie.inputs):
                movie.inputs.update(input_files(mosaic.acquisition))


def _write(path: Path, movie: Movie, layers: list[Layer], meter: Meter) -> int:
    from napari_mosaic.io.estimates import write_estimate

    assert movie.first
    inputs = [*movie.inputs.copy(), *opened_files(layers)]
    count = len(movie)

    def frames() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for index in range(count):
            meter.report(index, count)
            yield movie.frame(index), ~np.isnan(movie.frame(index, mark_unlit=True))

    write_estimate(path, frames(), (count, *movie.first.shape), movie.first, inputs)
    return count
