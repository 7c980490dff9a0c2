"""All the mosaics of a still scene, restored to one deep image."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count

from napari_mosaic.batch.fusing import can_fuse, moment_of, with_finding, with_maps
from napari_mosaic.batch.restored import RestoredMosaic, depth_of
from napari_mosaic.batch.spool import Spool
from napari_mosaic.batch.stream import Equip, quick_settings, restore_recording
from napari_mosaic.batch.summary import doubts_by_mosaic
from napari_mosaic.image.deep import ROUNDS, Stack, stack
from napari_mosaic.image.moment import Moment
from napari_mosaic.io.errors import listed
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.settings import Settings
from napari_mosaic.restoration import Restoration

# Turbulence and scintillation cost under 0.2% of the light; and turbulence that displaces the scene
# by this many pixels would tear each mosaic apart.
_MOST_DISAGREEMENT, _MOST_WARP = 0.005, 2.0


def restore_deep(
    recording: Sequence[Acquisition],
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    *,
    equip: Equip | None = None,
    edits: Mapping[int, Settings] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> RestoredMosaic:
    """Register all the mosaics of a still scene to each other, and restore one image from them.

    This averages out scintillation, and undoes turbulent warping and the camera's shake. The
    mosaics wait in a temporary file, so memory does not grow with their number.

    Parameters
    ----------
    recording, settings, calibration, equip, edits
        As for `restore_recording`.
    progress
        Called with the steps that are done, and the number of them all.

    Returns
    -------
    RestoredMosaic
        The middle mosaic, whose `result` has the deep image, its uncertainty and its doubts. The
        dome table is that mosaic's own.

    Raises
    ------
    MosaicError
        If no mosaic can be restored.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> scene = nm.sample_scene("camera", (96, 96))
    >>> deep = restore_deep([nm.simulate(scene, seed=seed) for seed in range(4)])
    >>> deep.result.image.shape, round(deep.depth), deep.result.doubts
    ((96, 96), 4, ())
    """
    settings, steps = settings or Settings(), count(1)

    def step() -> None:
        if progress:
            progress(next(steps), (1 + ROUNDS) * len(recording))

    quick, center = quick_settings(settings), len(recording) // 2
    moments: Spool[Moment] = Spool()
    doubts: dict[int, tuple[str, ...]] = {}
    errors: dict[int, str] = {}
    middle, anchor = None, 0
    mosaics = restore_recording(recording, quick, calibration, equip=equip, edits=edits)
    with closing(moments), closing(mosaics):
        for mosaic in mosaics:
            step()
            moment = moment_of(mosaic.result) if mosaic.result else None
            if not (mosaic.result and moment) or (moments and not can_fuse(moments[0], moment)):
                errors[mosaic.index] = mosaic.error or "Its field or its blur is not the first's."
                continue
            if middle is None or abs(mosaic.index - center) < abs(middle.index - center):
                middle, anchor = mosaic, len(moments)
            doubts[mosaic.index] = mosaic.result.doubts
            moments.put(len(moments), moment)
        if not (middle and middle.acquisition and middle.result):
            raise MosaicError(errors.get(0, "The recording has no mosaics"))
        deep = stack(moments, anchor, step)
    strangers = [list(doubts)[place] for place in deep.strangers]
    used = {index: own for index, own in doubts.items() if index not in strangers}
    result = with_maps(middle.acquisition, middle.result, deep.fused, settings)
    result = with_finding(result, _account(deep, len(used), result, middle))
    said = (*_doubts(deep, strangers, errors), *doubts_by_mosaic(used))
    return replace(middle, result=replace(result, doubts=said), unfused=middle.result)


def _account(deep: Stack, used: int, result: Restoration, middle: RestoredMosaic) -> str:
    assert middle.result
    warp = (deep.warp > 0) * (
        f" A warp of {deep.warp:.2g} px rms was undone. What differs between the shots of one "
        "mosaic remains as blur, which the uncertainty does not include."
    )
    return (
        f"One deep image from {used:,} mosaics: a typical pixel holds the light of "
        f"{depth_of(result, middle.result):.1f}.{warp} Errors that are new in each mosaic shrink "
        f"accordingly. The other findings, and the domes, are those of mosaic {middle.index}."
    )


def _doubts(deep: Stack, strangers: list[int], errors: dict[int, str]) -> list[str]:
    doubts = []
    if deep.disagreement > _MOST_DISAGREEMENT or deep.warp > _MOST_WARP:
        doubts.append(
            "The scene is not still, so what moves or changes is blurred or missing in the deep "
            "image. Fuse a few mosaics for each frame instead."
        )
    if strangers:
        doubts.append(f"Mosaics that show another scene were left out: {listed(strangers)}.")
    if errors:
        cause = next(iter(errors.values()))
        doubts.append(f"Mosaics that failed were left out: {listed(errors)}. {cause}")
    return doubts
