"""What the commands print. File names and other users' text are never read as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_mosaic.batch.summary import Summary


def printable(text: object) -> str:
    """Text on one line, with anything that a terminal would act on spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def say(text: str) -> None:
    print(printable(text), flush=True)


def notify(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def complain(text: str, about: Path | None = None) -> None:
    notify(f"Error: {text}" if about is None or about.name in text else f"Error: {about}: {text}")


def figures(summary: "Summary") -> str:
    smoothing = "" if summary.method == "learned" else f", smoothing {summary.smoothing:.2f}"
    return (
        f"noise σ = {summary.sigma:.4g}{smoothing}, median χ² = {summary.chi2:.2f}, "
        f"{summary.flagged:,} of {summary.shots:,} shots flagged"
    )


def say_doubts(summary: "Summary", about: str = "") -> None:
    for doubt in summary.doubts:
        say(f"Doubt about {about}: {doubt}" if about else f"Doubt: {doubt}")


def mention_mask(output: Path) -> None:
    from napari_mosaic.io.estimates import mask_path
    from napari_mosaic.io.suffixes import TIFF_SUFFIXES

    if output.suffix.lower() in TIFF_SUFFIXES and mask_path(output).exists():
        say(f"Wrote {mask_path(output)}: 1 where the image is measured, 0 where it is filled in")


def announce_compilation() -> None:
    from napari_mosaic.pipeline import is_compiled

    if not is_compiled():
        notify("First run: compiling the solver for this computer. This happens only once.")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Give `update(done, total, label=None)`, which draws a bar where stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn("{task.completed}/{task.total}"),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(printable(label), total=None)

        def update(done: int, total: int, label: str = label) -> None:
            bar.update(task, completed=done, total=total, description=printable(label))

        yield update


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    # A log file has no width to wrap at.
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)
