"""The analyst's mending, and its undo history."""

from dataclasses import dataclass, replace

from napari_mosaic.analysis.masks import Runs
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.settings import Settings


@dataclass(frozen=True)
class Edits:
    """The fields of `Settings` that mending changes."""

    exclude: tuple[int, ...] = ()
    include: tuple[int, ...] = ()
    moved: tuple[tuple[int, float, float], ...] = ()
    masked: Runs = ()

    @classmethod
    def of(cls, settings: Settings) -> "Edits":
        return cls(settings.exclude, settings.include, settings.moved, settings.masked)

    def applied_to(self, settings: Settings) -> Settings:
        return replace(settings, **vars(self))

    def excluding(self, *shots: int) -> "Edits":
        exclude, include = {*self.exclude, *shots}, set(self.include) - set(shots)
        return replace(self, exclude=tuple(sorted(exclude)), include=tuple(sorted(include)))

    def including(self, *shots: int) -> "Edits":
        """An excluded shot goes back to the fit's judgement; any other is then used whole."""
        exclude, include = set(self.exclude) - set(shots), {*self.include, *shots} - {*self.exclude}
        return replace(self, exclude=tuple(sorted(exclude)), include=tuple(sorted(include)))

    def moving(self, *moves: tuple[int, float, float]) -> "Edits":
        latest = {move[0]: move for move in (*self.moved, *moves)}
        return replace(self, moved=tuple(sorted(latest.values())))

    def masking(self, shot: int, runs: Runs) -> "Edits":
        others = (run for run in self.masked if run[0] != shot)
        return replace(self, masked=tuple(sorted((*others, *runs))))


@dataclass(frozen=True)
class Step:
    """One state of the edits, with the fit that it gave: going back starts from that fit."""

    edits: Edits = Edits()
    fit: Domes | None = None


@dataclass(frozen=True)
class History:
    """The steps so far, and which of them is in force."""

    steps: tuple[Step, ...] = (Step(),)
    place: int = 0

    @property
    def now(self) -> Step:
        return self.steps[self.place]

    def can_go(self, by: int) -> bool:
        return 0 <= self.place + by < len(self.steps)

    def go(self, by: int) -> "History":
        """Undo with -1, redo with 1."""
        return replace(self, place=self.place + by)

    def then(self, edits: Edits) -> "History":
        """A new step, which starts from the present fit and drops what could be redone."""
        return History((*self.steps[: self.place + 1], Step(edits, self.now.fit)), self.place + 1)

    def with_fit(self, fit: Domes) -> "History":
        steps = list(self.steps)
        steps[self.place] = Step(self.now.edits, fit)
        return replace(self, steps=tuple(steps))
