"""Princeton Instruments SPE 2 and 3.

The published readers take the metadata that LightField stores after each frame for pixels, or
refuse old files, so the header and the XML footer are read here.
"""

import struct
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from napari_mosaic.io.errors import check_holds, file_error, listed, truncated
from napari_mosaic.io.file_stacks import RawStack
from napari_mosaic.io.formats.frames import Frames
from napari_mosaic.model.limits import check_stack

_HEADER_BYTES = 4100
_LONGEST_FOOTER = 64 << 20
_HEADER_FIELDS = {
    "width": (42, "<H"),
    "type": (108, "<h"),
    "height": (656, "<H"),
    "footer": (678, "<Q"),
    "count": (1446, "<i"),
    "version": (1992, "<f"),
}
_HEADER_TYPES = {0: "<f4", 1: "<i4", 2: "<i2", 3: "<u2", 5: "<f8", 6: "u1", 8: "<u4"}
_FOOTER_TYPES = {
    "MonochromeUnsigned16": "<u2",
    "MonochromeUnsigned32": "<u4",
    "MonochromeFloating32": "<f4",
}


class _Layout(NamedTuple):
    """Each region is (height, width, its first byte within a frame)."""

    count_of_frames: int
    stored: str
    stride: int
    regions: list[tuple[int, int, int]]


def open_frames(path: Path, array: str | None) -> Frames:
    check_holds(path, _HEADER_BYTES)
    with path.open("rb") as file:
        data = file.read(_HEADER_BYTES)
    header = {
        name: struct.unpack_from(code, data, start)[0]
        for name, (start, code) in _HEADER_FIELDS.items()
    }
    read_layout = _footer_layout if 3 <= header["version"] < 10 else _header_layout
    count, stored, stride, regions = read_layout(path, header)
    names = [f"region {number}" for number in range(len(regions))]
    name = names[0] if array is None else f"region {array.removeprefix('region').strip(' _')}"
    if name not in names:
        raise file_error(path, f"it has no region named {array!r}, only {listed(names)}")
    height, width, start = regions[names.index(name)]
    stack = RawStack(path, (count, height, width), stored, _HEADER_BYTES + start, stride)
    if len(names) == 1:
        return Frames(stack)
    note = f"Read {name} of the sensor's {len(names)} regions ({listed(names)})."
    return Frames(stack, choices=tuple(names), notes=(note,))


def _header_layout(path: Path, header: dict) -> _Layout:
    if header["type"] not in _HEADER_TYPES:
        raise file_error(path, f"not an SPE file, or of an unknown pixel type ({header['type']})")
    stored, height, width = _HEADER_TYPES[header["type"]], header["height"], header["width"]
    stride = height * width * np.dtype(stored).itemsize
    check_stack(header["count"], height, width, str(path))
    spare = path.stat().st_size - _HEADER_BYTES - header["count"] * stride
    # A damaged size would shear every frame, and a damaged count would drop some.
    whole_lines = any(spare * side % (header["count"] * stride) == 0 for side in (height, width))
    if spare >= stride or (spare > 0 and whole_lines):
        raise truncated(path, f"it holds {spare:,} bytes more than its header describes")
    return _Layout(header["count"], stored, stride, [(height, width, 0)])


def _footer_layout(path: Path, header: dict) -> _Layout:
    check_holds(path, header["footer"] + 1)
    if header["footer"] < _HEADER_BYTES:
        raise truncated(path, "it has no footer, as when the camera is still writing")
    with path.open("rb") as file:
        file.seek(header["footer"])
        root = ElementTree.fromstring(file.read(_LONGEST_FOOTER).rstrip(b"\0"))
    frame = root.find("{*}DataFormat/{*}DataBlock[@type='Frame']")
    if frame is None or frame.get("pixelFormat") not in _FOOTER_TYPES:
        raise truncated(path, "its footer describes no frames of a known pixel type")
    stored = _FOOTER_TYPES[frame.attrib["pixelFormat"]]
    count, stride = int(frame.attrib["count"]), int(frame.attrib["stride"])
    regions: list[tuple[int, int, int]] = []
    start = 0
    for region in frame.iterfind("{*}DataBlock[@type='Region']"):
        height, width, size, step = (
            int(region.attrib[name]) for name in ("height", "width", "size", "stride")
        )
        check_stack(count, height, width, str(path))
        if not height * width * np.dtype(stored).itemsize == size <= step:
            raise truncated(path, f"the sizes of region {len(regions)} disagree")
        regions.append((height, width, start))
        start += step
    spare = header["footer"] - _HEADER_BYTES - count * stride
    if not (regions and start <= stride and 0 <= spare < count):
        raise truncated(path, f"its {count:,} frames do not fill the space before its footer")
    return _Layout(count, stored, stride, regions)
