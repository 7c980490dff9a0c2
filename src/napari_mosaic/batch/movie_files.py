"""A movie's files: the float TIFF, the MP4, the uncertainty and the numbers over time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_mosaic.analysis.colors import SATURATED_COLOR, UNLIT_COLOR
from napari_mosaic.analysis.units import in_physical_units, pixel_sizes
from napari_mosaic.batch.movie import Frame, Movie
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.stream import restore_recording
from napari_mosaic.batch.summary import Summary
from napari_mosaic.io.estimates import write_estimate
from napari_mosaic.io.exports import dome_columns, write_csv, write_movie
from napari_mosaic.io.guard import protect_inputs, unnamed
from napari_mosaic.io.recording import Recording
from napari_mosaic.io.suffixes import TIFF_SUFFIXES, VIDEO_SUFFIX
from napari_mosaic.model.errors import MosaicError, refusal

if TYPE_CHECKING:
    from napari_mosaic.io.report_pictures import Scale

Progress = Callable[[int, int], None]


def restore_to_movie(
    recording: Recording, outputs: dict[str, Path], recipe: Recipe, progress: Progress | None = None
) -> Summary:
    """Write the movie, and whichever other `outputs` are asked for.

    A mosaic that fails is a frame of NaN. If they all fail, nothing is written.
    """
    instrument = recipe.load()
    # What does not suit the recording is refused once, and not for each mosaic.
    instrument.equip(recording.first)
    wanted = {"uncertainty": "uncertainty" in outputs, "drift": "series" in outputs}
    movie, tables = Movie(outputs["image"].parent, **wanted), []
    mosaics = restore_recording(
        recording, recipe.settings, instrument.calibration, equip=instrument.equip, fuse=recipe.fuse
    )
    with closing(mosaics), closing(movie):
        for mosaic in mosaics:
            movie.put(mosaic)
            if "domes" in outputs and mosaic.acquisition is not None and mosaic.result:
                place = np.full(len(mosaic.acquisition), mosaic.index)
                tables.append({"mosaic": place, **dome_columns(mosaic.acquisition, mosaic.result)})
            if progress:
                progress(len(movie), len(recording))
        if movie.first is None:
            raise MosaicError(movie.errors[0])
        scaled = in_physical_units(movie.first, movie.first_result)
        export_movie(outputs["image"], movie, recipe.frame_rate)
        for name, path in list(outputs.items())[1:]:
            with unnamed(path):
                if name == "domes":
                    write_csv(path, {key: np.hstack([t[key] for t in tables]) for key in tables[0]})
                elif name == "uncertainty":
                    errors = (np.asarray(frame.uncertainty) for frame in _frames(movie, len(movie)))
                    write_movie(path, errors, len(movie), scaled.shape, scaled)
                elif name == "series":
                    export_series(path, movie, recipe.frame_rate)
                else:
                    export_movie(path, movie, recipe.frame_rate)
    return movie.summary()


def export_movie(
    path: Path,
    movie: Movie,
    frame_rate: float | None = None,
    scale: "Scale | None" = None,
    inputs: Iterable[Path] = (),
    progress: Progress | None = None,
) -> int:
    """Write the frames so far as a float TIFF or, in the grey or colour `scale`, as an MP4.

    Return their number. `inputs` are further files that must not be replaced.
    """
    assert movie.first
    count, suffix, inputs = len(movie), path.suffix.lower(), [*inputs, *movie.inputs.copy()]
    frames = _frames(movie, count, progress)
    if suffix in TIFF_SUFFIXES:
        pairs = ((frame.image, frame.lit) for frame in frames)
        scaled = in_physical_units(movie.first, movie.first_result)
        write_estimate(path, pairs, (count, *scaled.shape), scaled, inputs)
        return count
    if suffix != VIDEO_SUFFIX:
        raise refusal(str(path), "a movie is a .tif file, to measure on, or an .mp4 file, to play")
    from napari_mosaic.io.report_pictures import Scale
    from napari_mosaic.io.video import Still, write_video

    protect_inputs(path, inputs)
    times = movie.times(frame_rate)
    stills = (
        Still(frame.image, _marked(frame), times[index], _warning(movie, index, frame))
        for index, frame in enumerate(frames)
    )
    scale, size = (
        scale or Scale("gray", *movie.limits),
        pixel_sizes(movie.first, movie.first_result)[-1],
    )
    write_video(path, stills, movie.first.shape, scale, size, movie.frame_rate(frame_rate))
    return count


def export_series(
    path: Path, movie: Movie, frame_rate: float | None = None, inputs: Iterable[Path] = ()
) -> None:
    """Write a CSV table with a row for each mosaic."""
    if path.suffix.lower() != ".csv":
        raise refusal(str(path), "the numbers over time are a .csv file")
    protect_inputs(path, [*inputs, *movie.inputs.copy()])
    write_csv(path, movie.series(frame_rate))


def _frames(movie: Movie, count: int, progress: Progress | None = None) -> Iterator[Frame]:
    for index in range(count):
        if progress:
            progress(index, count)
        yield movie.frame(index)


def _marked(frame: Frame) -> dict[str, np.ndarray]:
    masks = {UNLIT_COLOR: ~frame.lit, SATURATED_COLOR: frame.saturated}
    return {color: mask for color, mask in masks.items() if mask is not None and mask.any()}


def _warning(movie: Movie, index: int, frame: Frame) -> str:
    if (summary := movie.summaries.get(index)) is None:
        return "This mosaic could not be restored."
    keys = {UNLIT_COLOR: "Purple: no data.", SATURATED_COLOR: "Red: saturated."}
    return " ".join(["May mislead."] * bool(summary.doubts) + [keys[key] for key in _marked(frame)])
