"""Reading a shot table."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_mosaic.io.errors import NoTable, file_error, reading
from napari_mosaic.io.formats.frames import check_file
from napari_mosaic.io.tables.cells import Names, find_header, read_rows, read_text
from napari_mosaic.io.tables.columns import Columns
from napari_mosaic.io.tables.gate_columns import gate_fields
from napari_mosaic.model.limits import MAX_TABLE_ROWS


@dataclass(frozen=True)
class ShotTable:
    """`fields` holds `Acquisition` arguments, each with a row per shot."""

    path: Path
    length: int
    fields: dict[str, np.ndarray]
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    command_unit: str = ""

    def pick(self, rows: np.ndarray) -> "ShotTable":
        fields = {name: values[rows] for name, values in self.fields.items()}
        files = tuple(self.files[row] for row in rows) if self.files else ()
        return replace(self, length=len(rows), fields=fields, files=files)


def read_table(
    path: Path, names: Names | None = None, frames: int = MAX_TABLE_ROWS
) -> ShotTable | None:
    """The table for up to about `frames` frames; None if the file is some other table."""
    check_file(path)
    names = names or {}
    with reading(path):
        text = read_text(path, names, frames).rstrip(" ;,\t\r\n")
        header = find_header(text, names)
        if not header.line and ("\0" in text or re.match(r'[-\d\s;,.|"eE+]+(\n|$)', text)):
            raise NoTable(f"{path}: it has no header: save it as CSV, with names such as row,col")
        known = {column.quantity for column in header.columns.values()}
        unknown = len(header.columns) < sum(map(bool, header.names))
        is_log = not known or (known <= {"shot", "time", "height", "width", "pulse"} and unknown)
        # A dome table's centres are fitted ones, not a plan.
        if (is_log and not (known and names)) or {"row_error", "chi2"} <= set(header.names):
            return None
        lines = max(map(text.count, "\r\n"))
        if lines > (most := min(MAX_TABLE_ROWS + header.line, 2 * frames + 50_000)):
            raise NoTable(f"{path}: its {lines:,} rows pass the limit, {most:,} for these frames")
        header, rows = read_rows(text, header, names)
    for line, row in rows.items():
        if any(row[len(header.names) :]):
            cause = f"line {line} has {len(row)} cells, but the header names {len(header.names)}"
            raise file_error(path, f"{cause}; decimal commas need semicolons between cells")
    if not rows:
        raise file_error(path, "the shot table has a header but no rows")
    columns = Columns(path, header, rows)
    fields, files, order = columns.fields() | gate_fields(columns), columns.files(), columns.order()
    return ShotTable(path, len(rows), fields, files, (*columns.notes,), columns.unit).pick(order)
