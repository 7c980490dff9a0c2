"""From a table's cells to what it says about the shots."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_mosaic.io.errors import file_error, listed
from napari_mosaic.io.tables import numbers
from napari_mosaic.io.tables.cells import Cells, read_cells
from napari_mosaic.io.tables.headers import WIDTH_CHOICES, meaning
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_FIELD_SIDE, MAX_SHOTS

# Columns that only a dome table has. Its centres are fitted ones, not a plan.
_RESULT_COLUMNS = {"row_error", "chi2"}


@dataclass(frozen=True)
class ShotTable:
    """`fields` holds `Acquisition` arguments, each with a row per shot."""

    path: Path
    length: int
    fields: dict[str, np.ndarray]
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def check_length(self, frames: int, source: Path) -> None:
        if self.length != frames:
            repeats = frames % self.length == 0 and self.length > 1
            raise file_error(
                self.path,
                f"the shot table has {self.length:,} rows, but {source.name} has {frames:,} "
                "frames" + ("; if it is a recording, open it as one" if repeats else ""),
            )

    def pick(self, rows: np.ndarray) -> "ShotTable":
        fields = {name: values[rows] for name, values in self.fields.items()}
        files = tuple(self.files[row] for row in rows) if self.files else ()
        return replace(self, length=len(rows), fields=fields, files=files)


def join_tables(tables: list[ShotTable]) -> ShotTable:
    """Tables end to end, with the columns that they all have."""
    shared = [name for name in tables[0].fields if all(name in table.fields for table in tables)]
    fields = {name: np.concatenate([table.fields[name] for table in tables]) for name in shared}
    return replace(tables[0], length=sum(t.length for t in tables), fields=fields, files=())


def read_table(path: Path) -> ShotTable | None:
    """The shot table in a file; None if the file is some other table, such as a log."""
    cells = read_cells(path)
    if cells is None or set(cells.header) >= _RESULT_COLUMNS:
        return None
    if {column.quantity for column in cells.columns.values()} <= {"shot", "height", "width"} and (
        len(cells.header) > len(cells.columns)
    ):
        return None
    if not cells.rows:
        raise file_error(path, "the shot table has a header but no rows")
    if len(cells.rows) > MAX_SHOTS:
        raise file_error(path, f"it has more rows than the limit of {MAX_SHOTS:,} shots")
    return _Columns(path, cells).table()


@dataclass(frozen=True)
class _Values:
    name: str
    values: np.ndarray
    in_pixels: bool


class _Columns:
    """A table's known columns that hold something, by quantity."""

    def __init__(self, path: Path, cells: Cells) -> None:
        self.path, self.cells = path, cells
        self.text = {place: cells.column(place) for place in cells.columns}
        self.places = defaultdict(list)
        for place, column in cells.columns.items():
            if any(self.text[place]):
                self.places[column.quantity].append(place)
        unknown = [name for at, name in enumerate(cells.header) if at not in cells.columns and name]
        self.notes = [f"Columns of {path.name} not used: {listed(unknown)}."] if unknown else []

    def table(self) -> ShotTable:
        fields = {
            **self.positions(),
            "radius": self.radius(),
            "origins": self.origins(),
            "energies": self.energies(),
        }
        given = {name: values for name, values in fields.items() if values is not None}
        files, order = self.files(), self.order()
        table = ShotTable(self.path, len(self.cells.rows), given, files, tuple(self.notes))
        return table if order is None else table.pick(order)

    def bad_cell(self, place: int, index: int, cause: str) -> MosaicError:
        cell = self.text[place][index]
        shown = f"{cell[:40]!r}" if cell else "the cell"
        where = f"line {self.cells.lines[index]}, column {self.cells.header[place].strip()!r}"
        return file_error(self.path, f"{where}: {shown} {cause}")

    @cached_property
    def marks(self) -> set[str]:
        """The table's decimal marks. No length in pixels is larger than the largest field."""
        marks = set()
        for place, column in self.cells.columns.items():
            is_length = column.in_pixels and column.quantity not in ("energy", "shot")
            if column.quantity != "file":
                most = MAX_FIELD_SIDE if is_length else np.inf
                marks |= numbers.decimal_marks(self.text[place], most)
        return marks

    def values(self, place: int) -> _Values:
        column, name, text = self.cells.columns[place], self.cells.header[place], self.text[place]
        if column.quantity == "radius" and not any(text[1:]):
            text = text[:1] * len(text)  # One radius for all, typed once.
        # Between semicolons, a point may group digits.
        values, unit = None if self.cells.separator == ";" else numbers.plain_numbers(text), ""
        if values is None:
            try:
                values, unit = numbers.parse_numbers(text, self.marks)
            except numbers.BadNumber as error:
                raise self.bad_cell(place, error.index, str(error)) from None
        if column.quantity == "radius" and values.min() <= 0:
            cause = "is zero or negative, but a radius must be positive"
            raise self.bad_cell(place, int(values.argmin()), cause)
        in_pixels = column.in_pixels and meaning(f"x ({unit})") == meaning("x")
        return _Values(name.strip(), values * column.factor, in_pixels)

    def one(self, quantity: str, in_pixels: bool | None = None) -> _Values | None:
        """The column for a quantity. Several must agree."""
        found = [self.values(place) for place in self.places[quantity]]
        found = [column for column in found if in_pixels in (None, column.in_pixels)]
        for other in found[1:]:
            if not np.allclose(other.values, found[0].values, rtol=0.02):
                raise file_error(
                    self.path,
                    f"the columns {found[0].name!r} and {other.name!r} both give the {quantity}, "
                    "and disagree: remove one",
                )
        return found[0] if found else None

    def pair(self, down: str, across: str, in_pixels: bool) -> np.ndarray | None:
        first, second = self.one(down, in_pixels), self.one(across, in_pixels)
        return np.column_stack([first.values, second.values]) if first and second else None

    def positions(self) -> dict[str, np.ndarray | None]:
        rows_cols, y_x = self.pair("row", "col", True), self.pair("y", "x", True)
        commands = self.pair("y", "x", False)
        commands = self.pair("row", "col", False) if commands is None else commands
        others = y_x is not None or commands is not None
        # Beside other positions, rows and columns of 0, 1, 2... only count the scan's steps.
        centers = y_x if rows_cols is None or (others and _counts_steps(rows_cols)) else rows_cols
        places = [at for axis in ("row", "col", "y", "x") for at in self.places[axis]]
        if centers is None and commands is None and places:
            names = listed(self.cells.header[place] for place in places)
            self.notes.append(f"{self.path.name} gives no whole position ({names}): not used.")
        return {"centers": centers, "commands": commands if centers is None else None}

    def radius(self) -> np.ndarray | None:
        if radius := self.one("radius", True):
            return radius.values
        # Beside a height, a width is that of the frames.
        vague = [] if self.places["height"] else self.places["width"]
        for place in vague + self.places["radius"]:
            name = self.cells.header[place].strip()
            if self.values(place).in_pixels:
                raise file_error(
                    self.path,
                    f"the column {name!r} does not say how the width is measured: name it "
                    f"{WIDTH_CHOICES}",
                )
            self.notes.append(f"{name!r} is not in pixels, so the radius is found from the frames.")
        return None

    def origins(self) -> np.ndarray | None:
        origins = self.pair("top", "left", True)
        if origins is None and (self.places["top"] or self.places["left"]):
            raise file_error(self.path, "thumbnails need both columns top and left, in pixels")
        return origins

    def energies(self) -> np.ndarray | None:
        energy = self.one("energy")
        return energy.values if energy else None

    def files(self) -> tuple[str, ...]:
        if not self.places["file"]:
            return ()
        place = self.places["file"][0]
        if "" in self.text[place]:
            raise self.bad_cell(place, self.text[place].index(""), "is empty")
        return tuple(self.text[place])

    def order(self) -> np.ndarray | None:
        """The rows by shot number, for a table that was sorted on some other column."""
        for place in self.places["shot"][:1]:
            counted = numbers.plain_numbers(self.text[place])
            shuffled = counted is not None and (np.diff(counted) != 1).any()
            if counted is not None and shuffled and (np.diff(np.sort(counted)) == 1).all():
                self.notes.append(f"The rows of {self.path.name} were put in shot order.")
                return np.argsort(counted)
        return None


def _counts_steps(positions: np.ndarray) -> bool:
    return all((np.diff(np.unique(axis)) == 1).all() for axis in positions.T)
