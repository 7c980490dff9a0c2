"""From a table's text to its header and its rows of cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import webencodings

from napari_mosaic.io.errors import file_error, reading
from napari_mosaic.io.formats.frames import check_file
from napari_mosaic.io.tables.headers import Column, meaning
from napari_mosaic.io.tables.numbers import is_number

MAX_TABLE_BYTES = 1 << 30

# Where two fit the header alike, the first is taken: a lone column may have decimal commas.
_SEPARATORS = ";\t,| "
_HEADER_WITHIN = 200
_SUMMARY = re.compile(r"\W*(grand )?(totals?|sum|summe|gesamt|mean|average|avg)\W*", re.IGNORECASE)
_VALUE = re.compile(r"\s*[\w#]\S*\s*")


@dataclass(frozen=True)
class Cells:
    """A table's data rows, each with its line number. `columns` are the known ones, by place."""

    separator: str
    header: list[str]
    columns: dict[int, Column]
    lines: list[int]
    rows: list[list[str]]

    def column(self, place: int) -> list[str]:
        return [row[place].strip() if place < len(row) else "" for row in self.rows]


def read_cells(path: Path) -> Cells | None:
    """The table in a file; None if no line of it names a column of a shot table."""
    check_file(path)
    with reading(path):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise file_error(path, f"it is larger than the limit of {MAX_TABLE_BYTES:,} bytes")
        # A byte-order mark decides. Other code pages spoil only letters that no number needs.
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="replace")
        lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
        found = _find_header(lines[:_HEADER_WITHIN])
        if found is None:
            _refuse_headless(path, lines)
            return None
        return _body(path, lines, *found)


def _split(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, row


def _known(header: list[str]) -> dict[int, Column]:
    return {place: column for place, name in enumerate(header) if (column := meaning(name))}


def _find_header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The (last) line, separator and cells that name the most known columns."""
    best, found = (0, False), None
    odd = [count % 2 for count in accumulate((line.count('"') for line in lines), initial=0)]
    for number, line in enumerate(lines):
        if not re.search(r"[^\W\d_]", line) or len(line) > 10_000:
            continue
        # A quoted name may hold line breaks.
        last = next((n for n in range(number, len(lines)) if odd[n + 1] == odd[number]), number)
        line = "".join(lines[number : last + 1])
        below = [row for row in lines[last + 1 :] if re.search(r"\d", row)][:2]
        for separator in _SEPARATORS:
            text = re.sub("[\r\n]+", " ", line.lstrip("#%")).strip(" ")
            [(_, header)] = _split([text], separator)
            known = _known(header)
            if not known or any(map(is_number, header)):
                continue
            # A title such as "Energy" stands above other text, and a header above its numbers.
            rows = [row for _, row in _split(below, separator)]
            fits = any(_is_data(row, known) and len(row) >= len(header) - 1 for row in rows)
            if separator == " " and not (fits and len(rows[-1]) == len(header)):
                continue
            score = (len(known), fits)
            if score > best or (score == best and found and found[0] < number and not fits):
                best, found = score, (last, separator, header)
    return found


def _is_data(row: list[str], columns: dict[int, Column]) -> bool:
    """Whether a known column holds a value here. Titles, units and footnotes hold none."""
    numeric = [place for place, column in columns.items() if column.quantity != "file"]
    if numeric:
        return any(place < len(row) and is_number(row[place]) for place in numeric)
    return any(place < len(row) and re.search(r"[.\d]", row[place]) for place in columns)


def _refuse_headless(path: Path, lines: list[str]) -> None:
    first = next((line for line in lines if line.strip()), "")
    if any("\0" in line for line in lines[:_HEADER_WITHIN]):
        raise file_error(path, "it is not a text file: save it as CSV")
    if all(is_number(cell) for cell in re.split(r'[\s;,|"]+', first) if cell):
        raise file_error(path, "it has no header: name its columns, as in row,col,radius")


def _body(path: Path, lines: list[str], start: int, separator: str, header: list[str]) -> Cells:
    columns = _known(header)
    rows = [
        (start + 1 + line, row)
        for line, row in _split(lines[start + 1 :], separator)
        if (text := "".join(row).strip()) and not (text[0] == "#" and not _is_data(row, columns))
    ]
    if rows and _are_units(rows[0][1], columns):
        units = dict(enumerate(rows.pop(0)[1]))
        header = [f"{name} ({units.get(at, '').strip(' ()[]')})" for at, name in enumerate(header)]
        header = [name.removesuffix(" ()") for name in header]
        columns = _known(header)
    while rows and _is_footer(rows[-1][1], rows[0][1], columns):
        rows.pop()
    for line, row in rows:
        if len(row) > len(header) and "".join(row[len(header) :]).strip():
            raise file_error(
                path,
                f"line {line} has {len(row)} cells, but the header names {len(header)} columns; "
                "decimal commas need semicolons between the cells",
            )
    return Cells(separator, header, columns, [line for line, _ in rows], [row for _, row in rows])


def _are_units(row: list[str], columns: dict[int, Column]) -> bool:
    has_numbers = any(column.quantity != "file" for column in columns.values())
    names_a_file = any(re.search(r"\.\w{3}", cell) for cell in row)
    return has_numbers and not names_a_file and not _is_data(row, columns)


def _is_footer(row: list[str], first: list[str], columns: dict[int, Column]) -> bool:
    filled = [cell for cell in row if cell.strip()]
    # A lone file name or "n/a" is a shot's row, and is refused for what it lacks.
    remark = len(filled) == 1 and not _is_data(row, columns) and not _VALUE.fullmatch(filled[0])
    return remark or (_is_summary(row) and not _is_summary(first))


def _is_summary(row: list[str]) -> bool:
    return any(map(_SUMMARY.fullmatch, row))
