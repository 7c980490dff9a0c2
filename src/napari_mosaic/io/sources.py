"""Which files belong together, and which may be opened on their behalf."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path, PureWindowsPath

from napari_mosaic.io.errors import file_error, reading
from napari_mosaic.io.formats.frames import open_frames
from napari_mosaic.io.gate_names import gates_in_names
from napari_mosaic.io.names import natural_key, plain_role
from napari_mosaic.io.suffixes import (
    FORMATS,
    FRAME_SUFFIXES,
    MOSAIC_SUFFIX,
    PICTURE_SUFFIX,
    TABLE_SUFFIXES,
    TIFF_SUFFIXES,
)
from napari_mosaic.model.errors import MosaicError

PathLike = str | os.PathLike[str]
Source = PathLike | Sequence[PathLike]
FOLDER_TABLE = "shots"


def as_paths(source: Source) -> list[Path]:
    given = [source] if isinstance(source, str | os.PathLike) else source
    try:
        return list(dict.fromkeys(Path(path).expanduser() for path in given))
    except TypeError:
        raise MosaicError(f"Give the name of a file, not a {type(source).__name__}") from None


def stem(path: Path) -> str:
    return path.stem.removesuffix(".ome").removesuffix(".OME")


def run_stem(path: Path) -> str:
    """The stem that the files of a split stack share: Andor adds _X2, Micro-Manager _1."""
    return re.sub(r"(NDTiffStack|MMStack.*?)_\d+$|_X\d+$", r"\1", stem(path))


def continuation(path: Path) -> Path | None:
    """The second file of a split stack, if `path` is the first."""
    names = (path.name.replace(stem(path), stem(path) + ending, 1) for ending in ("_X2", "_1"))
    files = (file for file in map(path.with_name, names) if run_stem(file) == stem(path))
    return next(filter(Path.exists, files), None)


def master_stem(name: str) -> str:
    """The master file that a detector's numbered data files would have."""
    return re.sub(r"_data_\d+$", "_master", name)


def has_master(path: Path, stems: Container[str]) -> bool:
    return (master := master_stem(stem(path))) != stem(path) and master in stems


def is_headerless(path: Path) -> bool:
    return FORMATS.get(path.suffix.lower()) == "headerless"


def is_hidden(path: Path) -> bool:
    """Files that the system or an open spreadsheet leaves beside the data."""
    return path.name.startswith((".", "~$")) or path.name.lower() in ("thumbs.db", "desktop.ini")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def is_export(path: Path) -> bool:
    """Whether a file is an image that we restored, or its mask."""
    if path.suffix.lower() == PICTURE_SUFFIX and path.is_file():
        from napari_mosaic.io.formats import pictures

        return pictures.is_ours(path)
    if path.suffix.lower() not in TIFF_SUFFIXES or not path.is_file():
        return False
    from napari_mosaic.io.formats import tiff

    return tiff.software(path) in tiff.EXPORTS


def is_data_file(path: Path) -> bool:
    """Whether a file holds shots, and no dark frame, flat field or restored image."""
    readable = path.suffix.lower() in FRAME_SUFFIXES and not is_hidden(path)
    return readable and not plain_role(stem(path)) and not is_export(path)


def entries(folder: Path) -> list[Path]:
    """What a folder shows, in natural order."""
    with reading(folder):
        names = sorted((entry.name for entry in os.scandir(folder)), key=natural_key)
    return [path for name in names if not is_hidden(path := folder / name)]


def check_inside(path: Path, *folders: Path) -> None:
    """Refuse a file that nobody named and that is a link out of the acquisition's folder."""
    target = Path(os.path.realpath(path))
    if not any(target.is_relative_to(os.path.realpath(folder)) for folder in folders):
        raise file_error(path, "it links to a place outside the acquisition's folder")


def tables_named(folder: Path, *stems: str) -> list[Path]:
    """The tables in a folder that have one of these names, in any letter case, best first."""
    wanted = [_folded(name + suffix) for name in stems for suffix in TABLE_SUFFIXES]
    try:
        names = [entry.name for entry in os.scandir(folder)]
        names = [n for n in names if n.lower().endswith(TABLE_SUFFIXES) and _folded(n) in wanted]
    except OSError:
        names = [name + ".csv" for name in stems if os.path.lexists(folder / f"{name}.csv")]
    exact = {name + suffix for name in stems for suffix in TABLE_SUFFIXES}
    names.sort(key=lambda name: (wanted.index(_folded(name)), name not in exact))
    return [folder / name for name in names]


def own_tables(path: Path) -> list[Path]:
    """`run.csv` for `run.tif`."""
    return tables_named(path.parent, stem(path), path.stem)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def locate(names: Iterable[str], table: Path, folder: Path, known: list[Path]) -> list[Path | None]:
    """The files that a table names, among the `known` ones or else under `folder`.

    Letter case, the suffix and the folders of the computer that wrote the table may differ.
    """
    index: dict[str, Path] = {}
    for spell in (str, _folded, _without_accents):
        for part in (lambda path: path.name, stem):
            index = {spell(part(path)): path for path in reversed(known)} | index
    found: list[Path | None] = []
    for name in names:
        written = PureWindowsPath(name.removeprefix("'"))
        path = folder / written.as_posix()
        inside = Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder))  # noqa: PTH100
        # An absolute path tells where the frames once lay. Only its last name is used.
        if not (written.anchor or inside) or "\0" in name:
            raise file_error(table, f"it names {name!r}, outside the acquisition's folder")
        if len(written.parts) > 1 and inside and os.path.lexists(path):
            check_inside(path, folder)
            found.append(path)
        else:
            loosely = _without_accents if "\ufffd" in name else _folded
            found.append(index.get(written.name) or index.get(loosely(written.name)))
    return found


def _without_accents(name: str) -> str:
    """What is left of a name in a table that was saved in a Windows code page."""
    return re.sub(r"[^ -~]+", "?", _folded(name))


def _folded_stem(path: Path) -> str:
    return _folded(stem(path))


def group_paths(paths: Source) -> list[list[Path]]:
    """Sort files that were dropped together into acquisitions, each a list for `read`.

    Single frames in one folder are one acquisition, and every stack is one, with its table. So
    are stacks or folders that are named as gates, together.
    """
    groups: list[list[Path]] = []
    loose, paths = defaultdict(list), sorted(as_paths(paths), key=natural_key)
    if gates_in_names([path.name for path in paths if path.is_dir()]):
        groups.append([path for path in paths if path.is_dir()])
        paths = [path for path in paths if not path.is_dir()]
    for path in paths:
        if path.is_dir() or path.suffix.lower() == MOSAIC_SUFFIX:
            groups.append([path])
        else:
            loose[path.parent].append(path)
    for files in loose.values():
        groups += _group_neighbours(files)
    return _with_lone_tables(groups)


def _with_lone_tables(groups: list[list[Path]]) -> list[list[Path]]:
    """Give a table that came without frames to its namesake, its folder, or the only run."""
    tables = [group for group in groups if is_table(group[0]) and not any(map(is_data_file, group))]
    runs = [group for group in groups if group not in tables]
    takers = [run for run in runs if run[0].suffix.lower() != MOSAIC_SUFFIX]
    for group in tables:
        table = group[0]
        owners = [run for run in takers if _folded_stem(run[0]) == _folded_stem(table)]
        owners = owners or [run for run in takers if run[0] == table.parent] or takers
        if len(owners) == 1:
            owners[0].extend(path for path in group if path not in owners[0])
        else:
            runs.append(group)
    return runs


def _group_neighbours(files: list[Path]) -> list[list[Path]]:
    data = [path for path in files if path.suffix.lower() in FORMATS and not is_hidden(path)]
    shared = [path for path in data if plain_role(stem(path))]
    # A master file speaks for its data files.
    stems = {stem(path) for path in data}
    data = [path for path in data if not (plain_role(stem(path)) or has_master(path, stems))]
    tables = [path for path in files if is_table(path) and not is_hidden(path)]
    if not data:
        return [[table, *shared] for table in tables] or [files]
    # Files of one series and size are alike, so one of them answers for the others.
    kinds: dict[tuple[str, int], bool] = {}
    runs = defaultdict(list)
    for path in data:
        kind = (re.sub(r"\d+", "", path.name), path.stat().st_size if path.exists() else 0)
        kinds[kind] = kinds[kind] if kind in kinds else _is_stack(path)
        runs[_run_name(path) if kinds[kind] else None].append(path)
    if len(runs) == 1 or gates_in_names([stem(path) for path in data]):
        return [files]
    owners = {_folded_stem(path): run for run, members in runs.items() for path in members}
    for table in tables:
        owner = owners.get(_folded_stem(table))
        if owner in runs:
            runs[owner].append(table)
    return [members + shared for members in runs.values()]


def _is_stack(path: Path, array: str | None = None) -> bool:
    try:
        return len(open_frames(path, array).stack) > 1
    except MosaicError as error:
        return any(_is_stack(path, choice) for choice in getattr(error, "candidates", ())[:1])


def _run_name(path: Path) -> str:
    return run_stem(path) + path.suffix
