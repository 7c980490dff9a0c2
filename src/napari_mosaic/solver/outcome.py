"""What a finished fit reports: its calibration and its dome table."""

from dataclasses import replace

import numpy as np

from napari_mosaic.calibration.findings import Samples, describe, describe_flags, without_flags
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.ranks import quantile
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.gauss_newton import MOST_MISFIT, GaussNewton
from napari_mosaic.solver.problem import Problem

_MOST_OUTLIERS = 0.3
# The signal-to-noise ratio of all the light together.
_LEAST_STRENGTH = 15.0
_MOST_GROWTH = 2.5
_MOST_UNEVEN = 2.0
_UNSETTLED_MISFIT = 0.1


def check(step: GaussNewton) -> None:
    """Refuse a fit that has not explained the frames."""
    problem, acquisition = step.problem, step.problem.acquisition
    if not problem.used.any() or step.fit.strength < _LEAST_STRENGTH:
        cause = "the frames hold only noise"
    elif (
        not 1 / _MOST_GROWTH
        < np.median(problem.theta[:, 2] / problem.geometry.radii)
        < _MOST_GROWTH
    ):
        cause = "the spots are not of the size expected"
    elif (
        problem.misfit > (_UNSETTLED_MISFIT if step.gave_up else MOST_MISFIT)
        or np.mean(problem.flags == "outlier") > _MOST_OUTLIERS
        or _misplaced(step)
    ):
        cause = "the shots disagree where they overlap"
    else:
        return
    advice = "In a mosaic, each frame holds one laser spot that moves over the same scene"
    cropped = min(acquisition.frame_shape) < 10 * problem.geometry.radii.mean()
    if cropped or acquisition.origins is not None:
        advice += ". Thumbnails also need top and left in the shot table, in the frames' order"
    raise acquisition.refusal(f"{cause}. {advice}")


def _misplaced(step: GaussNewton) -> bool:
    """Whether thumbnails show other parts of the scene than their origins say.

    A thumbnail holds its spot wherever it is put, so only the overlaps can tell. Speckle spoils
    them all alike; wrong places spoil those with edges, or those along a seam.
    """
    problem = step.problem
    if problem.acquisition.origins is None:
        return False
    outliers = np.count_nonzero(problem.flags == "outlier")
    if outliers > max(0.08 * len(problem.flags), 3):
        return True
    if problem.sigma_shift > max(3, 0.2 * np.median(problem.theta[:, 2])):
        return True
    freedom = step.fit.free.sum(1)
    chi2 = (step.fit.misfits / np.maximum(freedom, 1))[freedom > 60]
    return len(chi2) > 8 and quantile(chi2, 0.9) > _MOST_UNEVEN * max(quantile(chi2, 0.2), 0.5)


def calibration(problem: Problem, rerun: bool) -> Calibration:
    """What the fit found. A `rerun` of the same shots keeps the account of its first run."""
    sensor, prior, windows = problem.sensor, problem.prior, problem.windows
    plan = prior.plan_as_measured() if problem.geometry.regular else problem.theta
    found = Calibration(
        offset=sensor.offset + problem.offset * sensor.unit,
        pattern=problem.pattern,
        bad_pixels=problem.bad_pixels,
        saturation=windows.saturation,
        noise=problem.law.scaled(sensor.unit),
        beam=problem.beam,
        centers=plan[:, :2].copy(),
        radii=prior.plan_as_measured()[:, 2].copy(),
        sigma_c=float(prior.spreads[0]),
        sigma_w=float(prior.spreads[1]),
        sigma_gain=float(prior.spreads[2]),
        sigma_shift=problem.sigma_shift,
        metered=problem.metered,
    )
    held = problem.held
    if rerun and held.findings:
        sentences = without_flags(held.findings)
    else:
        sentences = describe(
            problem.acquisition,
            found,
            held,
            problem.geometry,
            Samples(windows.saturated, len(sensor.spikes), sensor.floor, sensor.drift),
        )
    return replace(found, findings=(*sentences, *describe_flags(problem.flags, problem.used)))


def dome_table(step: GaussNewton, detail: Detail, variances: np.ndarray) -> dict[str, np.ndarray]:
    problem, chi2 = step.problem, detail.chi2()
    # A shot that overlaps no other can be checked only where it should be dark.
    alone = np.isnan(chi2) & problem.used
    chi2[alone] = step.fit.misfits[alone] / np.maximum(step.fit.free[alone].sum(1), 1)
    names = ("row", "col", "radius", "gain")
    errors = np.sqrt(np.where(variances > 2e-12, variances, 0))
    return {
        **dict(zip(names, problem.theta.T.copy(), strict=True)),
        **{f"{name}_error": error for name, error in zip(names, errors.T.copy(), strict=True)},
        "shift_row": problem.shifts[:, 0].copy(),
        "shift_col": problem.shifts[:, 1].copy(),
        "background": problem.sensor.drift.copy(),
        "chi2": chi2,
        "flag": problem.flags.copy(),
        "used": problem.used,
    }
