"""PNG, BMP and JPEG: one frame to a file, or the frames of an animated PNG."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from napari_mosaic.io.errors import file_error, truncated
from napari_mosaic.io.file_stacks import FileStack
from napari_mosaic.io.formats import colours
from napari_mosaic.io.formats.frames import Frames
from napari_mosaic.io.stack import ArrayStack
from napari_mosaic.model.limits import check_memory, check_stack

# The Software of our own pictures, which are never taken for shots.
PICTURE = "napari-mosaic picture"
_PNG_HEADER = struct.Struct(">8s8xIIBB")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def open_frames(path: Path, array: str | None) -> Frames:
    with path.open("rb") as file:
        signature, width, height, bits, _ = _PNG_HEADER.unpack(file.read(_PNG_HEADER.size))
        file.seek(max(0, os.fstat(file.fileno()).st_size - 4096))
        ending = file.read()
    is_png = signature == _PNG_SIGNATURE
    if is_png:
        check_stack(1, height, width, str(path))
        if b"IEND" not in ending:
            raise truncated(path, "its last chunk is missing")
    dtype = np.uint16 if is_png and bits == 16 else np.uint8
    with _opened(path) as picture:
        notes, turn = _notes(picture), _orientation(picture)
        if is_png and getattr(picture, "n_frames", 1) > 1:
            return Frames(
                ArrayStack(colours.upright(_animation(path, picture, dtype), turn)), notes=notes
            )
        if not is_png:
            picture.load()  # Only decoding shows that these are whole.
        shape = picture.size if colours.is_sideways(turn) else picture.size[::-1]
    return Frames(_Picture(path, (1, *shape), dtype), notes=notes, restored=is_ours(path))


def is_ours(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return f"tEXtSoftware\0{PICTURE}".encode() in file.read(256)
    return False


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Left to guess, Pillow would also try formats that it hands to other programs.
        picture = Image.open(path, formats=("PNG", "BMP", "JPEG"))
    except UnidentifiedImageError:
        raise file_error(path, "not a PNG, BMP or JPEG image, or a damaged one") from None
    except Image.DecompressionBombError:
        raise file_error(path, "its header claims more pixels than the limit") from None
    with picture:
        check_stack(1, picture.height, picture.width, str(path))
        yield picture


def _orientation(picture: Image.Image) -> int:
    # For a PNG without Exif in its header, Pillow would decode the pixels to look behind them.
    return picture.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in picture.info else 1


def _palette(picture: Image.Image) -> np.ndarray:
    return np.reshape(picture.getpalette() or [], (-1, 3))


def _notes(picture: Image.Image) -> tuple[str, ...]:
    if picture.mode != "P":
        return (colours.COLOUR_NOTE,) if len(picture.getbands()) > 2 else ()
    if colours.is_colour_map(_palette(picture)):
        return (colours.PALETTE_NOTE,)
    return (colours.COLOUR_NOTE,) if np.ptp(_palette(picture), axis=1).any() else ()


def _counts(picture: Image.Image) -> np.ndarray:
    indexed = picture.mode == "P" and colours.is_colour_map(_palette(picture))
    if indexed or picture.mode in ("L", "I", "I;16"):
        return np.asarray(picture)
    return colours.grey(np.asarray(picture.convert("RGBA")))


def _animation(path: Path, picture: Image.Image, dtype: type) -> np.ndarray:
    """Each frame is drawn over the one before it, so they are all decoded at once."""
    if dtype is np.uint16 and picture.mode not in ("I", "I;16"):
        raise file_error(path, "an animation in 16-bit colour cannot be read: save it as TIFF")
    # A still for programs that know no animation may come first.
    numbers = range(bool(picture.info.get("default_image")), getattr(picture, "n_frames", 1))
    check_memory(2 * len(numbers) * picture.height * picture.width, "decoding it", str(path))
    frames: np.ndarray = np.empty((len(numbers), picture.height, picture.width), dtype)
    for frame, number in zip(frames, numbers, strict=True):
        picture.seek(number)
        frame[:] = _counts(picture)
    return frames


class _Picture(FileStack):
    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        with _opened(self.path) as picture:
            plain_png = picture.format == "PNG" and picture.mode != "P"
            pixels = self._png() if plain_png else _counts(picture)
            out[:] = colours.upright(pixels, _orientation(picture))

    def _png(self) -> np.ndarray:
        """Decoded by libpng, because Pillow cuts 16-bit colour down to 8 bits."""
        import imagecodecs

        data = self.path.read_bytes()
        pixels, bits = colours.grey(imagecodecs.png_decode(data)), _PNG_HEADER.unpack_from(data)[3]
        return pixels // (255 // (2**bits - 1)) if bits < 8 else pixels  # libpng stretches these.
