"""`napari-mosaic watch`."""

import re
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.cli import options
from napari_mosaic.cli.options import option, with_recipe
from napari_mosaic.cli.output import (
    announce_compilation,
    complain,
    figures,
    mention_mask,
    notify,
    say,
    say_doubts,
)

if TYPE_CHECKING:
    from napari_mosaic.batch.summary import Summary


@with_recipe
def watch(
    folder: Annotated[Path, typer.Argument(help="The folder that the camera writes to.")],
    output: Annotated[Path, option("The folder for the images.", "--output", "-o", metavar="DIR")],
    recipe: Recipe,
    shots_per_mosaic: Annotated[
        int | None,
        option("Each file is one frame, and K make a mosaic. Default: a file each.", metavar="K"),
    ] = None,
    idle: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Stop once nothing has changed for this long."),
    ] = None,
    fuse: options.Fuse = Recipe.fuse,
    domes: options.Domes = False,
    uncertainty: options.Uncertainty = False,
    report: options.Report = False,
    unsmoothed: options.Unsmoothed = False,
    picture: options.Picture = False,
    kind: options.Format = None,
) -> None:
    """Restore mosaics as a camera writes them to a folder.

    Files that are already there come first, and none is used before it is complete. The mosaics
    share one calibration. Ctrl+C stops the watch, and the same command takes it up again.
    """
    from napari_mosaic.batch.live import LiveRun

    extras = options.extras(
        domes=domes, uncertainty=uncertainty, report=report, unsmoothed=unsmoothed, picture=picture
    )
    recipe = replace(recipe, extras=extras, shots_per_mosaic=shots_per_mosaic, fuse=fuse)
    counts, failed, noted = Counter[str](), set[str](), set[str]()

    def show(summary: "Summary") -> None:
        source, target = Path(summary.source), output / Path(summary.output).name
        if summary.error:
            failed.add(summary.source)
            complain(summary.error, about=source)
            return
        failed.discard(summary.source)
        counts[summary.status] += 1
        if summary.status != "restored":
            return
        say_doubts(summary, about=source.name)
        say(f"{source.name} -> {target}: {figures(summary)}")
        # Most notes are the same for every mosaic, but for their numbers.
        for note in filter(None, (summary.kept, *summary.notes)):
            if (gist := re.sub(r"[\d.,]+", "", note)) not in noted or note == summary.kept:
                noted.add(gist)
                say(f"  {note}")
        if counts["restored"] == 1:
            mention_mask(target)

    live = LiveRun(folder, output, recipe, options.suffix(kind), idle, show, notify)
    announce_compilation()
    notify(f"Watching {folder}. Ctrl+C stops.")
    with suppress(KeyboardInterrupt):
        live.run(threading.Event())
    earlier = f", {counts['up to date']:,} up to date" if counts["up to date"] else ""
    say(f"{counts['restored']:,} restored{earlier}, {len(failed):,} failed")
    if failed:
        raise typer.Exit(1)
