"""`napari-mosaic restore`: one acquisition, a recording, or a whole campaign."""

import glob
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_mosaic.batch.recipe import EXTRAS, Recipe
from napari_mosaic.cli import options
from napari_mosaic.cli.options import option, with_recipe
from napari_mosaic.cli.output import (
    announce_compilation,
    complain,
    figures,
    mention_mask,
    notify,
    print_table,
    progress_bar,
    say,
    say_doubts,
)
from napari_mosaic.io.names import natural_key, plain_role
from napari_mosaic.io.suffixes import RANGE_ENDING, SUFFIXES, TABLE_SUFFIXES, TIFF_SUFFIXES
from napari_mosaic.model.errors import MosaicError, refusal

if TYPE_CHECKING:
    from napari_mosaic.batch.summary import Summary


@with_recipe
def restore(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT", help="Files, folders of frames, or patterns."),
    ],
    output: Annotated[
        str,
        option(
            "OUT.tif for the image, OUT.png for a picture, OUT.mosaic for everything, OUT.ply "
            "for a sweep's points, OUT.mp4 to play a recording, or a folder for many inputs.",
            "--output",
            "-o",
            metavar="OUT",
        ),
    ],
    recipe: Recipe,
    domes: options.Domes = False,
    uncertainty: options.Uncertainty = False,
    report: options.Report = False,
    unsmoothed: options.Unsmoothed = False,
    beam_image: options.BeamImage = False,
    daylight: options.Daylight = False,
    picture: options.Picture = False,
    cloud: options.Cloud = False,
    recording: Annotated[
        bool, option("The input is a sequence of mosaics: write a movie.", "--recording")
    ] = False,
    shots_per_mosaic: Annotated[
        int | None, option("Cut a long stack into a recording of K shots a mosaic.", metavar="K")
    ] = None,
    fuse: options.Fuse = Recipe.fuse,
    deep: Annotated[
        bool, option("Make one image from all the mosaics of a still scene.", "--deep")
    ] = False,
    series: Annotated[
        bool,
        option(f"Also write a recording's numbers over time, OUT{EXTRAS['series']}.", "--series"),
    ] = False,
    video: Annotated[
        bool, option(f"Also write a recording as an MP4, OUT{EXTRAS['video']}.", "--video")
    ] = False,
    frame_rate: Annotated[
        float | None,
        option("Mosaics a second. Default: by the shot table's times, or else 10.", metavar="HZ"),
    ] = None,
    kind: options.Format = None,
    scheduler: Annotated[
        str | None, option("Run a campaign on this Dask cluster.", metavar="ADDRESS")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Local processes of a campaign. Default: all cores."),
    ] = None,
    redo: Annotated[
        bool, option("Also restore what a campaign has already done.", "--redo")
    ] = False,
) -> None:
    """Restore acquisitions to images.

    Each input is one acquisition. Whatever the files and the options leave open is found from the
    shots. With a folder as the output, the inputs are restored in parallel, and running the same
    command again does only what is missing or has changed.
    """
    recipe = replace(
        recipe,
        recording=recording,
        shots_per_mosaic=shots_per_mosaic,
        fuse=fuse,
        deep=deep,
        frame_rate=frame_rate,
        extras=options.extras(
            series=series,
            video=video,
            domes=domes,
            uncertainty=uncertainty,
            report=report,
            unsmoothed=unsmoothed,
            beam=beam_image,
            daylight=daylight,
            picture=picture,
            cloud=cloud,
        ),
    )
    paths, target = _expand(inputs), Path(output).expanduser()
    to_folder = output.endswith(("/", os.sep)) or target.is_dir() or not target.suffix
    # A stack or a folder that is given with its table is one acquisition.
    tables = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
    if len(paths) == 2 and len(tables) == 1 and not (to_folder or recipe.table):
        paths.remove(tables[0])
        recipe = replace(recipe, table=tables[0].absolute())
    sources = _acquisitions(paths, recipe.array)
    if to_folder:
        summaries = _campaign(
            sources, target, recipe, options.suffix(kind), scheduler, workers, redo
        )
    elif len(sources) > 1:
        raise refusal(
            output,
            f"{len(sources):,} inputs need an output folder, as in -o out/. If they are the "
            "frames or the gates of one acquisition, give their folder as the input",
        )
    elif scheduler or (kind and options.suffix(kind) != target.suffix.lower()):
        raise MosaicError("--scheduler and --format need an output folder, as in -o out/")
    else:
        summaries = [_single(sources[0], target, recipe)]
    if any(summary.error for summary in summaries):
        raise typer.Exit(1)


def _expand(inputs: list[str]) -> list[Path]:
    """Windows' shells leave patterns to the program. A name that exists is never a pattern."""
    paths = []
    for text in inputs:
        path = Path(text).expanduser()
        matches = [] if os.path.lexists(path) else glob.glob(str(path), recursive=True)  # noqa: PTH207
        paths += [Path(match) for match in sorted(matches, key=natural_key)] or [path]
    return list(dict.fromkeys(paths))


def _acquisitions(paths: list[Path], array: str | None) -> list[Path]:
    """Leave out what a pattern such as runs/* brings along with the acquisitions."""
    if len(paths) == 1:
        return paths
    from napari_mosaic.io import sources

    stems = set(map(sources.stem, paths))
    all_headerless = all(map(sources.is_headerless, filter(sources.is_data_file, paths)))

    def accompanies(path: Path) -> bool:
        return path.is_file() and (
            path.suffix.lower() not in SUFFIXES
            or sources.is_table(path)
            or sources.is_hidden(path)
            or plain_role(sources.stem(path)) is not None
            or sources.is_export(path)
            or sources.has_master(path, stems)
            or (sources.is_headerless(path) and array is None and not all_headerless)
        )

    runs = [path for path in paths if not accompanies(path)]
    if not runs:
        return paths
    kept = set(runs)
    names = {(path.parent, sources.stem(path).casefold()) for path in runs}
    for path in paths:
        stem = sources.stem(path).casefold()
        is_used = sources.is_table(path) and (
            (path.parent, stem) in names or stem == sources.FOLDER_TABLE
        )
        if path not in kept and not (is_used or sources.has_master(path, stems)):
            remedy = plain_role(stem) or "table" * sources.is_table(path)
            remedy = remedy or "array" * sources.is_headerless(path)
            reason = f"to use it, add --{remedy}" if remedy else "it holds no shots"
            notify(f"Skipped {path}: {reason}")
    return runs


def _single(source: Path, output: Path, recipe: Recipe) -> "Summary":
    from napari_mosaic.batch.job import restore_file

    with progress_bar("Restoring") as progress:
        summary = restore_file(source, output, recipe, progress, lambda _: announce_compilation())
    say_doubts(summary)
    mosaics = f"{summary.mosaics:,} mosaics, " if recipe.is_recording else ""
    say(f"{source}: {mosaics}{summary.shots:,} shots restored with {summary.method}")
    for line in (*summary.notes, figures(summary)):
        say(f"  {line}")
    say(f"Wrote {', '.join(map(str, recipe.outputs(output, bool(summary.gates)).values()))}")
    mention_mask(output)
    if summary.gates and output.suffix.lower() in TIFF_SUFFIXES:
        say(
            f"Wrote {output.with_name(output.stem + RANGE_ENDING)}: metres, NaN where there is none"
        )
    elif "cloud" in recipe.extras and not summary.gates:
        notify("It has no range gates, and so gives no point cloud.")
    if summary.error:
        complain(summary.error)
    return summary


def _campaign(
    sources: list[Path],
    folder: Path,
    recipe: Recipe,
    suffix: str,
    scheduler: str | None,
    workers: int | None,
    redo: bool,
) -> "list[Summary]":
    from napari_mosaic.batch.campaign import run_campaign
    from napari_mosaic.batch.ledger import Ledger

    if scheduler is None:
        announce_compilation()
    with progress_bar("Restoring") as update:
        update(0, len(sources))

        def progress(summary: "Summary", done: int, total: int) -> None:
            update(done, total)
            if summary.error:
                complain(summary.error, about=Path(summary.source))

        summaries = run_campaign(
            sources,
            folder,
            recipe,
            suffix=suffix,
            scheduler=scheduler,
            workers=workers,
            redo=redo,
            progress=progress,
        )
    for summary in summaries:
        say_doubts(summary, about=_shown(summary.source))
        if summary.kept:
            notify(summary.kept)
    header = ("Input", "Status", "Doubts", "Output", "Shots", "Flagged", "σ", "χ²", "Seconds")
    print_table(header, map(_row, summaries))
    counts = Counter(summary.status for summary in summaries)
    totals = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    if doubtful := sum(bool(summary.doubts) for summary in summaries):
        totals += f"; {doubtful:,} with doubts"
    say(f"{totals}. The details are in {Ledger(folder).summary_path()}")
    return summaries


def _shown(source: str) -> str:
    path = Path(source)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _row(summary: "Summary") -> list[str]:
    doubts = str(len(summary.doubts) or "")
    row = [_shown(summary.source), summary.status, doubts, Path(summary.output).name]
    if summary.output:
        row += [f"{summary.shots:,}", f"{summary.flagged:,}", f"{summary.sigma:.3g}"]
        row += [f"{summary.chi2:.2f}", f"{summary.seconds:.2f}"]
    return row
