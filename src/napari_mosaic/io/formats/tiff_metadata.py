"""What ImageJ, OME, Micro-Manager, MetaMorph and tifffile write about a stack in its first page."""

import json
import math
import re
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import tifffile

from napari_mosaic.io.file_stacks import SALVAGING
from napari_mosaic.io.formats.axes import MOST_CHANNELS
from napari_mosaic.io.formats.frames import pixel_size

# The Software tags of our own files.
RESTORED = "napari-mosaic restored image"
LIT_MASK = "napari-mosaic lit pixels"
EXPORTS = (RESTORED, LIT_MASK)
SHOTS = "napari-mosaic shots"

PART_OF_A_SET = "The OME header names other files. Only the files that were given were read."

# Resolutions that programs write when they know none, in dots per inch.
_PRINT_RESOLUTIONS = (72, 96, 150, 300, 600)
_INCHES = {"inch": 1.0, "inches": 1.0, "in": 1.0, "cm": 2.54}
_MICRONS = {3: 1e4, 4: 1e3, 5: 1.0}


@dataclass(frozen=True)
class Description:
    """`leading` is the stack's shape without its rows and columns, and `axes` their letters.

    `pages` is the length of a series that others may follow, each with a description of its own.
    """

    leading: tuple[int, ...] = ()
    axes: str = ""
    pages: int = 0
    origin: str = ""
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

    def stacked(self, leading: tuple[int, ...]) -> "Description":
        """The description of several series like this one, with these leading axes in all."""
        axes = "Q" + self.axes if self.axes and leading else ""
        return replace(self, leading=leading, axes=axes, contiguous=False)


def describe(page: tifffile.TiffPage) -> list[Description]:
    """A description of each series that a page tells of."""
    if page.is_ome and not page.is_stk:
        return [_completed(said, page) for said in _ome(page)]
    if page.is_stk:
        # MetaMorph writes one page for all frames.
        said = Description((page.tags["UIC2tag"].count,), contiguous=True)
    elif page.imagej_description:
        said = _imagej(page, page.imagej_description)
    elif page.description.startswith('{"') and page.shaped_description:
        said = _shaped(page, json.loads(page.shaped_description))
    else:
        said = Description()
    return [_completed(said, page)]


def page_channel(page: tifffile.TiffPage) -> object:
    """The channel that Micro-Manager's NDTiff names in each page."""
    tags = page.tags.valueof("MicroManagerMetadata")
    return tags.get("Axes", {}).get("channel") if isinstance(tags, dict) else None


def _completed(said: Description, page: tifffile.TiffPage) -> Description:
    sides = dict(zip(said.axes, said.leading, strict=False))
    # Unless it is told otherwise, tifffile labels a stack's last leading axis as channels.
    by_default = "tifffile" in page.software + page.description[:2000] and sides.get("T", 1) == 1
    if sides.get("C", 1) > MOST_CHANNELS and (by_default or sides["C"] == said.count):
        said = replace(said, axes=said.axes.replace("C", "Q"))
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
    if unit in _INCHES and round(_INCHES[unit] / size[0]) in _PRINT_RESOLUTIONS:
        return said
    return replace(said, pixel_size=size, pixel_unit=unit)


def _imagej(page: tifffile.TiffPage, text: str) -> Description:
    values = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    leading = tuple(int(values.get(axis, 1)) for axis in ("frames", "slices", "channels"))
    count = int(values.get("images", 1))
    leading, axes = (leading, "TZC") if math.prod(leading) == count else ((count,), "")
    said = Description(leading, axes, contiguous=True)
    return _with_unit(said, page, values.get("unit", ""))


def _shaped(page: tifffile.TiffPage, values: dict) -> Description:
    shape = [int(side) for side in values["shape"]]
    count = math.prod(shape) // max(1, page.size)
    grey_frames = len(page.shape) == 2 and tuple(shape[-2:]) == page.shape
    own = values if page.software == SHOTS else {}
    field, axes = own.get("field_shape"), str(values.get("axes", "")).upper().replace("S", "C")
    said = Description(
        tuple(shape[:-2]) if grey_frames else (count,),
        axes[:-2] if grey_frames and len(axes) == len(shape) and axes.endswith("YX") else "",
        pages=1 if values.get("truncated") else count,
        origin=str(own.get("origin", "")),
        # tifffile writes the other pages last, so a crash leaves the frames behind a single one.
        contiguous=bool(values.get("truncated") or SALVAGING.get())
        or page.parent.pages.is_multipage,
        field_shape=field and (field[0], field[1]),
    )
    return _with_unit(said, page, str(values.get("unit", "")))


def _ome(page: tifffile.TiffPage) -> list[Description]:
    root = ElementTree.fromstring(page.description)
    images = root.findall(".//{*}Pixels")
    files = {uuid.get("FileName") for uuid in root.iterfind(".//{*}UUID")}
    # The images of a set lie in several files, of which each is read by itself.
    images = images[:1] if len(files) > 1 else images
    return [_ome_image(page, image, len(files) > 1) for image in images] or [Description()]


def _ome_image(page: tifffile.TiffPage, image: ElementTree.Element, of_a_set: bool) -> Description:
    pixels = image.attrib
    sizes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in "ZCT"}
    channel = image.find("{*}Channel")
    sizes["C"] //= 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
    size = pixel_size(pixels.get("PhysicalSizeY"), pixels.get("PhysicalSizeX"))
    axes = pixels.get("DimensionOrder", "XYZCT")[:1:-1]
    leading = tuple(sizes[axis] for axis in axes)
    return Description(
        leading,
        axes,
        contiguous=not of_a_set and page.parent.pages.is_multipage,
        may_lack_frames=of_a_set,
        pixel_size=size,
        pixel_unit=pixels.get("PhysicalSizeXUnit", "µm") if size else "",
        bits=int(pixels.get("SignificantBits", 0)),
        notes=(PART_OF_A_SET,) if of_a_set else (),
    )
