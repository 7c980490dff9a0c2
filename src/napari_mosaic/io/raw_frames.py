"""No output replaces a camera's frames, even if the user names their file."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_mosaic.io.errors import NoImage, file_error
from napari_mosaic.io.formats.colours import COLOUR_NOTE
from napari_mosaic.io.formats.frames import open_frames
from napari_mosaic.io.sources import is_export
from napari_mosaic.io.suffixes import FORMATS
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.blocks import blocks
from napari_mosaic.model.errors import MosaicError

# A file that cannot be read is taken for a damaged stack from this size on.
_LEAST_STACK_BYTES = 4096


def origin(source: str, simulated: bool) -> str:
    """Where shots came from: a simulation, a camera's file, or a script's arrays."""
    return "simulation" if simulated else "camera" if source else "script"


def origin_of(acquisition: Acquisition) -> str:
    return origin(acquisition.source, acquisition.truth is not None)


def may_replace(old_origin: str, old_shots: Any, new: Acquisition | None) -> bool:
    """Whether shots that we saved may make way: a simulation, a script's last try, or the same."""
    if old_origin == "simulation" or new is None:
        return old_origin == "simulation"
    if old_origin == origin_of(new) == "script":
        return True
    pairs = zip(blocks(old_shots), blocks(new.shots), strict=True)
    alike = (
        old_shots.shape == new.shots.shape
        and old_shots.dtype.str[1:] == np.dtype(new.shots.dtype).str[1:]
    )
    return alike and all(a.tobytes() == b.tobytes() for a, b in pairs)


def protect_frames(path: Path) -> None:
    """Refuse to write `path` if it holds a stack, or one frame of whole counts."""
    if path.suffix.lower() in FORMATS and path.is_file() and _holds_frames(path):
        raise file_error(path, "it holds raw frames, and is never replaced: choose another name")


def _holds_frames(path: Path) -> bool:
    if is_export(path):
        return False
    try:
        frames = open_frames(path)
    except MosaicError as error:
        return not isinstance(error, NoImage) and path.stat().st_size >= _LEAST_STACK_BYTES
    is_picture = FORMATS[path.suffix.lower()] == "pictures" and COLOUR_NOTE in frames.notes
    return len(frames.stack) > 1 or (frames.stack.dtype.kind != "f" and not is_picture)
