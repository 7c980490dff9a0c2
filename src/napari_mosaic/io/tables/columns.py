"""What a table's cells say about the shots."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_mosaic.io.errors import file_error, listed
from napari_mosaic.io.tables import numbers
from napari_mosaic.io.tables.cells import Header
from napari_mosaic.io.tables.headers import meaning, unit_in
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_FIELD_SIDE

_SECONDS = {"ms": 1e-3, "µs": 1e-6, "ns": 1e-9}

_NO_LENGTHS = ("energy", "shot", "time", "delay", "gate", "pulse")


class _Values(NamedTuple):
    name: str
    values: np.ndarray
    in_pixels: bool
    measured: bool
    unit: str
    written: str


class Columns:
    """A table's known columns, by quantity. `unit` is the scanner's."""

    def __init__(self, path: Path, header: Header, rows: dict[int, list[str]]) -> None:
        self.path, self.header, self.lines = path, header, [*rows]
        self.text = {at: ["".join(r[at : at + 1]) for r in rows.values()] for at in header.columns}
        self.places: dict[str, list[int]] = defaultdict(list)
        self.marks, self.unit = set[str](), ""
        for at, column in header.columns.items():
            self.places[column.quantity] += [at] * any(self.text[at])
            # No length in pixels is larger than the largest field, which shows its decimal mark.
            is_length = column.in_pixels and column.quantity not in _NO_LENGTHS
            if column.quantity != "file":
                most = MAX_FIELD_SIDE if is_length else np.inf
                self.marks |= numbers.decimal_marks(self.text[at], most)
        unknown = [name for at, name in enumerate(header.names) if at not in self.text and name]
        self.notes = [f"Columns of {path.name} not used: {listed(unknown)}."] if unknown else []

    def fields(self) -> dict[str, np.ndarray]:
        origins, energy = self.pair("top", "left", True), self.one("energy")
        if origins is None and (self.places["top"] or self.places["left"]):
            raise file_error(self.path, "thumbnails need both columns top and left, in pixels")
        found = self.positions() | {"radius": self.radius(), "times": self.times()}
        found |= {"origins": origins, "energies": energy.values if energy else None}
        return {name: values for name, values in found.items() if values is not None}

    def bad_cell(self, at: int, cell: str, cause: str) -> MosaicError:
        line, name = self.lines[self.text[at].index(cell)], self.header.names[at]
        shown = repr(cell[:40]) if cell else "the cell"
        return file_error(self.path, f"line {line}, column {name!r}: {shown} {cause}")

    def values(self, at: int) -> _Values:
        column, text = self.header.columns[at], self.text[at]
        if column.quantity in ("radius", "gate", "pulse") and not any(text[1:]):
            text = text[:1] * len(text)  # One for all, typed once.
        # Between semicolons, a point may group digits.
        values, unit = None if self.header.separator == ";" else numbers.plain_numbers(text), ""
        try:
            if values is None:
                values, unit = numbers.parse_numbers(text, self.marks)
        except ValueError as error:
            raise self.bad_cell(at, *error.args) from None
        if column.quantity == "radius" and values.min() <= 0:
            raise self.bad_cell(at, text[values.argmin()], "is zero or negative, and so no radius")
        pixels = column.in_pixels and meaning(f"x ({unit})") == meaning("x")
        name, values = self.header.names[at], values * column.factor
        return _Values(name, values, pixels, column.measured, column.unit or unit_in(unit), unit)

    def one(self, quantity: str, in_pixels: bool | None = None) -> _Values | None:
        """The column for a quantity: a measured energy, a planned position. Several must agree."""
        offered = map(self.values, self.places[quantity])
        found = [v for v in offered if in_pixels in (None, v.in_pixels)]
        best = [v for v in found if v.measured == (quantity == "energy")] or found
        if len(best) < len(found):
            self.notes.append(f"Of {listed(v.name for v in found)}, took {best[0].name}.")
        if not all(np.allclose(other.values, best[0].values, rtol=0.02) for other in best[1:]):
            names = listed(repr(column.name) for column in best)
            raise file_error(self.path, f"the columns {names} disagree on the {quantity}: keep one")
        return best[0] if best else None

    def pair(self, down: str, across: str, in_pixels: bool) -> np.ndarray | None:
        y, x = self.one(down, in_pixels), self.one(across, in_pixels)
        if y and x and not in_pixels:
            self.unit = y.unit if y.unit == x.unit else ""
        return np.column_stack([y.values, x.values]) if y and x else None

    def positions(self) -> dict[str, np.ndarray | None]:
        centers, y_x = self.pair("row", "col", True), self.pair("y", "x", True)
        commands = self.pair("y", "x", False)
        commands = self.pair("row", "col", False) if commands is None else commands
        others = y_x is not None or commands is not None
        # Beside other positions, rows and columns of 0, 1, 2... only count the scan's steps.
        if centers is None or (others and all(all(np.diff(np.unique(a)) == 1) for a in centers.T)):
            centers = y_x
        names = [self.header.names[at] for q in ("row", "col", "y", "x") for at in self.places[q]]
        if centers is None and commands is None and names:
            self.notes.append(f"No whole position is given by {listed(names)}: not used.")
        return {"centers": centers, "commands": commands if centers is None else None}

    def radius(self) -> np.ndarray | None:
        if radius := self.one("radius", True):
            return radius.values
        # Beside a height, a width is that of the frames.
        vague = [] if self.places["height"] else self.places["width"]
        for name, _, in_pixels, *_ in map(self.values, vague + self.places["radius"]):
            if in_pixels:
                raise file_error(
                    self.path,
                    f"the column {name!r} does not say how the width is measured: name it radius "
                    "(the Gaussian's standard deviation), fwhm, '1/e2 radius' or '1/e2 diameter'",
                )
            self.notes.append(f"{name!r} is not in pixels, so the radius is found from the frames.")
        return None

    def times(self) -> np.ndarray | None:
        """Seconds, if they tell the shots apart."""
        for at in self.places["time"]:
            with suppress(MosaicError):
                _, values, _, _, unit, _ = self.values(at)
                if len(np.unique(values)) == len(values):
                    return values * _SECONDS.get(unit, 1)
            self.notes.append(f"{self.header.names[at]!r} is not a number for each shot: not used.")
        return None

    def files(self) -> tuple[str, ...]:
        for at in self.places["file"][:1]:
            if "" in self.text[at]:
                raise self.bad_cell(at, "", "is empty")
            return tuple(self.text[at])
        return ()

    def order(self) -> np.ndarray:
        """The rows by shot number, if they were sorted otherwise."""
        for at in self.places["shot"][:1]:
            shots = numbers.plain_numbers(self.text[at])
            if shots is not None and any(np.diff(shots) != 1) and all(np.diff(np.sort(shots)) == 1):
                self.notes.append(f"The rows of {self.path.name} were put in shot order.")
                return np.argsort(shots)
        return np.arange(len(self.lines))
