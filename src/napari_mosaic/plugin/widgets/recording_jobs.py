"""What the Recording widget does off the UI thread."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from qtpy.QtCore import QThreadPool

from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.recordings import Source
from napari_mosaic.plugin.widgets.metered import Meter

if TYPE_CHECKING:
    from napari_mosaic.batch.take import Take


def fill(take: "Take", source: Source, recipe: Recipe, meter: Meter) -> None:
    from napari_mosaic.batch.stream import pending_mosaics

    recording = source.read(recipe.table, dict(recipe.columns))
    # What does not suit the recording is refused once, and not for each mosaic.
    take.instrument.equip(recording.first)
    with closing(take.restore(pending_mosaics(recording))) as lengths:
        for length in lengths:
            meter.report(length, len(recording))
    if take.movie.first is None:
        raise MosaicError(f"No mosaic could be restored. {take.movie.errors[0]}")


def fill_from_folder(
    take: "Take", source: Source, recipe: Recipe, meter: Meter, tell: Callable[[str], None]
) -> None:
    from napari_mosaic.batch.watch import Watcher, check_unambiguous

    check_unambiguous(source.path, source.array)
    recipe = replace(recipe, array=source.array, shots_per_mosaic=source.length)
    watcher = Watcher(source.path.absolute(), recipe, tell=tell)
    # A watch may last for hours, and must not keep Qt's few workers from other jobs.
    pool = QThreadPool.globalInstance()
    assert pool
    pool.releaseThread()
    try:
        with closing(take.restore(watcher.mosaics(meter.stop))) as lengths:
            for length in lengths:
                meter.report(length, 0)
    finally:
        pool.reserveThread()
