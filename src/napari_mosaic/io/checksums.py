"""Checksums of what a .mosaic file holds beside its shots. HDF5 has its own for the structure."""

import json
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_mosaic.io import records
from napari_mosaic.io.errors import file_error
from napari_mosaic.model.errors import MosaicError


def damaged(path: Path, part: str) -> MosaicError:
    return file_error(path, f"the file is damaged: {part} does not match its checksum")


def add_checksums(file: h5py.File) -> None:
    """List the CRC-32 of every dataset, and of every group's text, that the file has so far."""
    sums = {"@view": _crc(file.attrs.get("view", ""))}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            sums[name] = _crc(item[()])
        texts = {key: value for key, value in item.attrs.items() if isinstance(value, str)}
        sums.update({f"{name}@{key}": _crc(text) for key, text in texts.items()})

    file.visititems(visit)
    file.attrs["checksums"] = json.dumps(sums)


def verify(path: Path, file: h5py.File) -> None:
    """Refuse a file in which anything that is listed has changed, or a dataset has gone."""
    for entry, expected in json.loads(file.attrs.get("checksums", "{}")).items():
        name, _, attribute = entry.partition("@")
        item = file
        for step in filter(None, name.split("/")):
            item = records.required(path, item, step)
        if attribute and attribute not in item.attrs:
            continue
        if _crc(item.attrs[attribute] if attribute else records.values_of(path, item)) != expected:
            raise damaged(path, entry)


def _crc(values: Any) -> int:
    if isinstance(values, str):
        return zlib.crc32(values.encode(errors="replace"))
    if values.dtype == object:
        texts = (text if isinstance(text, str) else text.decode() for text in values.flat)
        return _crc("\n".join(texts))
    return zlib.crc32(np.ascontiguousarray(values).tobytes())
