"""One Gauss-Newton step on the domes, together with the unknowns of every effect that is on."""

from dataclasses import replace

import numpy as np

from napari_mosaic.fit import normal
from napari_mosaic.fit.priors import GAIN, MISFIRE
from napari_mosaic.fit.significance import threshold
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms import TERMS
from napari_mosaic.fit.terms.term import Common, PerShot
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.ranks import median

# In radii: how far row, column and radius can move before the linearisation fails.
_LARGEST_STEP = np.array([0.6, 0.6, 0.25])
# In pixels: a narrower dome falls between the samples.
SMALLEST_RADIUS = 0.3
# This many shots give a spread to 5%.
_SHOTS_FOR_SPREADS = 200


def step(fit: Fit, share: float = 1.0) -> tuple[Fit, float]:
    """The fit after that `share` of a step, and the fall in χ² that a whole one expects."""
    terms = [term for term in TERMS if term.name in fit.terms]
    unknowns = [part for term in terms for part in term.unknowns(fit)]
    per_shot = [part for part in unknowns if isinstance(part, PerShot)]
    common = [part for part in unknowns if isinstance(part, Common)]
    theta, used = fit.model.domes.theta, fit.used
    fit = fit.changed(plan=fit.plan.with_exceptions(theta, fit.linear, used))
    layout = fit.plan.layout
    if "beam" in fit.terms:
        # Moving or scaling all domes alike is a change of the beam's picture.
        layout = layout * (0, 1, 1, 0, 1, 1, 0)
    found = _solve(fit, layout, per_shot, common)

    new = _with_domes(fit, (found.own[:, :4] + layout @ found.plan) * used[:, None] * share)
    for own, change in zip(per_shot, found.own.T[4:], strict=True):
        new = own.apply(new, change * used * share)
    for part, change in zip(common, found.shared, strict=True):
        new = part.apply(new, change * share)
    gain = found.gain
    for term in terms:
        new, more = term.step(fit, new)
        gain += more
    return new, gain


def reweighed(fit: Fit) -> Fit:
    """The fit with the `dark_excess` and the `misfit` that its residuals show, if much changed."""
    dark = fit.dark_excess * fit.linear.dark_dispersion
    dark = dark if dark > 1.5 else 1.0
    if not 0.7 < dark / fit.dark_excess < 1.4:
        fit = fit.changed(dark_excess=dark)
    excess, error = fit.linear.excess()
    wanted = fit.misfit**2 + excess
    sure = wanted > threshold(1) * error / (1 + bool(fit.misfit)) or fit.linear.dispersion > 2
    misfit = float(np.sqrt(np.clip(wanted, fit.misfit**2 / 100, 1))) * sure
    return fit if abs(misfit - fit.misfit) <= 0.15 * fit.misfit else fit.changed(misfit=misfit)


def _solve(
    fit: Fit, layout: np.ndarray, per_shot: list[PerShot], common: list[Common]
) -> normal.Step:
    system: normal.System = fit.linear
    plan = fit.plan
    own = plan.pull(fit.model.domes.theta, fit.used)
    if per_shot:
        planes = np.concatenate([system.planes, *(part.plane[:, None] for part in per_shot)], 1)
        system = normal.System(system.cells, planes, system.units, system.residual)
        own = own.joined([part.pull for part in per_shot])
        layout = np.pad(layout, ((0, 0), (0, len(per_shot)), (0, 0)))
    image_prior = next((part.image_prior for part in common if part.image_prior), None)
    # Free gains and a free beam bring slow, smooth modes, which only a tight solve gets right.
    tolerance = 0.003 if plan.spreads[GAIN] or image_prior else 0.03
    shared, correction = (
        [part.shared for part in common],
        normal.Pull(plan.precision, plan.correction),
    )
    return normal.solve(system, own, correction, layout, shared, image_prior, tolerance)


def _with_domes(fit: Fit, move: np.ndarray) -> Fit:
    """The domes moved, and the plan, its spreads and the windows following them."""
    theta, used = fit.model.domes.theta, fit.used
    limits = theta[:, 2:3] * _LARGEST_STEP
    move[:, :3] = np.clip(move[:, :3], -limits, limits)
    theta = np.maximum(theta + move, [-np.inf, -np.inf, SMALLEST_RADIUS, 0])
    plan = fit.plan.corrected(theta, used)
    if plan.learning.any():
        plan = plan.learned(theta, fit.variances(max(_SHOTS_FOR_SPREADS, len(used) // 12)), used)
    if not plan.spreads[GAIN]:
        ordinary = used & (plan.exceptions[:, 3] == 0)
        theta[ordinary, 3] = plan.nominal[ordinary, 3]
    domes = Domes.of(theta, fit.model.domes.beam)
    new = fit.changed(model=replace(fit.model, domes=domes), plan=plan)
    # A fitted beam says itself how far the windows must reach.
    growth = 1 if domes.beam.order else new.radius / median(fit.cut_for.radii)
    drift = np.abs(theta[:, :2] - fit.cut_for.centers).max(1) / new.radius
    swell = np.abs(np.log(theta[:, 2] / new.radius * median(fit.cut_for.radii) / fit.cut_for.radii))
    # Among thousands of domes, the few that have strayed a little can wait.
    strayed = np.sort(np.maximum(drift, 3 * swell) * (theta[:, 3] > MISFIRE))
    strayed = max(strayed[-1 - len(strayed) // 500], strayed[-1] / 2)
    # Windows that are too wide only cost time.
    if max(strayed, 5 * (growth - 1), 1.5 * (1 - growth)) < _LARGEST_STEP[0]:
        return new
    return new.changed(cut_for=domes, reach=fit.reach * growth)
