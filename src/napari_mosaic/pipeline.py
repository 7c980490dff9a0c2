"""Restoration, as every interface calls it. `_stages` is the whole of it for one mosaic."""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mosaic.fit import fusion, loop, outcome, passes, shots
from napari_mosaic.fit.start import first_fit
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.noise import final_law
from napari_mosaic.image.image_steps import ImageStep
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.compiled import is_cached
from napari_mosaic.model.cores import serial_blas
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import check_restorable
from napari_mosaic.model.settings import Settings
from napari_mosaic.restoration import Progress, Restoration, Round, next_round
from napari_mosaic.verdict import refusals
from napari_mosaic.verdict.doubts import doubts_about


def restore(
    acquisition: Acquisition,
    method: str | None = None,
    beta: float | None = None,
    *,
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    start: Domes | None = None,
    expected: Calibration | None = None,
    **options: Any,
) -> Restoration:
    """Recover the scene and every dome.

    Parameters
    ----------
    acquisition
        The shots, and whatever is known about them.
    method
        "learned", "tv", "paper-2012" or "paper-2014"; None for the default, "learned".
    beta
        The papers' weight of total variation, in 1/counts. Alone, it selects "tv".
    settings
        All the choices at once.
    calibration
        Values to hold instead of estimating them, such as another result's `calibration`.
    start
        Domes to start from, such as another result's `fitted`.
    expected
        Another run's `calibration` as a first guess. It saves time, and holds nothing.
    **options
        Single fields of `Settings`, such as `smoothing` or `exclude`.

    Returns
    -------
    Restoration
        The image in counts, the domes in pixels, and any `doubts`. A sweep of gates gives
        the `range` too.

    Raises
    ------
    MosaicError
        If the frames are no mosaic, or a choice makes no sense.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> run = nm.simulate(nm.sample_scene("camera", (96, 96)), sigma=0.05, seed=0)
    >>> result = nm.restore(run, "tv")
    >>> result.image.shape, result.doubts
    ((96, 96), ())
    """
    named = {"method": method, "beta": beta}
    options |= {name: value for name, value in named.items() if value is not None}
    settings = (settings or Settings()).changed(**options)
    last = deque(_rounds(acquisition, settings, calibration, start, expected, False), 1).pop()
    assert last.result is not None
    return last.result


def restore_rounds(
    acquisition: Acquisition,
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    start: Domes | None = None,
) -> Iterator[Round]:
    """Restore as `restore` does, round by round. Stop iterating to cancel.

    Parameters
    ----------
    acquisition, settings, calibration, start
        As for `restore`. A warm rerun passes `result.calibration` and `result.fitted`.

    Yields
    ------
    Round
        A preview `image`, the `domes` and the `progress`. The last one has the `result`.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> run = nm.simulate(nm.sample_scene("camera", (96, 96)), seed=0)
    >>> *previews, last = nm.restore_rounds(run, nm.Settings("tv"))
    >>> previews[0].result, last.result.method
    (None, 'tv')
    """
    return _rounds(acquisition, settings or Settings(), calibration, start, None, True)


def resmooth(result: Restoration, settings: Settings) -> Restoration:
    """The same domes with another image step or smoothing; fast enough for a slider.

    Parameters
    ----------
    result
        A restoration.
    settings
        The method and the weight to use. The edits stay those of `result`, whose fit they made.

    Returns
    -------
    Restoration
        A copy with the new image.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> result = nm.restore(nm.simulate(nm.sample_scene("camera", (96, 96)), seed=0), "tv")
    >>> round(nm.resmooth(result, nm.Settings(smoothing=1.5)).smoothing, 3)
    1.5
    """
    settings = settings.with_edits_of(result.settings)
    step = ImageStep(settings, result.fused)
    return replace(result, image=step(result.fused), beta=step.beta, settings=settings)


def is_compiled() -> bool:
    """False until the kernels are cached on disk: the first restoration then takes a while."""
    return is_cached(passes.bin_residuals)


def _stages(
    acquisition: Acquisition,
    settings: Settings,
    held: Calibration,
    start: Domes | None,
    expected: Calibration | None,
    previews: bool,
) -> Iterator[Round]:
    history: list[Progress] = []
    descends = settings.steps.dome_step != "gauss-newton"

    # Calibrate, then fit. The papers' methods take the bench as known, so they need both too.
    fitting = loop.rounds(first_fit(acquisition, settings, held, start, expected))
    fit = yield from _shown(fitting, [] if descends else history, previews and not descends)
    refusals.check(fit)
    fit = shots.flagged(outcome.under_own_peak(fit))
    law, variances = final_law(fit), fit.variances_with_plan()

    # Fuse, and judge.
    fused, saturated = fusion.fuse(fit, law, variances)
    doubts = doubts_about(fit, variances, saturated)
    calibration = outcome.calibration_of(fit, law, rerun=start is not None)
    denoise = ImageStep(settings, fused)
    if descends:
        from napari_mosaic.papers.alternation import alternate

        fit, fused = yield from alternate(fit, start, denoise, history)
    columns, extras = shots.dome_table(fit, law, variances), outcome.maps_of(fit)
    domes, used = fit.model.on_scene, fit.used
    # On a large field the image step needs the memory that the windows held.
    del fit

    # Denoise.
    image = denoise(fused)
    if not descends:
        history.append(
            next_round(acquisition, image, domes, used, history[-1].energy, loop.ENERGY).progress
        )
    record = image, fused.lit, columns, denoise.beta, fused, calibration, settings, tuple(history)
    yield Round(
        image, domes, history[-1], Restoration(*record, doubts, saturated=saturated, **extras)
    )


def _shown(
    fits: Generator[Fit, None, Fit], history: list[Progress], previews: bool
) -> Generator[Round, None, Fit]:
    """Yield each fit as a round, add it to `history`, and return the final one."""
    before = None
    while True:
        try:
            fit = next(fits)
        except StopIteration as end:
            return end.value
        image = fusion.preview(fit) if previews else np.empty((0, 0), np.float32)
        domes, energy = fit.model.on_scene, loop.energy(fit)
        state = next_round(
            fit.task.acquisition, image, domes, fit.used, energy, loop.ENERGY, before
        )
        history.append(state.progress)
        before = domes
        # The next round needs the memory.
        del fit
        if previews:
            yield state


def _rounds(
    acquisition: Acquisition,
    settings: Settings,
    calibration: Calibration | None,
    start: Domes | None,
    expected: Calibration | None,
    previews: bool,
) -> Iterator[Round]:
    if not isinstance(acquisition, Acquisition):
        raise MosaicError("restore takes an Acquisition: make one with read or Acquisition(shots)")
    check_restorable(
        len(acquisition), acquisition.shape, acquisition.source, acquisition.frame_shape
    )
    if acquisition.lacks_delays:
        raise acquisition.refusal(
            f"it holds {len(np.unique(acquisition.gate_numbers))} range gates, but their delays "
            "are missing or all the same: give the first delay and the step"
        )
    if acquisition.gates:
        # Its libraries would add to the start of every plain restoration.
        from napari_mosaic.sweep.stages import stages as steps
    else:
        steps = _stages
    stages = steps(acquisition, settings, calibration or Calibration(), start, expected, previews)
    while True:
        with serial_blas():
            state = next(stages)
        yield state
        if state.result is not None:
            return
