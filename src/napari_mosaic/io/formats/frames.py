"""What every format's reader gives."""

import importlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from napari_mosaic.io.errors import file_error, reading, truncated
from napari_mosaic.io.file_stacks import SALVAGING
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.io.suffixes import FORMATS, SUFFIXES
from napari_mosaic.model.errors import MosaicError

ALL_SERIES = "all series"
# How other formats begin, with the suffixes under which they are read.
_SIGNATURES: dict[bytes | tuple[bytes, ...], tuple[str, tuple[str, ...]]] = {
    b"\x0e\x03\x13\x01": ("HDF4", ()),
    b"CDF": ("netCDF 3", ()),
    b"GIF8": ("GIF", ()),
    b"RIFF": ("AVI or WebP", ()),
    b"\x89HDF": ("HDF5", (".h5", ".hdf5", ".hdf", ".nxs", ".mat")),
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): ("TIFF", (".tif", ".tiff", ".btf", ".tf8", ".stk")),
    (b"\x89PNG", b"\xff\xd8\xff"): ("PNG or JPEG", (".png", ".bmp", ".jpg", ".jpeg")),
    b"SIMPLE  =": ("FITS", (".fits", ".fit", ".fts", ".fz")),
    b"\x93NUMPY": ("NPY", (".npy",)),
    b"MATLAB": ("MATLAB", (".mat",)),
}


@dataclass(frozen=True)
class Frames:
    """A file's frames, and what the file says about them.

    Attributes
    ----------
    shape, axes
        The stored array before its leading axes were flattened, and a letter for each axis if
        the file labels them: Y and X, C for channels, S for a pixel's colours, or any other.
    channels
        Each frame's channel, in a file that has no axis for them.
    mosaic_length
        The number of frames under each index of a 4-D array's first axis.
    restored, origin
        Whether it is an image of ours; and for a stack that we saved, where its shots came from.
    choices
        Other values of `array`, in a file that has a usual one.
    names, linked
        Each frame's file, if they come from several; and the files that this one links to.
    """

    stack: LazyStack
    pixel_size: tuple[float, float] | None = None
    pixel_unit: str = ""
    full_scale: float | None = None
    field_shape: tuple[int, int] | None = None
    shape: tuple[int, ...] = ()
    axes: str = ""
    channels: tuple[str, ...] = ()
    mosaic_length: int | None = None
    dark: LazyStack | None = None
    flat: LazyStack | None = None
    restored: bool = False
    origin: str = ""
    cut_short: bool = False
    choices: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    linked: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()


def open_frames(path: Path, array: str | None = None) -> Frames:
    """The frames of a file in any format. Only headers are read, where the format allows."""
    from napari_mosaic.io.formats.axes import arrange, split_channel

    check_file(path)
    if path.suffix.lower() not in FORMATS:
        raise unknown_type(path)
    reader = importlib.import_module(f"{__package__}.{FORMATS[path.suffix.lower()]}")

    def attempt(name: str | None, channel: str | None) -> Frames:
        with reading(path):
            return arrange(path, reader.open_frames(path, name), name, channel)

    try:
        return attempt(*split_channel(array))
    except MosaicError as error:
        # An array may itself be named "channel 1".
        if array in getattr(error, "candidates", ()):
            return attempt(array, None)
        _refuse_other_kinds(path)
        raise


def salvage_frames(path: Path, array: str | None) -> Frames:
    """The whole frames of a file that was cut short."""
    token = SALVAGING.set(True)
    try:
        frames = open_frames(path, array)
    finally:
        SALVAGING.reset(token)
    note = f"{path.name} was cut short: read its {len(frames.stack):,} whole frames."
    return replace(frames, cut_short=True, notes=(*frames.notes, note))


def _refuse_other_kinds(path: Path) -> None:
    """A file of another format under this suffix is not a damaged one."""
    with reading(path), path.open("rb") as file:
        start = file.read(16)
    for signature, (kind, suffixes) in _SIGNATURES.items():
        own = FORMATS[path.suffix.lower()] == "headerless" or path.suffix.lower() in suffixes
        if start.startswith(signature) and not own:
            remedy = f"name it {suffixes[0]}" if suffixes else "convert it to HDF5 or TIFF"
            raise file_error(path, f"despite its name it is in the format {kind}: {remedy}")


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
