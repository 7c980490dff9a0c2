"""Andor SIF, whose header sif_parser reads."""

import io
from pathlib import Path

from sif_parser._sif_open import _open as parse_header

from napari_mosaic.io.file_stacks import RawStack
from napari_mosaic.io.formats.frames import Frames


class _Header(io.BufferedReader):
    """A file that raises at its end, where sif_parser would wait for ever for a separator."""

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if size and not data:
            raise EOFError("its header ends early")
        return data


def open_frames(path: Path, array: str | None) -> Frames:
    # The public np_open either loads every frame or maps the file.
    with _Header(io.FileIO(path)) as file:
        _, (width, height), count, info = parse_header(file)
    return Frames(RawStack(path, (count, height, width), "<f4", info["offset"]))
