"""Finding the shot table of some frames, among the tables that were named or lie beside them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_mosaic.io import sources
from napari_mosaic.io.errors import NoTable, file_error, listed
from napari_mosaic.io.gate_names import gates_in_names
from napari_mosaic.io.series import Opened
from napari_mosaic.io.tables.shot_table import ShotTable, read_table
from napari_mosaic.model.errors import MosaicError

NO_COLUMN = "no column is row, col, radius or such; rename the columns, or map them"


def check_length(table: ShotTable, frames: int, source: Path) -> None:
    if table.length != frames:
        repeats = frames % table.length == 0 and table.length > 1
        raise file_error(
            table.path,
            f"the shot table has {table.length:,} rows, but {source.name} has {frames:,} frames"
            + ("; if it is a recording, open it as one" if repeats else ""),
        )


@dataclass
class TableSearch:
    """`data` are the files that may hold frames. Tables that are passed over go to `skip`."""

    folder: Path
    data: list[Path]
    opened: Opened
    columns: Mapping[str, str]
    skip: Callable[[Path, str], None]
    used: list[Path] = field(default_factory=list)

    def read(self, path: Path) -> ShotTable | None:
        table = read_table(path, self.columns, sum(map(self.opened.count, self.data)))
        if table is None:
            self.skip(path, NO_COLUMN)
        return table

    def among(self, named: list[Path]) -> ShotTable | None:
        """The shot table among those that the user named."""
        usual = {sources.FOLDER_TABLE, *(sources.stem(path).casefold() for path in self.data)}
        expected = [path for path in named if sources.stem(path).casefold() in usual]
        tables = [table for path in expected or named if (table := self.read(path))]
        if len(tables) > 1:
            names = listed(table.path.name for table in tables)
            raise MosaicError(f"Several shot tables were given ({names}): open one at a time")
        return tables[0] if tables else None

    def first(self, candidates: list[Path], *folders: Path) -> ShotTable | None:
        for path in candidates:
            sources.check_inside(path, path.parent, *folders)
            if table := self.read(path):
                return table
        return None

    def usual(self) -> ShotTable | None:
        return self.first(sources.tables_named(self.folder, sources.FOLDER_TABLE))

    def own(self, shots: list[Path]) -> ShotTable | None:
        """The table that is named after a stack, or after each of several."""
        if len({sources.run_stem(path) for path in shots}) == 1:
            real = Path(os.path.realpath(shots[0])).parent
            return self.first(sources.own_tables(shots[0]), real)
        return self._of_stacks(shots) if self.opened.count(shots[0]) > 1 else None

    def _of_stacks(self, shots: list[Path]) -> ShotTable | None:
        """Stacks that each have a table are a recording, a sweep, or else separate runs."""
        beside = filter(sources.is_table, reversed(sources.entries(self.folder)))
        by_name = {sources.stem(path).casefold(): path for path in beside}
        tables = {}
        for path in shots:
            own = by_name.get(sources.stem(path).casefold())
            if own and (table := self.first([own])):
                check_length(table, len(self.opened[path].stack), path)
                tables[path] = table
        delays = {table.fields.get("delays", [None])[0] for table in tables.values()}
        swept = (len(delays) > 1 and None not in delays) or _named_as_gates(shots)
        if tables and not ((self.opened.recording or swept) and len(tables) == len(shots)):
            owners = listed(path.name for path in tables)
            cause = f"it holds several stacks, with a shot table of their own for {owners}"
            raise file_error(self.folder, f"{cause}: open one at a time")
        self.used += [table.path for table in tables.values()]
        return joined_tables(list(tables.values())) if tables else None

    def of_folder(self, shots: list[Path], beside: Sequence[Path]) -> ShotTable | None:
        """The table that is named after the folder, or else its only one."""
        name = Path(os.path.abspath(self.folder)).name  # noqa: PTH100
        if table := self.first(sources.tables_named(self.folder, name)):
            return table
        owned = {sources.stem(path).casefold() for path in beside if not sources.is_table(path)}
        count, found = sum(map(self.opened.count, shots)), []
        for path in filter(sources.is_table, beside):
            if sources.stem(path).casefold() in owned or not path.stat().st_size:
                continue
            try:
                table = self.first([path])
            except NoTable as error:
                self.skip(path, str(error).removeprefix(f"{path}: "))
                continue
            # A table that is a few rows off is theirs, and is refused for it; a log is far off.
            if table and (table.files or _may_describe(table, count)):
                found.append(table)
            elif table:
                self.skip(path, f"it has {table.length:,} rows for {count:,} frames")
        if len(found) > 1:
            names = listed(table.path.name for table in found)
            raise file_error(self.folder, f"{names} could each be the shot table: name one")
        return found[0] if found else None

    def share(self, table: ShotTable, shots: list[Path]) -> ShotTable | None:
        """The folder's table, for some of its files. It is theirs only if it fits them."""
        given, count = set(shots), sum(map(self.opened.count, shots))
        if table.files:
            located = sources.locate(table.files, table.path, self.folder, shots)
            table = table.pick(np.flatnonzero([path in given for path in located]))
        by_gate = table.length == len(shots) and "delays" in table.fields
        if table.length == count or by_gate or _named_as_gates(shots):
            return table
        others = (path for path in sources.entries(self.folder) if path not in given)
        if not any(map(sources.is_data_file, others)):
            return table if table.length else None
        self.skip(table.path, f"it does not fit these {count:,} frames")
        return None


def _may_describe(table: ShotTable, frames: int) -> bool:
    rows, swept = table.length, np.ptp(table.fields.get("delays", 0)) > 0
    return swept or abs(rows - frames) <= frames / 10 or (rows > 3 and frames % rows == 0)


def _named_as_gates(stacks: list[Path]) -> bool:
    return bool(gates_in_names([sources.stem(path) for path in stacks]))


def joined_tables(tables: list[ShotTable]) -> ShotTable:
    """Tables end to end, with the columns that they all have."""
    shared = [name for name in tables[0].fields if all(name in table.fields for table in tables)]
    fields = {name: np.concatenate([table.fields[name] for table in tables]) for name in shared}
    return replace(tables[0], length=sum(t.length for t in tables), fields=fields, files=())
