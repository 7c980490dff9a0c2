"""Phantom .cine and Norpix .seq, whose headers pims reads."""

import struct
from contextlib import closing
from pathlib import Path

import numpy as np
from pims.cine import Cine
from pims.norpix_reader import NorpixSeq

from napari_mosaic.io.errors import check_holds, file_error, truncated
from napari_mosaic.io.file_stacks import SALVAGING, FileStack, RawStack
from napari_mosaic.io.formats.colours import COLOUR_NOTE, grey
from napari_mosaic.io.formats.frames import Frames
from napari_mosaic.model.limits import check_stack

# BITMAPINFOHEADER's compression: 10 bits that are companded, and 12 bits that are only packed.
_PACKED_10, _PACKED_12 = 256, 1024
_SEQ_MONOCHROME = 100


def open_frames(path: Path, array: str | None) -> Frames:
    return _cine(path) if path.suffix.lower() == ".cine" else _seq(path)


class _Cine(Cine):
    def _read_tagged_blocks(self) -> dict:
        """pims would convert every frame's time on each opening, and fail where there is none."""
        return {"image_time_only": (), "exposure_only": ()}


def _cine(path: Path) -> Frames:
    with path.open("rb") as file:
        kind, count = struct.unpack("<2s18xI", file.read(24))
    if kind != b"CI":
        raise file_error(path, "not a Phantom .cine file")
    check_stack(count, 1, 1, str(path))
    with closing(_Cine(str(path))) as cine:
        bitmap, bits = cine.bitmapinfo_dict, cine.setup_fields_dict.get("real_bpp", 0)
        if cine.compression or bitmap["bi_compression"] not in (0, _PACKED_12):
            packed = bitmap["bi_compression"] == _PACKED_10
            kind = "packed in 10 bits, not in counts" if packed else "compressed, or raw colour"
            raise file_error(path, f"its frames are {kind}: save it unpacked, or as TIFF")
        size = bitmap["bi_image_size"]
        ends = np.array(getattr(cine, "image_locations", [path.stat().st_size])) + 8 + size
        count = max(1, np.sum(ends <= path.stat().st_size)) if SALVAGING.get() else len(ends)
        check_holds(path, int(ends[:count].max()))
        stack = _CineStack(path, (count, bitmap["bi_height"], bitmap["bi_width"]), cine.pixel_type)
        notes = (COLOUR_NOTE,) if cine.cfa else ()
    return Frames(stack, full_scale=2.0**bits - 1 if 1 < bits <= 16 else None, notes=notes)


class _CineStack(FileStack):
    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        with closing(_Cine(str(self.path))) as cine:
            for frame, index in zip(out, indices.tolist(), strict=True):
                frame[:] = grey(cine._get_frame(index))


def _seq(path: Path) -> Frames:
    try:
        sequence = NorpixSeq(str(path), as_raw=True)
    except OSError as error:
        if error.errno:
            raise
        raise file_error(path, f"not an uncompressed Norpix sequence: {error}") from None
    with closing(sequence):
        header, count, start = sequence.header_dict, len(sequence), sequence._image_offset
    if header["image_format"] != _SEQ_MONOCHROME or header["bit_depth"] not in (8, 16, 32):
        raise file_error(path, "its frames are in colour or packed: save it as TIFF")
    if count < header["allocated_frames"] and not SALVAGING.get():
        raise truncated(path, f"it has {count:,} of its {header['allocated_frames']:,} frames")
    # StreamPix makes its file larger than the recording, and counts the frames in the header.
    shape = (min(count, header["allocated_frames"] or count), header["height"], header["width"])
    stack = RawStack(path, shape, f"<u{header['bit_depth'] // 8}", start, header["true_image_size"])
    if stack.frame_bytes != header["image_size_bytes"]:
        raise file_error(path, "its rows are padded or packed: save it as TIFF")
    return Frames(stack, full_scale=2.0 ** header["bit_depth_real"] - 1 or None)
