"""Numbers as spreadsheets write them: decimal commas, grouped digits, a unit after each."""

import re
import unicodedata

import numpy as np

_NUMBER = re.compile(
    r"(?P<open>\()?(?P<sign>[+-]?)(?P<digits>[.,]?\d[\d.,' ]*?)(?P<exponent>[eE][+-]?\d+)?"
    r"(?(open)\)|(?P<minus>-)?) ?(?P<unit>(?![eE]$)[^\W\d_]{1,7}|[°%\ufffd]\w{0,3})?"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*")


def _match(cell: str) -> re.Match | None:
    if len(cell) > 60:
        return None
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    # A Windows code page's no-break space, between groups of digits.
    cell = re.sub(r"(?<=\d)\ufffd(?=\d{3})", " ", cell)
    return _NUMBER.fullmatch(cell.strip().removeprefix("'"))


def is_number(cell: str) -> bool:
    return _match(cell) is not None


def _shown_mark(digits: str, most: float = np.inf) -> str | None:
    """The decimal mark that a number gives away. "1,234" does only if 1234 is above `most`."""
    marks = re.findall("[.,]", digits)
    grouped = len(marks) == 1 and _GROUPED.fullmatch(digits)
    if not marks or (grouped and int(digits.replace(marks[0], "")) <= most):
        return None
    repeated = len(marks) > 1 and len(set(marks)) == 1
    return {".": ",", ",": "."}[marks[0]] if repeated else marks[-1]


def decimal_marks(cells: list[str], most: float = np.inf) -> set[str]:
    """The decimal marks that the first of these cells give away."""
    matches = filter(None, map(_match, set(cells[:2000])))
    return {mark for match in matches if (mark := _shown_mark(match["digits"], most))}


def plain_numbers(cells: list[str]) -> np.ndarray | None:
    """The values, if every cell is a finite number as programs write them."""
    try:
        values = np.array(list(map(float, cells)))
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def parse_numbers(cells: list[str], table_marks: set[str]) -> tuple[np.ndarray, str]:
    """A column's values and unit. "1,234" follows the rest of its column, or else of its table.

    Raises ValueError(cell, cause).
    """
    marks = decimal_marks(cells) or table_marks
    if marks in ({"."}, {","}):
        swap = str.maketrans(",.", ".," if "," in marks else ",.")
        if (plain := plain_numbers([cell.translate(swap) for cell in cells])) is not None:
            return plain, ""
    matches = {cell: match for cell in dict.fromkeys(cells) if (match := _match(cell))}
    # Beside "987", a "1,234" may well be over a thousand; beside "13,722" it is not.
    hundreds = any(re.fullmatch(r"\d{3}", match["digits"]) for match in matches.values())
    units = [match["unit"] for match in matches.values() if match["unit"]]
    values = {}
    for cell in dict.fromkeys(cells):
        try:
            if (match := matches.get(cell)) is None:
                raise ValueError("is not a number" if cell else "is empty")
            if match["unit"] and match["unit"] != units[0]:
                raise ValueError(f"is not in {units[0]}, like the cells above it")
            values[cell] = _value(match, marks, hundreds)
        except ValueError as error:
            raise ValueError(cell, str(error)) from None
    return np.array([values[cell] for cell in cells]), units[0] if units else ""


def _value(match: re.Match, marks: set[str], hundreds: bool) -> float:
    digits = match["digits"].strip()
    mark = _shown_mark(digits)
    if mark is None and (own := re.search("[.,]", digits)):
        if len(marks) != 1 and hundreds:
            raise ValueError("may or may not be over a thousand: save it without digit grouping")
        mark = next(iter(marks)) if len(marks) == 1 else own[0]
    whole, _, fraction = digits.partition(mark or ".")
    if not (re.fullmatch(r"\d*", whole) or _GROUPED.fullmatch(whole)) or re.search(r"\D", fraction):
        raise ValueError("is not a number")
    value = float(re.sub(r"\D", "", whole) + f".{fraction}0" + (match["exponent"] or ""))
    if not np.isfinite(value):
        raise ValueError("is too large")
    return -value if match["open"] or match["minus"] or match["sign"] == "-" else value
