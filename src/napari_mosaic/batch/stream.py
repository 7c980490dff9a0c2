"""Restoring one mosaic after another on every core, each starting from an earlier one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np

from napari_mosaic.batch.failures import describe
from napari_mosaic.batch.restored import RestoredMosaic
from napari_mosaic.batch.window import Window
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.cores import one_core_each, usable_cores
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.settings import Settings
from napari_mosaic.pipeline import restore
from napari_mosaic.restoration import Restoration

# A mosaic up to this size is read in one go; a larger one streams from its file.
IN_MEMORY_BYTES = 2**27

Equip = Callable[[Acquisition], Acquisition]
_Done = TypeVar("_Done")


class Pending(NamedTuple):
    """A mosaic that is yet to be read. `reload` reads it anew, if `load` holds on to its shots."""

    source: str
    load: Callable[[], Acquisition]
    reload: Callable[[], Acquisition] | None = None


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
    fuse: int = 0,
    edits: Mapping[int, Settings] | None = None,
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
    fuse
        Each frame also draws on up to this many mosaics before it and after it, wherever they
        agree with it. Such frames are less noisy, but no longer independent.
    edits
        For single mosaics, by their index: the shots to exclude, include, move and mask.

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
    >>> [round(mosaic.depth) for mosaic in restore_recording(mosaics, fuse=4)]
    [2, 2]
    """
    return restore_stream(
        pending_mosaics(recording), settings, calibration, equip, Window.around(fuse), edits
    )


def pending_mosaics(recording: Sequence[Acquisition]) -> Iterator[Pending]:
    for index in range(len(recording)):
        yield Pending(f"mosaic {index}", partial(recording.__getitem__, index))


def quick_settings(settings: Settings) -> Settings:
    """For a mosaic whose image only serves to align it: the network would be wasted on that."""
    learned = settings.steps.image_step == "learned"
    return replace(settings, image_step="primal-dual") if learned else settings


def restore_stream(
    mosaics: Iterable[Pending | None],
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    equip: Equip | None = None,
    window: Window | None = None,
    edits: Mapping[int, Settings] | None = None,
) -> Generator[RestoredMosaic, None, None]:
    """Restore mosaics as they come; a source with nothing ready yet gives None.

    What `calibration` sets is held throughout. The rest is found for each mosaic, starting
    from the scan, the beam and the camera of the first one that restores. Each is then fused with
    those in its `window`. `equip` and `edits` are as for `restore_recording`.
    """
    settings, fusing = settings or Settings(), window is not None and any(window)
    first = quick_settings(settings) if fusing else settings
    restorer = _Restorer(first, calibration or Calibration(), equip, edits or {})
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(usable_cores(), "mosaic", one_core_each)
        stack.callback(pool.shutdown, cancel_futures=True)
        restored = restorer.each(pool, mosaics)
        if window and fusing:
            # OpenCV takes a while to load, and only fusion needs it.
            from napari_mosaic.batch.fusing import fusions, serial_opencv

            stack.enter_context(serial_opencv())
            restored = _in_order(pool, fusions(restored, window, settings))
        yield from filter(None, restored)


def _in_order(
    pool: ThreadPoolExecutor,
    jobs: Iterable[Callable[[], _Done] | None],
    one_by_one: Callable[[], bool] = lambda: False,
) -> Iterator[_Done | None]:
    """Run several jobs at a time. At a None, finish those under way and pass it on."""
    cores = usable_cores()
    running: deque[Future[_Done]] = deque()
    for job in jobs:
        if job:
            running.append(pool.submit(job))
        # One job waits in the queue, so no core idles while the caller writes a frame.
        leave = cores if job and not one_by_one() else 0
        while len(running) > leave:
            yield running.popleft().result()
        if job is None:
            yield None
    while running:
        yield running.popleft().result()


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
    edits: Mapping[int, Settings]
    shared: _Shared | None = None

    def each(
        self, pool: ThreadPoolExecutor, mosaics: Iterable[Pending | None]
    ) -> Iterator[RestoredMosaic | None]:
        numbers = count()
        jobs = (
            partial(self.run, next(numbers), pending, self.shared) if pending else None
            for pending in mosaics
        )
        for outcome in _in_order(pool, jobs, one_by_one=lambda: self.shared is None):
            mosaic, found = outcome or (None, None)
            self.shared = found or self.shared
            yield mosaic

    def run(self, index: int, pending: Pending, shared: _Shared | None) -> _Outcome:
        """Restore one mosaic; also give a new calibration to share, if it needed one."""
        made = partial(RestoredMosaic, index, pending.source, reload=pending.reload or pending.load)
        acquisition, settings = (
            None,
            self.settings.with_edits_of(self.edits.get(index, self.settings)),
        )
        try:
            acquisition = pending.load()
            acquisition = self.equip(acquisition) if self.equip else acquisition
            result, found = self._restore(in_memory(acquisition), settings, shared)
        except Exception as error:
            return made(acquisition, None, describe(error)), None
        return made(acquisition, result), found

    def _restore(
        self, acquisition: Acquisition, settings: Settings, shared: _Shared | None
    ) -> tuple[Restoration, _Shared | None]:
        run = partial(restore, acquisition, settings=settings, calibration=self.given)
        if shared and shared.describes(acquisition):
            # If the guess misleads, the mosaic alone either restores or names the real cause.
            with suppress(MosaicError):
                result = run(expected=shared.calibration)
                if not result.doubts or shared.doubted:
                    return result, None
        result = run()
        return result, _Shared(result.calibration, acquisition, bool(result.doubts))
