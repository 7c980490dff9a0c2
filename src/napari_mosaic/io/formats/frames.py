"""What every format's reader gives."""

import importlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_mosaic.io.errors import file_error, reading, truncated
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.io.suffixes import FORMATS, SUFFIXES
from napari_mosaic.model.errors import MosaicError

COLOUR_NOTE = "Colour frames were read as grey."


@dataclass(frozen=True)
class Frames:
    """A file's frames, and what the file says about them.

    `mosaic_length` is the number of frames under each index of a 4-D array's first axis.
    `restored` marks our own exports. `choices` names the regions of a sensor that has several.
    `names` holds each frame's file, if they come from several.
    """

    stack: LazyStack
    pixel_size: tuple[float, float] | None = None
    pixel_unit: str = ""
    full_scale: float | None = None
    field_shape: tuple[int, int] | None = None
    mosaic_length: int | None = None
    dark: LazyStack | None = None
    flat: LazyStack | None = None
    restored: bool = False
    cut_short: bool = False
    names: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def open_frames(path: Path, array: str | None = None, salvage: bool = False) -> Frames:
    """The frames of a file in any format. Only headers are read, where the format allows.

    With `salvage`, a file that was cut short gives the frames that are whole.
    """
    check_file(path)
    if path.suffix.lower() not in FORMATS:
        raise unknown_type(path)
    reader = importlib.import_module(f"{__package__}.{FORMATS[path.suffix.lower()]}")
    with reading(path):
        return reader.open_frames(path, array)


def unknown_type(path: Path) -> MosaicError:
    return file_error(path, f"not a type of file that can be read ({' '.join(SUFFIXES)})")


def check_file(path: Path) -> None:
    """Refuse what is missing or empty, and pipes and devices, which could block for ever."""
    with reading(path):
        if not path.is_file():
            raise file_error(path, "not a file" if path.exists() else "no such file or folder")
        if not path.stat().st_size:
            raise truncated(path, "it is empty")


def flattened(shape: Sequence[int]) -> tuple[int, int, int]:
    """An array's shape with its leading axes as one."""
    return math.prod(shape[:-2]), shape[-2], shape[-1]


def mosaic_length(shape: Sequence[int]) -> int | None:
    leading = [side for side in shape[:-2] if side > 1]
    return math.prod(leading[1:]) if len(leading) > 1 else None


def pixel_size(rows: object, cols: object) -> tuple[float, float] | None:
    """A header's pixel size, or None where it is absent or no positive number."""
    try:
        size = float(str(rows)), float(str(cols))
    except ValueError:
        return None
    return size if all(0 < side < math.inf for side in size) else None


def grey(pixels: np.ndarray) -> np.ndarray:
    """(h, w) or (h, w, channels) as (h, w), in the same type and scale. Alpha is left out."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3:
        return pixels[..., 0]
    red, green, blue = np.moveaxis(pixels[..., :3], 2, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    return (luminance if pixels.dtype.kind == "f" else np.rint(luminance)).astype(pixels.dtype)
