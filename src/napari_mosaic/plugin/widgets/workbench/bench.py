"""What the tabs share: the study at hand, its selected shot, and the runs that change it."""

import time
from collections.abc import Callable, Generator
from functools import partial

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from napari_mosaic.analysis.shots import worst_first
from napari_mosaic.analysis.wording import outcome, recipe
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.settings import Settings
from napari_mosaic.plugin.arrangement import apply_units
from napari_mosaic.plugin.display import set_visible
from napari_mosaic.plugin.edits import Edits, History
from napari_mosaic.plugin.layers import CALM, STANDARD, UNCHANGING, WHERE_NEEDED, covered
from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets.runner import Runner
from napari_mosaic.plugin.widgets.workbench.comparer import Comparer
from napari_mosaic.plugin.widgets.workbench.latest import Latest
from napari_mosaic.plugin.widgets.workbench.painter import Painter
from napari_mosaic.plugin.widgets.workbench.smoother import Smoother, with_denoiser, with_smoothing
from napari_mosaic.restoration import Progress, Restoration, Round

Inputs = Callable[[], tuple[Acquisition, Calibration | None]]

_PREVIEWED = (Role.ESTIMATE, Role.FITS)
KEPT = "kept"
FIRST_RUN = "Preparing the solver for this computer. This happens once, and takes about 20 s…"


class Bench:
    """Restores, mends and tunes. Nothing here knows how the tabs look."""

    changed = Signal(description="Another study, a new result, or a run that starts or ends")
    selected = Signal(description="Another shot")
    progressed = Signal(description="Another round")

    def __init__(self, viewer: ViewerModel, runner: Runner) -> None:
        self.viewer = viewer
        self.runner = runner
        self.painter = Painter(viewer)
        self.study: Study | None = None
        self.running: Study | None = None
        self.rounds: list[Progress] = []
        self._mending = False
        self._settled = History()
        self._smoother = Smoother(self.painter)
        self._smoother.rested.connect(self._after_smoothing)
        self.comparer = Comparer(viewer, self.painter)
        self.measurer, self.checker = Latest(), Latest()
        # A file is written whole or not at all, so there is nothing to cancel.
        self.exporter = Runner(can_cancel=False)

    @property
    def result(self) -> Restoration | None:
        return self.study.result if self.study else None

    @property
    def idle(self) -> bool:
        workers = self.runner, self._smoother, self.measurer, self.checker, self.exporter
        return self.painter.idle and not any(worker.busy for worker in workers)

    @property
    def can_mend(self) -> bool:
        """An edit may overtake the rerun of an earlier one, but no other run."""
        overtakes = self.running is self.study and self._mending
        return self.result is not None and (overtakes or not self.runner.busy)

    def stop(self) -> None:
        """End all work without touching a widget. Edits that no result has seen are dropped."""
        if self.running:
            self.running.history = self._settled
        self.running = None
        self.painter.stop()
        self._smoother.stop()
        self.measurer.stop()
        self.checker.stop()
        self.exporter.abandon()

    def drop_previews(self) -> None:
        """Put the last result back in place of what an unfinished run has drawn."""
        if (study := self.running or self.study) and (study.failure or not self.idle):
            for role in layers_of(self.viewer.layers, study).keys() & _PREVIEWED:
                if study.result:
                    self.painter.draw_now(study, role)
                else:
                    self.painter.erase(study, role)

    def switch(self, study: Study | None) -> None:
        self.study = study
        self.comparer.switch(study)
        if not self.runner.busy:
            self.runner.say(outcome(study.result) if study and study.result else "")
            if study and study.failure:
                self.runner.say(study.failure, "warning")
        self.changed.emit()
        self.selected.emit()

    def select(self, shot: int) -> None:
        if self.study and 0 <= shot < len(self.study.acquisition) and shot != self.study.shot:
            self.study.shot = int(shot)
            self.selected.emit()

    def step(self, by: int | None) -> None:
        """Move down the ranking of the shots, worst first; None goes to the worst."""
        if self.study and self.result:
            order = worst_first(self.result)
            place = 0 if by is None else np.flatnonzero(order == self.study.shot)[0] + by
            self.select(order[np.clip(place, 0, len(order) - 1)])

    def restore(self, settings: Settings, inputs: Inputs) -> None:
        """Restore from scratch, keeping the edits. `inputs` is called off the UI thread."""
        if study := self.study:
            self._run(study, study.history, settings, inputs, None, mending=False)

    def is_used(self, shot: int) -> bool:
        """Whether a shot counts, by the latest edits even if they are still running."""
        assert self.study and self.result
        edits = self.study.history.now.edits
        if shot in edits.exclude or shot in edits.include:
            return shot in edits.include
        return bool(self.result.columns["used"][shot])

    def toggle_shot(self, *shots: int) -> None:
        """Exclude these shots, or the selected one, in one step; if none is used, include them."""
        if self.study and self.can_mend:
            shots = shots or (self.study.shot,)
            used = any(map(self.is_used, shots))
            self.mend(lambda edits: edits.excluding(*shots) if used else edits.including(*shots))

    def annotate(self, **optics: float | None) -> None:
        """Change the study's optics, and with them the units of all that shows it."""
        if self.study:
            self.study.annotate(**optics)
            apply_units(self.viewer, self.study)
            self.changed.emit()

    def set_shown(self, role: Role, shown: bool) -> None:
        """Show a layer, made if it is missing; or hide it."""
        assert self.study
        layer = layers_of(self.viewer.layers, self.study).get(role)
        if layer is not None and (shown or role in (*STANDARD, Role.MARKS)):
            layer.visible = shown
        elif shown:
            self.painter.draw(self.study, {role: True})
        else:
            # The layer list stays short.
            self.painter.erase(self.study, role)

    def mend(self, edit: Callable[[Edits], Edits]) -> None:
        if self.study and self.can_mend:
            history = self.study.history
            self._rerun(self.study, history.then(edit(history.now.edits)))

    def undo(self, by: int = -1) -> None:
        if self.study and self.can_mend and self.study.history.can_go(by):
            self._rerun(self.study, self.study.history.go(by))

    def smooth(self, smoothing: float | None) -> None:
        """Redraw the estimate with total variation."""
        if self.study and self.result and not self.runner.busy:
            self._smoother.request(self.study, with_smoothing(self.result.settings, smoothing))

    def denoise(self) -> None:
        """Redraw the estimate with the learned denoiser."""
        if self.study and self.result and not self.runner.busy:
            self._smoother.request(self.study, with_denoiser(self.result.settings))

    def find_best_smoothing(self) -> None:
        """Search for the smoothing that comes closest to a simulation's truth."""
        study, result = self.study, self.result
        assert study and result

        def work() -> Settings:
            from napari_mosaic.tuning import best_beta

            settings = with_smoothing(result.settings, None)
            best = best_beta(study.acquisition, settings, pilot=result)
            return with_smoothing(settings, best.smoothing)

        show = partial(self._smoother.request, study)
        self.runner.start(work, "Searching by golden section…", show, on_end=self.changed.emit)
        self.changed.emit()

    def keep(self, keep: bool = True) -> None:
        """Show the present result beside whatever comes next, or stop doing so."""
        study, result = self.study, self.result
        kept = study.run(f"{KEPT} ({recipe(result)})") if study and result and keep else None
        self.comparer.compare(kept, mode="side")
        self.changed.emit()

    def redraw(self, study: Study, *added: Role) -> None:
        """Update the layers that follow the result, and add the `added` ones that are missing."""
        present = [role for role in layers_of(self.viewer.layers, study) if role not in UNCHANGING]
        roles = dict.fromkeys([*added, *WHERE_NEEDED, *present])
        self.painter.draw(study, {role: role in CALM for role in roles})

    def _rerun(self, study: Study, history: History) -> None:
        assert study.result
        inputs = study.acquisition, study.result.calibration
        self._run(study, history, study.result.settings, lambda: inputs, history.now.fit, True)

    def _run(
        self,
        study: Study,
        history: History,
        settings: Settings,
        inputs: Inputs,
        start: Domes | None,
        mending: bool,
    ) -> None:
        settings = history.now.edits.applied_to(settings)

        def work() -> Generator[Round | str, None, tuple[Acquisition, Restoration, float]]:
            # napari would load pandas on the UI thread, for the first rings.
            import pandas  # noqa: F401

            from napari_mosaic.pipeline import is_compiled, restore_rounds

            if not is_compiled():
                yield FIRST_RUN
            began = time.perf_counter()
            acquisition, calibration = inputs()
            for state in restore_rounds(acquisition, settings, calibration, start):
                if state.result:
                    return acquisition, state.result, time.perf_counter() - began
                yield state
            raise RuntimeError("The solver stopped without a result")

        self._smoother.stop()
        study.failure = ""
        overtaking, self.running = self.running is not None, None
        if not overtaking:
            self._settled = study.history
        self.runner.start(
            work,
            "Restoring again…" if mending else "Calibrating…",
            lambda done: self._finish(study, history, *done),
            self._advance,
            self._end,
            partial(self._fail, study),
        )
        study.history = history
        self.running, self._mending, self.rounds = study, mending, []
        self.changed.emit()

    def _advance(self, state: Round | str) -> None:
        assert self.running
        if isinstance(state, str):
            self.runner.say(state)
            return
        self.rounds.append(state.progress)
        moved = f"the domes moved {state.progress.movement:.2f} px in all"
        # The first state is only the start.
        count = len(self.rounds) - 1
        said = f"Round {count}: {moved}" if count else "Fitting the domes"
        self.runner.say(f"{state.stage or said}…")
        # A noisy preview would hide the small change that an edit makes.
        if not self._mending:
            self.painter.preview(self.running, state)
        self.progressed.emit()

    def _fail(self, study: Study, error: Exception) -> None:
        study.failure = str(error) or type(error).__name__
        if study.result is None:
            self.painter.flush_preview()

    def _end(self) -> None:
        """However a run ends, go back to the last result; `_finish` then brings a new one.

        With none to go back to, a failed run leaves its last preview, which may show the cause.
        """
        study, self.running = self.running, None
        self.painter.end_previews()
        if study:
            study.history = self._settled
            self.painter.later("end", lambda: self._tidy(study))

    def _tidy(self, study: Study) -> None:
        if study is not self.running:
            if study.result:
                self.redraw(study)
            elif not study.failure:
                self.painter.erase(study, *_PREVIEWED)
        self.changed.emit()

    def _finish(
        self,
        study: Study,
        history: History,
        acquisition: Acquisition,
        result: Restoration,
        seconds: float,
    ) -> None:
        first, before = study.result is None, study.acquisition
        study.acquisition, study.result = acquisition, result
        study.history = history.with_fit(result.fitted)
        self._say_outcome(study, seconds)
        if self.study:
            # A shot table in mrad has now given the pixel's angle.
            apply_units(self.viewer, self.study)
        moved = before.shape != acquisition.shape or (before.corners != acquisition.corners).any()
        if moved and not study.borrowed:
            self.painter.draw_now(study, Role.SHOTS)
        self.painter.later("end", self.changed.emit)
        if first:
            study.shot = int(worst_first(result)[0])
            self.painter.later("select", self.selected.emit)
            for role in (Role.TILING, *covered(study)):
                set_visible(self.viewer, study, role, False)
        added = (*_PREVIEWED, *STANDARD[1:])
        self.redraw(study, *added[:1] if self._mending else added)

    def _say_outcome(self, study: Study, seconds: float | None = None) -> None:
        assert study.result
        whose = "" if study is self.study else f"{study.name}: "
        self.runner.say(whose + outcome(study.result, seconds))

    def _after_smoothing(self, study: Study) -> None:
        if not self.runner.busy:
            self._say_outcome(study)
        self.changed.emit()
