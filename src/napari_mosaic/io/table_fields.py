"""Giving an acquisition what a shot table says."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_mosaic.io import sources
from napari_mosaic.io.errors import NoTable, file_error, listed, reading
from napari_mosaic.io.formats.frames import check_file
from napari_mosaic.io.references import noting_overhang
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.io.sweeps import for_each_shot
from napari_mosaic.io.table_search import NO_COLUMN, check_length
from napari_mosaic.io.tables.cells import find_header, read_text
from napari_mosaic.io.tables.headers import meaning
from napari_mosaic.io.tables.shot_table import ShotTable, read_table
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError

# What a header can be mapped to, as a user would choose it.
COLUMN_NAMES = (
    *("row", "col", "scanner y", "scanner x", "top", "left"),
    *("radius", "fwhm", "1/e2 radius", "1/e2 diameter", "energy", "time", "file", "shot"),
    *("delay", "gate"),
)


def table_headers(path: sources.PathLike) -> dict[str, str]:
    """List a table's headers, and what each is taken for.

    Parameters
    ----------
    path
        A CSV, TSV or .xlsx file.

    Returns
    -------
    dict
        For each header in order, its quantity, or "" if it is not recognised.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("log.csv").write_text("Pan,Tilt,Energy (mJ)\\n1,2,3\\n")
    >>> table_headers("log.csv")
    {'Pan': '', 'Tilt': '', 'Energy (mJ)': 'energy'}
    """
    [file] = sources.as_paths(path)
    check_file(file)
    with reading(file):
        header = find_header(read_text(file, {}), {})
    known = {at: column.quantity for at, column in header.columns.items()}
    return {name: known.get(at, "") for at, name in enumerate(header.names) if name}


def with_table(
    acquisition: Acquisition, table: sources.PathLike, columns: Mapping[str, str] | None = None
) -> Acquisition:
    """Apply a shot table to an acquisition that is already open.

    Parameters
    ----------
    acquisition
        It keeps whatever the table does not give.
    table
        A CSV, TSV or .xlsx file with a row per shot. Rows that name files go to those shots.
    columns
        New names for headers, as in `read`.

    Returns
    -------
    Acquisition

    Examples
    --------
    >>> import numpy as np
    >>> _ = Path("log.csv").write_text("Pan,Tilt\\n1,2\\n3,4\\n")
    >>> bare = Acquisition(np.zeros((2, 8, 8)))
    >>> with_table(bare, "log.csv", {"Pan": "col", "Tilt": "row"}).centers.tolist()
    [[2.0, 1.0], [4.0, 3.0]]
    """
    [path] = sources.as_paths(table)
    check_columns(columns, path)
    found = read_table(path, columns, len(acquisition))
    if found is None:
        raise NoTable(f"{path}: not a shot table: {NO_COLUMN}")
    found, shots = _in_order_of(acquisition.shot_names, found), acquisition.shots
    length = getattr(shots, "mosaic_length", None)
    found = for_each_shot(found, len(acquisition), acquisition.shot_names, length)
    if isinstance(shots, LazyStack):
        shots = copy(shots)
        shots.files = (*shots.files, path.absolute())
    check_length(found, len(acquisition), Path(acquisition.source or "the acquisition"))
    fields = fields_of(found, acquisition.frame_shape, acquisition.origins is not None)
    if fields.keys() & {"centers", "commands"}:
        fields = {"centers": None, "commands": None, "command_unit": ""} | fields
    if "origins" in fields and acquisition.origins is None:
        fields["shape"] = None
    notes = (*acquisition.notes, f"Took the shot table {path.name}.", *found.notes)
    return noting_overhang(replace(acquisition, shots=shots, notes=notes, **fields))


def check_columns(columns: Mapping[str, str] | None, table: Path | None) -> None:
    """Refuse new names that mean nothing, and headers that the table does not have."""
    if columns is None:
        return
    if not isinstance(columns, Mapping):
        raise MosaicError('columns maps headers to names, as in {"Pan": "col", "Tilt": "row"}')
    for header, name in columns.items():
        if not isinstance(name, str) or (name and not meaning(name)):
            choices = listed(COLUMN_NAMES, len(COLUMN_NAMES))
            raise MosaicError(f"The column {header!r} cannot be named {name!r}: choose {choices}")
    if columns and table:
        with reading(table):
            headers = find_header(read_text(table, columns), columns).names
        bare = {header.rpartition(" (")[0] for header in headers}
        if absent := [repr(name) for name in columns if name not in {*headers, *bare}]:
            raise file_error(table, f"it has no column {listed(absent)}, only {listed(headers)}")


def fields_of(table: ShotTable, frame_shape: tuple[int, ...], placed: bool = False) -> dict:
    """A table's `Acquisition` arguments, for frames that may be `placed` in a field already."""
    fields: dict[str, Any] = dict(table.fields)
    if "commands" in fields:
        fields["command_unit"] = table.command_unit
    for name in ("radius", "gate"):
        if name in fields and np.ptp(fields[name]) == 0:
            fields[name] = fields[name][0]
    if "pulse" in fields:
        fields["pulse"] = np.median(fields["pulse"])
    if "origins" in fields:
        _check_corners(table.path, fields["origins"], frame_shape)
    elif "centers" in fields and not placed and _spread_beyond(fields["centers"], frame_shape):
        raise file_error(
            table.path,
            f"most of its positions lie outside the frames of {frame_shape[0]}×{frame_shape[1]} "
            "pixels. If the frames are thumbnails, name the columns of their corners top and "
            "left; if the positions are not in pixels, give their unit, as in x (mrad)",
        )
    return fields


def _spread_beyond(centers: np.ndarray, frame_shape: tuple[int, ...]) -> bool:
    outside = ((centers < -1) | (centers > frame_shape)).any(1)
    return bool(outside.mean() > 0.5 and (np.ptp(centers, axis=0) > frame_shape).any())


def _check_corners(path: Path, corners: np.ndarray, frame_shape: tuple[int, ...]) -> None:
    """One mistyped corner would make a field of mostly nothing, and too large for memory."""
    low, high = np.percentile(corners, [10, 90], axis=0, method="nearest")
    reach = 3 * (high - low + frame_shape)
    far = ((corners < low - reach) | (corners > high + reach)).any(1)
    if far.any():
        top, left = corners[far.argmax()]
        raise file_error(
            path,
            f"thumbnail {far.argmax()} has its corner at top {top:g}, left {left:g}, past the "
            "limit of three fields from the others: correct its row",
        )


def _in_order_of(names: tuple[str, ...], table: ShotTable) -> ShotTable:
    """The rows of a table that names files, for shots that came from those files."""
    if not (table.files and len(set(names)) == len(names) > 0):
        return table
    known = [table.path.parent / name for name in names]
    located = sources.locate(table.files, table.path, table.path.parent, known)
    by_path = dict(zip(known, names, strict=True))
    rows = {by_path.get(path, path.name): row for row, path in enumerate(located) if path}
    if missing := [name for name in names if name not in rows]:
        raise file_error(table.path, f"it has no row for {listed(missing)}")
    return table.pick(np.array([rows[name] for name in names]))
