"""A watch that saves what it restores, and takes up where an earlier one stopped."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from napari_mosaic.batch.failures import describe
from napari_mosaic.batch.job import files_in, recipe_key, write_outputs
from napari_mosaic.batch.ledger import Ledger, Stamp, frames_key, key_of
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.stream import Pending, RestoredMosaic, restore_stream
from napari_mosaic.batch.summary import Summary, summarise
from napari_mosaic.batch.watch import Arrival, Watcher
from napari_mosaic.batch.window import Window
from napari_mosaic.model.errors import MosaicError

RETRY_SECONDS = 1.0
# With this many results that cannot be written, the watch pauses until one can.
MOST_UNSAVED = 16


class LiveRun:
    """Each mosaic's summary goes to `report`, and other news to `tell`."""

    def __init__(
        self,
        folder: Path,
        output: Path,
        recipe: Recipe,
        suffix: str,
        idle: float | None,
        report: Callable[[Summary], None],
        tell: Callable[[str], None],
    ) -> None:
        if recipe.best_beta:
            raise MosaicError("The best β is searched for one simulated mosaic, not in a watch")
        if suffix == ".mosaic" and output.resolve() == folder.resolve():
            raise MosaicError(
                "The watch would read its own .mosaic files: choose another output folder"
            )
        self.recipe, self.suffix, self.report, self.tell = recipe, suffix, report, tell
        # Each mosaic has files of its own, as a single run does.
        self.files, self.window = (
            replace(recipe, shots_per_mosaic=None, fuse=0),
            Window.behind(recipe.fuse),
        )
        self.instrument, self.key = recipe.load(), recipe_key(recipe, suffix)
        self.arrivals: deque[tuple[Arrival, str]] = deque()
        self.unsaved: deque[tuple[RestoredMosaic, Arrival, str]] = deque()
        self.trouble, self.retry_at = "", 0.0
        self.watcher = Watcher(folder.resolve(), recipe, idle, tell, self._is_done, self._arrive)
        self.ledger = Ledger(output.resolve(), files_in(recipe.files))

    def run(self, stop: threading.Event) -> None:
        settings, instrument = self.recipe.settings, self.instrument
        mosaics = restore_stream(
            self._pending(stop), settings, instrument.calibration, instrument.equip, self.window
        )
        try:
            with closing(mosaics):
                for mosaic in mosaics:
                    arrival, key = self.arrivals.popleft()
                    if mosaic.result is None:
                        self.report(Summary(mosaic.source, error=mosaic.error))
                        continue
                    self.unsaved.append((mosaic, arrival, key))
                    self._save()
                    self._wait_for_room(stop)
        finally:
            self.retry_at = 0.0
            self._save()
            for mosaic, *_ in self.unsaved:
                cause = f"not saved, so the next watch will restore it again. {self.trouble}"
                self.report(Summary(mosaic.source, error=f"{mosaic.source}: {cause}"))

    def _pending(self, stop: threading.Event) -> Iterator[Pending | None]:
        for pending in self.watcher.mosaics(stop):
            self._save()
            yield pending

    def _wait_for_room(self, stop: threading.Event) -> None:
        idle = self.watcher.idle
        deadline = time.monotonic() + (math.inf if idle is None else idle)
        while len(self.unsaved) >= MOST_UNSAVED and not stop.wait(RETRY_SECONDS):
            self._save()
            if time.monotonic() > deadline:
                stop.set()

    def _key(self, own: dict[str, Stamp]) -> str:
        return key_of(self.key, own, sorted(self.watcher.files.references))

    def _arrive(self, arrival: Arrival) -> None:
        self.arrivals.append((arrival, self._key(arrival.own)))

    def _is_done(self, own: dict[str, Stamp]) -> bool:
        source = next(iter(own))
        done = self.ledger.recall(Path(source), self._key(own)) is not None
        if done:
            self.report(Summary(source, "up to date"))
        return done

    def _save(self) -> None:
        """Write the results that wait, in order: a name's later run must come last."""
        while self.unsaved and time.monotonic() >= self.retry_at:
            try:
                summary = self._publish(*self.unsaved[0])
            except (MosaicError, OSError) as error:
                if not self.trouble:
                    self.tell(f"Results cannot be saved; trying on. {describe(error)}")
                self.trouble, self.retry_at = describe(error), time.monotonic() + RETRY_SECONDS
            else:
                self.unsaved.popleft()
                self.trouble = self.trouble if self.unsaved else ""
                self.report(summary)

    def _publish(self, mosaic: RestoredMosaic, arrival: Arrival, key: str) -> Summary:
        assert mosaic.acquisition is not None and mosaic.result
        source = Path(mosaic.source)
        with self.ledger.staging() as staging:
            staged = staging / f"result{self.suffix}"
            outputs = self.files.outputs(staged, mosaic.result.ranging is not None)
            write_outputs(outputs, mosaic.acquisition, mosaic.result)
            frames = frames_key(arrival.own | arrival.companions)
            output, notes = self.ledger.publish(source, staged, frames)
        self.ledger.record(source, key, arrival.companions, {})
        summary = summarise(mosaic.acquisition, mosaic.result)
        return replace(summary, source=mosaic.source, output=str(output), kept=" ".join(notes))
