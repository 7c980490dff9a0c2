"""Many inputs restored into one folder, in parallel, and only as far as they need to be."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

from napari_mosaic.batch.failures import describe
from napari_mosaic.batch.job import check_format, files_in, restore_file
from napari_mosaic.batch.ledger import Ledger, Stamp, stamps
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.summary import Summary
from napari_mosaic.io import sources
from napari_mosaic.io.estimates import mask_path
from napari_mosaic.io.exports import write_csv
from napari_mosaic.io.guard import protect_inputs
from napari_mosaic.io.reading import input_files
from napari_mosaic.model.errors import MosaicError, refusal

SUMMARY_NAME = "summary.csv"

_Outcome = tuple[Summary, list[Path]]


def run_campaign(
    inputs: Sequence[str | Path],
    folder: str | Path,
    recipe: Recipe | None = None,
    *,
    suffix: str = ".tif",
    scheduler: str | None = None,
    workers: int | None = None,
    redo: bool = False,
    progress: Callable[[Summary, int, int], None] | None = None,
) -> list[Summary]:
    """Restore each input into `folder`, and write `summary.csv` there. A failure stops no other.

    Parameters
    ----------
    scheduler
        The address of a Dask scheduler whose workers see the same files under the same paths.
        Without one, `workers` processes are started here: by default, one for each core.
    redo
        Also restore the inputs that an earlier run has done, although they, the recipe and
        their outputs are unchanged.
    progress
        Called with (summary, inputs done, inputs in all) as each input ends.
    """
    recipe, folder = recipe or Recipe(), Path(folder).resolve()
    check_format(folder / f"name{suffix}", recipe)
    recipe.load()  # A bad dark frame is refused once, not for every input.
    ledger = Ledger(folder)
    # A link is named after itself, not after what it leads to.
    paths = dict.fromkeys(_placed(Path(path)) for path in inputs)
    runs = [path for path in paths if path != folder and not ledger.owns(path)]
    if not runs:
        raise refusal(str(folder), "there is nothing to restore but this output folder's own files")
    protect_inputs(folder / SUMMARY_NAME, runs)
    outputs = [folder / (name + suffix) for name in ledger.names(runs)]
    keys = list(_keys(runs, recipe, suffix))
    summaries: dict[int, Summary] = {}

    def note(index: int, summary: Summary) -> None:
        summaries[index] = summary
        if progress:
            progress(summary, len(summaries), len(runs))

    for index, run in enumerate(runs):
        if not redo and (earlier := ledger.recall(run, keys[index])):
            known = {field.name: earlier.get(field.name) for field in fields(Summary)}
            note(index, replace(Summary(**known), status="up to date"))  # type: ignore[arg-type]
    todo = [index for index in range(len(runs)) if index not in summaries]
    calls = [(runs[index], outputs[index], recipe) for index in todo]
    try:
        for place, outcome in _execute(calls, scheduler, workers):
            index = todo[place]
            summary, read = (
                _failure(runs[index], outcome) if isinstance(outcome, Exception) else outcome
            )
            if summary.status == "restored":
                written = [*recipe.outputs(outputs[index]).values(), mask_path(outputs[index])]
                files = stamps([*read, *written])
                ledger.record(runs[index], keys[index], files, asdict(summary))
            note(index, summary)
    finally:
        ordered = [summaries[index] for index in sorted(summaries)]
        if ordered:
            _write_summary(folder / SUMMARY_NAME, ordered)
    return ordered


def _placed(path: Path) -> Path:
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name


def _execute(
    calls: list[tuple[Path, Path, Recipe]], scheduler: str | None, workers: int | None
) -> Iterator[tuple[int, _Outcome | Exception]]:
    if not calls or (len(calls) == 1 and scheduler is None):
        yield from enumerate(_attempt(*call) for call in calls)
        return
    from napari_mosaic.batch.cluster import connect, run_all

    with connect(scheduler, workers, len(calls)) as client:
        yield from run_all(client, _attempt, calls)


def _attempt(source: Path, output: Path, recipe: Recipe) -> _Outcome:
    """Restore one input; give its summary and the files that were read."""
    read: list[Path] = []
    try:
        summary = restore_file(
            source, output, recipe, on_start=lambda a: read.extend(input_files(a))
        )
    except Exception as error:
        return _failure(source, error)
    return summary, read


def _failure(source: Path, error: Exception) -> _Outcome:
    return Summary(str(source), error=describe(error)), []


def _keys(runs: list[Path], recipe: Recipe, suffix: str) -> Iterator[str]:
    """A digest of all that decides each input's outputs, taken before anything is read."""
    common = (version("napari-mosaic"), recipe, suffix, stamps(files_in(recipe.files)))

    @cache
    def tables(folder: Path) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for path in filter(sources.is_table, sources.entries(folder)):
            by_stem[path.stem.casefold()].append(path)
        return by_stem

    for run in runs:
        files: dict[str, Stamp] = {}
        try:
            # A table that has appeared since changes the result too.
            stems = (sources.stem(run), run.stem, sources.FOLDER_TABLE)
            beside = [path for stem in stems for path in tables(run.parent)[stem.casefold()]]
            files = stamps([*files_in([run]), *beside])
        except MosaicError:
            pass  # Reading it will fail, and say why.
        yield hashlib.sha256(ascii((common, files)).encode()).hexdigest()


def _write_summary(path: Path, summaries: list[Summary]) -> None:
    rows = [asdict(summary) | {"notes": " ".join(summary.notes)} for summary in summaries]
    write_csv(path, {name: [row[name] for row in rows] for name in rows[0]})
