"""A table's header and rows of cells."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

import webencodings

from napari_mosaic.io.errors import NoTable
from napari_mosaic.io.tables.headers import Column, known_columns
from napari_mosaic.io.tables.numbers import is_number
from napari_mosaic.model.limits import MAX_TABLE_BYTES

Names = Mapping[str, str]
# Where two fit the header alike, the first is taken: a lone column may have decimal commas.
_SEPARATORS = ";\t,| "
_HEADER_WITHIN = 200
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SUMMARY = re.compile(r"\W*(grand )?(totals?|sum|summe|gesamt|mean|average|avg)\W*", re.IGNORECASE)


class Header(NamedTuple):
    """The names that end on `line`, counted from 1, and the known `columns` by place."""

    line: int
    separator: str
    names: list[str]
    columns: dict[int, Column]


def read_text(path: Path, names: Names, frames: int | None = None) -> str:
    """A table as CSV text."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise NoTable(f"{path}: it is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
    if path.suffix.lower() != ".xlsx":
        # A byte-order mark decides. Other code pages spoil only letters that no number needs.
        return webencodings.decode(path.read_bytes(), "utf-8", errors="replace")[0]
    from napari_mosaic.io.formats.workbook import read_sheet

    return read_sheet(path, lambda text: len(find_header(text, names).columns), frames)


def _split(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = [line.strip() for line in lines] if separator == " " else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in row]) for row in reader)


def find_header(text: str, names: Names, words: int | None = None) -> Header:
    """The line with the most known columns, or else the most; line 0 if none.

    Past the first so many `words`, a name may be a number.
    """
    lines = [line[0] for line in islice(_LINE.finditer(text), _HEADER_WITHIN)]
    best, found = (0, False, 0), Header(0, ",", [], {})
    odd = [count % 2 for count in accumulate((line.count('"') for line in lines), initial=0)]
    for number, line in enumerate(lines):
        if not re.search(r"[^\W\d_]", line) or len(line) > 10_000 or "\0" in line:
            continue
        # A quoted name may hold line breaks.
        last = next((n for n in range(number, len(lines)) if odd[n + 1] == odd[number]), number)
        line = re.sub("[\r\n]+", " ", "".join(lines[number : last + 1]).lstrip("#%")).strip(" ")
        below = list(islice(filter(re.compile(r"\d").search, lines[last + 1 :]), 2))
        for separator in _SEPARATORS:
            [(_, header)] = _split([line], separator)
            if any(map(is_number, header[:words])):
                continue
            known, rows = known_columns(header, names), [row for _, row in _split(below, separator)]
            # A title such as "Energy" stands above other text, and a header above its numbers.
            fits = any(_is_data(row, known) and len(row) >= len(header) - 1 for row in rows)
            if (separator == " " or not known) and not (fits and len(rows[-1]) == len(header)):
                continue
            score = (len(known), fits, 0 if known else sum(map(bool, header)))
            if score > best or (score == best and found.line <= number and not fits):
                best, found = score, Header(last + 1, separator, header, known)
    return found


def _is_data(row: list[str], columns: dict[int, Column]) -> bool:
    """Whether a known column holds a value here. Titles, units and footnotes hold none."""
    cells = dict(enumerate(row))
    numeric = [at for at in columns if columns[at].quantity not in ("file", "time")]
    if numeric or not columns:
        return any(is_number(cells.get(at, "")) for at in numeric or cells)
    return any(re.search(r"[.\d]", cells.get(at, "")) for at in columns)


def read_rows(text: str, header: Header, names: Names) -> tuple[Header, dict[int, list[str]]]:
    """The header with any row of units joined to it, and the data rows by their line numbers."""
    columns = header.columns
    rows = [
        (header.line + line, row)
        for line, row in _split(_LINE.findall(text)[header.line :], header.separator)
        if (cells := "".join(row)) and (cells[0] != "#" or _is_data(row, columns))
    ]
    if rows and not (_is_data(rows[0][1], columns) or re.search(r"\.\w{3}", " ".join(rows[0][1]))):
        units = {at: unit.strip("()[]") for at, unit in enumerate(rows.pop(0)[1]) if unit}
        full = [f"{n} ({units[at]})" if at in units else n for at, n in enumerate(header.names)]
        header = header._replace(names=full, columns=known_columns(full, names))
    while rows and _is_footer(rows[-1][1], rows[0][1], header.columns):
        rows.pop()
    return header, dict(rows)


def _is_footer(row: list[str], first: list[str], columns: dict[int, Column]) -> bool:
    lone, *others = filter(None, row)
    # A lone file name or "n/a" is a shot's row, and is refused for what it lacks.
    remark = not (others or _is_data(row, columns) or re.fullmatch(r"[\w#]\S*", lone))
    return remark or (any(map(_SUMMARY.fullmatch, row)) and not any(map(_SUMMARY.fullmatch, first)))
