"""A recording restored to a TIFF movie, frame by frame, in bounded memory."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_mosaic.analysis.units import in_physical_units
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.stream import restore_recording
from napari_mosaic.batch.summary import Summary, combine, summarise
from napari_mosaic.io.estimates import write_estimate
from napari_mosaic.io.exports import dome_columns, write_csv, write_movie
from napari_mosaic.io.guard import unnamed
from napari_mosaic.io.recording import Recording
from napari_mosaic.model.errors import MosaicError


def restore_to_movie(
    recording: Recording,
    outputs: dict[str, Path],
    recipe: Recipe,
    progress: Callable[[int, int], None] | None = None,
) -> Summary:
    """Write the movie, and the dome table and the movie of the uncertainty if they are asked for.

    A mosaic that fails is a frame of NaN. If they all fail, nothing is written.
    """
    instrument = recipe.load()
    first, count = instrument.equip(recording.first), len(recording)
    scaled = in_physical_units(first, None)
    summaries: dict[int, Summary] = {}
    tables: list[dict[str, np.ndarray]] = []
    errors: dict[int, str] = {}
    mosaics = restore_recording(
        recording, recipe.settings, instrument.calibration, equip=instrument.equip
    )

    def frames() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for mosaic in mosaics:
            frame, result = mosaic.frame(first.shape), mosaic.result
            if mosaic.acquisition is None or result is None:
                errors[mosaic.index] = mosaic.error
                if len(errors) == count:
                    raise MosaicError(errors[0])
            else:
                summaries[mosaic.index] = summarise(mosaic.acquisition, result)
                if "domes" in outputs:
                    place = np.full(len(first), mosaic.index)
                    tables.append({"mosaic": place, **dome_columns(mosaic.acquisition, result)})
            if "uncertainty" in outputs:
                np.save(spool, frame if result is None else result.uncertainty)
            if progress:
                progress(mosaic.index + 1, count)
            yield frame, np.zeros(first.shape, bool) if result is None else result.lit

    # One movie streams at a time, so the second waits on the same disk.
    with closing(mosaics), tempfile.TemporaryFile(dir=outputs["image"].parent) as spool:
        write_estimate(outputs["image"], frames(), (count, *first.shape), scaled)
        if "uncertainty" in outputs:
            spool.seek(0)
            spooled = (np.load(spool) for _ in range(count))
            with unnamed(outputs["uncertainty"]):
                write_movie(outputs["uncertainty"], spooled, count, first.shape, scaled)
    if "domes" in outputs:
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        with unnamed(outputs["domes"]):
            write_csv(outputs["domes"], columns)
    summary = combine(summaries)
    if not errors:
        return summary
    index, cause = next(iter(errors.items()))
    more = f", and so are {len(errors) - 1:,} later ones" if len(errors) > 1 else ""
    return replace(summary, status="partial", error=f"Mosaic {index} is blank (NaN){more}. {cause}")
