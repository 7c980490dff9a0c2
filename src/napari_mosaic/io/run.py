"""Gathering what a file, a folder or a list holds: frames, shot table, dark frame, flat field."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from napari_mosaic.io import series, sources
from napari_mosaic.io.errors import NoTable, file_error, listed
from napari_mosaic.io.formats.frames import Frames, check_file, unknown_type
from napari_mosaic.io.names import Role, family, natural_key, own_references, plain_role, role
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.io.suffixes import FORMATS, MOSAIC_SUFFIX
from napari_mosaic.io.table_search import NO_COLUMN, TableSearch
from napari_mosaic.io.tables.shot_table import ShotTable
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


def gather(
    paths: list[Path],
    array: str | None,
    *,
    recording: bool = False,
    table: Path | None = None,
    columns: Mapping[str, str] | None = None,
    neighbours: Sequence[Path] = (),
) -> Run:
    """Files take a dark frame, a flat field and a table from among their `neighbours` too."""
    if not paths:
        raise MosaicError("No file was given")
    gathering = _Gathering(paths, series.Opened(array, recording), neighbours)
    return gathering.run(table, columns or {})


class _Gathering:
    """`data` are the files that may hold frames. They were `named` by the user, or else found in
    `folder`, where other things may lie too.
    """

    def __init__(
        self, paths: list[Path], opened: series.Opened, neighbours: Sequence[Path]
    ) -> None:
        self.opened, self.neighbours = opened, neighbours
        self.reasons: dict[Path, str] = {}
        folders = [path for path in paths if path.is_dir()]
        files = sorted((path for path in paths if not path.is_dir()), key=natural_key)
        if len(paths) > 1:
            files = [path for path in files if not sources.is_hidden(path)]
        self.tables = [path for path in files if sources.is_table(path)]
        self.data = [path for path in files if path.suffix.lower() in FORMATS]
        self.seen = [path for path in files if path.suffix.lower() not in FORMATS]
        for path in self.seen:
            if path.suffix.lower() == MOSAIC_SUFFIX and not self.data:
                raise file_error(path, "a .mosaic file is a whole acquisition: open it by itself")
            if not path.exists():
                check_file(path)
        if len(folders) > 1 and not self.data:
            raise file_error(folders[1], "each folder is one acquisition: open one at a time")
        only_references = all(plain_role(sources.stem(path)) for path in self.data)
        self.named = not (only_references and (folders or self.tables))
        self.by_table = not (self.named or folders)
        if not self.named:
            self.find_data(folders[0] if folders else None)
        elif self.data:
            self.seen += folders
            self.folder = self.data[0].parent
        else:
            raise unknown_type(paths[0])

    def find_data(self, folder: Path | None) -> None:
        """Fill `data` from a folder, or from what lies beside a table that came alone."""
        found = None
        if folder is None:
            table = self.tables[0]
            name, beside = sources.stem(table).casefold(), sources.entries(table.parent)
            own = [path for path in beside if sources.stem(path).casefold() == name]
            found = [path for path in own if path.suffix.lower() in FORMATS] or None
            namesakes = [path for path in own if path.is_dir() and not found]
            folder = namesakes[0] if namesakes else table.parent
            sources.check_inside(folder, table.parent)
        self.folder = folder
        found = sources.entries(folder) if found is None else found
        self.seen += found
        self.data = list(dict.fromkeys(self.data + _data_among(found, folder)))

    def run(self, named_table: Path | None, columns: Mapping[str, str]) -> Run:
        chosen = series.one_channel(self.data, self.opened)
        self.reasons |= dict.fromkeys(sorted({*self.data} - {*chosen}), "another channel")
        self.data = chosen
        search = TableSearch(self.folder, self.data, self.opened, columns, self.reasons.__setitem__)
        table = search.among([named_table] if named_table else self.tables)
        if table is None and (named_table or self.by_table):
            raise NoTable(f"{named_table or self.tables[0]}: not a shot table: {NO_COLUMN}")
        if table is None and not self.named:
            table = search.usual()
        data = [path for path in self.data if not self.opened.is_export(path)]
        data = self.data if self.named and not data else data
        linked = self.opened.linked(data)
        data = [path for path in data if path.absolute() not in linked]
        roles = series.roles_of(data, self.opened)
        plain = [path for path in data if path not in roles]
        shots = _named_by(table, self.folder, data, self.opened) if table and table.files else None
        if shots is None:
            shots = self.series_of(plain)
            if table is None and (table := self.table_beside(search, shots)) and table.files:
                shots = _named_by(table, self.folder, shots, self.opened) or shots
        if table and table.files:
            self.reasons |= dict.fromkeys(plain, f"not named in {table.path.name}")
        frames = series.join(shots, self.opened)
        if self.named and (rest := sources.continuation(shots[-1])) and rest not in shots:
            self.reasons[rest] = "the stack goes on in it; to read it all, open them together"
        references = self.references_of(shots, roles)
        used = [*shots, *(path for files in references.values() for path in files), *search.used]
        used += [*self.opened.linked(shots), *([table.path] if table else [])]
        return Run(
            shots[0] if len(shots) == 1 else self.folder,
            frames,
            table,
            {kind: series.join(files, self.opened).stack for kind, files in references.items()},
            tuple(path.absolute() for path in dict.fromkeys(used)),
            self.skipping_notes(set(used)),
        )

    def series_of(self, plain: list[Path]) -> list[Path]:
        if not plain:
            inner = [p.name for p in self.seen if p.is_dir() or p.suffix.lower() == MOSAIC_SUFFIX]
            hint = f"; open one of {listed(inner)} inside it" if inner else ""
            hint += ". If they are range gates, name them gate1, gate2 or 6650ns" * bool(inner[1:])
            raise file_error(self.folder, f"the folder holds no frames{hint}")
        # Beside frames that can be read, a headerless file holds a camera's settings.
        readable = [path for path in plain if not sources.is_headerless(path)]
        if self.opened.array is None and sum(map(self.opened.count, readable)) > 1:
            plain = readable
        shots = plain if self.named else series.main_series(plain, self.opened)
        if self.opened.recording:
            # Only the last file can be cut short without moving the mosaics that follow.
            by_file = len(shots) > 1 and sources.own_tables(shots[-1])
            salvaged = not by_file and self.opened.salvage(shots[-1])
            self.opened.defer_errors(shots[:-1] if salvaged else shots)
        return shots

    def table_beside(self, search: TableSearch, shots: list[Path]) -> ShotTable | None:
        if table := search.own(shots):
            return table
        if not self.named:
            return search.of_folder(shots, sources.entries(self.folder))
        lone_frame = len(shots) == 1 and self.opened.count(shots[0]) == 1
        if lone_frame or any(path.parent != self.folder for path in shots):
            return None
        table = search.usual() or (
            search.of_folder(shots, self.neighbours) if self.neighbours else None
        )
        return table and search.share(table, shots)

    def references_of(self, shots: list[Path], roles: dict[Path, Role]) -> dict[Role, list[Path]]:
        own = set(shots)
        beside, main = _data_among(self.neighbours, self.folder), family(sources.stem(shots[0]))
        marked = (
            (path, role(name)) for path in beside if family(name := sources.stem(path)) != main
        )
        roles = roles | {path: kind for path, kind in marked if kind}
        runs = [path for path in (*self.data, *beside) if path not in roles]
        found: dict[Role, list[Path]] = {}
        for kind in sorted(set(roles.values())):
            offered = [path for path in roles if roles[path] == kind and path not in own]
            names = own_references(*(map(sources.stem, part) for part in (offered, shots, runs)))
            self.reasons |= dict.fromkeys(offered, "named after another run")
            if files := [path for path in offered if sources.stem(path) in names]:
                found[kind] = files
        return found

    def skipping_notes(self, used: set[Path]) -> tuple[str, ...]:
        by_reason = defaultdict(list)
        for path in dict.fromkeys([*self.seen, *self.data, *self.reasons]):
            if path not in used and path.absolute() not in used:
                by_reason[self.reasons.get(path) or self.reason_to_skip(path)].append(path.name)
        return tuple(f"Skipped {listed(names)}: {reason}." for reason, names in by_reason.items())

    def reason_to_skip(self, path: Path) -> str:
        if path.is_dir() or path.suffix.lower() == MOSAIC_SUFFIX:
            return "a folder or a .mosaic file is opened by itself"
        if sources.is_table(path):
            return "not the table of these frames; to use it, name it as the shot table"
        if path.suffix.lower() not in FORMATS:
            return "not a type of file that holds frames"
        if isinstance(error := self.opened.attempt(path), MosaicError):
            return str(error).removeprefix(f"{path}: ")
        if self.opened.is_export(path):
            return "restored by napari-mosaic"
        return "not of the shots' series; to read other files, select them instead of the folder"


def _data_among(found: Sequence[Path], folder: Path) -> list[Path]:
    data = [path for path in found if path.suffix.lower() in FORMATS and not path.is_dir()]
    for path in filter(Path.is_symlink, data):
        sources.check_inside(path, folder)
    return data


def _named_by(
    table: ShotTable, folder: Path, data: list[Path], opened: series.Opened
) -> list[Path] | None:
    """The files in the table's order; None if it lists the sources of a single stack."""
    located = sources.locate(table.files, table.path, folder, data)
    missing = [name for name, path in zip(table.files, located, strict=True) if path is None]
    if len(missing) == table.length and sum(opened.count(path) > 1 for path in data) == 1:
        return None
    if missing:
        cause = "it names files that are outside the acquisition's folder, or missing"
        raise file_error(table.path, f"{cause}: {listed(missing)}")
    shots = [path for path, _ in groupby(located) if path]
    if len(set(shots)) < len(shots):
        repeated = next(path for path in shots if shots.count(path) > 1)
        raise file_error(table.path, f"it names {repeated.name} twice")
    return shots
