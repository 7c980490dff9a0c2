"""`napari-mosaic watch`."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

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
)
from napari_mosaic.model.errors import MosaicError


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
    domes: options.Domes = False,
    uncertainty: options.Uncertainty = False,
    report: options.Report = False,
    kind: options.Format = None,
) -> None:
    """Restore mosaics as a camera writes them to a folder.

    Files that are already there come first, and none is used before it is complete. The mosaics
    share one calibration. Ctrl+C stops the watch.
    """
    from napari_mosaic.batch import watch as watching
    from napari_mosaic.batch.job import write_outputs
    from napari_mosaic.batch.ledger import Ledger
    from napari_mosaic.batch.summary import summarise

    if recipe.best_beta:
        raise MosaicError("The best β is searched for one simulated mosaic, not in a watch")
    if kind == "mosaic" and output.resolve() == folder.resolve():
        raise MosaicError(
            "The watch would read its own .mosaic files: choose another output folder"
        )
    recipe = replace(
        recipe, extras=options.extras(domes=domes, uncertainty=uncertainty, report=report)
    )
    suffix, instrument = options.suffix(kind), recipe.load()
    mosaics = watching.watch(
        folder.resolve(),
        recipe.settings,
        instrument.calibration,
        shots_per_mosaic=shots_per_mosaic,
        array=recipe.array,
        idle=idle,
        equip=instrument.equip,
    )
    ledger = Ledger(output)
    announce_compilation()
    notify(f"Watching {folder}. Ctrl+C stops.")
    restored: set[str] = set()
    failed: set[str] = set()
    with suppress(KeyboardInterrupt), closing(mosaics):
        for mosaic in mosaics:
            source = Path(mosaic.source)
            if mosaic.acquisition is None or mosaic.result is None:
                failed.add(mosaic.source)
                complain(mosaic.error, about=source)
                continue
            target = output / (ledger.names([source])[0] + suffix)
            write_outputs(recipe.outputs(target), mosaic.acquisition, mosaic.result)
            summary = summarise(mosaic.acquisition, mosaic.result)
            say(f"{source.name} -> {target}: {figures(summary)}")
            if not restored:
                for note in summary.notes:
                    say(f"  {note}")
                mention_mask(target)
            restored.add(mosaic.source)
            failed.discard(mosaic.source)
    say(f"{len(restored):,} restored, {len(failed):,} failed")
    if failed:
        raise typer.Exit(1)
