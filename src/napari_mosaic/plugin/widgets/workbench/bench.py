"""What the tabs share: the study at hand, its selected shot, and the runs that change it."""

import time
from collections.abc import Callable, Generator
from functools import partial

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from napari_mosaic.analysis.shots import worst_first
from napari_mosaic.analysis.wording import outcome
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.settings import Settings
from napari_mosaic.plugin.display import set_visible
from napari_mosaic.plugin.edits import Edits, History
from napari_mosaic.plugin.layers import CALM, STANDARD, UNCHANGING
from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets.runner import Runner
from napari_mosaic.plugin.widgets.workbench.interpreter import Favour
from napari_mosaic.plugin.widgets.workbench.painter import Painter
from napari_mosaic.plugin.widgets.workbench.smoother import Smoother, with_smoothing
from napari_mosaic.restoration import Progress, Restoration, Round

Inputs = Callable[[], tuple[Acquisition, Calibration | None]]

_PREVIEWED = (Role.ESTIMATE, Role.FITS)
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
        self._favour = Favour(lambda: self.idle, runner.native)

    @property
    def result(self) -> Restoration | None:
        return self.study.result if self.study else None

    @property
    def idle(self) -> bool:
        return self.painter.idle and not (self.runner.busy or self._smoother.busy)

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
        self._favour.end()

    def drop_previews(self) -> None:
        """Put the last result back in place of what an unfinished run has drawn."""
        if not self.idle and (study := self.running or self.study):
            for role in layers_of(self.viewer.layers, study).keys() & _PREVIEWED:
                if study.result:
                    self.painter.draw_now(study, role)
                else:
                    self.painter.erase(study, role)

    def switch(self, study: Study | None) -> None:
        self.study = study
        if not self.runner.busy:
            self.runner.say(outcome(study.result) if study and study.result else "")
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

    def is_used(self) -> bool:
        """Whether the selected shot counts, by the latest edits even if they are still running."""
        assert self.study and self.result
        shot, edits = self.study.shot, self.study.history.now.edits
        if shot in edits.exclude or shot in edits.include:
            return shot in edits.include
        return bool(self.result.columns["used"][shot])

    def toggle_shot(self) -> None:
        if self.study and self.can_mend:
            shot, used = self.study.shot, self.is_used()
            self.mend(lambda edits: edits.excluding(shot) if used else edits.including(shot))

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
            self._smoother.request(self.study, smoothing)

    def find_best_smoothing(self) -> None:
        """Search for the smoothing that comes closest to a simulation's truth."""
        study, result = self.study, self.result
        assert study and result

        def work() -> float:
            from napari_mosaic.tuning import best_beta

            settings = with_smoothing(result.settings, None)
            return best_beta(study.acquisition, settings, pilot=result).smoothing

        show = partial(self._smoother.request, study)
        self.runner.start(work, "Searching by golden section…", show, on_end=self.changed.emit)
        self.changed.emit()

    def keep(self, keep: bool = True) -> None:
        """Show the present result beside whatever comes next, or stop doing so."""
        if study := self.study:
            study.kept = study.result if keep else None
            self.painter.erase(study, Role.KEPT)
            if study.kept:
                self.painter.draw_now(study, Role.KEPT)
            # Rings over one of the two images would make the comparison unfair.
            set_visible(self.viewer, study, Role.FITS, not keep)
            self.viewer.reset_view()
            self.changed.emit()

    def redraw(self, study: Study, *added: Role) -> None:
        """Update the layers that follow the result, and add the `added` ones that are missing."""
        present = [role for role in layers_of(self.viewer.layers, study) if role not in UNCHANGING]
        roles = dict.fromkeys([*added, Role.UNLIT, *present])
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
        self._favour.begin()
        overtaking, self.running = self.running is not None, None
        if not overtaking:
            self._settled = study.history
        self.runner.start(
            work,
            "Restoring again…" if mending else "Calibrating…",
            lambda done: self._finish(study, history, *done),
            self._advance,
            self._end,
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
        self.runner.say(f"Round {count}: {moved}…" if count else "Fitting the domes…")
        # A noisy preview would hide the small change that an edit makes.
        if not self._mending:
            self.painter.preview(self.running, state)
        self.progressed.emit()

    def _end(self) -> None:
        """However a run ends, go back to the last result; `_finish` then brings a new one."""
        study, self.running = self.running, None
        self.painter.end_previews()
        if study:
            study.history = self._settled
            self.painter.later("end", lambda: self._tidy(study))

    def _tidy(self, study: Study) -> None:
        if study is not self.running:
            if study.result:
                self.redraw(study)
            else:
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
        first = study.result is None
        study.acquisition, study.result = acquisition, result
        study.history = history.with_fit(result.fitted)
        self._say_outcome(study, seconds)
        self.painter.later("end", self.changed.emit)
        if first:
            study.shot = int(worst_first(result)[0])
            self.painter.later("select", self.selected.emit)
            set_visible(self.viewer, study, Role.TILING, False)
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
