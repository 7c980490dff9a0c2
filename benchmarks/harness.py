"""What a benchmark case is, and how it is timed."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One line of the table. `at_most` is its target in seconds."""

    label: str
    seconds: float
    at_most: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Case:
    """A function of a scratch folder, which returns seconds or gives rows.

    Attributes
    ----------
    at_most
        The target: seconds, or a multiple of the time of the case named by `relative_to`.
    megabytes
        The target for the peak memory of the process and of any that it starts.
    display
        Whether it opens a window.
    """

    run: Callable[[Path], float | Row | Iterable[Row]]
    section: str
    label: str
    at_most: float | None = None
    relative_to: str | None = None
    megabytes: float | None = None
    display: bool = False

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def module(self) -> str:
        return self.run.__module__.rpartition(".")[2]

    def rows(self, folder: Path) -> list[Row]:
        outcome = self.run(folder)
        if isinstance(outcome, float | int):
            return [Row(self.label, outcome, self.at_most)]
        return [outcome] if isinstance(outcome, Row) else list(outcome)


CASES: list[Case] = []


def case(section: str, label: str = "", **targets) -> Callable:
    """Register a function as a case; `targets` are the other fields of `Case`."""

    def register(function: Callable) -> Callable:
        CASES.append(Case(function, section, label, **targets))
        return function

    return register


def measure(call: Callable[[], object], repeats: int = 5, warm_up: bool = True) -> float:
    """The median wall-clock seconds of `call`."""
    if warm_up:
        call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
