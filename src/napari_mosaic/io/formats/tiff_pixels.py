"""What the samples of a TIFF page mean: colours, planes, a palette, white as zero, a turn."""

from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from napari_mosaic.io.errors import file_error
from napari_mosaic.io.formats import colours

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)


def check_meaning(page: TiffPage, path: Path) -> None:
    # tifffile turns JPEG's YCbCr into RGB.
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    known = is_jpeg or page.photometric in (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
    if not known or (_is_inverted(page) and np.dtype(page.dtype).kind not in "bu"):
        kind = getattr(page.photometric, "name", page.photometric)
        raise file_error(path, f"its pixels are {kind}, which gives no counts: save it as grey")


def _is_inverted(page: TiffPage) -> bool:
    """ImageJ marks an inverted display in this way, and keeps the counts as they are."""
    said = page.photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags
    return said and not page.parent.is_imagej


def _palette(page: TiffPage) -> np.ndarray | None:
    """The (entries, 3) colours to look up; None if the stored values are the counts."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None or page.parent.is_imagej:
        return None
    wide = page.colormap.T
    # Some programs write 8-bit colours into the tag's 16 bits.
    narrow = wide >> 8 if wide.max() > 255 else wide
    if colours.is_colour_map(narrow[:: max(1, len(narrow) // 256)]):
        return None
    return wide if page.bitspersample > 8 else narrow


def orientation(page: TiffPage) -> int:
    return int(page.tags.valueof("Orientation", 1))


def is_plain(page: TiffPage) -> bool:
    """Whether the stored values are the counts, in rows from the top."""
    return not _is_inverted(page) and orientation(page) == 1 and _palette(page) is None


def planes(page: TiffPage) -> int:
    """The frames in a page. tifffile stores a grey stack of 3 or 4 frames as colour planes."""
    by_tifffile = page.software == "tifffile.py" and not page.is_ome and not page.is_imagej
    if page.planarconfig == PLANARCONFIG.SEPARATE:
        apart = page.photometric in _GREY or (by_tifffile and 'SYX"' not in page.description)
    else:
        alpha = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples)
        apart = page.photometric in _GREY and not (alpha and page.samplesperpixel == 2)
    return page.imagedepth * (page.samplesperpixel if apart else 1)


def holds_channels(page: TiffPage) -> bool:
    """Whether the planes are a pixel's several samples, side by side."""
    return page.planarconfig == PLANARCONFIG.CONTIG and planes(page) > page.imagedepth


def notes(page: TiffPage) -> tuple[str, ...]:
    palette = _palette(page)
    if page.photometric == PHOTOMETRIC.PALETTE and palette is None:
        return (colours.PALETTE_NOTE,)
    if palette is not None:
        return (colours.COLOUR_NOTE,) if np.ptp(palette, axis=1).any() else ()
    if _is_inverted(page):
        return ("The file stores white as zero, so its values were inverted.",)
    return (colours.COLOUR_NOTE,) if page.samplesperpixel > planes(page) else ()


def counts(page: TiffPage) -> np.ndarray:
    """The page's (planes, rows, columns)."""
    pixels = page.asarray(maxworkers=1)
    if "S" in page.axes:
        apart = planes(page) > page.imagedepth
        pixels = np.moveaxis(pixels, page.axes.index("S"), 0 if apart else -1)
        pixels = pixels if apart else colours.grey(pixels)
    if (palette := _palette(page)) is not None:
        pixels = colours.grey(palette[None])[0][pixels.astype(np.intp)]
    if _is_inverted(page):
        pixels = (2**page.bitspersample - 1) - pixels.astype(np.uint64)
    pixels = pixels.reshape(-1, page.imagelength, page.imagewidth)
    return colours.upright(pixels, orientation(page))
