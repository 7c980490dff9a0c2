"""One input restored to its files. The command line and a campaign's workers both run this."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from napari_mosaic.batch.ledger import key_of, stamps
from napari_mosaic.batch.recipe import EXTRAS, Recipe
from napari_mosaic.batch.summary import Summary, summarise
from napari_mosaic.io.atomic import check_writable
from napari_mosaic.io.estimates import check_estimate
from napari_mosaic.io.guard import check_unnamed, protect_inputs, unnamed
from napari_mosaic.io.map_files import MAPS, write_map
from napari_mosaic.io.raw_frames import protect_frames
from napari_mosaic.io.reading import input_files, read
from napari_mosaic.io.recording import read_recording
from napari_mosaic.io.sources import entries
from napari_mosaic.io.suffixes import (
    CLOUD_SUFFIX,
    MOSAIC_SUFFIX,
    PICTURE_SUFFIX,
    TIFF_SUFFIXES,
    VIDEO_SUFFIX,
)
from napari_mosaic.io.writing import check_output, write
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError, refusal
from napari_mosaic.model.limits import check_restorable
from napari_mosaic.pipeline import restore
from napari_mosaic.restoration import Restoration

_ONLY_OF_MOVIES = {"series", "video"}
_OF_MOVIES = {"domes", "uncertainty", *_ONLY_OF_MOVIES}
_OF_ONE_MOSAIC = {"domes", "report", "beam", "daylight"}


def restore_file(
    source: Path,
    output: Path,
    recipe: Recipe,
    progress: Callable[[int, int], None] | None = None,
    on_start: Callable[[Acquisition], None] | None = None,
) -> Summary:
    """Restore a file or a folder to `output`, a .tif, .mosaic, .png or .mp4, with its extras.

    `on_start` is called once the input and the outputs have passed their checks, and
    `progress(done, total)` after each mosaic of a recording.
    """
    started = time.perf_counter()
    check_format(output, recipe)
    recording = None
    if recipe.is_recording:
        recording = read_recording(source, recipe.shots_per_mosaic, **recipe.reading)
    acquisition = read(source, **recipe.reading) if recording is None else recording.first
    outputs = recipe.outputs(output, gated := recording is None and is_sweep(acquisition, recipe))
    if output.suffix.lower() == CLOUD_SUFFIX and not gated:
        raise acquisition.refusal("it has no range gates, and so gives no point cloud")
    check_outputs(list(outputs.values()), source, acquisition, recipe)
    check_restorable(
        len(acquisition), acquisition.shape, acquisition.source, acquisition.frame_shape
    )
    if on_start:
        on_start(acquisition)
    if recording is None:
        acquisition, result = restore_one(acquisition, recipe)
        write_outputs(outputs, acquisition, result)
        summary = summarise(acquisition, result)
    elif recipe.deep:
        from napari_mosaic.batch.deep import restore_deep

        bench = recipe.load()
        deep = restore_deep(
            recording, recipe.settings, bench.calibration, equip=bench.equip, progress=progress
        )
        assert deep.acquisition is not None and deep.result
        write_outputs(outputs, deep.acquisition, deep.result)
        totals: dict = {"mosaics": len(recording), "shots": len(recording) * len(acquisition)}
        summary = replace(summarise(deep.acquisition, deep.result), **totals)
    else:
        from napari_mosaic.batch.movie_files import restore_to_movie

        summary = restore_to_movie(recording, outputs, recipe, progress)
    seconds = time.perf_counter() - started
    return replace(summary, source=str(source), output=str(output), seconds=seconds)


def is_sweep(acquisition: Acquisition, recipe: Recipe) -> bool:
    """Whether the files or the recipe give it several gates."""
    return bool(
        acquisition.gates
        or acquisition.lacks_delays
        or {"step", "count"} & dict(recipe.gates).keys()
    )


def restore_one(acquisition: Acquisition, recipe: Recipe) -> tuple[Acquisition, Restoration]:
    """The acquisition with what the recipe adds to it, and its result."""
    instrument = recipe.load()
    acquisition = instrument.equip(acquisition)
    result = restore(acquisition, settings=recipe.settings, calibration=instrument.calibration)
    if recipe.best_beta:
        from napari_mosaic.tuning import best_beta

        result = best_beta(acquisition, recipe.settings, pilot=result)
    return acquisition, result


def write_outputs(outputs: dict[str, Path], acquisition: Acquisition, result: Restoration) -> None:
    write(outputs["image"], acquisition, result)
    write_extras(outputs, acquisition, result)


def write_extras(outputs: dict[str, Path], acquisition: Acquisition, result: Restoration) -> None:
    for name in [name for name in outputs if name in EXTRAS]:
        with unnamed(path := outputs[name]):
            if name in MAPS:
                write_map(name, path, acquisition, result)
            elif name == "report":
                from napari_mosaic.io.report import write_report

                write_report(path, acquisition, result)
            elif name == "measurements":
                from napari_mosaic.io.measurement_table import write_measurements

                write_measurements(path, acquisition, result)
            else:
                write(path, acquisition, result)


def recipe_key(recipe: Recipe, suffix: str) -> str:
    """A digest of all that decides the outputs, apart from the input."""
    method, files = recipe.settings.method_name, stamps(files_in(recipe.files))
    return key_of(version("napari-mosaic"), recipe, method, suffix, files)


def check_format(output: Path, recipe: Recipe) -> None:
    suffix, extras = output.suffix.lower(), recipe.outputs(output).keys() - {"image"}
    if recipe.is_recording and recipe.best_beta:
        raise MosaicError("The best β is searched for one simulated mosaic, not for a recording")
    if recipe.is_recording and (recipe.gates or "cloud" in recipe.extras):
        raise MosaicError("A recording has no range gates: restore a sweep without --recording")
    if recipe.makes_movie:
        if suffix not in (*TIFF_SUFFIXES, VIDEO_SUFFIX) or extras - _OF_MOVIES:
            raise MosaicError(
                "A recording makes a .tif movie or an .mp4: .mosaic files and reports hold one "
                "mosaic, and so do all extras but the dome table, the uncertainty and the series"
            )
    elif suffix == VIDEO_SUFFIX or extras & _ONLY_OF_MOVIES or recipe.frame_rate:
        remedy = "a deep image is none" if recipe.deep else "add --recording"
        raise MosaicError(f"An MP4, a series and a frame rate belong to a movie: {remedy}")
    elif suffix not in (*TIFF_SUFFIXES, MOSAIC_SUFFIX, PICTURE_SUFFIX, CLOUD_SUFFIX):
        hint = "; --domes writes the dome table beside it" if suffix == ".csv" else ""
        raise refusal(
            str(output), f"the output must be a .tif, a .mosaic or a .png file, or .ply{hint}"
        )
    elif recipe.deep and (suffix == MOSAIC_SUFFIX or extras & _OF_ONE_MOSAIC):
        raise MosaicError(
            "A deep image is a .tif or a .png file: .mosaic files, reports, dome tables, the beam "
            "and the daylight are those of one mosaic"
        )


def check_outputs(
    outputs: Sequence[Path], source: Path, acquisition: Acquisition, recipe: Recipe
) -> None:
    """Refuse, before any work, what cannot or must not be written. The user named the first."""
    inputs = [source, *input_files(acquisition), *files_in(recipe.files)]
    named, *beside = outputs
    for output in outputs:
        protect_inputs(output, inputs)
        check_writable(output)
    if named.suffix.lower() in TIFF_SUFFIXES:
        check_estimate(named, inputs, is_sweep(acquisition, recipe))
    elif named.suffix.lower() == MOSAIC_SUFFIX:
        check_output(named, acquisition)
    else:
        protect_frames(named)
    for output in beside:
        check_unnamed(output)


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The paths, with each folder replaced by what it and its own folders hold."""
    for _ in range(2):
        paths = [file for path in paths for file in (entries(path) if path.is_dir() else [path])]
    return list(paths)
