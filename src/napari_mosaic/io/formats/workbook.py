"""Excel workbooks, as CSV text."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from napari_mosaic.io.errors import NoTable, file_error, listed
from napari_mosaic.model.limits import MAX_WORKBOOK_BYTES

_SPARE_ROWS = 2000


def read_sheet(path: Path, score: Callable[[str], int], frames: int | None) -> str:
    """The sheet with the best `score`, for about `frames` frames; without them, only its top.

    A formula gives the value that was saved with it.
    """
    most_rows = 2 * (frames or 0) + _SPARE_ROWS
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
    if size > MAX_WORKBOOK_BYTES:
        limit = f"{MAX_WORKBOOK_BYTES >> 20} MiB"
        raise NoTable(f"{path}: unpacked, it is past the limit of {limit}: save the table as CSV")
    options = {"header": None, "dtype": object, "keep_default_na": False, "nrows": most_rows}
    sheets = pd.read_excel(path, None, engine="openpyxl", **options)
    texts = {name: sheet.to_csv(header=False, index=False) for name, sheet in sheets.items()}
    scores = {name: score(text) for name, text in texts.items()}
    best = [name for name in texts if scores[name] == max(scores.values())]
    if scores[best[0]] and len({texts[name] for name in best}) > 1:
        raise file_error(path, f"the sheets {listed(best)} could each be the shot table: keep one")
    if frames is not None and len(sheets[best[0]]) >= most_rows:
        raise NoTable(f"{path}: its rows pass the limit, {most_rows:,} for these frames")
    return texts[best[0]]
