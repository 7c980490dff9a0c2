"""Gathering what a file, a folder or a list holds: frames, shot table, dark frame, flat field."""

import os
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from napari_mosaic.io import series, sources
from napari_mosaic.io.errors import file_error, listed
from napari_mosaic.io.formats.frames import Frames, check_file, unknown_type
from napari_mosaic.io.names import Role, natural_key, plain_role
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.io.suffixes import FORMATS, MOSAIC_SUFFIX
from napari_mosaic.io.tables.shot_table import ShotTable, join_tables, read_table
from napari_mosaic.model.errors import MosaicError


@dataclass
class Run:
    """Frames with what was found beside them. The table's length is not checked yet."""

    source: Path
    frames: Frames
    table: ShotTable | None = None
    references: dict[Role, LazyStack] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()


def gather(paths: list[Path], array: str | None, recording: bool = False) -> Run:
    if not paths:
        raise MosaicError("No file was given")
    return _Gathering(paths, series.Opened(array), recording).run()


class _Gathering:
    """`data` are the files that may hold frames. They were `named` by the user, or else found in
    `folder`, where other things may lie too.
    """

    def __init__(self, paths: list[Path], opened: series.Opened, recording: bool) -> None:
        self.opened, self.recording = opened, recording
        self.notes: list[str] = []
        self.used: list[Path] = []
        self.table: ShotTable | None = None
        folders = [path for path in paths if path.is_dir()]
        files = sorted((path for path in paths if not path.is_dir()), key=natural_key)
        if len(paths) > 1:
            files = [path for path in files if not sources.is_hidden(path)]
        self.tables = [path for path in files if sources.is_table(path)]
        self.data = [path for path in files if path.suffix.lower() in FORMATS]
        self.skipped = [path for path in files if path.suffix.lower() not in FORMATS]
        for path in self.skipped:
            if path.suffix.lower() == MOSAIC_SUFFIX and not self.data:
                raise file_error(path, "a .mosaic file is a whole acquisition: open it by itself")
            if not path.exists():
                check_file(path)
        if len(folders) > 1 and not self.data:
            raise file_error(folders[1], "each folder is one acquisition: open one at a time")
        only_references = all(plain_role(sources.stem(path)) for path in self.data)
        self.named = not (only_references and (folders or self.tables))
        if not self.named:
            self.find_data(folders[0] if folders else None)
        elif self.data:
            self.skipped += folders
            self.folder = self.data[0].parent
        else:
            raise unknown_type(paths[0])

    def find_data(self, folder: Path | None) -> None:
        """Fill `data` from a folder, or from what lies beside a table that came alone."""
        found = None
        if folder is None:
            table = self.tables[0]
            self.table = self.given_table()
            if self.table is None:
                raise file_error(table, "not a shot table: no column is row, col, radius or such")
            table, name = self.table.path, sources.stem(self.table.path).casefold()
            beside = sources.entries(table.parent)
            own = [path for path in beside if sources.stem(path).casefold() == name]
            found = [path for path in own if path.suffix.lower() in FORMATS] or None
            namesakes = [path for path in own if path.is_dir() and not found]
            folder = namesakes[0] if namesakes else table.parent
            sources.check_inside(folder, table.parent)
        self.folder = folder
        found = sources.entries(folder) if found is None else found
        data = [path for path in found if path.suffix.lower() in FORMATS and not path.is_dir()]
        for path in filter(Path.is_symlink, data):
            sources.check_inside(path, folder)
        self.skipped += found
        self.data = list(dict.fromkeys(self.data + data))

    def given_table(self) -> ShotTable | None:
        """The shot table among those that the user named."""
        usual = {sources.FOLDER_TABLE, *(sources.stem(path).casefold() for path in self.data)}
        expected = [path for path in self.tables if sources.stem(path).casefold() in usual]
        tables = [table for path in expected or self.tables if (table := read_table(path))]
        if len(tables) > 1:
            names = listed(table.path.name for table in tables)
            raise MosaicError(f"Several shot tables were given ({names}): open one at a time")
        return tables[0] if tables else None

    def first_table(self, candidates: list[Path], *folders: Path) -> ShotTable | None:
        for path in candidates:
            sources.check_inside(path, path.parent, *folders)
            if table := read_table(path):
                return table
            self.skipped.append(path)
        return None

    def run(self) -> Run:
        self.table = self.table or self.given_table()
        if self.table is None and not self.named:
            inside = sources.tables_named(self.folder, sources.FOLDER_TABLE)
            self.table = self.first_table(inside)
        data = [path for path in self.data if not self.opened.is_export(path)]
        data = self.data if self.named and not data else data
        roles = series.roles_of(data, self.opened)
        shots = self.choose_shots([path for path in data if path not in roles], data)
        frames = series.join(shots, self.opened)
        references = {
            kind: series.join(members, self.opened).stack
            for kind in sorted(set(roles.values()))
            if (members := [path for path in roles if roles[path] == kind and path not in shots])
        }
        used = dict.fromkeys(
            [*shots, *roles, *self.used, *([self.table.path] if self.table else [])]
        )
        skipped = [path for path in dict.fromkeys(self.skipped + self.data) if path not in used]
        if skipped:
            self.notes.append(f"Skipped {listed(path.name for path in skipped)}.")
        source = shots[0] if len(shots) == 1 else self.folder
        files = tuple(path.absolute() for path in used)
        return Run(source, frames, self.table, references, files, tuple(self.notes))

    def choose_shots(self, plain: list[Path], data: list[Path]) -> list[Path]:
        if self.table and self.table.files and (shots := self.named_by(self.table, data)):
            return shots
        if not plain:
            raise file_error(self.folder, f"the folder holds no frames{self.hint()}")
        shots = plain if self.named else series.main_series(plain, self.opened)
        if self.recording:
            self.opened.defer_errors(shots)
        if self.table is None:
            self.table = self.table_beside(shots)
            if self.table and self.table.files:
                return self.named_by(self.table, shots) or shots
        return shots

    def hint(self) -> str:
        inner = [p.name for p in self.skipped if p.is_dir() or p.suffix.lower() == MOSAIC_SUFFIX]
        return f"; open one of {listed(inner)} inside it" if inner else ""

    def table_beside(self, shots: list[Path]) -> ShotTable | None:
        if len(shots) == 1:
            real = Path(os.path.realpath(shots[0])).parent
            if table := self.first_table(sources.own_tables(shots[0]), real):
                return table
        elif self.opened.count(shots[0]) > 1 and (table := self.table_of_stacks(shots)):
            return table
        if self.named:
            return self.borrowed_table(shots)
        folder = Path(os.path.abspath(self.folder))  # noqa: PTH100
        return self.first_table(sources.tables_named(self.folder, folder.name))

    def table_of_stacks(self, shots: list[Path]) -> ShotTable | None:
        """Stacks that each have a table are a recording's mosaics, or else separate runs."""
        beside = filter(sources.is_table, sources.entries(self.folder))
        by_name = {sources.stem(path).casefold(): path for path in beside}
        tables = {}
        for path in shots:
            own = by_name.get(sources.stem(path).casefold())
            if own and (table := self.first_table([own])):
                table.check_length(len(self.opened[path].stack), path)
                tables[path] = table
        if tables and not (self.recording and len(tables) == len(shots)):
            owners = listed(path.name for path in tables)
            cause = f"it holds several stacks, with a shot table of their own for {owners}"
            raise file_error(self.folder, f"{cause}: open one at a time")
        self.used += [table.path for table in tables.values()]
        return join_tables(list(tables.values())) if tables else None

    def borrowed_table(self, shots: list[Path]) -> ShotTable | None:
        """The folder's table, for some of its files. It is theirs only if it fits them."""
        given, count = set(shots), sum(map(self.opened.count, shots))
        candidates = sources.tables_named(self.folder, sources.FOLDER_TABLE)
        if count == 1 or not candidates or any(path.parent != self.folder for path in shots):
            return None
        table = self.first_table(candidates)
        if table is None:
            return None
        if table.files:
            located = sources.locate(table.files, table.path, self.folder, shots)
            table = table.pick(np.flatnonzero([path in given for path in located]))
        others = (path for path in sources.entries(self.folder) if path not in given)
        if table.length == count or not any(map(sources.is_data_file, others)):
            return table if table.length else None
        self.notes.append(f"{table.path.name} does not fit these {count:,} frames: not used.")
        return None

    def named_by(self, table: ShotTable, data: list[Path]) -> list[Path] | None:
        """The files in the table's order; None if it lists the sources of a single stack."""
        located = sources.locate(table.files, table.path, self.folder, data)
        missing = [name for name, path in zip(table.files, located, strict=True) if path is None]
        stacks = [path for path in data if self.opened.count(path) > 1]
        if len(missing) == table.length and len(stacks) == 1:
            return None
        if missing:
            raise file_error(table.path, f"it names files that are missing: {listed(missing)}")
        shots = [path for path, _ in groupby(located) if path]
        if len(set(shots)) < len(shots):
            repeated = next(path for path in shots if shots.count(path) > 1)
            raise file_error(table.path, f"it names {repeated.name} twice")
        return shots
