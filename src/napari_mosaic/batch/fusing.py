"""Fusion over time for a stream of mosaics, of which only a window is kept."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import cv2
import numpy as np

from napari_mosaic.batch.failures import describe
from napari_mosaic.batch.restored import RestoredMosaic, depth_of
from napari_mosaic.batch.window import Window
from napari_mosaic.image.image_steps import ImageStep
from napari_mosaic.image.moment import Moment
from napari_mosaic.image.over_time import fuse_over_time
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.settings import Settings
from napari_mosaic.pipeline import resmooth
from napari_mosaic.restoration import Restoration


class _Neighbour(NamedTuple):
    moment: Moment
    doubted: bool


@contextmanager
def serial_opencv() -> Iterator[None]:
    """While each core has a mosaic of its own, OpenCV's threads only get in the way."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        # Of two streams that overlap, the later one saw a 1 that was not the user's.
        if threads > 1:
            cv2.setNumThreads(threads)


def moment_of(result: Restoration) -> Moment:
    image, law = result.image, result.calibration.noise
    if result.fused.psf is not None:
        # The maps hold the scene as the optics blurred it, and so must the image that aligns them.
        blurred = replace(result.fused, psf=None)
        image = ImageStep(Settings("tv"), blurred)(blurred)
    return Moment(result.fused, image, law.area if law else 0.0, result.saturated)


def can_fuse(one: Moment, other: Moment) -> bool:
    """Whether they have one field and one blur."""
    psf, other_psf = (np.asarray(moment.fused.psf) for moment in (one, other))
    return one.image.shape == other.image.shape and np.array_equal(psf, other_psf)


def with_maps(
    acquisition: Acquisition, alone: Restoration, fused: Fused, settings: Settings
) -> Restoration:
    """One mosaic's fit, with the image of other maps."""
    result = resmooth(replace(alone, fused=fused, lit=fused.lit), settings)
    if acquisition.truth is None or not result.history:
        return result
    last = replace(result.history[-1], psnr=acquisition.truth.psnr(result.image))
    return replace(result, history=(*result.history[:-1], last))


def with_finding(result: Restoration, sentence: str) -> Restoration:
    findings = (*result.calibration.findings, sentence)
    return replace(result, calibration=replace(result.calibration, findings=findings))


def fusions(
    mosaics: Iterable[RestoredMosaic | None], window: Window, settings: Settings
) -> Iterator[Callable[[], RestoredMosaic] | None]:
    """A job for each mosaic, as soon as those after it are there. A None is passed on."""
    before: deque[_Neighbour | None] = deque(maxlen=window.before)
    waiting: deque[tuple[RestoredMosaic, _Neighbour | None]] = deque()

    def next_job() -> Callable[[], RestoredMosaic]:
        mosaic, own = waiting.popleft()
        sides = list(before)[::-1], [neighbour for _, neighbour in waiting]
        before.append(own)
        return partial(_fuse, mosaic, own, sides, settings)

    for mosaic in mosaics:
        if mosaic is None:
            yield None
            continue
        result = mosaic.result
        own = _Neighbour(moment_of(result), bool(result.doubts)) if result else None
        waiting.append((mosaic, own))
        if len(waiting) > window.after:
            yield next_job()
    while waiting:
        yield next_job()


def _fuse(
    mosaic: RestoredMosaic,
    own: _Neighbour | None,
    sides: tuple[list[_Neighbour | None], ...],
    settings: Settings,
) -> RestoredMosaic:
    """Each of the two `sides` runs outward from the mosaic, with None for one that failed."""
    alone, acquisition = mosaic.result, mosaic.acquisition
    if own is None or alone is None or acquisition is None:
        return mosaic
    # A frame without a doubt must owe nothing to a mosaic with one.
    trusted = ([one.moment for one in side if one and one.doubted <= own.doubted] for side in sides)
    before, after = (list(takewhile(partial(can_fuse, own.moment), side)) for side in trusted)
    try:
        maps = fuse_over_time(own.moment, before[::-1], after)
        result = with_maps(acquisition, alone, maps, settings)
    except Exception as error:
        return replace(mosaic, result=None, error=describe(error))
    if maps is not alone.fused:
        result = with_finding(
            result,
            f"Fused over time: a typical pixel holds the light of {depth_of(result, alone):.1f} "
            "mosaics, and shares its noise with the frames nearby.",
        )
    return replace(mosaic, result=result, unfused=alone)
