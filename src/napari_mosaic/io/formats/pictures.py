"""PNG, BMP and JPEG: one frame to a file."""

import os
import struct
from pathlib import Path

import numpy as np

from napari_mosaic.io.errors import file_error, truncated
from napari_mosaic.io.file_stacks import FileStack
from napari_mosaic.io.formats.frames import COLOUR_NOTE, Frames, grey
from napari_mosaic.model.limits import check_stack

_PNG_HEADER = struct.Struct(">8s8xIIBB")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_COLOUR = 2


def open_frames(path: Path, array: str | None) -> Frames:
    with path.open("rb") as file:
        signature, width, height, bits, kind = _PNG_HEADER.unpack(file.read(_PNG_HEADER.size))
        file.seek(max(0, os.fstat(file.fileno()).st_size - 4096))
        ending = file.read()
    if signature != _PNG_SIGNATURE:
        pixels = _with_pillow(path)
        stack = _Picture(path, (1, *pixels.shape[:2]), pixels.dtype)
        return Frames(stack, notes=(COLOUR_NOTE,) if pixels.ndim == 3 else ())
    if b"IEND" not in ending:
        raise truncated(path, "its last chunk is missing")
    png = _Png(path, (1, height, width), np.uint16 if bits == 16 else np.uint8)
    return Frames(png, notes=(COLOUR_NOTE,) if kind & _PNG_COLOUR else ())


def _with_pillow(path: Path) -> np.ndarray:
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        # Left to guess, Pillow would also try formats that it hands to other programs.
        picture = Image.open(path, formats=("BMP", "JPEG"))
    except UnidentifiedImageError:
        raise file_error(path, "not a PNG, BMP or JPEG image, or a damaged one") from None
    except Image.DecompressionBombError:
        raise file_error(path, "its header claims more pixels than the limit") from None
    with picture:
        check_stack(1, picture.height, picture.width, str(path))
        upright = ImageOps.exif_transpose(picture)
        return np.asarray(upright.convert("L" if upright.mode in ("1", "L") else "RGB"))


class _Picture(FileStack):
    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        out[:] = grey(_with_pillow(self.path))


class _Png(FileStack):
    """Decoded by libpng, because Pillow cuts 16-bit colour down to 8 bits."""

    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        import imagecodecs

        data = self.path.read_bytes()
        *_, bits, kind = _PNG_HEADER.unpack_from(data)
        out[:] = grey(imagecodecs.png_decode(data))
        if bits < 8 and not kind & _PNG_COLOUR:
            out //= 255 // (2**bits - 1)  # libpng stretches these to 8 bits.
