"""Restoration, as every interface calls it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from napari_mosaic.image.image_steps import ImageStep
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.compiled import is_cached
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.settings import Settings
from napari_mosaic.restoration import Progress, Restoration, Round
from napari_mosaic.solver import outcome, passes
from napari_mosaic.solver.gauss_newton import GaussNewton
from napari_mosaic.solver.loop import alternate
from napari_mosaic.solver.runtime import serial_blas
from napari_mosaic.solver.start import set_up


def restore(
    acquisition: Acquisition,
    method: str | None = None,
    beta: float | None = None,
    *,
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    start: Domes | None = None,
    **options: Any,
) -> Restoration:
    """Recover the scene and every dome.

    Parameters
    ----------
    method
        "learned", "tv", "paper-2012" or "paper-2014"; None for the product's default.
    beta
        The papers' weight of total variation, in 1/counts. Alone, it selects "tv".
    settings, **options
        All the choices at once, or single fields of `Settings` such as `smoothing` or `exclude`.
    calibration
        Values to hold instead of estimating them, such as another result's `calibration`.
    start
        Domes to start from, such as another result's `fitted`.

    Raises
    ------
    MosaicError
        If the frames are no mosaic, or a choice makes no sense.
    """
    options |= {
        name: value for name, value in (("method", method), ("beta", beta)) if value is not None
    }
    settings = replace(settings or Settings(), **options)
    last = deque(_rounds(acquisition, settings, calibration, start, previews=False), 1).pop()
    assert last.result is not None
    return last.result


def restore_rounds(
    acquisition: Acquisition,
    settings: Settings | None = None,
    calibration: Calibration | None = None,
    start: Domes | None = None,
) -> Iterator[Round]:
    """Yield the state after each round; the last has `.result`. Stop iterating to cancel.

    A warm rerun passes `calibration=result.calibration, start=result.fitted`.
    """
    return _rounds(acquisition, settings or Settings(), calibration, start, previews=True)


def resmooth(result: Restoration, settings: Settings) -> Restoration:
    """The same domes with another image step or smoothing; fast enough for a slider."""
    step = ImageStep(settings, result.fused)
    return replace(result, image=step(result.fused), beta=step.beta, settings=settings)


def is_compiled() -> bool:
    """False until the kernels are cached on disk: the first restoration then takes a while."""
    return is_cached(passes.inspect)


def _rounds(
    acquisition: Acquisition,
    settings: Settings,
    calibration: Calibration | None,
    start: Domes | None,
    previews: bool,
) -> Iterator[Round]:
    if not isinstance(acquisition, Acquisition):
        raise MosaicError("restore takes an Acquisition: make one with read or Acquisition(shots)")
    states = _solve(acquisition, settings, calibration or Calibration(), start, previews)
    while True:
        with serial_blas():
            state = next(states)
        yield state
        if state.result is not None:
            return


def _solve(
    acquisition: Acquisition,
    settings: Settings,
    calibration: Calibration,
    start: Domes | None,
    previews: bool,
) -> Iterator[Round]:
    fast = GaussNewton(*set_up(acquisition, settings, calibration, start))
    problem, history = fast.problem, list[Progress]()
    descends = settings.steps.dome_step != "gauss-newton"

    # The papers' methods take the bench as known, so the fast step calibrates for them too.
    preview = (lambda fused: fused.preview) if previews and not descends else None
    for state in alternate(fast, preview):
        if not descends:
            history.append(state.progress)
            yield state
    outcome.check(fast)
    variances, detail = fast.errors_with_plan(), fast.detail
    problem.distrust_wings(variances)
    found, fused = outcome.calibration(problem, rerun=start is not None), detail.fused()
    image_step = ImageStep(settings, fused)
    if descends:
        from napari_mosaic.papers.paper_step import PaperStep

        problem.restart(start)
        descent = PaperStep(problem, image_step, detail)
        for state in alternate(descent, image_step):
            history.append(state.progress)
            yield state
        detail = descent.detail
        fused, image = detail.fused(), state.image
    table = outcome.dome_table(fast, detail, variances)
    if not descends:
        # On a large field the image step needs the memory that the windows held.
        del fast, problem, detail
        image = image_step(fused)
        psnr = None if acquisition.truth is None else acquisition.truth.psnr(image)
        history.append(replace(state.progress, movement=0.0, psnr=psnr))
    result = Restoration(
        image, fused.lit, table, image_step.beta, fused, found, settings, tuple(history)
    )
    yield Round(image, state.domes, history[-1], result)
