"""The Recording widget: restore mosaic after mosaic, and follow them over time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari
import numpy as np
from qtpy.QtWidgets import QTabBar, QTabWidget

from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.window import MOST_FUSED, Window
from napari_mosaic.io.errors import AmbiguousArray
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.optics_units import OPTICS
from napari_mosaic.plugin.arrangement import bring_to_front, name_after_run
from napari_mosaic.plugin.layers import show_acquisition
from napari_mosaic.plugin.movie import MovieLayer
from napari_mosaic.plugin.questions import ask_array
from napari_mosaic.plugin.recordings import Source, opened_as
from napari_mosaic.plugin.study import Study, study_of
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.memory import remember
from napari_mosaic.plugin.widgets.metered import Meter, MeteredRunner
from napari_mosaic.plugin.widgets.moments import Moments
from napari_mosaic.plugin.widgets.movie_page import MoviePage
from napari_mosaic.plugin.widgets.panel import Panel, Scroller
from napari_mosaic.plugin.widgets.recording_jobs import fill, fill_from_folder
from napari_mosaic.plugin.widgets.recording_source import LAYER, SourceForm
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.input_forms import InputForms
from napari_mosaic.plugin.widgets.workbench.method_form import MethodForm
from napari_mosaic.plugin.widgets.workbench.optics_form import OpticsForm

if TYPE_CHECKING:
    from napari_mosaic.batch.take import Take

# The files of the Setup that an equipped acquisition holds itself.
_HELD = ("dark", "flat", "psf")


class RecordingWidget(Panel):
    """`bench` serves the Setup forms, which are those of a single run. Its study has no layers."""

    is_recorder = True
    runner: MeteredRunner

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.runner = MeteredRunner()
        # The Setup, and the mosaics' length, that the movie and the edits belong to.
        self._restored: Study | None = None
        self._length: int | None = None
        self.bench = Bench(self.viewer, self.runner)
        self.sources, self.method = SourceForm(self), MethodForm()
        self.inputs, self.optics = InputForms(self.bench), OpticsForm(self.bench)
        self.inputs.table.applier = self._table_applier
        self.moments = Moments(self, self._follow, self._to_front)
        self.page = MoviePage(self, self._inspect, self._measure)
        for stop in (self.runner.abandon, self.bench.stop):
            self.on_close.callback(stop)
        self._make_controls()
        self._lay_out()
        # Fusion and the frame rate are not remembered: they belong to one recording.
        remember("recording", source=self.sources.kind)
        self.sources.changed.connect(self._start_afresh)
        self.bench.changed.connect(self._follow_optics)
        self.listen(self.viewer.layers.events.removed, self._follow)
        self.viewer.layers.events.inserted.connect(self._after_insertion)
        self.on_close.callback(self.viewer.layers.events.inserted.disconnect, self._after_insertion)
        for layer in filter(opened_as, self.viewer.layers):
            self.sources.kind.value, self.sources.layer.value = LAYER, layer
        self.sources.follow()
        self._follow()

    @property
    def view(self) -> MovieLayer | None:
        return self.page.view

    def share_the_window(self) -> None:
        self.moments.share_the_window()

    def restore(self) -> None:
        """Restore every mosaic; or, of a folder that fills, each as it comes."""
        self._start(self._run)

    def _make_controls(self) -> None:
        self.fuse = forms.integer(
            "Fuse over time",
            "Let each frame draw on this many mosaics before it and after it; in a watch,\n"
            "on twice as many before it. Such frames are much cleaner, but not independent.",
            *(Recipe.fuse, 0, MOST_FUSED, "off"),
        )
        self.fuse.native.setSuffix(" mosaics each way")
        self.run_button = forms.button(
            "Restore", "Restore every mosaic, with one calibration", self.restore, primary=True
        )
        self.deep_button = forms.button(
            "Make one deep image",
            "Register all the mosaics of a still scene, and restore one image from them.\n"
            "This averages out scintillation and undoes turbulent warping",
            partial(self._start, self._run_deep),
        )
        self.whole_button = forms.button(
            "Open as one acquisition",
            "Take all the shots for one mosaic, whose scan passes over the field several times;\n"
            "or for a sweep of range gates, whose delays you then give in Setup",
            self._open_whole,
        )

    def _lay_out(self) -> None:
        inputs = self.inputs
        self._sections = forms.column(
            inputs.table.section,
            self.optics.section,
            self.method.section,
            inputs.optics_section,
            inputs.calibration_section,
        )
        others = forms.row(self.deep_button, self.whole_button)
        self.pages = QTabWidget()
        self.pages.setTabBar(bar := QTabBar())
        self.pages.setDocumentMode(True)
        bar.setExpanding(True)
        bar.setDrawBase(False)
        self.pages.addTab(Scroller(self.sources.box, others, self._sections), "Setup")
        self.pages.addTab(self.page.box.native, "Over time")
        method = forms.row(self.method.method, self.run_button, label="Method")
        method.tooltip = self.method.method.tooltip
        method.native.layout().setStretch(0, 1)
        side_jobs = self.moments.runner, self.moments.mender, self.page.exporter
        self.lay_out(forms.Form(method, self.fuse), self.runner, self.pages, *side_jobs)

    def _after_insertion(self, event: Any) -> None:
        """A recording that was just opened is what the analyst wants to work on."""
        name_after_run(self.viewer, event.value)
        if opened_as(layer := event.value):
            bring_to_front(self.viewer, study_of(layer))
            self.sources.layer.reset_choices()
            self.sources.shots_per_mosaic.value = 1
            self.sources.layer.value, self.sources.kind.value = layer, LAYER
            self.sources.follow()
            self.pages.setCurrentIndex(0)
            self.bench.painter.later("view", self.viewer.reset_view)

    def _start_afresh(self) -> None:
        """A dark frame or an edit that is left over from another recording would spoil this one."""
        source = self.sources.source
        known = study_of(source.layer) if source else None
        # Until a file is read, its Setup has nothing but the optics to hold.
        first = known.acquisition if known else Acquisition(np.zeros((1, 1, 1)))
        self.bench.study = Study(first, name=source.name) if source else None
        self.inputs.show_values({})
        self._follow()

    def _follow(self) -> None:
        source, watching, busy = self.sources.source, self.sources.watching, self.runner.busy
        self.run_button.text = "Watch" if watching else "Restore"
        self.run_button.enabled = source is not None and not busy
        self.deep_button.enabled = self.run_button.enabled and not watching
        self.whole_button.native.setVisible(bool(source and opened_as(source.layer)))
        self.sources.box.enabled = not busy
        self._sections.enabled = source is not None
        self.optics.refresh()
        self.inputs.show_found(self.bench.study)
        self.moments.mend(running=busy)
        self.page.refresh(follow=busy and watching, busy=busy)

    def _optics(self) -> dict[str, Any]:
        first = self.bench.study.acquisition if self.bench.study else None
        return {name: value for name in OPTICS if (value := getattr(first, name, None)) is not None}

    def _follow_optics(self) -> None:
        if self.view and self.bench.study is self._restored and (study := self.bench.study):
            self.view.annotate(**{name: getattr(study.acquisition, name) for name in OPTICS})
        self._follow()

    def _to_front(self) -> None:
        source = self.sources.source
        if self.view and self.view.shown and self.bench.study is self._restored:
            self.view.to_front()
        elif source and opened_as(source.layer):
            bring_to_front(self.viewer, study_of(source.layer))

    def _table_applier(self) -> Callable[[Acquisition, Path, dict[str, str]], Acquisition]:
        source, watching = self.sources.source, self.sources.watching

        def apply(_: Acquisition, table: Path, columns: dict[str, str]) -> Acquisition:
            if source is None or watching:
                raise MosaicError("The table is tried on each mosaic as it comes")
            return source.read(table, columns).first

        return apply

    def _start(self, run: Callable[[Source, Recipe], None], array: str | None = None) -> None:
        source, study = self.sources.source, self.bench.study
        if source is None or study is None:
            return
        try:
            settings, recipe = self.method.settings(), self.inputs.recipe(study)
        except MosaicError as error:
            self.runner.fail(error)
            return
        if study is not self._restored or source.length != self._length:
            self.moments.forget()
        self._restored, self._length = study, source.length
        recipe = replace(recipe, settings=settings, annotations=tuple(self._optics().items()))
        self._again = partial(self._start, run)
        run(replace(source, array=array), replace(recipe, fuse=int(self.fuse.value)))
        self._follow()

    def _work(
        self, work: Callable[[Meter], Any], message: str, name: str, *callbacks: Callable[..., Any]
    ) -> None:
        """Run a job, again with the answer if a file leaves open which array is meant."""
        on_done, on_tick = callbacks

        def attempt(meter: Meter) -> list[Any]:
            # In a list: superqt takes an exception that is returned for one that is raised.
            try:
                return [work(meter)]
            except AmbiguousArray as error:
                return [error]

        def done(outcome: list[Any]) -> None:
            if not isinstance(outcome[0], AmbiguousArray):
                on_done(outcome[0])
            elif answer := ask_array(outcome[0], name):
                self._again(answer)

        self.runner.cancel_button.text = "Stop" if self.sources.watching else "Cancel"
        self.runner.start_metered(attempt, message, done, on_tick)

    def _run(self, source: Source, recipe: Recipe) -> None:
        watching, marks, study = self.sources.watching, self.moments.marks, self.bench.study
        edits, takes, news = self.moments.edits, list["Take"](), list[str]()

        def work(meter: Meter) -> None:
            from napari_mosaic.batch.movie import Movie
            from napari_mosaic.batch.take import Take

            instrument = recipe.load()
            instrument.given.update({"marks": marks} if marks else {})
            window = (Window.behind if watching else Window.around)(recipe.fuse)
            takes.append(
                take := Take(Movie(drift=True), recipe.settings, instrument, window, edits)
            )
            take.movie.inputs.update(recipe.files)
            (partial(fill_from_folder, tell=news.append) if watching else fill)(
                take, source, recipe, meter
            )

        def tick() -> None:
            movie = takes[0].movie if takes else None
            # The last movie stays until there is a new one to show.
            if movie and self.moments.take is not takes[0] and (movie.first or watching):
                self.moments.follow(takes[0])
                self.page.load(MovieLayer(self.viewer, movie, source.name, source.layer), news)
                self.pages.setCurrentIndex(1)
            if study and movie and movie.first and study.result is not movie.first_result:
                study.opened = study.acquisition = movie.first
                study.result = movie.first_result
            self._follow()

        message = "Watching for new mosaics…" if watching else "Restoring…"
        self._work(work, message, source.name, lambda _: self.page.say_outcome(self.runner), tick)

    def _run_deep(self, source: Source, recipe: Recipe) -> None:
        edits = self.moments.edits.copy()

        def work(meter: Meter) -> Any:
            from napari_mosaic.batch.deep import restore_deep

            recording, bench = source.read(recipe.table, dict(recipe.columns)), recipe.load()
            options: dict[str, Any] = {
                "equip": bench.equip,
                "edits": edits,
                "progress": meter.report,
            }
            return restore_deep(recording, recipe.settings, bench.calibration, **options)

        def show(deep: Any) -> None:
            name = f"{source.name}, deep image"
            study = show_acquisition(self.viewer, deep.acquisition, deep.result, name=name)
            study.input_files = recipe.files
            bring_to_front(self.viewer, study)

        self._work(work, "Registering the mosaics…", source.name, show, self._follow)

    def _inspect(self, index: int) -> None:
        study = self._restored
        inputs = study.inputs if study else {}
        files = {name: path for name, path in inputs.get("files", {}).items() if name not in _HELD}
        own = {"overrides": inputs.get("overrides", {}), "files": files}
        first = self.view.movie.first if self.view else None
        optics = {name: getattr(first, name) for name in OPTICS} if first else {}
        self.moments.inspect(index, study.name if study else "", own, optics)

    def _measure(self) -> None:
        if self.moments.marks and self.bench.study is self._restored:
            self.restore()
        else:
            self.runner.say(
                "First click a plot to open a mosaic, and draw marks on it in the Measure tab.",
                "hint",
            )

    def _open_whole(self) -> None:
        source = self.sources.source
        if source and (opened := opened_as(source.layer)):
            from napari_mosaic.io.reading import read

            work = partial(read, list(opened.paths), opened.array)
            show = partial(show_acquisition, self.viewer)
            self.runner.start(work, "Opening…", show, on_end=self._follow)
