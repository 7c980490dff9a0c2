"""What a watched folder holds, and since when."""

import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from napari_mosaic.batch.arrivals import Group, sort_files
from napari_mosaic.batch.ledger import Stamp, stamp
from napari_mosaic.batch.recipe import EXTRAS
from napari_mosaic.io import sources
from napari_mosaic.io.names import is_numbered, plain_role
from napari_mosaic.io.numbering import counter, counting_step
from napari_mosaic.io.suffixes import FRAME_SUFFIXES, MOSAIC_SUFFIX, TABLE_SUFFIXES

# Each look at the folder also checks this many of the known files, in turn, for a change.
CHECKED = 256


@dataclass
class _Sighting:
    """A file's stamp, since when it has had it by our clock, and the one that it was used with."""

    stamp: Stamp
    since: float
    used: Stamp = None


class Sightings:
    """A folder's files by name, for mosaics of `count` files, or else of one each.

    Attributes
    ----------
    listed, seen
        The names that are there now; and every file of frames, also one that was used and has gone.
    waiting
        The files that are new, or have changed, since they were last handed over.
    groups, references
        The mosaics, and the dark frames and flat fields.
    """

    def __init__(
        self, folder: Path, count: int | None, array: str | None, tell: Callable[[str], None]
    ) -> None:
        self.folder, self.count, self.array, self.tell = folder, count, array, tell
        self.listed: set[str] = set()
        self.seen: dict[str, _Sighting] = {}
        self.waiting: set[str] = set()
        self.groups: list[Group] = []
        self.references: set[str] = set()
        self.last_change = time.monotonic()
        self.in_reach = True
        self._tables: set[str] = set()
        self._turns: deque[str] = deque()
        self._queue: deque[Group] | None = None
        self._last_taken: dict[str, str] = {}

    def queue(self) -> deque[Group]:
        """The mosaics that have a waiting file. Whoever takes one removes it."""
        if self._queue is None:
            self._queue = deque(g for g in self.groups if not self.waiting.isdisjoint(g.files))
        return self._queue

    def scan(self, everything: bool) -> None:
        """Take in new files, and look for changes in some of the known ones, or in all."""
        try:
            names = set(os.listdir(self.folder))  # noqa: PTH208  (a Path each is 10 times slower)
        except OSError as error:
            if self.in_reach:
                self.tell(f"{self.folder} is out of reach ({error.strerror}): waiting for it.")
                self.in_reach, self.last_change = False, time.monotonic()
            return
        everything, known = everything or not self.in_reach, len(self.seen)
        self.in_reach = True
        appeared, gone, self.listed = names - self.listed, self.listed - names, names
        tables = {name for name in appeared if name.lower().endswith(TABLE_SUFFIXES)}
        self._tables -= gone
        self._tables |= {name for name in tables if not name.endswith(EXTRAS["domes"])}
        for name in filter(self._may_hold_frames, appeared):
            self._look(name)
        changed = len(self.seen) != known
        for name in gone & self.seen.keys():
            self.waiting.discard(name)
            self._queue, seen = None, self.seen[name]
            # A file that was used keeps its place, so that later mosaics keep theirs.
            seen.stamp = seen.used
            if seen.used is None:
                del self.seen[name]
                changed = True
        if everything or not self._turns:
            self._turns = deque(self.seen)
        for _ in range(len(self._turns) if everything else min(CHECKED, len(self._turns))):
            if (name := self._turns.popleft()) in names:
                self._look(name)
        if changed:
            self.groups, self.references = sort_files(self.seen, self.count)
            self._queue = None

    def _may_hold_frames(self, name: str) -> bool:
        path = self.folder / name
        suffix = path.suffix.lower()
        if sources.is_hidden(path) or path.is_dir():
            return False
        if suffix == MOSAIC_SUFFIX:
            return self.count is None
        if sources.is_headerless(path) and self.array is None:
            self.tell(f"Skipped {name}: to read it, give its layout as the array.")
            return False
        return suffix in FRAME_SUFFIXES and not sources.is_export(path)

    def _look(self, name: str) -> None:
        now, seen = stamp(self.folder / name), self.seen.get(name)
        if now is not None and (seen is None or seen.stamp != now):
            self.last_change = time.monotonic()
            self.seen[name] = _Sighting(now, self.last_change, seen.used if seen else None)
            if name not in self.waiting:
                self.waiting.add(name)
                self._queue = None

    def quiet(self, group: Group) -> float:
        """The seconds for which none of the files has changed."""
        for name in group.files:
            self._look(name)
        return time.monotonic() - max(self.seen[name].since for name in group.files)

    def mention_gaps(self, group: Group) -> None:
        """Tell of whole mosaics that the numbering skips."""
        before, first = self._last_taken.get(group.series), group.files[0]
        self._last_taken[group.series] = group.files[-1]
        if before is None or group.missing:
            return
        (pattern, old), (same, new) = (counter(Path(name).stem) for name in (before, first))
        if pattern == same and new > old + 1:
            own = [
                name
                for other in self.groups
                if other.series == group.series
                for name in other.files
            ]
            step = counting_step([counter(Path(name).stem) for name in own[:CHECKED]])
            if step and new > old + step:
                self.tell(f"The numbering skips from {before} to {first}: files may be missing.")

    def neighbours(self) -> list[Path]:
        """The references and shared tables; and the other runs, if a reference may name one."""
        references = self.references & self.listed
        labelled = any(is_numbered(n) or not plain_role(Path(n).stem) for n in references)
        runs = self.seen.keys() if labelled and not self.count else ()
        owners = {
            name.rpartition(".")[0].removesuffix(".ome") for name in self.seen if self._tables
        }
        tables = (name for name in self._tables if name.rpartition(".")[0] not in owners)
        files = (self.folder / name for name in sorted({*references, *tables, *runs}))
        return [path for path in files if not sources.is_hidden(path)]
