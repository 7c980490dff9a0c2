"""HDF5 and NeXus, with data in the file itself or in others in its folder."""

import importlib
import json
import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from napari_mosaic.io.errors import file_error, listed, truncated
from napari_mosaic.io.file_stacks import SALVAGING, BlockStack, RawStack
from napari_mosaic.io.formats.frames import Frames, flattened, pixel_size
from napari_mosaic.io.formats.hdf5_links import Links, open_file
from napari_mosaic.io.formats.variables import Variable, choose, join
from napari_mosaic.io.names import family, natural_key
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.model.limits import check_memory, check_stack

# Opening the file costs about as much as decompressing this many bytes.
_LEAST_BLOCK_BYTES = 1 << 20
_AXES = {
    "Y": "y row rows height",
    "X": "x col cols column columns width",
    "C": "c ch channel channels",
    "S": "rgb rgba colour color",
}


def open_frames(path: Path, array: str | None) -> Frames:
    with Links(path) as links:
        named = {name: data for name, data in links.datasets() if is_real(data)}
        # NeXus gives one dataset several names. The longest is the detector's, beside its dark.
        usual = {named[name]: name for name in sorted(named, key=len)}
        found = {name: data for data, name in usual.items()}
        wanted = (array or "").lstrip("/")
        wanted = usual[named[wanted]] if wanted in named else wanted
        variables = {
            name: Variable(data.shape, partial(_linked_stack, links, data), _axes(data))
            for name, data in found.items()
        }
        _join_parts(path, variables, found, wanted)
        stacks = {family(name) for name in found if found[name].ndim > 2}
        for name, error in links.broken.items():
            if name == wanted or (not wanted and (not stacks or family(name) in stacks)):
                raise error
        frames = choose(path, variables, wanted or _default_signal(links, named, found, variables))
        # The attribute that Fiji's HDF5 plugin and ilastik use, in the order of the axes.
        sizes = {
            pixel_size(*np.ravel(data.attrs["element_size_um"])[-2:])
            for data in found.values()
            if np.size(data.attrs.get("element_size_um", ())) > 1 and data.shape == frames.shape
        }
    if links.broken:
        note = f"Skipped {listed(links.broken)}: linked to a file that is not in the folder."
        frames = replace(frames, notes=(*frames.notes, note))
    frames = replace(frames, linked=tuple(file for file in links.files if file != links.path))
    if len(sizes) == 1 and None not in sizes:
        return replace(frames, pixel_size=sizes.pop(), pixel_unit="µm")
    return frames


def _join_parts(
    path: Path, variables: dict[str, Variable], found: dict[str, h5py.Dataset], wanted: str
) -> None:
    """A master file's links data_000001, data_000002 and so on are one stack, "data_*"."""
    series = defaultdict(list)
    for name in sorted(found, key=natural_key):
        if found[name].ndim == 3 and Path(found[name].file.filename) != path.absolute():
            series[re.sub(r"(?<=data_)\d+$", "*", name)].append(name)
    for pattern, names in series.items():
        if len(names) > 1 and wanted not in names:
            parts = {name: variables.pop(name) for name in names}
            shape = (sum(part.count for part in parts.values()), *parts[names[0]].shape[1:])
            variables[pattern] = Variable(shape, partial(join, path, parts))


def _default_signal(
    links: Links,
    named: dict[str, h5py.Dataset],
    found: dict[str, h5py.Dataset],
    variables: dict[str, Variable],
) -> str | None:
    """The stack that NeXus marks as the signal, if there is exactly one."""
    signals = set()
    for name, data in named.items():
        group, _, own = name.rpartition("/")
        if (
            data.ndim > 2
            and _text(links.find(links.file(links.path), group).attrs.get("signal")) == own
        ):
            signals.add(data)
    names = [name for name in variables if found.get(name) in signals]
    return names[0] if len(names) == 1 else None


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _axes(data: h5py.Dataset) -> str:
    """The axes' letters from HDF5's labels, ilastik's tags or an `axes` attribute; or nothing."""
    said = data.attrs.get("DIMENSION_LABELS", data.attrs.get("axes", ""))
    labels = [_text(label) for label in np.ravel(said)]
    if "axistags" in data.attrs:
        labels = [axis["key"] for axis in json.loads(data.attrs["axistags"])["axes"]]
    if len(labels) == 1:
        labels = re.split(r"[:,\s]+", labels[0]) if re.search(r"\W", labels[0]) else list(labels[0])
    axes = "".join(
        next((axis for axis, words in _AXES.items() if label.lower() in words.split()), "Q")
        for label in labels
    )
    if len(axes) != data.ndim or (axes.count("Y"), axes.count("X")) != (1, 1):
        return ""
    # A scan's positions are called y and x too, ahead of the detector's unnamed axes.
    if axes.endswith("QQ"):
        return ""
    return axes[:-1] + "S" if axes.endswith("YXC") and data.shape[-1] == 2 else axes


def is_real(data: h5py.Dataset) -> bool:
    return data.shape is not None and data.dtype.kind in "buif"


def _whole_frames(data: h5py.Dataset) -> int:
    """How far along its first axis a dataset was written."""
    if not data.chunks:
        written = data.id.get_storage_size() >= data.size * data.id.get_type().get_size()
        return len(data) * written
    across = math.prod(
        -(-n // chunk) for n, chunk in zip(data.shape[1:], data.chunks[1:], strict=True)
    )
    written = data.id.get_num_chunks()
    if data.file.swmr_mode:
        # HDF5 would read what lies past the file's end as zeros.
        size = Path(data.file.filename).stat().st_size
        chunks: list[h5py.h5d.StoreInfo] = []
        data.id.chunk_iter(chunks.append)
        written = sum(chunk.byte_offset + chunk.size <= size for chunk in chunks)
    return min(len(data), written // max(across, 1) * data.chunks[0])


def check_stored(path: Path, data: h5py.Dataset) -> None:
    """Refuse a dataset whose values are elsewhere, were never written or cannot be decoded."""
    if data.is_virtual or data.external:
        raise file_error(path, f"{data.name} lies in other files, which are not opened")
    if data.ndim and data.size and _whole_frames(data) < (1 if SALVAGING.get() else len(data)):
        raise truncated(path, f"{data.name} claims {data.shape} values, more than were written")
    if data.chunks:
        check_memory(
            2 * math.prod(data.chunks) * data.dtype.itemsize, "unpacking a chunk", str(path)
        )
    properties = data.id.get_create_plist()
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            importlib.import_module("hdf5plugin")  # It registers Bitshuffle, Blosc, LZ4 and more.
        if not h5py.h5z.filter_avail(code):
            codec = name.decode(errors="replace") or code
            raise file_error(path, f"{data.name} needs the codec {codec}, which is not installed")


def _linked_stack(links: Links, data: h5py.Dataset) -> LazyStack:
    path = Path(data.file.filename)
    if not data.is_virtual:
        return dataset_stack(path, data)
    for part in links.sources(data):
        check_stored(Path(part.file.filename), part)
    return _ChunkedStack(path, data, len(data))


def dataset_stack(path: Path, data: h5py.Dataset) -> LazyStack:
    shape = flattened(data.shape)
    check_stack(*shape, str(path))
    check_stored(path, data)
    start = data.id.get_offset()
    if start is not None and data.id.get_type() == h5py.h5t.py_create(data.dtype, logical=True):
        return RawStack(path, shape, data.dtype, start)
    return _ChunkedStack(path, data, _whole_frames(data))


class _ChunkedStack(BlockStack):
    def __init__(self, path: Path, data: h5py.Dataset, length: int) -> None:
        self.name, self.leading, self.growing = data.name, data.shape[:-2], data.file.swmr_mode
        chunk = data.chunks[0] * math.prod(self.leading[1:]) if data.chunks and self.leading else 1
        chunk_bytes = chunk * math.prod(data.shape[-2:]) * data.dtype.itemsize
        depth = chunk * max(1, _LEAST_BLOCK_BYTES // chunk_bytes)
        super().__init__(path, flattened((length, *data.shape[1:])), data.dtype, depth)

    def check_unchanged(self) -> None:
        # A writer in SWMR mode adds frames behind those that it has shown.
        if not self.growing:
            super().check_unchanged()

    def block(self, start: int, stop: int) -> np.ndarray:
        with open_file(self.path, self.growing) as file:
            data = file[self.name]
            if not self.leading:
                return data[()][None]
            parts, inner = [], self.leading[-1]
            for outer in range(start // inner, (stop - 1) // inner + 1):
                span = slice(max(0, start - outer * inner), min(inner, stop - outer * inner))
                parts.append(data[(*np.unravel_index(outer, (*self.leading[:-1], 1))[:-1], span)])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
