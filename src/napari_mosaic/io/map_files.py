"""A result's other images as TIFF files, beside the estimate that `write` gives."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from napari_mosaic.analysis.coverage import beam_image
from napari_mosaic.analysis.units import in_physical_units
from napari_mosaic.io.estimates import write_estimate
from napari_mosaic.io.sources import PathLike
from napari_mosaic.io.writing import check_output
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

MAPS: dict[str, Callable[[Restoration], np.ndarray]] = {
    "unsmoothed": lambda result: result.unsmoothed,
    "uncertainty": lambda result: result.uncertainty,
    "beam": beam_image,
}


def write_map(
    name: str,
    path: Path,
    acquisition: Acquisition,
    result: Restoration,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write one of `MAPS` as float32, with its pixel size.

    The unsmoothed image is there to be measured, so the mask of its lit pixels goes beside it.
    """
    inputs = list(inputs)
    check_output(path, acquisition, inputs)
    image = MAPS[name](result)
    lit = result.lit if name == "unsmoothed" else np.ones(image.shape, bool)
    write_estimate(
        path, [(image, lit)], image.shape, in_physical_units(acquisition, result), inputs
    )
