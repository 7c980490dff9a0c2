"""TIFF and CSV files for other programs. These writers do not guard inputs; `write` does."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_mosaic.io.atomic import atomic_write
from napari_mosaic.io.formats.tiff_metadata import LIT_MASK, RESTORED, SHOTS
from napari_mosaic.io.raw_frames import origin_of
from napari_mosaic.io.sources import PathLike
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.blocks import each_frame
from napari_mosaic.restoration import Restoration

# A classic TIFF ends at 4 GB, and each page takes up to about 256 bytes beside its pixels.
_CLASSIC_TIFF_BYTES = 2**32 - 2**25


def write_images(
    temporary: Path,
    images: Iterable[np.ndarray],
    shape: tuple[int, ...],
    acquisition: Acquisition,
    mask: bool = False,
) -> None:
    """One image, or a time series, in ImageJ's format: float32, or uint8 for a `mask`."""
    dtype = np.dtype(np.uint8 if mask else np.float32)
    contrast = {"min": 0, "max": 1} if mask else {}
    tifffile.imwrite(
        temporary,
        _as_bytes(images, dtype),
        shape=shape,
        dtype=dtype,
        imagej=True,
        # ImageJ's own way past 4 GB: one page that describes them all.
        truncate=_outgrows_tiff(shape, dtype.itemsize),
        software=LIT_MASK if mask else RESTORED,
        **_scale(acquisition, {"axes": "TYX"[-len(shape) :], **contrast}),
    )


def write_image(path: PathLike, image: np.ndarray, acquisition: Acquisition) -> None:
    with atomic_write(path) as temporary:
        write_images(temporary, [image], image.shape, acquisition)


def write_movie(
    path: PathLike,
    images: Iterable[np.ndarray],
    count: int,
    shape: tuple[int, int],
    acquisition: Acquisition,
) -> None:
    """Write `count` images as they come."""
    with atomic_write(path) as temporary:
        write_images(temporary, images, (count, *shape), acquisition)


def write_shots(temporary: Path, acquisition: Acquisition) -> None:
    """The shots as a stack, in their own type. The caller makes this atomic, with the table."""
    shape, dtype = acquisition.shots.shape, np.dtype(acquisition.shots.dtype).newbyteorder("=")
    dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
    tifffile.imwrite(
        temporary,
        _as_bytes(each_frame(acquisition.shots), dtype),
        shape=shape,
        dtype=dtype,
        photometric="minisblack",
        bigtiff=_outgrows_tiff(shape, dtype.itemsize),
        software=SHOTS,
        **_scale(acquisition, {"field_shape": acquisition.shape, "origin": origin_of(acquisition)}),
    )


def _as_bytes(images: Iterable[np.ndarray], dtype: Any) -> Iterator[bytes]:
    """tifffile hands arrays to NumPy's tofile, which can miss that the disk is full."""
    return (np.asarray(image, dtype).tobytes() for image in images)


def _outgrows_tiff(shape: tuple[int, ...], itemsize: int) -> bool:
    pages = shape[0] if len(shape) > 2 else 1
    return pages * (shape[-2] * shape[-1] * itemsize + 256) > _CLASSIC_TIFF_BYTES


def _scale(acquisition: Acquisition, metadata: dict[str, Any]) -> dict[str, Any]:
    """tifffile's arguments for the pixel size, beside other metadata."""
    if acquisition.pixel_size is None:
        return {"metadata": metadata}
    rows, cols = acquisition.pixel_size
    unit = acquisition.pixel_unit
    # ImageJ's description is ASCII, with Java's escapes. Only newer tifffile adds them itself.
    if not tifffile.imagej_description((1, 1), unit="µ").isascii():
        unit = "".join(c if " " <= c <= "~" else f"\\u{ord(c):04X}" for c in unit)
    return {
        "resolution": (1 / cols, 1 / rows),
        "resolutionunit": "NONE",
        "metadata": metadata | ({"unit": unit} if unit else {}),
    }


def shot_columns(acquisition: Acquisition) -> dict[str, Any]:
    """What an acquisition knows about each shot, under a shot table's names."""
    columns: dict[str, Any] = {"shot": np.arange(len(acquisition))}
    unit = f" ({acquisition.command_unit})" if acquisition.command_unit else ""
    for names, values in (
        (("row", "col"), acquisition.centers),
        ((f"scanner y{unit}", f"scanner x{unit}"), acquisition.commands),
        (("top", "left"), acquisition.origins),
    ):
        if values is not None:
            columns |= dict(zip(names, values.T, strict=True))
    for name, values in (
        ("radius", acquisition.radius),
        ("energy", acquisition.energies),
        ("time (s)", acquisition.times),
        ("gate number", acquisition.gate_numbers if acquisition.delays is None else None),
        ("delay (ns)", acquisition.delays),
        ("gate (ns)", acquisition.gate),
        ("pulse width (ns)", acquisition.pulse),
    ):
        if values is not None:
            columns[name] = values
    return columns


def write_shot_table(path: PathLike, columns: Mapping[str, Any]) -> None:
    """Write columns such as row, col and radius. A single number stands for every shot."""
    write_csv(path, dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True)))


def dome_columns(acquisition: Acquisition, result: Restoration) -> dict[str, Any]:
    names = {"file": acquisition.shot_names} if acquisition.shot_names else {}
    return {"shot": np.arange(len(acquisition)), **names, **result.columns}


def write_csv(path: PathLike, columns: Mapping[str, Iterable[Any]]) -> None:
    """Write a table in which no text can be taken for a spreadsheet's formula."""
    cells = [
        [as_cell(value) for value in chain([name], values)] for name, values in columns.items()
    ]
    # Excel needs the byte-order mark to read anything but ASCII as UTF-8.
    encoding = "utf-8" if all(all(map(str.isascii, column)) for column in cells) else "utf-8-sig"
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(zip(*cells, strict=True))


def as_cell(value: object) -> str:
    """A value as text that no spreadsheet takes for a formula."""
    if value is None or isinstance(value, int | float | np.number | np.bool_):
        return "" if value is None or value != value else str(value)
    text = str(value)
    return (
        f"'{text}" if text.lstrip().startswith(tuple("=+-@")) or text[:1] in tuple("\t\r") else text
    )
