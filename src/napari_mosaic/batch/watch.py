"""Restoring mosaics as a camera writes them to a folder.

A file is read only once it has stopped changing, and used only if it then holds a whole mosaic.
"""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from napari_mosaic.batch.ledger import Stamp, stamp
from napari_mosaic.batch.stream import Equip, Pending, RestoredMosaic, in_memory, restore_stream
from napari_mosaic.io.names import natural_key
from napari_mosaic.io.reading import input_files, is_mosaic, read
from napari_mosaic.io.sources import is_data_file, is_hidden
from napari_mosaic.io.stack import ArrayStack
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.errors import MosaicError, refusal
from napari_mosaic.model.settings import Settings

POLL = 0.05
# Seconds without a change before a file is read at all.
SETTLE = 0.2
# ...before the first file is trusted, when nothing says how many shots it should hold.
FIRST_PATIENCE = 2.0
# ...before a file that looks unfinished is taken as it is: if the camera has gone on to the next
# file, and if it has not.
PATIENCE = 5.0
LAST_PATIENCE = 60.0
# A file that is waited for is read again this often: filling it need not change its stamp.
REREAD = 1.0
# This many of the latest files are restored again if they change after all.
REMEMBERED = 32


def watch(
    folder: str | Path,
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    *,
    shots_per_mosaic: int | None = None,
    array: str | None = None,
    stop: threading.Event | None = None,
    idle: float | None = None,
    equip: Equip | None = None,
) -> Generator[RestoredMosaic, None, None]:
    """Yield each mosaic of a folder restored: those already there, then each as it is written.

    Parameters
    ----------
    shots_per_mosaic
        With it each file is one frame, in natural name order; without it, one whole mosaic.
    stop, idle
        The watch ends when `stop` is set, or when nothing has changed for `idle` seconds.
    calibration, equip
        As for `restore_stream`.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise refusal(str(folder), "there is no such folder to watch")
    if shots_per_mosaic is not None and shots_per_mosaic < 2:
        raise MosaicError(f"A mosaic needs at least 2 shots, not {shots_per_mosaic}")
    watcher = _Watcher(folder, shots_per_mosaic, array)
    mosaics = watcher.mosaics(stop or threading.Event(), math.inf if idle is None else idle)
    return restore_stream(mosaics, settings, calibration, equip)


@dataclass
class _Sighting:
    """A file's stamp, and since when it has had it by our clock: a file server's may differ."""

    stamp: Stamp
    since: float


@dataclass
class _Watcher:
    folder: Path
    frames_per_mosaic: int | None
    array: str | None
    shots_expected: int = 0
    names: set[str] = field(default_factory=set)
    waiting: dict[Path, _Sighting] = field(default_factory=dict)
    taken: deque[tuple[Path, Stamp]] = field(default_factory=lambda: deque(maxlen=REMEMBERED))
    last_change: float = field(default_factory=time.monotonic)
    last_read: tuple[dict[Path, Stamp], Acquisition | Exception] | None = None
    read_at: float = 0.0

    def mosaics(self, stop: threading.Event, idle: float) -> Iterator[Pending | None]:
        while not stop.is_set():
            self._scan()
            ending = time.monotonic() - self.last_change > max(idle, SETTLE)
            while not stop.is_set() and (pending := self._take(ending)):
                yield pending
                ending = False
            if ending and time.monotonic() - self.last_change > max(idle, SETTLE):
                return
            yield None
            stop.wait(POLL)

    def _scan(self) -> None:
        names = set(os.listdir(self.folder))  # noqa: PTH208  (a Path each would be 10 times slower)
        appeared = [self.folder / name for name in names - self.names]
        self.names = names
        new = [path for path in appeared if self._holds_shots(path)]
        for path, old in list(self.taken):
            if stamp(path) != old:
                self.taken.remove((path, old))
                new.append(path)
        for path in new:
            self._look(path)
        if new:
            self.waiting = dict(sorted(self.waiting.items(), key=lambda item: natural_key(item[0])))

    def _holds_shots(self, path: Path) -> bool:
        if is_mosaic([path]):
            return self.frames_per_mosaic is None and not is_hidden(path)
        return is_data_file(path)

    def _look(self, path: Path) -> None:
        now = stamp(path)
        if now is None:
            self.waiting.pop(path, None)
        elif path not in self.waiting or self.waiting[path].stamp != now:
            self.last_change = time.monotonic()
            self.waiting[path] = _Sighting(now, self.last_change)

    def _quiet(self, files: list[Path]) -> float:
        """The seconds for which none of the files has changed."""
        for path in files:
            self._look(path)
        if not files or not all(path in self.waiting for path in files):
            return 0.0
        return time.monotonic() - max(self.waiting[path].since for path in files)

    def _take(self, ending: bool) -> Pending | None:
        """The next mosaic if it is ready; with `ending`, whatever is left of it."""
        count = self.frames_per_mosaic or 1
        files = list(islice(self.waiting, count))
        if (len(files) < count and not ending) or self._quiet(files) < SETTLE:
            return None
        stamps = {path: self.waiting[path].stamp for path in files}
        stale = time.monotonic() - self.read_at > REREAD
        if self.last_read is None or self.last_read[0] != stamps or stale:
            self.last_read, self.read_at = (stamps, self._read(files)), time.monotonic()
        content = self.last_read[1]
        patience = self._patience(content, superseded=len(self.waiting) > count)
        if self._quiet(files) < SETTLE:
            return None
        if patience and not ending and (self._quiet(files) < patience or _being_written(files)):
            return None
        for path in files:
            del self.waiting[path]
        if self.frames_per_mosaic is None:
            self.taken.extend(stamps.items())
        if isinstance(content, Acquisition):
            self.shots_expected = len(content)
        self.last_read = None

        def load() -> Acquisition:
            if isinstance(content, Exception):
                raise content
            return content

        return Pending(str(files[0]), load)

    def _read(self, files: list[Path]) -> Acquisition | Exception:
        count = self.frames_per_mosaic
        try:
            if count and len(files) < count:
                raise refusal(
                    str(files[0]), f"only {len(files)} of its mosaic's {count} frames came"
                )
            acquisition = read(files if count else files[0], self.array)
            if count and len(acquisition) != count:
                raise refusal(str(files[0]), "these files are stacks, not one frame each")
            if len(acquisition) == 1:
                raise acquisition.refusal(
                    "it holds a single frame; if every file does, give the shots per mosaic"
                )
            # Read now, so that a later change to the file cannot reach the restoration.
            shots = in_memory(acquisition).shots
            if isinstance(shots, np.ndarray):
                stack = ArrayStack(shots)
                stack.files = input_files(acquisition)
                return replace(acquisition, shots=stack)
            acquisition.frame(len(acquisition) - 1)
            return acquisition
        except Exception as error:
            return error

    def _patience(self, content: Acquisition | Exception, superseded: bool) -> float:
        """How long the files must stay as they are before this content is believed."""
        if isinstance(content, Acquisition):
            # A table fixes the number of shots; a stack of any other length does not read.
            counted = self.frames_per_mosaic or content.centers is not None
            short = not counted and len(content) < self.shots_expected
            if not short and not _ends_blank(content):
                known = counted or self.shots_expected or superseded
                return 0.0 if known else FIRST_PATIENCE
        return PATIENCE if superseded else LAST_PATIENCE


def _ends_blank(acquisition: Acquisition) -> bool:
    """Some cameras make a file at its full size, of zeros, and then fill it."""
    first, last = (acquisition.frame(k)[-1] for k in (0, len(acquisition) - 1))
    # Frames that are mostly zeros anyway, as from a photon counter, tell nothing.
    return not last.any() and (np.mean(first != 0) > 0.5 or not acquisition.frame(0).any())


def _being_written(files: list[Path]) -> bool:
    """Whether a program on this computer has one of the files open to write; Linux can tell."""
    import psutil

    if not psutil.LINUX:
        return False
    names = {str(path.resolve()) for path in files}
    return any(
        file.path in names and file.mode != "r"
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
    )
