"""A restored image or movie as a TIFF, with the mask of its lit pixels beside it."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from napari_mosaic.io.atomic import atomic_write, check_writable
from napari_mosaic.io.exports import write_images
from napari_mosaic.io.guard import check_unnamed, protect_inputs, unnamed
from napari_mosaic.io.raw_frames import protect_frames
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.sources import PathLike
from napari_mosaic.io.suffixes import LIT_ENDING, RANGE_ENDING
from napari_mosaic.model.acquisition import Acquisition


def mask_path(path: Path) -> Path:
    return path.with_name(path.stem + LIT_ENDING)


def range_path(path: Path) -> Path:
    return path.with_name(path.stem + RANGE_ENDING)


def check_estimate(path: Path, inputs: Iterable[PathLike], gated: bool = False) -> None:
    """Refuse an image, or its mask or range, that would replace what has to be kept."""
    inputs, beside = list(inputs), [mask_path(path), *[range_path(path)] * gated]
    for file in (path, *beside):
        protect_inputs(file, inputs)
        check_writable(file)
    protect_frames(path)
    for file in beside:
        check_unnamed(file)


def write_estimate(
    path: Path,
    frames: Iterable[tuple[np.ndarray, np.ndarray]],
    shape: tuple[int, ...],
    acquisition: Acquisition,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write each (image, lit) as it comes; `shape` is the image's, or (count, rows, columns).

    The mask, 1 where measured and 0 where filled in, is written if any pixel is unlit, and also
    over the mask of an earlier image of this name.
    """
    check_estimate(path, [*inputs, *input_files(acquisition)])
    mask, pixels = mask_path(path), math.prod(shape[-2:])
    needed = mask.exists()

    def images() -> Iterator[np.ndarray]:
        nonlocal needed
        for image, lit in frames:
            needed = needed or not lit.all()
            spool.write(np.packbits(lit).tobytes())
            yield image

    def masks() -> Iterator[np.ndarray]:
        spool.seek(0)
        while bits := spool.read(math.ceil(pixels / 8)):
            yield np.unpackbits(np.frombuffer(bits, np.uint8), count=pixels).reshape(shape[-2:])

    with atomic_write(path) as temporary, tempfile.TemporaryFile(dir=temporary.parent) as spool:
        write_images(temporary, images(), shape, acquisition)
        if needed:
            with unnamed(mask), atomic_write(mask) as temporary_mask:
                write_images(temporary_mask, masks(), shape, acquisition, mask=True)
