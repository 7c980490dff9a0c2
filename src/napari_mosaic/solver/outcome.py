"""What a finished fit reports: its calibration and its dome table."""

from dataclasses import replace

import numpy as np

from napari_mosaic.calibration.findings import describe, describe_flags, without_flags
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.gauss_newton import MOST_MISFIT, GaussNewton
from napari_mosaic.solver.problem import Problem

_MOST_OUTLIERS = 0.3


def check(step: GaussNewton) -> None:
    """Refuse a fit that has not explained the frames."""
    problem = step.problem
    if problem.misfit > MOST_MISFIT or np.mean(problem.flags == "outlier") > _MOST_OUTLIERS:
        cause = "each frame must hold one laser spot on the same scene"
        if problem.acquisition.origins is not None:
            cause += ", and the shot table's top and left must be in the frames' order"
        raise problem.acquisition.refusal(f"the shots disagree where they overlap: {cause}")
    if not (problem.used.any() and step.detail.maps[0].any()):
        raise problem.acquisition.refusal("no shot lights the field")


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
    held, spikes = problem.held, len(sensor.spikes)
    if rerun and held.findings:
        sentences = without_flags(held.findings)
    else:
        sentences = describe(
            problem.acquisition, found, held, problem.geometry, windows.saturated, spikes
        )
    return replace(found, findings=(*sentences, *describe_flags(problem.flags, problem.used)))


def dome_table(problem: Problem, detail: Detail, variances: np.ndarray) -> dict[str, np.ndarray]:
    names = ("row", "col", "radius", "gain")
    errors = np.sqrt(np.where(variances > 2e-12, variances, 0))
    return {
        **dict(zip(names, problem.theta.T.copy(), strict=True)),
        **{f"{name}_error": error for name, error in zip(names, errors.T.copy(), strict=True)},
        "shift_row": problem.shifts[:, 0].copy(),
        "shift_col": problem.shifts[:, 1].copy(),
        "chi2": detail.chi2(),
        "flag": problem.flags.copy(),
        "used": problem.used,
    }
