"""Giving an acquisition what its files leave open about its gates."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_mosaic.io.errors import file_error, reading
from napari_mosaic.io.formats.frames import check_file
from napari_mosaic.io.gate_names import gates_in_names
from napari_mosaic.io.repeats import scan_length
from napari_mosaic.io.sources import PathLike, as_paths, is_table
from napari_mosaic.io.suffixes import MOSAIC_SUFFIX
from napari_mosaic.io.tables import numbers
from napari_mosaic.io.tables.cells import find_header, read_rows, read_text
from napari_mosaic.io.tables.gate_columns import unit_of
from napari_mosaic.io.tables.headers import meaning
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.gate_units import METRES_PER_NS, nanoseconds_in
from napari_mosaic.model.gates import Profiles


def with_gates(
    acquisition: Acquisition,
    first: float | None = None,
    step: float | None = None,
    *,
    count: int | None = None,
    gate: float | None = None,
    pulse: float | None = None,
    profiles: PathLike | None = None,
    known_ranges: PathLike | None = None,
) -> Acquisition:
    """Say what the files do not about a sweep of range gates. What is None stays as it is.

    Parameters
    ----------
    acquisition
        The shots of all gates.
    first, step
        The first gate's delay, and how much later each next one opens, in nanoseconds.
    count
        The number of gates, one after another. By default the files, or the scan, say.
    gate, pulse
        The gate's length and the pulse's full width at half maximum, in nanoseconds.
    profiles
        A table with a column of ranges and one for each gate, by rising delay; or a .mosaic file
        with a restored sweep, whose profiles are reused.
    known_ranges
        Points to fit the profiles on: a table with the columns row, col and range; or an image of
        the field in metres, with 0 or NaN where the range is not known.

    Returns
    -------
    Acquisition

    Examples
    --------
    >>> shots = Acquisition(np.zeros((12, 8, 8)))
    >>> with_gates(shots, 6600, 50, count=3, gate=90).gates.delays.tolist()
    [6600.0, 6650.0, 6700.0]
    """
    if (first is None) != (step is None):
        raise acquisition.refusal("give both the first delay and the step from gate to gate")
    given: dict[str, Any] = {"gate": gate, "pulse": pulse}
    given = {name: value for name, value in given.items() if value is not None}
    if first is not None and step is not None:
        if not step:
            raise acquisition.refusal("a step of 0 would repeat one delay: give the step in ns")
        given["delays"] = first + step * gate_numbers(acquisition, count)
    elif count is not None:
        given["gate_numbers"] = gate_numbers(acquisition, count)
    if profiles is not None or known_ranges is not None:
        given["profiles"] = profiles and read_profiles(as_paths(profiles)[0])
        given["known_ranges"] = known_ranges and _points(as_paths(known_ranges)[0], acquisition)
    return replace(acquisition, **given) if given else acquisition


def gate_numbers(acquisition: Acquisition, count: int | None = None) -> np.ndarray:
    """Each shot's gate, counted from 0 in the order of the files, for `count` gates if given."""
    shots, numbers = len(acquisition), acquisition.gate_numbers
    if numbers is None and acquisition.gates:
        numbers = acquisition.gates.of_shot
    if numbers is not None and count in (None, numbers.max() + 1):
        return numbers
    if count is None:
        length = getattr(acquisition.shots, "mosaic_length", None) or scan_length(acquisition)
        if length is None:
            raise acquisition.refusal("nothing says how many gates it has: give their number")
        count = shots // length
    if count < 1 or shots % count:
        raise acquisition.refusal(f"its {shots:,} shots do not make {count:,} equal gates")
    return np.arange(shots) // (shots // count)


def read_profiles(path: Path) -> Profiles:
    """Measured profiles from a table, or those of the sweep that a .mosaic file holds."""
    if path.suffix.lower() == MOSAIC_SUFFIX:
        from napari_mosaic.io.mosaic_file import read_mosaic

        if (result := read_mosaic(path).result) is None or result.ranging is None:
            raise file_error(path, "it holds no restored sweep, and so no gate profiles")
        return result.ranging.profiles
    names, shares = _number_columns(path)
    axis = next((at for at, name in enumerate(names) if _is_range(name)), 0)
    ranges = shares.pop(axis) * _metres_in(path, names.pop(axis))
    # Columns that are named after their delays or numbers may come in any order.
    names = [f"{name} ns" if name.replace(".", "").isdecimal() else name for name in names]
    delays = next(iter(gates_in_names(names).values()), np.arange(len(names)))
    order = np.argsort(ranges)
    try:
        return Profiles(
            ranges[order], np.reshape(shares, (-1, len(order)))[delays.argsort()][:, order]
        )
    except MosaicError as error:
        raise file_error(path, f"{str(error)[0].lower()}{str(error)[1:]}") from None


def _points(path: Path, acquisition: Acquisition) -> np.ndarray:
    if not is_table(path):
        from napari_mosaic.io.reading import read_image

        if (image := read_image(path)).shape != acquisition.shape:
            raise file_error(
                path, f"its ranges are {image.shape}, but the field is {acquisition.shape}"
            )
        known = (image > 0) & np.isfinite(image)
        return np.column_stack([np.argwhere(known), image[known]])
    found: dict[str, np.ndarray] = {}
    for name, values in zip(*_number_columns(path), strict=True):
        if (column := meaning(name)) and column.in_pixels:
            found[{"y": "row", "x": "col"}.get(column.quantity, column.quantity)] = values
        elif _is_range(name):
            found.setdefault("range", values * _metres_in(path, name))
    if not found.keys() >= {"row", "col", "range"}:
        raise file_error(path, "points of known range need the columns row, col and range (m)")
    return np.column_stack([found["row"], found["col"], found["range"]])


def _is_range(header: str) -> bool:
    return bool(re.match(r"(?:range|distance|depth|z)(?!.?gate)", header.lower()))


def _metres_in(path: Path, header: str) -> float:
    if (size := nanoseconds_in((unit := unit_of(header)) or "m")) is None:
        raise file_error(path, f"the column {header!r} is in {unit!r}: give it in m or ns")
    return size * METRES_PER_NS


def _number_columns(path: Path) -> tuple[list[str], list[np.ndarray]]:
    """The names and the values of a table's columns, less those of labels."""
    check_file(path)
    with reading(path):
        header = find_header(text := read_text(path, {}), {}, words=1)
        header, rows = read_rows(text, header._replace(columns={}), {})
    cells = [
        ["".join(row[at : at + 1]) for row in rows.values()] for at in range(len(header.names))
    ]
    marks, names, columns = numbers.decimal_marks([x for own in cells for x in own[:200]]), [], []
    for name, own in zip(header.names, cells, strict=True):
        if name and any(map(numbers.is_number, own)):
            try:
                values, unit = numbers.parse_numbers(own, marks)
            except ValueError as error:
                line = list(rows)[own.index(error.args[0])]
                raise file_error(path, f"line {line}, column {name!r} {error.args[1]}") from None
            names.append(f"{name} ({unit})" if unit else name)
            columns.append(values)
    if len(names) < 2:
        raise file_error(path, "it needs a line of names above two or more columns of numbers")
    return names, columns
