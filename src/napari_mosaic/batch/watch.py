"""Restoring mosaics as a camera writes them to a folder.

A file is read only once it has stopped changing, and used only if it then holds a whole mosaic.
"""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_mosaic.batch.arrivals import Group
from napari_mosaic.batch.ledger import Stamp, stamps
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.sightings import Sightings
from napari_mosaic.batch.stream import Equip, Pending, RestoredMosaic, in_memory, restore_stream
from napari_mosaic.batch.window import Window
from napari_mosaic.io import sources
from napari_mosaic.io.errors import AmbiguousArray, NoImage, listed
from napari_mosaic.io.reading import acquisition_of, gather_run, input_files, is_mosaic, read
from napari_mosaic.io.series import Opened
from napari_mosaic.io.stack import ArrayStack
from napari_mosaic.io.writers import is_being_written
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.errors import MosaicError, refusal
from napari_mosaic.model.limits import check_restorable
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
    tell: Callable[[str], None] | None = None,
    fuse: int = 0,
) -> Generator[RestoredMosaic, None, None]:
    """Yield each mosaic of a folder restored: those already there, then each as it is written.

    Parameters
    ----------
    folder
        Its dark frame, flat field and shot table serve every mosaic. No file in it is locked.
    settings, calibration, equip
        As for `restore_stream`.
    shots_per_mosaic
        With it each file is one frame, in natural name order; without it, one whole mosaic.
    array
        As for `read`.
    stop, idle
        The watch ends when `stop` is set, or when nothing has changed for `idle` seconds.
    tell
        Called with a sentence when a file is skipped or missing, or the folder is out of reach.
    fuse
        As for `restore_recording`. Later mosaics are not there yet, so a frame draws on twice as
        many earlier ones.

    Returns
    -------
    generator of RestoredMosaic

    Examples
    --------
    >>> list(watch(".", idle=0))
    []
    """
    recipe = Recipe(array=array, shots_per_mosaic=shots_per_mosaic)
    watcher = Watcher(Path(folder).absolute(), recipe, idle, tell or (lambda _: None))
    mosaics = watcher.mosaics(stop or threading.Event())
    return restore_stream(mosaics, settings, calibration, equip, Window.behind(fuse))


def check_unambiguous(folder: Path, array: str | None) -> None:
    """Raise now what the folder's first file leaves open, while the user can still be asked."""
    files = sorted(filter(sources.is_data_file, sources.entries(folder)), key=sources.is_headerless)
    if files and isinstance(error := Opened(array).attempt(files[0]), AmbiguousArray):
        raise error


class Arrival(NamedTuple):
    """The stamps of a mosaic's own files, and of the tables and references that came with it."""

    own: dict[str, Stamp]
    companions: dict[str, Stamp]


@dataclass
class Watcher:
    """Finds the mosaics that are ready. Those that `is_done` knows are passed over unread.

    `on_arrival` is called just before each mosaic is given.
    """

    folder: Path
    recipe: Recipe
    idle: float | None = None
    tell: Callable[[str], None] = field(default=lambda _: None)
    is_done: Callable[[dict[str, Stamp]], bool] = field(default=lambda _: False)
    on_arrival: Callable[[Arrival], None] = field(default=lambda _: None)

    def __post_init__(self) -> None:
        self.count = self.recipe.shots_per_mosaic
        if not self.folder.is_dir():
            raise refusal(str(self.folder), "there is no such folder to watch")
        if not isinstance(self.count or 0, Integral):
            raise MosaicError(f"shots_per_mosaic must be a whole number, not {self.count!r}")
        if self.idle is not None and not self.idle >= 0:
            raise MosaicError(f"idle must be zero or more seconds, not {self.idle}")
        self.files: Sightings = Sightings(self.folder, self.count, self.recipe.array, self.tell)
        self._read_at: float = 0.0
        self._last_read: tuple[dict[str, Stamp], Acquisition | Exception] | None = None
        self._shots_expected: int = 0

    def mosaics(self, stop: threading.Event) -> Iterator[Pending | None]:
        while not stop.is_set():
            started = time.monotonic()
            self.files.scan(everything=self._is_idle())
            ending, scanning = self._is_idle(), time.monotonic() - started
            while self.files.in_reach and not stop.is_set() and (pending := self._take(ending)):
                yield pending
                ending = False
            if ending and self._is_idle():
                return
            yield None
            # Listing a day's files takes a while, which must leave the disk to the camera.
            stop.wait(max(POLL, min(2 * scanning, 1)))

    def _is_idle(self) -> bool:
        idle = math.inf if self.idle is None else max(self.idle, SETTLE)
        return time.monotonic() - self.files.last_change > idle

    def _take(self, ending: bool) -> Pending | None:
        """The next mosaic if it is ready; with `ending`, whatever is left of it."""
        queue, place = self.files.queue(), 0
        while place < len(queue):
            group = queue[place]
            quiet, fault = self.files.quiet(group), self._fault(group)
            superseded = place + 1 < len(queue)
            # A series' last mosaic may be filled at any time, and holds up no other series.
            if (
                fault
                and not ending
                and not (superseded and queue[place + 1].series == group.series)
            ):
                place += 1
                continue
            if quiet < SETTLE or (fault and not ending and quiet < PATIENCE):
                return None
            present = filter(self.files.listed.__contains__, group.files)
            own = {str(self.folder / name): self.files.seen[name].stamp for name in present}
            content: Acquisition | Exception | None = None
            if fault:
                content = refusal(str(self.folder / group.files[0]), fault)
            elif not self.is_done(own):
                content = self._read_once(own)
                if not (
                    self._is_stray(group, content) or self._is_final(group, superseded, ending)
                ):
                    return None
            del queue[place]
            if pending := self._hand_over(group, own, content, whole=not fault):
                return pending
        return None

    def _fault(self, group: Group) -> str:
        """Why a group of frames is no whole mosaic."""
        if self.count is None:
            return ""
        if len(group.files) < self.count:
            gap = f"; the numbering skips {listed(group.missing)}" if group.missing else ""
            return f"only {len(group.files)} of its mosaic's {self.count} frames came{gap}"
        fresh = sum(
            self.files.seen[name].used != self.files.seen[name].stamp for name in group.files
        )
        if fresh < self.count:
            return f"only {fresh} of its mosaic's {self.count} frames were written again"
        return ""

    def _is_stray(self, group: Group, content: Acquisition | Exception) -> bool:
        """Whether a file is a preview or a log, beside a series of mosaics."""
        if self.count:
            few = 2 * len(group.files) < self.count and not group.missing
            alone = few and sum(other.series == group.series for other in self.files.groups) == 1
        else:
            alone = isinstance(content, NoImage)
        return alone and any(other.series != group.series for other in self.files.groups)

    def _is_final(self, group: Group, superseded: bool, ending: bool) -> bool:
        """Whether what was just read of the files is what they will hold."""
        assert self._last_read
        patience = 0 if ending else self._patience(*self._last_read, superseded)
        if self.files.quiet(group) < max(SETTLE, patience):
            return False
        files = list(map(Path, self._last_read[0]))
        # What was read while the folder was away says nothing about its files.
        return all(map(Path.exists, files)) and not (patience and is_being_written(files))

    def _hand_over(
        self,
        group: Group,
        own: dict[str, Stamp],
        content: Acquisition | Exception | None,
        whole: bool,
    ) -> Pending | None:
        self.files.waiting.difference_update(group.files)
        self._last_read, name = None, group.files[0]
        for seen in map(self.files.seen.__getitem__, group.files if whole else ()):
            seen.used = seen.stamp
        if content is not None and self._is_stray(group, content):
            self.tell(f"Skipped {listed(group.files)}: not of the mosaics' series.")
            return None
        self.files.mention_gaps(group)
        if content is None:
            return None
        companions = {}
        if isinstance(content, Acquisition):
            self._shots_expected = len(content)
            files = (path for path in input_files(content) if str(path) not in own)
            companions = stamps(files)
        self.on_arrival(Arrival(own, companions))

        def load() -> Acquisition:
            if isinstance(content, Exception):
                raise content
            return content

        return Pending(str(self.folder / name), load, partial(self._read_again, own))

    def _read_again(self, own: dict[str, Stamp]) -> Acquisition:
        files = list(map(Path, own))
        if stamps(files) != own:
            raise refusal(str(files[0]), "it has been changed or removed since it was restored")
        return self._read(files)

    def _read_once(self, own: dict[str, Stamp]) -> Acquisition | Exception:
        stale = time.monotonic() - self._read_at > REREAD
        if self._last_read is None or self._last_read[0] != own or stale:
            try:
                content: Acquisition | Exception = self._read(list(map(Path, own)))
            except Exception as error:
                content = error
            self._last_read, self._read_at = (own, content), time.monotonic()
        return self._last_read[1]

    def _read(self, files: list[Path]) -> Acquisition:
        if is_mosaic(files):
            acquisition = read(files)
        else:
            run = gather_run(files, **self.recipe.reading, neighbours=self.files.neighbours())
            acquisition = acquisition_of(run, run.frames.stack)
        if self.count and len(acquisition) != self.count:
            raise refusal(str(files[0]), "these files are stacks, not one frame each")
        if len(acquisition) == 1:
            cause = "it holds a single frame; if every file does, give the shots per mosaic"
            raise NoImage(f"{files[0]}: {cause}")
        check_restorable(
            len(acquisition), acquisition.shape, acquisition.source, acquisition.frame_shape
        )
        # Read now, so that a later change to the file cannot reach the restoration.
        shots = in_memory(acquisition).shots
        if isinstance(shots, np.ndarray):
            stack = ArrayStack(shots)
            stack.files = input_files(acquisition)
            return replace(acquisition, shots=stack)
        acquisition.frame(len(acquisition) - 1)
        return acquisition

    def _patience(
        self, own: dict[str, Stamp], content: Acquisition | Exception, superseded: bool
    ) -> float:
        """How long the files must stay as they are before this content is believed."""
        if isinstance(content, Acquisition) and not (self.count and _is_half_new(own)):
            # A table fixes the number of shots; a stack of any other length does not read.
            counted = self.count or content.centers is not None
            short = not counted and len(content) < self._shots_expected
            if not short and not _ends_blank(content):
                known = counted or self._shots_expected or superseded
                return 0.0 if known else FIRST_PATIENCE
        return PATIENCE if superseded else LAST_PATIENCE


def _is_half_new(own: dict[str, Stamp]) -> bool:
    """A first frame that is well newer than the last may be of a run that is overwriting them."""
    times = [int(str(value).partition(":")[2]) for value in own.values()]
    return times[0] - times[-1] > 1e9 * FIRST_PATIENCE


def _ends_blank(acquisition: Acquisition) -> bool:
    """Some cameras make a file at its full size, of zeros, and then fill it."""
    first, last = (acquisition.frame(k)[-1] for k in (0, len(acquisition) - 1))
    # Frames that are mostly zeros anyway, as from a photon counter, tell nothing.
    return not last.any() and (np.mean(first != 0) > 0.5 or not acquisition.frame(0).any())
