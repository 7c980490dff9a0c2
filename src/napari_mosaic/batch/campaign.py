"""Many inputs restored into one folder, in parallel, and only as far as they need to be."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from napari_mosaic.batch.failures import describe
from napari_mosaic.batch.job import check_format, files_in, recipe_key, restore_file
from napari_mosaic.batch.ledger import SUMMARY_NAME, Ledger, Stamp, frames_key, key_of, stamps
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.summary import Summary
from napari_mosaic.io import sources
from napari_mosaic.io.exports import write_csv
from napari_mosaic.io.reading import input_files
from napari_mosaic.model.errors import MosaicError, refusal

_Outcome = tuple[Summary, dict[str, Stamp]]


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
    inputs
        Files and folders, each one acquisition.
    folder
        Nothing in it is replaced but an earlier result of the same frames, as it was written.
    recipe
        How to restore, and what to write beside each image.
    suffix
        ".tif" or ".mosaic".
    scheduler
        The address of a Dask scheduler whose workers see the same files under the same paths.
    workers
        Without a scheduler, how many processes to start here: by default, one for each core.
    redo
        Also restore the inputs that an earlier run has done, although they, the recipe and
        their outputs are unchanged.
    progress
        Called with (summary, inputs done, inputs in all) as each input ends.

    Returns
    -------
    list of Summary
        One for each input, in order.

    Examples
    --------
    >>> [summary.status for summary in run_campaign(["missing.tif"], "out")]
    ['failed']
    """
    if suffix not in (".tif", ".mosaic"):
        raise MosaicError(f"A campaign writes .tif or .mosaic files, not {suffix!r}")
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise MosaicError(f"workers must be a whole number from 1, not {workers!r}")
    recipe, folder = recipe or Recipe(), Path(folder).expanduser().resolve()
    check_format(folder / f"name{suffix}", recipe)
    recipe.load()  # A bad dark frame is refused once, not for every input.
    # A link is named after itself, not after what it leads to.
    paths = dict.fromkeys(map(_placed, sources.as_paths(inputs)))
    ledger = Ledger(folder, files_in(recipe.files))
    runs = [path for path in paths if path != folder and not ledger.owns(path)]
    if not runs:
        raise refusal(str(folder), "there is nothing to restore but this output folder's own files")
    ledger.names(runs)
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
    with ledger.staging() as staging:
        calls = [(runs[index], staging / f"result{suffix}", recipe) for index in todo]
        try:
            for place, outcome in _execute(calls, scheduler, workers):
                index = todo[place]
                note(index, _publish(ledger, runs[index], keys[index], outcome))
        finally:
            ordered = [summaries[index] for index in sorted(summaries)]
            if ordered:
                _write_summary(staging / SUMMARY_NAME, ordered)
                ledger.publish_summary(staging / SUMMARY_NAME)
    return ordered


def _publish(ledger: Ledger, run: Path, key: str, outcome: _Outcome | Exception) -> Summary:
    summary, read = _failure(run, outcome) if isinstance(outcome, Exception) else outcome
    if summary.status == "failed":
        return summary
    try:
        output, notes = ledger.publish(run, Path(summary.output), frames_key(read))
        summary = replace(summary, output=str(output))
        if summary.status == "restored":
            ledger.record(run, key, read, asdict(summary))
    except OSError as error:
        return _failure(run, error)[0]
    return replace(summary, kept=" ".join(notes))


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


def _attempt(source: Path, staged: Path, recipe: Recipe) -> _Outcome:
    """Restore one input; give its summary, and the files that were read as they were then."""
    read: dict[str, Stamp] = {}
    try:
        # A folder for each attempt: a worker that died may have left part of its files.
        output = staged.parent / secrets.token_hex(8) / staged.name
        output.parent.mkdir()
        summary = restore_file(
            source, output, recipe, on_start=lambda a: read.update(stamps(input_files(a)))
        )
    except Exception as error:
        return _failure(source, error)
    return summary, read


def _failure(source: Path, error: Exception) -> _Outcome:
    return Summary(str(source), error=describe(error)), {}


def _keys(runs: list[Path], recipe: Recipe, suffix: str) -> Iterator[str]:
    """A digest of all that decides each input's outputs, taken before anything is read."""
    common = recipe_key(recipe, suffix)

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
        yield key_of(common, files)


def _write_summary(path: Path, summaries: list[Summary]) -> None:
    rows: list[dict[str, Any]] = [
        asdict(summary) | {"doubts": " ".join(summary.doubts), "notes": " ".join(summary.notes)}
        for summary in summaries
    ]
    for row in rows:
        sweep = {"gates": row.pop("gates"), "median range (m)": row.pop("median_range")}
        row.update((sweep if sweep["gates"] else {}) | row.pop("measurements"))
    names = dict.fromkeys(name for row in rows for name in row)
    write_csv(path, {name: [row.get(name) for row in rows] for name in names})
