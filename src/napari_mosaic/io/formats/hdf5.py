"""HDF5. Only data inside the file itself are read: no external link, storage or virtual source."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from napari_mosaic.io.errors import file_error, listed, truncated
from napari_mosaic.io.file_stacks import BlockStack, RawStack
from napari_mosaic.io.formats.frames import Frames, flattened, pixel_size
from napari_mosaic.io.formats.variables import Variable, choose
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.model.limits import check_stack

# Opening the file costs about as much as decompressing this many bytes.
_LEAST_BLOCK_BYTES = 1 << 20


def open_frames(path: Path, array: str | None) -> Frames:
    with h5py.File(path, "r") as file:
        found = {name: data for name, data in datasets(file).items() if is_real(data)}
        if not found and (links := _external_links(file)):
            raise file_error(path, f"its data lie in other files, which are not opened: {links}")
        variables = {
            name: Variable(data.shape, partial(dataset_stack, path, data))
            for name, data in found.items()
        }
        frames = choose(path, variables, array)
        # The attribute that Fiji's HDF5 plugin and ilastik use, in the order of the axes.
        sizes = {
            pixel_size(*np.ravel(data.attrs["element_size_um"])[-2:])
            for data in found.values()
            if np.size(data.attrs.get("element_size_um", ())) > 1
            and flattened((1, 1, *data.shape)) == frames.stack.shape
        }
    if len(sizes) == 1 and None not in sizes:
        return replace(frames, pixel_size=sizes.pop(), pixel_unit="µm")
    return frames


def datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Every dataset under a group. HDF5's visitor follows neither soft nor external links."""
    found = {}

    def visit(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found[name] = item

    group.visititems(visit)
    return found


def is_real(data: h5py.Dataset) -> bool:
    return data.dtype.kind in "buif"


def _external_links(file: h5py.File) -> str:
    names = []
    file.visititems_links(
        lambda name, link: names.append(name) if isinstance(link, h5py.ExternalLink) else None
    )
    return listed(names)


def check_stored(path: Path, data: h5py.Dataset) -> None:
    """Refuse a dataset whose values are elsewhere, were never written or cannot be decoded."""
    if data.is_virtual or data.external:
        raise file_error(path, f"{data.name} lies in other files, which are not opened")
    if data.chunks:
        needed = math.prod(-(-n // chunk) for n, chunk in zip(data.shape, data.chunks, strict=True))
        complete = data.id.get_num_chunks() >= needed
    else:
        complete = data.id.get_storage_size() >= data.size * data.id.get_type().get_size()
    if not complete:
        raise truncated(path, f"{data.name} claims {data.shape} values, more than were written")
    properties = data.id.get_create_plist()
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            codec = name.decode(errors="replace") or code
            raise file_error(path, f"{data.name} needs the codec {codec}, which is not installed")


def dataset_stack(path: Path, data: h5py.Dataset) -> LazyStack:
    shape = flattened(data.shape)
    check_stack(*shape, str(path))
    check_stored(path, data)
    start = data.id.get_offset()
    if start is not None and data.id.get_type() == h5py.h5t.py_create(data.dtype, logical=True):
        return RawStack(path, shape, data.dtype, start)
    return _ChunkedStack(path, data)


class _ChunkedStack(BlockStack):
    def __init__(self, path: Path, data: h5py.Dataset) -> None:
        self.name, self.leading = data.name, data.shape[:-2]
        chunk = data.chunks[0] * math.prod(self.leading[1:]) if data.chunks and self.leading else 1
        chunk_bytes = chunk * math.prod(data.shape[-2:]) * data.dtype.itemsize
        depth = chunk * max(1, _LEAST_BLOCK_BYTES // chunk_bytes)
        super().__init__(path, flattened(data.shape), data.dtype, depth)

    def block(self, start: int, stop: int) -> np.ndarray:
        with h5py.File(self.path, "r") as file:
            data = file[self.name]
            if not self.leading:
                return data[()][None]
            parts, inner = [], self.leading[-1]
            for outer in range(start // inner, (stop - 1) // inner + 1):
                span = slice(max(0, start - outer * inner), stop - outer * inner)
                parts.append(data[(*np.unravel_index(outer, (*self.leading[:-1], 1))[:-1], span)])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
