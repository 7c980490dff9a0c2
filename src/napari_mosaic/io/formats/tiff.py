"""TIFF, page by page: no page is dropped, and no other file is opened."""

import logging
import math
import struct
from pathlib import Path

import numpy as np
import tifffile

from napari_mosaic.io.errors import check_holds, file_error, reading, truncated
from napari_mosaic.io.file_stacks import FileStack, RawStack
from napari_mosaic.io.formats.frames import COLOUR_NOTE, Frames, grey, mosaic_length
from napari_mosaic.io.formats.tiff_metadata import EXPORTS, Description, describe
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_SHOTS, check_stack

# What tifffile logs about a damaged file is refused here in one line, not printed as well.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_frames(path: Path, array: str | None) -> Frames:
    with _open(path) as tiff:
        offsets = _page_offsets(tiff, path)
        first = _page(tiff, offsets[0])
        _check_page(first, path, 1)
        said = describe(first)
        stack = _one_block(tiff, path, offsets, said)
        stack = _page_by_page(tiff, path, offsets) if stack is None else stack
        planes = _planes(first)
        colour = first.samplesperpixel > planes
        notes = said.notes + ((COLOUR_NOTE,) if colour else ())
        packed = 1 < first.bitspersample < 8 * stack.dtype.itemsize and stack.dtype.kind == "u"
        bits = first.bitspersample if packed else said.bits
    if said.count > len(stack) and not said.may_lack_frames:
        raise truncated(path, f"its header lists {said.count:,} frames, but it has {len(stack):,}")
    return Frames(
        stack,
        said.pixel_size,
        said.pixel_unit,
        restored=first.software in EXPORTS,
        notes=notes,
        full_scale=2.0**bits - 1 if bits and stack.dtype.kind == "u" else None,
        field_shape=said.field_shape,
        mosaic_length=mosaic_length((*said.leading, 1, 1)) if said.count == len(stack) else None,
    )


def software(path: Path) -> str:
    """The program that wrote a TIFF; nothing if the file cannot be read."""
    try:
        with reading(path), _open(path) as tiff:
            return tiff.pages.first.software
    except MosaicError:
        return ""


def _open(path: Path) -> tifffile.TiffFile:
    # For these makers tifffile would walk or invent pages as it opens the file.
    return tifffile.TiffFile(path, is_lsm=False, is_ndpi=False, is_scanimage=False)


def _page(tiff: tifffile.TiffFile, offset: int) -> tifffile.TiffPage:
    if offset == tiff.pages.first.offset:
        return tiff.pages.first
    tiff.filehandle.seek(offset)
    return tifffile.TiffPage(tiff, index=1)


def _page_offsets(tiff: tifffile.TiffFile, path: Path) -> list[int]:
    """Follow the chain of pages. tifffile would stop at a broken link, and give fewer frames."""
    if not tiff.pages:
        raise truncated(path, "it has no page")
    file, layout = tiff.filehandle, tiff.tiff
    offsets: dict[int, None] = {}
    offset = tiff.pages.first.offset
    while offset:
        if offset in offsets:
            raise truncated(path, "its pages run in a circle")
        if len(offsets) == MAX_SHOTS:
            check_stack(MAX_SHOTS + 1, 1, 1, str(path))
        offsets[offset] = None
        try:
            file.seek(min(offset, file.size))
            (tags,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
            file.seek(min(offset + layout.tagnosize + tags * layout.tagsize, file.size))
            (offset,) = struct.unpack(layout.offsetformat, file.read(layout.offsetsize))
        except struct.error:
            raise truncated(path, f"page {len(offsets):,} lies past its end") from None
    return list(offsets)


def _planes(page: tifffile.TiffPage) -> int:
    """The frames in a page. tifffile stores a grey stack of 3 or 4 frames as colour planes."""
    separate = page.planarconfig == tifffile.PLANARCONFIG.SEPARATE
    by_tifffile = page.software == "tifffile.py" and not page.is_ome and not page.is_imagej
    colour = page.photometric != tifffile.PHOTOMETRIC.MINISBLACK
    stacked = separate and (not colour or (by_tifffile and 'SYX"' not in page.description))
    return page.imagedepth * (page.samplesperpixel if stacked else 1)


def _is_raw(page: tifffile.TiffPage) -> bool:
    """Whether a page is a single frame, stored as it lies in memory."""
    return page.is_final and len(page.shape) == 2 and sum(page.databytecounts) >= page.nbytes


def _raw_stack(
    page: tifffile.TiffPage, path: Path, count: int, start: int | list[int]
) -> LazyStack:
    stored = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
    return RawStack(path, (count, *page.shape), stored, start)


def _one_block(
    tiff: tifffile.TiffFile, path: Path, offsets: list[int], said: Description
) -> LazyStack | None:
    """The stack, if the first page describes it all and the frames lie end to end.

    ImageJ writes no further pages for a stack of over 4 GB.
    """
    first = tiff.pages.first
    if not (said.contiguous and _is_raw(first)):
        return None
    start = first.dataoffsets[0]
    if len(offsets) > 1:
        last = _page(tiff, offsets[-1])
        end_to_end = last.dataoffsets[:1] == (start + (said.count - 1) * first.nbytes,)
        if not (len(offsets) == said.count and end_to_end and last.shape == first.shape):
            return None
    return _raw_stack(first, path, said.count, start)


def _page_by_page(tiff: tifffile.TiffFile, path: Path, offsets: list[int]) -> LazyStack:
    model, kept, starts = None, [], []
    for number, offset in enumerate(offsets, 1):
        page = _page(tiff, offset)
        if len(offsets) > 1 and (page.is_reduced or page.is_mask):
            continue
        _check_page(page, path, number)
        model = page if model is None else model
        if (page.shape, page.dtype) != (model.shape, model.dtype):
            raise file_error(
                path,
                f"page {number} of {len(offsets)} is {_size(page)}, but the pages before it are "
                f"{_size(model)}; all frames must have one size and type",
            )
        kept.append(offset)
        if _is_raw(page):
            starts.append(page.dataoffsets[0])
    if model is None:
        raise file_error(path, "it holds only previews")
    if len(starts) == len(kept):
        return _raw_stack(model, path, len(starts), starts)
    return _PageStack(path, model, kept)


def _size(page: tifffile.TiffPage) -> str:
    return f"{'×'.join(map(str, page.shape))} {page.dtype}"


def _check_page(page: tifffile.TiffPage, path: Path, number: int) -> None:
    check_stack(1, page.imagelength, page.imagewidth, str(path))
    if page.dtype is None or page.dtype.kind not in "buif":
        raise file_error(path, f"page {number} does not hold real numbers")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        codec = getattr(page.compression, "name", page.compression)
        raise file_error(path, f"its compression, {codec}, needs a codec that imagecodecs lacks")
    sizes = page.databytecounts
    complete = len(sizes) == len(page.dataoffsets) >= math.prod(page.chunked) and all(sizes)
    if not complete or (page.compression == 1 and 8 * sum(sizes) < page.size * page.bitspersample):
        raise truncated(path, f"page {number} claims more pixels than it holds")
    check_holds(path, max(map(sum, zip(page.dataoffsets, sizes, strict=True))))


class _PageStack(FileStack):
    """Pages that tifffile has to decode: compressed, tiled, packed or in colour."""

    def __init__(self, path: Path, model: tifffile.TiffPage, offsets: list[int]) -> None:
        self.planes, self.offsets = _planes(model), offsets
        self.colour_axis = model.axes.find("S") if model.samplesperpixel > self.planes else -1
        shape = (len(offsets) * self.planes, model.imagelength, model.imagewidth)
        super().__init__(path, shape, model.dtype)

    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        with _open(self.path) as tiff:
            for frame, index in zip(out, indices.tolist(), strict=True):
                page, plane = divmod(index, self.planes)
                pixels = _page(tiff, self.offsets[page]).asarray(maxworkers=1)
                if self.colour_axis >= 0:
                    pixels = grey(np.moveaxis(pixels, self.colour_axis, -1))
                frame[:] = pixels.reshape(self.planes, *frame.shape)[plane]
