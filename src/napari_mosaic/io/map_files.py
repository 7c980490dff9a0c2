"""A result's other images as TIFF files, beside the estimate that `write` gives."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from napari_mosaic.analysis.coverage import beam_image
from napari_mosaic.analysis.units import in_physical_units
from napari_mosaic.io.errors import file_error
from napari_mosaic.io.exports import write_image
from napari_mosaic.io.guard import protect_inputs
from napari_mosaic.io.raw_frames import protect_frames
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.sources import PathLike
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration


def _daylight(result: Restoration) -> np.ndarray:
    return np.zeros_like(result.image) if result.daylight is None else result.daylight


MAPS: dict[str, Callable[[Restoration], np.ndarray | None]] = {
    # Other programs measure on this one, so it holds nothing that is only filled in.
    "unsmoothed": lambda result: np.where(result.lit, result.unsmoothed, np.nan),
    "uncertainty": lambda result: result.uncertainty,
    "beam": beam_image,
    "daylight": _daylight,
    "range": lambda result: result.range,
    "range_uncertainty": lambda result: result.range_uncertainty,
}


def write_map(
    name: str,
    path: Path,
    acquisition: Acquisition,
    result: Restoration,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write one of `MAPS` as float32, with its pixel size."""
    protect_inputs(path, [*inputs, *input_files(acquisition)])
    protect_frames(path)
    if (image := MAPS[name](result)) is None:
        raise file_error(path, "a range image needs a restored sweep of range gates")
    write_image(path, image, in_physical_units(acquisition, result))
