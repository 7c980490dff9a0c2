"""One mosaic of a recording in the Restore widget, and the way back for what is done there."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.marks import Mark
from napari_mosaic.plugin.arrangement import bring_to_front
from napari_mosaic.plugin.display import docked, open_workbench
from napari_mosaic.plugin.edits import Edits
from napari_mosaic.plugin.layers import show_acquisition
from napari_mosaic.plugin.study import Study, layers_of
from napari_mosaic.plugin.widgets.metered import SideRunner
from napari_mosaic.plugin.widgets.panel import Panel

if TYPE_CHECKING:
    from napari_mosaic.batch.restored import RestoredMosaic
    from napari_mosaic.batch.take import Take
    from napari_mosaic.model.settings import Settings


class Moments:
    """Opens mosaics one in place of another, and keeps their edits and the marks drawn on them.

    Attributes
    ----------
    edits
        By mosaic. They outlast a new restoration of the same recording.
    """

    def __init__(self, panel: Panel, on_change: Callable[[], Any], to_movie: Callable[[], Any]):
        self.runner, self.mender = SideRunner(), SideRunner(can_cancel=False)
        self.take: Take | None = None
        self.study: Study | None = None
        self.edits: dict[int, Settings] = {}
        self._index: int | None = None
        self._unmended: set[int] = set()
        self._panel, self._on_change, self._to_movie = panel, on_change, to_movie
        self._workbench: Any = None
        for stop in (self.runner.abandon, self.mender.abandon):
            panel.on_close.callback(stop)

    @property
    def marks(self) -> tuple[Mark, ...]:
        return self.study.marks if self.study else ()

    def forget(self) -> None:
        """Another recording has come: a mosaic that is still open is an acquisition of its own."""
        self.runner.cancel()
        self.mender.cancel()
        for runner in (self.runner, self.mender):
            runner.say("")
        self.take = self.study = self._index = None
        self.edits, self._unmended = {}, set()

    def follow(self, take: "Take") -> None:
        """A new restoration has begun, which has all the edits so far."""
        self.mender.cancel()
        self.mender.say("")
        self.take, self._unmended = take, set()

    def inspect(
        self, index: int, name: str, inputs: dict[str, Any], optics: dict[str, Any]
    ) -> None:
        """`inputs` are those of the Setup form that an equipped acquisition does not hold."""
        if not (take := self.take):
            self.runner.say("This movie is not of the chosen recording: restore that first.")
            return

        def show(mosaic: "RestoredMosaic") -> None:
            if mosaic.acquisition is None:
                self.runner.fail(MosaicError(mosaic.error))
                return
            workbench = self.show(mosaic, f"{name}, mosaic {index}", optics)
            self._index = index
            if workbench is not None:
                workbench.setup.inputs.show_values(inputs)
                if mosaic.result:
                    workbench.bench.step(None)
                    workbench.show_tab("Inspect")
                else:
                    workbench.runner.say(mosaic.error, "warning")

        self.runner.start(lambda: take.alone(index), f"Opening mosaic {index}…", show)

    def show(self, mosaic: "RestoredMosaic", name: str, optics: dict[str, Any]) -> Any:
        """Put a result in place of the last one; return the Restore widget, if there is one."""
        assert mosaic.acquisition is not None
        viewer, self._index = self._panel.viewer, None
        acquisition = replace(mosaic.acquisition, marks=self.marks, **optics)
        self.study = show_acquisition(
            viewer, acquisition, mosaic.result, name=name, replace=self.study
        )
        bring_to_front(viewer, self.study)
        return open_workbench(viewer)

    def share_the_window(self) -> None:
        """The two widgets become tabs of one dock, and the viewer shows what the front one has."""
        viewer, own = self._panel.viewer, self._panel.native.parent()
        workbench = docked(viewer, "is_workbench")
        if workbench is None or workbench is self._workbench or own is None:
            return
        self._workbench, other = workbench, workbench.native.parent()
        if not (own.isFloating() or other.isFloating()):
            own.parentWidget().tabifyDockWidget(other, own)

        def to_workbench() -> None:
            if (study := workbench.bench.study) and layers_of(viewer.layers, study):
                bring_to_front(viewer, study)

        def on_bench() -> None:
            if workbench.bench.running:
                to_workbench()
            self.take_edits()

        for dock, act in ((own, self._to_movie), (other, to_workbench)):
            self._when_shown(dock, act)
        self._panel.listen(workbench.bench.changed, on_bench)

    def take_edits(self) -> None:
        """Note the edits that the open mosaic's result has seen."""
        result, index = self.study and self.study.result, self._index
        if result and index is not None:
            known = Edits.of(self.edits[index]) if index in self.edits else Edits()
            if Edits.of(result.settings) != known:
                self.edits[index] = result.settings
                self._unmended.add(index)
                self._on_change()

    def mend(self, running: bool) -> None:
        """Bring the movie up to the edits. A run must first reach the later neighbours."""
        take = self.take
        if not (take and self._unmended) or self.mender.busy or (running and take.window.after):
            return
        index = self._unmended.pop()
        if index >= len(take.movie):
            return

        def done(_: Any) -> None:
            self.mender.say(f"The movie has the edits of mosaic {index}.")
            self._on_change()

        def work(meter: Any) -> None:
            for _ in take.mend(index):
                meter.report(0, 0)

        message = f"Bringing the edits of mosaic {index} into the movie…"
        self.mender.start_metered(work, message, done)

    def _when_shown(self, dock: Any, act: Callable[[], Any]) -> None:
        alive = [act]
        self._panel.on_close.callback(alive.clear)
        dock.visibilityChanged.connect(lambda shown: shown and alive and alive[0]())
