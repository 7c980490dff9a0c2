"""Restoring one mosaic after another on every core, each starting from an earlier one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_mosaic.batch.failures import describe
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.cores import usable_cores
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.settings import Settings
from napari_mosaic.pipeline import restore
from napari_mosaic.restoration import Restoration

# A mosaic up to this size is read in one go; a larger one streams from its file.
IN_MEMORY_BYTES = 2**27

Equip = Callable[[Acquisition], Acquisition]


@dataclass(frozen=True, eq=False)
class RestoredMosaic:
    """One mosaic of a sequence: its result, or the `error` that says why it has none."""

    index: int
    source: str
    acquisition: Acquisition | None
    result: Restoration | None
    error: str = ""

    def frame(self, shape: tuple[int, int]) -> np.ndarray:
        """Its frame in a movie. A failed mosaic keeps its place in time, as NaN."""
        if self.result is None:
            return np.full(shape, np.nan, np.float32)
        return self.result.image.astype(np.float32, copy=False)


class Pending(NamedTuple):
    """A mosaic that is yet to be read."""

    source: str
    load: Callable[[], Acquisition]


def in_memory(acquisition: Acquisition) -> Acquisition:
    shots = acquisition.shots
    if not isinstance(shots, LazyStack) or shots.nbytes > IN_MEMORY_BYTES:
        return acquisition
    return replace(acquisition, shots=shots[:])


def restore_recording(
    recording: Sequence[Acquisition],
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    *,
    equip: Equip | None = None,
) -> Generator[RestoredMosaic, None, None]:
    """Restore a sequence of mosaics, several at a time. Stop iterating to cancel.

    Parameters
    ----------
    recording
        The mosaics, such as `read_recording` gives.
    settings, calibration
        As for `restore`. What `calibration` does not hold is found anew for each mosaic.
    equip
        Applied to each acquisition first, to add a dark frame for instance.

    Yields
    ------
    RestoredMosaic
        Each mosaic's `result` or `error`, in order.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> scene = nm.sample_scene("camera", (96, 96))
    >>> mosaics = [nm.simulate(scene, seed=seed) for seed in range(2)]
    >>> [mosaic.result.image.shape for mosaic in restore_recording(mosaics, nm.Settings("tv"))]
    [(96, 96), (96, 96)]
    """
    mosaics = (
        Pending(f"mosaic {index}", partial(recording.__getitem__, index))
        for index in range(len(recording))
    )
    return restore_stream(mosaics, settings, calibration, equip)


def restore_stream(
    mosaics: Iterable[Pending | None],
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    equip: Equip | None = None,
) -> Generator[RestoredMosaic, None, None]:
    """Restore mosaics as they come; a source with nothing ready yet gives None.

    What `calibration` sets is held throughout. The rest is found for each mosaic, starting
    from the scan, the beam and the camera of the first one that restores.
    `equip` is applied to each acquisition first, to add a dark frame for instance.
    """
    restorer = _Restorer(settings or Settings(), calibration or Calibration(), equip)
    cores = usable_cores()
    running: deque[Future[_Outcome]] = deque()

    def finished(leave: int) -> Iterator[RestoredMosaic]:
        while len(running) > leave:
            mosaic, found = running.popleft().result()
            restorer.shared = found or restorer.shared
            yield mosaic

    pool = ThreadPoolExecutor(cores, "mosaic")
    try:
        index = 0
        for pending in mosaics:
            if pending is None:
                yield from finished(leave=0)
                continue
            running.append(pool.submit(restorer.run, index, pending, restorer.shared))
            index += 1
            # One mosaic waits in the queue, so no core idles while the caller writes a frame.
            yield from finished(leave=0 if restorer.shared is None else cores)
        yield from finished(leave=0)
    finally:
        pool.shutdown(cancel_futures=True)


class _Shared(NamedTuple):
    """What an earlier mosaic showed of the instrument, that mosaic, and if it was doubted."""

    calibration: Calibration
    origin: Acquisition
    doubted: bool

    def describes(self, acquisition: Acquisition) -> bool:
        """Whether the mosaic has the same frames and the same planned scan."""
        return self.origin.shots.shape == acquisition.shots.shape and all(
            np.array_equal(getattr(self.origin, name), getattr(acquisition, name))
            for name in ("shape", "centers", "radius", "commands")
        )


_Outcome = tuple[RestoredMosaic, _Shared | None]


@dataclass
class _Restorer:
    settings: Settings
    given: Calibration
    equip: Equip | None
    shared: _Shared | None = None

    def run(self, index: int, pending: Pending, shared: _Shared | None) -> _Outcome:
        """Restore one mosaic; also give a new calibration to share, if it needed one."""
        acquisition = None
        try:
            acquisition = pending.load()
            acquisition = self.equip(acquisition) if self.equip else acquisition
            result, found = self._restore(in_memory(acquisition), shared)
        except Exception as error:
            return RestoredMosaic(index, pending.source, acquisition, None, describe(error)), None
        return RestoredMosaic(index, pending.source, acquisition, result), found

    def _restore(
        self, acquisition: Acquisition, shared: _Shared | None
    ) -> tuple[Restoration, _Shared | None]:
        run = partial(restore, acquisition, settings=self.settings, calibration=self.given)
        if shared and shared.describes(acquisition):
            # If the guess misleads, the mosaic alone either restores or names the real cause.
            with suppress(MosaicError):
                result = run(expected=shared.calibration)
                if not result.doubts or shared.doubted:
                    return result, None
        result = run()
        return result, _Shared(result.calibration, acquisition, bool(result.doubts))
