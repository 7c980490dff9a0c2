"""Records as HDF5 groups, under the names that a schema gives."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Generic, TypeVar

import h5py
import numpy as np

from napari_mosaic.io.errors import file_error
from napari_mosaic.io.formats.hdf5 import check_stored
from napari_mosaic.model.limits import check_memory

Record = TypeVar("Record")


class Schema(Generic[Record]):
    """How one kind of record is stored, so that renaming a field cannot change the file.

    Parameters
    ----------
    kind
        The record's class.
    **names
        For each name in the file, the field that it holds; or (field, schema) if that is a record
        or a tuple of records.
    """

    def __init__(self, kind: type[Record], /, **names: "str | tuple[str, Schema]") -> None:
        self.kind = kind
        self.entries: dict[str, tuple[str, Schema | None]] = {
            name: (entry, None) if isinstance(entry, str) else entry
            for name, entry in names.items()
        }

    def dump(self, record: Any) -> Any:
        """The record's values, under the file's names."""
        if record is None:
            return None
        if isinstance(record, tuple):
            return [self.dump(item) for item in record]
        return {
            name: inner.dump(getattr(record, field)) if inner else getattr(record, field)
            for name, (field, inner) in self.entries.items()
        }

    def build(self, values: Any, **given: Any) -> Any:
        """The inverse of `dump`. A name that `values` lacks leaves its field at the default."""
        if isinstance(values, tuple):
            return tuple(self.build(item) for item in values)
        found = {
            field: inner.build(values[name]) if inner else values[name]
            for name, (field, inner) in self.entries.items()
            if values.get(name) is not None
        }
        return self.kind(**found | given)


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain)


def _plain(value: Any) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, set | frozenset | range):
        return sorted(value)
    return asdict(value)


def store(group: h5py.Group, values: dict[str, Any]) -> None:
    """Arrays become datasets, dicts groups, numbers attributes, and the rest JSON attributes."""
    for name, value in values.items():
        if isinstance(value, dict):
            store(group.create_group(name, track_order=True), value)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
            group.create_dataset(name, data=value.astype(object), dtype=h5py.string_dtype())
        elif isinstance(value, np.ndarray):
            group[name] = value
        elif isinstance(value, int | float | np.number | np.bool_):
            group.attrs[name] = value
        elif value is not None:
            group.attrs[name] = to_json(value)


def member(path: Path, group: h5py.Group, name: str) -> Any:
    """A group's own member, or None. A link could lead out of the file, and is refused."""
    link = group.get(name, getlink=True)
    if link is not None and not isinstance(link, h5py.HardLink):
        raise file_error(path, f"{name} is a link, which is not followed")
    return None if link is None else group[name]


def required(path: Path, group: h5py.Group, name: str) -> Any:
    if (item := member(path, group, name)) is None:
        raise file_error(path, f"the file is incomplete or damaged: it lacks {name}")
    return item


def values_of(path: Path, data: h5py.Dataset) -> Any:
    check_stored(path, data)
    check_memory(data.nbytes, f"reading {data.name}", str(path))
    return data.asstr()[()] if h5py.check_string_dtype(data.dtype) else data[()]


def load(path: Path, group: h5py.Group, schema: Schema[Record], **given: Any) -> Record:
    """The record in a group. Names that the schema does not know are not read."""
    try:
        return schema.build(_values(path, group, schema), **given)
    except TypeError as error:
        cause = f"the file is incomplete or damaged: {group.name} cannot be read ({error})"
        raise file_error(path, cause) from error


def _values(path: Path, group: h5py.Group, schema: Schema | None) -> dict[str, Any]:
    values = {}
    for name in [*group, *group.attrs]:
        if schema and name not in schema.entries:
            continue
        if name in group.attrs:
            value = group.attrs[name]
            values[name] = _tuples(json.loads(value)) if isinstance(value, str) else value.item()
        elif isinstance(item := member(path, group, name), h5py.Dataset):
            values[name] = values_of(path, item)
        else:
            values[name] = _values(path, item, schema.entries[name][1] if schema else None)
    return values


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
