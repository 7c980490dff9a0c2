"""The columns of a shot table that describe range gates."""

import re
from contextlib import suppress

import numpy as np

from napari_mosaic.io.errors import file_error
from napari_mosaic.io.tables.columns import Columns
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.gate_units import nanoseconds_in

_FIELDS = {"delay": "delays", "gate": "gate", "pulse": "pulse"}


def gate_fields(columns: Columns) -> dict[str, np.ndarray]:
    """`delays`, `gate` and `pulse` in nanoseconds, and `gate_numbers`, as far as they are given."""
    fields: dict[str, np.ndarray] = {}
    for at in list(columns.places["gate"]):
        # Beside a gate's length, a column of 1, 2, 3 with no unit only numbers the gates.
        with suppress(MosaicError):
            numbers = np.unique((own := columns.values(at)).values)
            counts = len(numbers) > 1 and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
            if counts and not unit_of(own.name, own.written):
                fields["gate_numbers"] = own.values - numbers[0]
                columns.places["gate"].remove(at)
    swept = any(len(set(columns.text[at])) > 1 for at in columns.places["delay"])
    for quantity, field in _FIELDS.items():
        try:
            found = [_nanoseconds(columns, at) for at in columns.places[quantity]]
        except MosaicError:
            # With one delay it is a plain mosaic, which needs none of these.
            if swept:
                raise
            continue
        if swept and not all(np.allclose(other, found[0], 2e-4) for other in found[1:]):
            names = " and ".join(repr(columns.header.names[at]) for at in columns.places[quantity])
            raise file_error(columns.path, f"the columns {names} disagree: keep one")
        if found and (swept or quantity == "delay" or found[0].min() > 0):
            fields[field] = found[0]
    return fields


def unit_of(header: str, written: str = "") -> str:
    """The unit `written` after each number, or else that in the header's brackets or words."""
    bracketed = re.findall(r"[(\[{]\s*(?:in )?([^)\]}]*?)\s*[)\]}]", header)
    words = re.findall("(?:[^\\W\\d_]|\ufffd)+", re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", header))
    named = (word for word in (*bracketed, *words) if nanoseconds_in(word))
    return written or next(named, bracketed[0] if bracketed else "")


def _nanoseconds(columns: Columns, at: int) -> np.ndarray:
    own = columns.values(at)
    if (size := nanoseconds_in((unit := unit_of(own.name, own.written)) or "ns")) is None:
        raise file_error(
            columns.path, f"the column {own.name!r} is in {unit!r}: give it in ns, µs or m"
        )
    if not unit:
        columns.notes.append(f"{own.name!r} has no unit, and was read in nanoseconds.")
    return own.values * size
