"""TIFF, page by page: no page is dropped, and no other file is opened."""

import logging
import math
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

from napari_mosaic.io.errors import (
    AmbiguousArray,
    check_holds,
    file_error,
    listed,
    reading,
    truncated,
)
from napari_mosaic.io.file_stacks import SALVAGING, FileStack, RawStack
from napari_mosaic.io.formats import tiff_pixels
from napari_mosaic.io.formats.colours import is_sideways
from napari_mosaic.io.formats.frames import ALL_SERIES, Frames
from napari_mosaic.io.formats.tiff_metadata import EXPORTS, Description, describe, page_channel
from napari_mosaic.io.stack import LazyStack, runs
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_SHOTS, check_memory, check_stack

# What tifffile logs about a damaged file is refused here in one line, not printed as well.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class _Series(NamedTuple):
    offsets: list[int]
    said: Description


def open_frames(path: Path, array: str | None) -> Frames:
    with _open(path) as tiff:
        offsets, said = _choose(path, _series(tiff, _page_offsets(tiff, path)), array)
        first = _page(tiff, offsets[0])
        _check_page(first, path, 1)
        stack = _one_block(tiff, path, offsets, said)
        stack = _page_by_page(tiff, path, offsets) if stack is None else stack
        packed = 1 < first.bitspersample < 8 * stack.dtype.itemsize and stack.dtype.kind == "u"
        bits = first.bitspersample if packed else said.bits
        if said.count > len(stack) and not (said.may_lack_frames or SALVAGING.get()):
            cause = f"its header lists {said.count:,} frames, but it has {len(stack):,}"
            raise truncated(path, cause)
        leading, axes = _leading_axes(first, said, len(stack))
        named = len(stack) == len(offsets) and "C" not in axes and page_channel(first) is not None
        sideways = is_sideways(tiff_pixels.orientation(first))
        return Frames(
            stack,
            said.pixel_size[::-1] if said.pixel_size and sideways else said.pixel_size,
            said.pixel_unit,
            full_scale=2.0**bits - 1 if bits and stack.dtype.kind == "u" else None,
            field_shape=said.field_shape,
            shape=(*leading, *stack.shape[1:]),
            axes=axes,
            channels=tuple(str(page_channel(_page(tiff, at))) for at in offsets if named),
            restored=first.software in EXPORTS,
            origin=said.origin,
            notes=said.notes + tiff_pixels.notes(first),
        )


def _leading_axes(
    first: tifffile.TiffPage, said: Description, frames: int
) -> tuple[tuple[int, ...], str]:
    """The stack's shape without its rows and columns, and the letters of all its axes."""
    planes, channels = tiff_pixels.planes(first), tiff_pixels.holds_channels(first)
    pages = frames // planes
    # Where frames are missing at the end, the inner axes still hold.
    fits = said.count == pages or (said.count > pages and "C" in said.axes) or SALVAGING.get()
    leading, axes = (said.leading, said.axes) if fits and said.count > 1 else ((pages,), "")
    if planes > 1:
        leading, axes = (*leading, planes), (axes or "Q" * len(leading)) + "C" if channels else ""
    return leading, axes and axes + "YX"


def _series(tiff: tifffile.TiffFile, offsets: list[int]) -> list[_Series]:
    """OME lists its images in the first page; tifffile describes each in its own first page."""
    found: list[_Series] = []
    descriptions, start = describe(tiff.pages.first), 0
    for said in descriptions:
        if len(descriptions) > 1 and start < len(offsets):
            found.append(_Series(offsets[start : start + said.count], said))
            start += said.count
    while len(descriptions) == 1 and descriptions[0].pages and start < len(offsets):
        page = _page(tiff, offsets[start])
        if not page.is_reduced:
            said = describe(page)[0]
            found.append(_Series(offsets[start : start + (said.pages or 1)], said))
        start += 1 if page.is_reduced else len(found[-1].offsets)
    return found if len(found) > 1 else [_Series(offsets, descriptions[0])]


def _choose(path: Path, series: list[_Series], array: str | None) -> _Series:
    """Series of one frame each are one stack, as when a camera appends."""
    names = [f"series {number}" for number in range(len(series))]
    if array in names:
        return series[names.index(array)]
    if len(series) == 1:
        return series[0]
    first = series[0].said
    alike = all((one.said.leading, one.said.axes) == (first.leading, first.axes) for one in series)
    # Each position of a scan may be a series of its own, with a frame for each channel.
    frames = math.prod(n for n, axis in zip(first.leading, first.axes or "Q" * 9) if axis != "C")  # noqa: B905
    if array == ALL_SERIES or (alike and frames == 1):
        leading = (len(series), *first.leading) if alike else ()
        said = first.stacked(leading)
        return _Series([offset for one in series for offset in one.offsets], said)
    sizes = (
        f"{name!r} ({one.said.count:,} frames)" for name, one in zip(names, series, strict=True)
    )
    raise AmbiguousArray(
        f"{path}: it holds {len(series):,} series; choose the shots as the array: "
        f"{listed(sizes)}, or {ALL_SERIES!r}",
        [*names, ALL_SERIES],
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
            if SALVAGING.get() and len(offsets) > 1:
                return list(offsets)[:-1]
            raise truncated(path, f"page {len(offsets):,} lies past its end") from None
    return list(offsets)


def _is_raw(page: tifffile.TiffPage) -> bool:
    """Whether a page is a single frame, stored as it lies in memory."""
    whole = page.is_final and len(page.shape) == 2 and sum(page.databytecounts) >= page.nbytes
    return whole and tiff_pixels.is_plain(page)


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
    first = _page(tiff, offsets[0])
    if not (said.contiguous and _is_raw(first)):
        return None
    start = first.dataoffsets[0]
    if SALVAGING.get() and len(offsets) > 1:
        if _page(tiff, offsets[1]).dataoffsets[:1] != (start + first.nbytes,):
            return None
    elif len(offsets) > 1:
        last = _page(tiff, offsets[-1])
        end_to_end = last.dataoffsets[:1] == (start + (said.count - 1) * first.nbytes,)
        if not (len(offsets) == said.count and end_to_end and last.shape == first.shape):
            return None
    return _raw_stack(first, path, said.count, start)


def _page_by_page(tiff: tifffile.TiffFile, path: Path, offsets: list[int]) -> LazyStack:
    model, starts = None, []
    kept: list[int] = []
    for number, offset in enumerate(offsets, 1):
        try:
            page = _page(tiff, offset)
            if len(offsets) > 1 and (page.is_reduced or page.is_mask):
                continue
            _check_page(page, path, number)
        except (MosaicError, tifffile.TiffFileError):
            if SALVAGING.get() and kept and number == len(offsets):
                break
            raise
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
    tiff_pixels.check_meaning(page, path)
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        codec = getattr(page.compression, "name", page.compression)
        raise file_error(path, f"its compression, {codec}, needs a codec that imagecodecs lacks")
    sizes = page.databytecounts
    complete = len(sizes) == len(page.dataoffsets) >= math.prod(page.chunked) and all(sizes)
    if not complete or (page.compression == 1 and 8 * sum(sizes) < page.size * page.bitspersample):
        raise truncated(path, f"page {number} claims more pixels than it holds")
    check_holds(path, max(map(sum, zip(page.dataoffsets, sizes, strict=True))))


class _PageStack(FileStack):
    """Pages that have to be decoded: compressed, tiled, packed, turned or in colour."""

    def __init__(self, path: Path, model: tifffile.TiffPage, offsets: list[int]) -> None:
        self.planes, self.offsets = tiff_pixels.planes(model), offsets
        sides = (model.imagelength, model.imagewidth)
        sides = sides[::-1] if is_sideways(tiff_pixels.orientation(model)) else sides
        check_memory(4 * model.nbytes, "decoding a page", str(path))
        super().__init__(path, (len(offsets) * self.planes, *sides), model.dtype)

    def load(self, indices: np.ndarray, out: np.ndarray) -> None:
        pages, planes = np.divmod(indices, self.planes)
        with _open(self.path) as tiff:
            for start, stop in runs(pages, 0):
                page = _page(tiff, self.offsets[pages[start]])
                out[start:stop] = tiff_pixels.counts(page)[planes[start:stop]]
