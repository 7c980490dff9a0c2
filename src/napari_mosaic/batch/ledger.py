"""What an output folder holds: whose each name is, and which inputs are done with."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from napari_mosaic.batch.recipe import EXTRAS
from napari_mosaic.io.suffixes import LIT_ENDING, MOSAIC_SUFFIX

LEDGER_NAME = ".napari-mosaic.jsonl"
_ENDINGS = (".tif", LIT_ENDING, MOSAIC_SUFFIX, *EXTRAS.values())

# A file's size and the time of its last change; None for a file that is not there.
Stamp = str | None


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}"


def stamps(paths: Iterable[str | Path]) -> dict[str, Stamp]:
    return {str(path): stamp(Path(path)) for path in paths}


class Ledger:
    """A journal in the output folder, one JSON line for each event; an input's last line counts."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / LEDGER_NAME
        self._entries: dict[str, dict[str, Any]] = {}
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        for line in lines:
            try:
                entry = json.loads(line)
                self._entries[entry["source"]] = entry
            except (ValueError, KeyError, TypeError):
                continue  # The line that an interrupted run was writing.
        # Compared without case, as Windows and macOS do.
        self._owned = {
            file for entry in self._entries.values() for file in _files_of(entry["name"])
        }
        self._taken = self._owned | {path.name.casefold() for path in folder.iterdir()}

    def names(self, sources: Sequence[Path]) -> list[str]:
        """A name for each source's outputs: the one it had, or one that replaces no file."""
        repeats = Counter(_stem(source).casefold() for source in sources)
        for source in sources:
            if str(source) not in self._entries:
                choices = _choices(source, shared=repeats[_stem(source).casefold()] > 1)
                name = next(name for name in choices if self._taken.isdisjoint(_files_of(name)))
                self._taken |= _files_of(name)
                self._append({"source": str(source), "name": name})
        return [self._entries[str(source)]["name"] for source in sources]

    def owns(self, path: Path) -> bool:
        """Whether `path` is one of the outputs in this folder."""
        return path.parent == self._path.parent and path.name.casefold() in self._owned

    def record(self, source: Path, key: str, files: dict[str, Stamp], summary: dict) -> None:
        """Note that `source` is done for as long as `key` and these files stay the same."""
        entry = self._entries[str(source)]
        self._append({**entry, "key": key, "files": files, "summary": summary})

    def recall(self, source: Path, key: str) -> dict | None:
        """The summary that was recorded for `source`, if it still holds."""
        entry = self._entries[str(source)]
        current = entry.get("key") == key and stamps(entry["files"]) == entry["files"]
        return entry["summary"] if current else None

    def _append(self, entry: dict[str, Any]) -> None:
        self._entries[entry["source"]] = entry
        with self._path.open("a", encoding="ascii") as journal:
            # The line break comes first, to end any line that was cut short.
            journal.write("\n" + json.dumps(entry))


def _files_of(name: str) -> set[str]:
    return {(name + ending).casefold() for ending in _ENDINGS}


def _stem(source: Path) -> str:
    return source.name if source.is_dir() else source.stem


def _choices(source: Path, shared: bool) -> Iterator[str]:
    stem = _stem(source)
    if not shared:
        yield stem
    placed = f"{source.parent.name}-{stem}".lstrip(".-")
    yield placed
    yield from (f"{placed}-{number}" for number in count(2))
