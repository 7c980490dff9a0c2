"""What an output folder holds: whose each name is, what we wrote, and which inputs are done.

Results are written to a hidden folder, and take their names only here, under a lock. So what is
about to be replaced is looked at just before, whoever else uses the folder.
"""

import hashlib
import json
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from filelock import FileLock

from napari_mosaic.batch.recipe import EXTRAS
from napari_mosaic.io.atomic import clear_leftovers, partial_name
from napari_mosaic.io.guard import digest, same_file
from napari_mosaic.io.sources import is_table
from napari_mosaic.io.suffixes import LIT_ENDING, MOSAIC_SUFFIX, RANGE_ENDING

LEDGER_NAME = ".napari-mosaic.jsonl"
SUMMARY_NAME = "summary.csv"
_LOCK_NAME = ".napari-mosaic.lock"
_ENDINGS = (".tif", LIT_ENDING, RANGE_ENDING, MOSAIC_SUFFIX, *EXTRAS.values())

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


def key_of(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def frames_key(read: Mapping[str, Stamp]) -> str:
    """What tells one run from the next under the same name. A corrected table makes no new run."""
    return key_of(sorted(item for item in read.items() if not is_table(Path(item[0]))))


class Ledger:
    """A journal in the output folder, one JSON line for each event; an input's last line counts.

    `inputs` are files that are not replaced even if we wrote them.
    """

    def __init__(self, folder: Path, inputs: Sequence[Path] = ()) -> None:
        self.folder, self._inputs = folder, inputs
        self._lock = FileLock(folder / _LOCK_NAME)
        self._entries: dict[str, dict[str, Any]] = {}
        # Each file's digests, or stamps, as we wrote it.
        self._marks: dict[str, set[Stamp]] = defaultdict(set)
        # Compared without case, as Windows and macOS do.
        self._owned: set[str] = set()
        self._bytes_read = 0
        with self._locked():
            clear_leftovers(folder)
            self._present = {path.name.casefold() for path in folder.iterdir()}

    def names(self, sources: Sequence[Path]) -> list[str]:
        """A name for each source's outputs: the one it had, or one that replaces no file."""
        repeats = Counter(_stem(source).casefold() for source in sources)
        with self._locked():
            for source in sources:
                if str(source) not in self._entries:
                    choices = _choices(source, shared=repeats[_stem(source).casefold()] > 1)
                    self._append({"source": str(source), "name": self._first_free(choices)})
        return [self._entries[str(source)]["name"] for source in sources]

    def owns(self, path: Path) -> bool:
        """Whether `path` is one of the outputs in this folder."""
        return path.parent == self.folder and path.name.casefold() in self._owned

    def recall(self, source: Path, key: str) -> dict | None:
        """The summary that was recorded for `source`, if it still holds."""
        entry = self._entries.get(str(source), {})
        current = entry.get("key") == key and stamps(entry["files"]) == entry["files"]
        return entry["summary"] if current else None

    def record(self, source: Path, key: str, read: dict[str, Stamp], summary: dict) -> None:
        """Note that `source` is done while `key`, what was `read` and its outputs stay the same."""
        with self._locked():
            entry = self._entries[str(source)]
            files = read | stamps(self.folder / name for name in entry["wrote"])
            self._append({**entry, "key": key, "files": files, "summary": summary})

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A hidden folder for files that are yet to be published."""
        folder = self.folder / partial_name()
        folder.mkdir(parents=True)
        try:
            shutil.copymode(self.folder, folder)  # A cluster's workers may be another user's.
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, source: Path, staged: Path, frames: str) -> tuple[Path, list[str]]:
        """Give an image, and what lies beside it, their names; say what that did to other files.

        `frames` is the `frames_key` of the run that they show.
        """
        new = {file.name.removeprefix(staged.stem): file for file in staged.parent.iterdir()}
        digests = {ending: digest(file) for ending, file in new.items()}
        # An earlier mask or range would be taken for that of the new image.
        replaced = {*new, LIT_ENDING, RANGE_ENDING} if ".tif" in new else set(new)
        notes = []
        with self._locked():
            [name] = self.names([source])
            held = {end: self._ours(name + end) for end in _ENDINGS if self._exists(name + end)}
            earlier = self._entries[str(source)].get("frames")
            if kept := sorted(name + end for end in replaced if end in held and not held[end]):
                notes.append(f"Kept {', '.join(kept)}: not as napari-mosaic wrote it, or in use.")
                name = self._first_free(_choices(source, shared=True))
            elif earlier != frames and held.get(staged.suffix) != digests[staged.suffix]:
                notes += self._set_aside(name, [ending for ending in held if held[ending]])
            # Noted first, so that a run that is killed here leaves files that are known as ours.
            wrote = {name + ending: value for ending, value in digests.items()}
            self._append({"source": str(source), "name": name, "frames": frames, "wrote": wrote})
            for ending in sorted(replaced, key=lambda ending: ending == staged.suffix):
                if ending in new:
                    new[ending].replace(self.folder / (name + ending))
                else:
                    (self.folder / (name + ending)).unlink(missing_ok=True)
        return self.folder / (name + staged.suffix), notes

    def summary_path(self) -> Path:
        """summary.csv, or a numbered name if that file is not ours as we left it."""
        names = chain([SUMMARY_NAME], (f"summary-{number}.csv" for number in count(2)))
        return self.folder / next(n for n in names if not self._exists(n) or self._ours(n))

    def publish_summary(self, staged: Path) -> None:
        with self._locked():
            path = self.summary_path()
            self._append({"wrote": {path.name: digest(staged)}})
            staged.replace(path)

    def _set_aside(self, name: str, endings: list[str]) -> list[str]:
        """Keep the result of the run that had this name before."""
        if not endings:
            return []
        aside = self._first_free(f"{name}-earlier-{number}" for number in count(1))
        self._append({"name": aside})
        for ending in endings:
            (self.folder / (name + ending)).rename(self.folder / (aside + ending))
        return [f"The input has changed: its earlier result is now {aside}{endings[0]}."]

    def _exists(self, name: str) -> bool:
        return os.path.lexists(self.folder / name)

    def _ours(self, name: str) -> str | None:
        """A file's digest, if it is as we wrote it and may be replaced."""
        path, marks = self.folder / name, self._marks.get(name)
        if not marks or path.is_symlink() or not path.is_file() or not path.stat().st_mode & 0o222:
            return None
        if any(same_file(path, used) for used in self._inputs):
            return None
        return now if {now := digest(path), stamp(path)} & marks else None

    def _first_free(self, names: Iterable[str]) -> str:
        def is_free(name: str) -> bool:
            files = _files_of(name)
            unknown = files.isdisjoint(self._owned) and files.isdisjoint(self._present)
            return unknown and not any(self._exists(name + ending) for ending in _ENDINGS)

        return next(filter(is_free, names))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other runs out, and take in what they have noted."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock:
            with (self.folder / LEDGER_NAME).open("ab+") as journal:
                shrunk = journal.seek(0, os.SEEK_END) < self._bytes_read
                journal.seek(0 if shrunk else self._bytes_read)
                for line in journal:
                    try:
                        self._take_in(json.loads(line))
                    except (ValueError, KeyError, TypeError, AttributeError):
                        continue  # The line that an interrupted run was writing.
                self._bytes_read = journal.tell()
            yield

    def _take_in(self, entry: dict[str, Any]) -> None:
        own = _files_of(entry["name"]) if "name" in entry else set()
        self._owned |= own
        if "files" in entry and "wrote" not in entry:
            # The first release noted only stamps, of inputs and outputs alike.
            files = {Path(path): value for path, value in entry["files"].items()}
            wrote = {path.name: files.pop(path) for path in list(files) if self.owns(path)}
            entry |= {"wrote": wrote, "frames": frames_key({str(p): files[p] for p in files})}
        for name, mark in entry.get("wrote", {}).items():
            self._marks[name].add(mark)
        if "source" in entry:
            self._entries[entry["source"]] = entry

    def _append(self, entry: dict[str, Any]) -> None:
        with (self.folder / LEDGER_NAME).open("a", encoding="ascii") as journal:
            # The line break comes first, to end any line that was cut short.
            journal.write("\n" + json.dumps(entry))
        self._take_in(entry)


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
