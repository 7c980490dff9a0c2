"""Dataclasses as HDF5 groups, driven by their fields, so that a new field is saved at once."""

import json
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import h5py
import numpy as np

from napari_mosaic.io.errors import file_error
from napari_mosaic.io.formats.hdf5 import check_stored

Record = TypeVar("Record")


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain)


def _plain(value: Any) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, set | frozenset | range):
        return sorted(value)
    return asdict(value)


def values_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.init}


def store(group: h5py.Group, values: dict[str, Any]) -> None:
    """Arrays become datasets, records groups, numbers attributes, and the rest JSON attributes."""
    for name, value in values.items():
        if is_dataclass(value) or isinstance(value, dict):
            inner = value if isinstance(value, dict) else values_of(value)
            store(group.create_group(name, track_order=True), inner)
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


def load(path: Path, group: h5py.Group, kind: type[Record], **given: Any) -> Record:
    """The record in a group. A field that the file lacks takes its default."""
    hints = get_type_hints(kind)
    for field in fields(kind):  # type: ignore[arg-type]
        name = field.name
        if field.init and name not in given and (name in group.attrs or name in group):
            given[name] = _value(path, group, name, hints[name])
    return kind(**given)


def _value(path: Path, group: h5py.Group, name: str, hint: Any) -> Any:
    if name in group.attrs:
        value = group.attrs[name]
        return _from_json(json.loads(value), hint) if isinstance(value, str) else value.item()
    item = member(path, group, name)
    if isinstance(item, h5py.Dataset):
        check_stored(path, item)
        return item.asstr()[()] if h5py.check_string_dtype(item.dtype) else item[()]
    if kind := _record_type(hint):
        return load(path, item, kind)
    return {key: _value(path, item, key, Any) for key in [*item, *item.attrs]}


def _record_type(hint: Any) -> type | None:
    """The dataclass in `X`, `X | None` or `tuple[X, ...]`."""
    options = (hint, *get_args(hint)) if get_origin(hint) is not dict else ()
    return next((kind for kind in options if isinstance(kind, type) and is_dataclass(kind)), None)


def _from_json(value: Any, hint: Any) -> Any:
    if isinstance(value, list):
        return tuple(_from_json(item, hint) for item in value)
    if isinstance(value, dict) and (kind := _record_type(hint)):
        hints = get_type_hints(kind)
        return kind(**{key: _from_json(value[key], hints[key]) for key in hints if key in value})
    return value
