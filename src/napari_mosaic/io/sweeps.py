"""A sweep as labs store it: a stack or a folder for each gate, or an array with a gate axis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_mosaic.io import sources
from napari_mosaic.io.errors import file_error
from napari_mosaic.io.gate_names import gates_in_names
from napari_mosaic.io.names import plain_role
from napari_mosaic.io.run import Run
from napari_mosaic.io.stack import JoinedStack
from napari_mosaic.io.table_search import check_length, joined_tables
from napari_mosaic.io.tables.shot_table import ShotTable, read_table

GATE_FIELDS = ("delays", "gate", "pulse", "gate_numbers")


def gate_folders(
    paths: list[Path], table: Path | None, columns: Mapping[str, str]
) -> tuple[list[Path], ShotTable | None] | None:
    """The folders of a sweep that has one for each gate, and any table of them all; else None."""
    folders = [path for path in paths if path.is_dir()]
    tables = [table] if table else [path for path in paths if sources.is_table(path)]
    if len(folders) == 1:
        held = sources.entries(folders[0])
        if any(path.is_file() and sources.is_data_file(path) for path in held):
            return None
        tables = tables or [path for path in held if sources.is_table(path)]
        for path in (inner := [path for path in held if path.is_dir()]):
            sources.check_inside(path, folders[0])
        folders = inner
    folders = [path for path in folders if not plain_role(path.name)]
    folders = [path for path in folders if any(map(sources.is_data_file, sources.entries(path)))]
    if len(folders) < 2:
        return None
    found = next(filter(None, (read_table(path, columns) for path in tables)), None)
    if found and "delays" in found.fields:
        if found.files and not set(found.files) <= {path.name for path in folders}:
            # It names single frames, inside the folders.
            return None
        by_name = {path.name: path for path in folders}
        return [by_name[name] for name in dict.fromkeys(found.files)] or folders, found
    if gates_in_names([path.name for path in folders]):
        return folders, found
    own = (sources.tables_named(path, sources.FOLDER_TABLE)[:1] for path in folders)
    read = [read_table(path, columns) for named in own for path in named]
    delays = [table.fields["delays"][0] for table in read if table and "delays" in table.fields]
    return (folders, found) if len(delays) == len(folders) and np.ptp(delays) else None


def joined_folders(
    folders: list[Path], table: ShotTable | None, gather: Callable[[Path], Run]
) -> Run:
    """One run of all the `folders`, each of which `gather` reads. Their own tables are joined."""
    runs = [gather(folder) for folder in folders]
    for folder, run in zip(folders, runs, strict=True):
        if run.table:
            check_length(run.table, len(run.frames.stack), folder)
        if run.frames.stack.shape[1:] != runs[0].frames.stack.shape[1:]:
            raise file_error(folder, f"its frames differ in size from those of {folders[0].name}")
    names = tuple(
        f"{folder.name}/{name}"
        for folder, run in zip(folders, runs, strict=True)
        for name in run.frames.names or [run.source.name] * len(run.frames.stack)
    )
    notes = [f"Joined {len(folders)} folders as the gates of one sweep."]
    notes += dict.fromkeys(note for run in runs for note in (*run.notes, *run.frames.notes))
    stack = JoinedStack([run.frames.stack for run in runs])
    frames = replace(runs[0].frames, stack=stack, names=names, mosaic_length=None, notes=())
    own = [run.table for run in runs if run.table]
    files = [path for run in runs for path in run.files] + ([table.path] if table else [])
    if len(own) == len(runs):
        both, shared = joined_tables(own), table and for_each_shot(table, len(stack), names)
        fields = shared.fields if shared and shared.length == both.length else {}
        table = replace(both, fields=both.fields | fields) if fields or not table else table
    references = {kind: stack for run in reversed(runs) for kind, stack in run.references.items()}
    return Run(folders[0].parent, frames, table, references, tuple(files), tuple(notes))


def named_gates(names: Sequence[str]) -> dict[str, np.ndarray]:
    """What the names of the files or folders say, if each gate has a mosaic's worth of shots."""
    fields = gates_in_names(_scan_names(names))
    values = next(iter(fields.values()), ())
    return fields if len(values) > 2 * len(np.unique(values)) else {}


def for_each_shot(
    table: ShotTable, count: int, names: Sequence[str], inner: int | None = None
) -> ShotTable:
    """A table with a row for each gate, or for each shot of one gate, spread over `count` shots.

    `names` are those of their files, and `inner` is the length of an array's second axis.
    """
    delays = table.fields.get("delays")
    if table.length == count:
        return table
    scans = np.array(_scan_names(names) or [""] * count)
    starts = np.flatnonzero(np.append(True, scans[1:] != scans[:-1]))
    sizes, rows = np.diff(starts, append=count), np.arange(table.length)
    if delays is not None and np.ptp(delays) and table.fields.keys() <= {*GATE_FIELDS, "times"}:
        table = replace(table, fields={n: v for n, v in table.fields.items() if n != "times"})
        if len(sizes) == table.length:
            return table.pick(rows.repeat(sizes))
        if count % table.length or len(sizes) not in (1, count):
            return table
        each = count // table.length
        if inner == table.length != each:
            return table.pick(np.tile(rows, each))
        if inner in (None, each):
            note = f"Each row of {table.path.name} was taken for {each:,} shots in a row."
            return replace(table.pick(rows.repeat(each)), notes=(*table.notes, note))
    elif (sizes == table.length).all() and named_gates(names):
        return table.pick(np.tile(rows, len(sizes)))
    return table


def _scan_names(names: Sequence[str]) -> list[str]:
    scans = {name: _scan_name(name) for name in set(names)}
    return [scans[name] for name in names]


def _scan_name(name: str) -> str:
    """The folder of a shot's file, if its name has one; or else the file's stem."""
    folder, slash, _ = name.partition("/")
    return folder if slash else sources.stem(Path(name))
