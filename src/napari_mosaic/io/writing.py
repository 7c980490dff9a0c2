"""Writing an acquisition or its result, as every interface calls it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_mosaic.analysis.run import Run
from napari_mosaic.analysis.units import in_physical_units
from napari_mosaic.io import exports
from napari_mosaic.io.atomic import atomic_write, check_writable
from napari_mosaic.io.errors import file_error, reading
from napari_mosaic.io.estimates import check_estimate, range_path, write_estimate
from napari_mosaic.io.formats import tiff
from napari_mosaic.io.formats.frames import open_frames
from napari_mosaic.io.formats.tiff_metadata import SHOTS
from napari_mosaic.io.guard import protect_inputs, same_file, unnamed
from napari_mosaic.io.raw_frames import may_replace, protect_frames
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.sources import PathLike, as_paths
from napari_mosaic.io.suffixes import (
    CLOUD_SUFFIX,
    MOSAIC_SUFFIX,
    OUTPUT_SUFFIXES,
    PICTURE_SUFFIX,
    TIFF_SUFFIXES,
)
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration


def write(
    path: PathLike,
    acquisition: Acquisition,
    result: Restoration | None = None,
    *,
    view: dict[str, Any] | None = None,
    compared: Run | None = None,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write the file that the suffix of `path` calls for. A failure leaves the old file whole.

    ==========  ============================  ==================================
    Suffix      With a result                 Without
    ==========  ============================  ==================================
    .mosaic     everything                    the acquisition
    .tif        the image, as float32         the shots, and a shot table beside
    .png        a picture with its scales     refused
    .ply        a sweep's point cloud         refused
    .csv        the dome table                the shot table
    ==========  ============================  ==================================

    If any pixel of a .tif image is only filled in, `result.lit` goes beside it as NAME-lit.tif.
    So does a sweep's `result.range`, as NAME-range.tif.
    Inputs, raw frames and the only copy of another acquisition's shots are never replaced.

    Parameters
    ----------
    path
        The file to write.
    acquisition, result
        The shots, and what was restored from them. Images are in counts.
    view, compared
        For a .mosaic file: the viewer's state as plain JSON values, and a second result.
    inputs
        Further files that must not be replaced, besides those that the acquisition was read from.

    Examples
    --------
    >>> import numpy as np
    >>> write("run.tif", Acquisition(np.ones((2, 8, 9), "uint16"), radius=3.0))
    >>> Path("run.csv").read_text().splitlines()
    ['shot,radius', '0,3.0', '1,3.0']
    """
    if not (isinstance(acquisition, Acquisition) and isinstance(result, Restoration | None)):
        raise MosaicError("write takes a path, an Acquisition, and then its Restoration or nothing")
    [file], inputs = as_paths(path), list(inputs)
    check_output(file, acquisition, inputs)
    if result is not None:
        _check_pair(file, acquisition, result)
    if file.suffix.lower() == MOSAIC_SUFFIX:
        from napari_mosaic.io.mosaic_file import write_mosaic

        write_mosaic(file, acquisition, result, view, compared)
    elif file.suffix.lower() == PICTURE_SUFFIX:
        from napari_mosaic.io.picture_file import write_picture

        if result is None:
            raise file_error(file, "a picture shows a result: restore the acquisition first")
        write_picture(file, acquisition, result)
    elif file.suffix.lower() == CLOUD_SUFFIX:
        from napari_mosaic.io.point_cloud import write_cloud

        write_cloud(file, acquisition, result)
    elif file.suffix.lower() in TIFF_SUFFIXES:
        if result is None:
            _write_stack(file, acquisition, inputs)
        else:
            _write_images(file, in_physical_units(acquisition, result), result, inputs)
    elif result is None:
        exports.write_shot_table(file, exports.shot_columns(acquisition))
    else:
        exports.write_csv(file, exports.dome_columns(acquisition, result))


def check_output(
    path: PathLike, acquisition: Acquisition | None = None, inputs: Iterable[PathLike] = ()
) -> None:
    """Refuse what `write` would refuse of `path`, before any time is spent on a result."""
    [file] = as_paths(path)
    if file.suffix.lower() not in OUTPUT_SUFFIXES:
        raise file_error(
            file, f"cannot be written: the name must end in {', '.join(OUTPUT_SUFFIXES)}"
        )
    protected = [*inputs, *(input_files(acquisition) if acquisition is not None else ())]
    if acquisition is not None and any(map(_is_document, protected)):
        from napari_mosaic.io.mosaic_file import is_saved_in, original_files

        protected += original_files(acquisition)
        # Saving a document onto itself writes its shots again, so nothing is lost.
        if _is_document(file) and is_saved_in(acquisition, file):
            protected = [used for used in protected if not same_file(used, file)]
    protect_inputs(file, protected)
    with reading(file):
        check_writable(file)
    if _is_document(file) and file.exists():
        from napari_mosaic.io.mosaic_file import protect_only_copy

        protect_only_copy(file, acquisition)


def _is_document(path: PathLike) -> bool:
    return str(path).lower().endswith(MOSAIC_SUFFIX)


def _check_pair(file: Path, acquisition: Acquisition, result: Restoration) -> None:
    if (result.image.shape, len(result.columns["row"])) != (acquisition.shape, len(acquisition)):
        raise file_error(file, "not written: the result is that of another acquisition")


def _write_images(
    file: Path, acquisition: Acquisition, result: Restoration, inputs: list[PathLike]
) -> None:
    if result.range is not None:
        check_estimate(file, [*inputs, *input_files(acquisition)], gated=True)
        with unnamed(range_path(file)):
            exports.write_image(range_path(file), result.range, acquisition)
    write_estimate(file, [(result.image, result.lit)], result.image.shape, acquisition, inputs)


def _write_stack(file: Path, acquisition: Acquisition, inputs: list[PathLike]) -> None:
    table = file.with_suffix(".csv")
    check_output(table, acquisition, inputs)
    old = open_frames(file) if tiff.software(file) == SHOTS else None
    if not (old and may_replace(old.origin, old.stack, acquisition)):
        protect_frames(file)
    with unnamed(table), atomic_write(file) as temporary:
        exports.write_shots(temporary, acquisition)
        exports.write_shot_table(table, exports.shot_columns(acquisition))
