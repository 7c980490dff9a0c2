"""`napari-mosaic view`, `report` and `reproduce`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.cli.options import Array, Picture, extras, option, with_recipe
from napari_mosaic.cli.output import announce_compilation, progress_bar, say, say_doubts
from napari_mosaic.experiments.catalogue import EXPERIMENTS
from napari_mosaic.model.errors import refusal


def view(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="INPUT", help="A file or a folder. Default: a sample."),
    ] = None,
    array: Array = None,
    restore: Annotated[bool, option("Restore it on opening.", "--restore")] = False,
    screenshot: Annotated[
        Path | None, option("Save a picture of the window, and close it.", metavar="FILE")
    ] = None,
) -> None:
    """Open an acquisition in napari."""
    from napari_mosaic.io.guard import protect_inputs
    from napari_mosaic.io.raw_frames import protect_frames
    from napari_mosaic.plugin import launch

    if screenshot:
        protect_inputs(screenshot, [source] if source else [])
        protect_frames(screenshot)
        if screenshot.suffix.lower() not in (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"):
            raise refusal(str(screenshot), "a screenshot's name must end in .png, .jpg or .tif")
    if restore:
        announce_compilation()
    launch.view(source, array=array, restore=restore, screenshot=screenshot)
    if screenshot:
        say(f"Saved a screenshot of the window as {screenshot.absolute()}")


@with_recipe
def report(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A file or a folder.")],
    output: Annotated[Path, option("The page to write, OUT.html.", "--output", "-o")],
    recipe: Recipe,
    picture: Picture = False,
) -> None:
    """Write a self-contained HTML report.

    A .mosaic file's saved result is reported as it is, unless an option asks for another;
    the optics, a title, notes and marks do not. Any other input is restored first.
    """
    from napari_mosaic.batch.job import check_outputs, restore_one, write_extras
    from napari_mosaic.batch.summary import Summary
    from napari_mosaic.io.mosaic_file import read_with_compared
    from napari_mosaic.io.reading import is_mosaic, read
    from napari_mosaic.io.report import write_report

    compared = None
    if is_mosaic([source]) and replace(recipe, annotations=(), measure=None) == Recipe():
        (acquisition, result, _), compared = read_with_compared(source)
        acquisition = recipe.load().equip(acquisition)
    else:
        acquisition, result = read(source, **recipe.reading), None
    outputs = replace(recipe, extras=extras(picture=picture)).outputs(output)
    check_outputs(list(outputs.values()), source, acquisition, recipe)
    if result is None:
        announce_compilation()
        with progress_bar("Restoring"):
            acquisition, result = restore_one(acquisition, recipe)
    write_report(output, acquisition, result, compared)
    write_extras(outputs, acquisition, result)
    say_doubts(Summary(acquisition.source, doubts=result.doubts))
    say(f"Wrote {', '.join(map(str, outputs.values()))}")


def reproduce(
    output: Annotated[Path, option("The folder for the figures and tables.", "--output", "-o")],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="The experiments to run. Default: all."),
    ] = None,
    scenes: Annotated[
        Path | None, option("A folder of images. Default: scikit-image's own.", metavar="DIR")
    ] = None,
) -> None:
    from napari_mosaic.experiments.reproduce import reproduce

    announce_compilation()
    with progress_bar("Experiments") as update:
        started = set()

        def progress(name: str, done: int, total: int) -> None:
            update(done, total, name)
            if name not in started:
                started.add(name)
                say(f"{name}: {EXPERIMENTS.get(name, '')}")

        written = reproduce(names or (), scenes, output, progress)
    say(f"Wrote {len(written)} files; start with {written[0]}")


# \b keeps the list from being rewrapped as one paragraph.
reproduce.__doc__ = "Reproduce the two papers' figures and tables.\n\n\b\n" + "\n".join(
    f"{name:{max(map(len, EXPERIMENTS))}}  {title}" for name, title in EXPERIMENTS.items()
)
