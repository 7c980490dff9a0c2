"""What ImageJ, OME, Micro-Manager, MetaMorph and tifffile write about a stack in its first page."""

import json
import math
import re
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import tifffile

from napari_mosaic.io.formats.frames import pixel_size

# The Software tags of our own files.
RESTORED = "napari-mosaic restored image"
LIT_MASK = "napari-mosaic lit pixels"
EXPORTS = (RESTORED, LIT_MASK)
SHOTS = "napari-mosaic shots"

PART_OF_A_SET = "The OME header names other files. Only the files that were given were read."

# Resolutions that programs write when they know none, in dots per inch.
_PRINT_RESOLUTIONS = (72, 96, 150, 300, 600)
_MICRONS = {3: 1e4, 4: 1e3, 5: 1.0}


@dataclass(frozen=True)
class Description:
    """`leading` is the stack's shape without its rows and columns."""

    leading: tuple[int, ...] = ()
    contiguous: bool = False
    may_lack_frames: bool = False
    pixel_size: tuple[float, float] | None = None
    pixel_unit: str = ""
    bits: int | None = None
    field_shape: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return math.prod(self.leading)


def describe(page: tifffile.TiffPage) -> Description:
    if page.is_stk:
        # MetaMorph writes one page for all frames.
        said = Description((page.tags["UIC2tag"].count,), contiguous=True)
    elif page.is_ome:
        said = _ome(page)
    elif page.imagej_description:
        said = _imagej(page, page.imagej_description)
    elif page.description.startswith('{"') and page.shaped_description:
        said = _shaped(page, json.loads(page.shaped_description))
    else:
        said = Description()
    tags = page.tags.valueof("MicroManagerMetadata")
    if isinstance(tags, dict):
        # Its header lists the frames that were planned, which may also be spread over files.
        size = pixel_size(tags.get("PixelSizeUm"), tags.get("PixelSizeUm"))
        bits = _bits(tags.get("BitDepth"), page)
        said = replace(said, contiguous=False, may_lack_frames=True, bits=bits)
        return replace(said, pixel_size=size, pixel_unit="µm") if size else said
    said = replace(said, bits=_bits(said.bits, page))
    return said if said.pixel_size else _with_metric_resolution(said, page)


def _bits(value: object, page: tifffile.TiffPage) -> int | None:
    bits = int(str(value)) if str(value).isdecimal() else 0
    return bits if 1 < bits < page.bitspersample else None


def _resolution(page: tifffile.TiffPage, unit: float = 1.0) -> tuple[float, float] | None:
    rows, cols = (page.tags.valueof(name, (0, 0)) for name in ("YResolution", "XResolution"))
    if not (rows[0] and cols[0]):
        return None
    return pixel_size(unit * rows[1] / rows[0], unit * cols[1] / cols[0])


def _with_metric_resolution(said: Description, page: tifffile.TiffPage) -> Description:
    size = _resolution(page, _MICRONS.get(page.resolutionunit, 0))
    if size is None or round(25400 / size[0]) in _PRINT_RESOLUTIONS:
        return said
    return replace(said, pixel_size=size, pixel_unit="µm")


def _with_unit(said: Description, page: tifffile.TiffPage, unit: str) -> Description:
    unit = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), unit)
    unit = {"micron": "µm", "microns": "µm", "um": "µm", "pixel": "", "pixels": ""}.get(unit, unit)
    size = _resolution(page)
    if size is None or (not unit and (size == (1, 1) or page.resolutionunit != 1)):
        return said
    return replace(said, pixel_size=size, pixel_unit=unit)


def _imagej(page: tifffile.TiffPage, text: str) -> Description:
    values = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    leading = tuple(int(values.get(axis, 1)) for axis in ("frames", "slices", "channels"))
    count = int(values.get("images", 1))
    said = Description(leading if math.prod(leading) == count else (count,), contiguous=True)
    return _with_unit(said, page, values.get("unit", ""))


def _shaped(page: tifffile.TiffPage, values: dict) -> Description:
    shape = [int(side) for side in values["shape"]]
    count = math.prod(shape) // max(1, page.size)
    grey_frames = len(page.shape) == 2 and tuple(shape[-2:]) == page.shape
    field = values.get("field_shape") if page.software == SHOTS else None
    said = Description(
        tuple(shape[:-2]) if grey_frames else (count,),
        contiguous=bool(values.get("truncated")) or page.parent.pages.is_multipage,
        field_shape=field and (field[0], field[1]),
    )
    return _with_unit(said, page, str(values.get("unit", "")))


def _ome(page: tifffile.TiffPage) -> Description:
    root = ElementTree.fromstring(page.description)
    images = root.findall(".//{*}Pixels")
    files = {uuid.get("FileName") for uuid in root.iterfind(".//{*}UUID")}
    if not images:
        return Description()
    pixels = images[0].attrib
    sizes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in "ZCT"}
    channel = images[0].find("{*}Channel")
    sizes["C"] //= 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
    size = pixel_size(pixels.get("PhysicalSizeY"), pixels.get("PhysicalSizeX"))
    return Description(
        tuple(sizes[axis] for axis in pixels.get("DimensionOrder", "XYZCT")[:1:-1]),
        contiguous=len(files) <= 1 and page.parent.pages.is_multipage,
        may_lack_frames=len(files) > 1,
        pixel_size=size,
        pixel_unit=pixels.get("PhysicalSizeXUnit", "µm") if size else "",
        bits=int(pixels.get("SignificantBits", 0)),
        notes=(PART_OF_A_SET,) if len(files) > 1 else (),
    )
