"""What is expected of the domes: a plan, and how far they stray from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.fit.normal import Pull, System
from napari_mosaic.fit.significance import Score, robust_variance, threshold
from napari_mosaic.model.calibration import Calibration

CENTER, RADIUS, GAIN = range(3)
# The spread that governs each of a dome's row, column, radius and gain.
_SPREAD_OF = np.array([CENTER, CENTER, RADIUS, GAIN])
# Stands for a spread of 0, which has no precision.
TIGHTEST = 1e-6
# The spreads of real instruments, in radii (in gains for the last). Learning starts at twice these.
_USUAL = np.array([0.08, 0.03, 0.1])
# In radii: how far off a plan may be as a whole, and a spot that belongs to no plan.
_PLAN_ERROR, _IRREGULAR = 0.15, 0.5
# A smooth trend in the gains is held this many times tighter than one gain.
_TREND_STIFFNESS = 30.0
# A pulse with less of the usual energy is too weak to place, and is a misfire.
MISFIRE = 0.35
# The share of the misfires that may be false.
_FALSE_MISFIRES = 0.02


@dataclass(frozen=True, eq=False)
class Plan:
    """Gaussian priors on each dome's (row, col, radius, gain), as the camera sees it.

    Attributes
    ----------
    planned
        (K, 4): the domes as given or surveyed.
    layout, correction, precision
        The plan may be off by an affine map of the centres and a scale of the radii. These seven
        unknowns move the domes by `layout` (K, 4, 7), and have this prior precision.
    spreads, learning
        The standard deviations of centre, radius and gain about the plan, and which are not held.
    exceptions, released
        (K, 4) variances of the domes that the prior has let go, 0 for the others; and of those that
        the user has.
    """

    planned: np.ndarray
    layout: np.ndarray
    correction: np.ndarray
    precision: np.ndarray
    spreads: np.ndarray
    learning: np.ndarray
    exceptions: np.ndarray
    released: np.ndarray

    @classmethod
    def of(cls, geometry: Geometry, gains: np.ndarray, held: Calibration, moved: list) -> "Plan":
        """The plan before any fit. The centres of the `moved` shots are free."""
        count, radius = len(gains), float(geometry.radii.mean())
        given = [held.sigma_c, held.sigma_w, held.sigma_gain or 0]
        if not geometry.regular:
            given[CENTER] = _IRREGULAR * radius
        if geometry.beam is not None:
            given[RADIUS] = given[RADIUS] or 0
        learning = np.array([value is None for value in given])
        spreads = np.where(learning, 2 * _USUAL * radius, np.array(given, float))

        places = geometry.centers - geometry.centers.mean(0)
        layout = np.zeros((count, 4, 7))
        layout[:, 0, 0] = layout[:, 1, 3] = 1
        layout[:, 0, 1:3] = layout[:, 1, 4:6] = places / np.maximum(places.std(0), radius)
        layout[:, 2, 6] = geometry.radii / radius
        errors = np.full(7, _PLAN_ERROR * radius * (1 + geometry.measured))
        if held.centers is not None or not geometry.regular:
            errors[:6] = TIGHTEST
        if held.radii is not None:
            errors[6] = TIGHTEST
        released = np.zeros((count, 4))
        released[moved, :2] = (2 * radius) ** 2
        planned = np.column_stack([geometry.centers, geometry.radii, gains])
        return cls(planned, layout, np.zeros(7), errors**-2, spreads, learning, released, released)

    @cached_property
    def nominal(self) -> np.ndarray:
        """(K, 4): the plan as corrected."""
        return self.planned + self.layout @ self.correction

    @cached_property
    def scales(self) -> np.ndarray:
        """The natural unit of each spread."""
        return np.array([1, 1, 0]) * self.planned[:, 2].mean() + (0, 0, 1)

    @property
    def variances(self) -> np.ndarray:
        """The usual variance of row, column, radius and gain."""
        return np.maximum(self.spreads, TIGHTEST)[_SPREAD_OF] ** 2

    @property
    def own_precision(self) -> np.ndarray:
        """(K, 4): one over each dome's prior variance."""
        return 1 / np.maximum(self.variances, self.exceptions)

    def pull(self, theta: np.ndarray, used: np.ndarray) -> Pull:
        """The prior on each dome about the nominal one."""
        distance = (theta - self.nominal) * used[:, None]
        ordinary = used & (self.exceptions[:, 3] == 0)
        if not self.spreads[GAIN]:
            distance[ordinary, 3] = 0
            return Pull(self.own_precision, distance)
        # A smooth trend in the gains trades against shading of the image, which would run away.
        affine = self.layout[:, 0, :3]
        quadratic = np.column_stack([affine, affine[:, 1:] ** 2, affine[:, 1:].prod(1)])
        shapes, sizes, _ = np.linalg.svd(quadratic * ordinary[:, None], full_matrices=False)
        trends = np.zeros((len(sizes), len(theta), 4))
        trends[:, :, 3] = (shapes * (sizes > 1e-3 * sizes[0])).T
        trends *= _TREND_STIFFNESS / self.spreads[GAIN]
        return Pull(self.own_precision, distance, trends.reshape(len(trends), -1))

    def corrected(self, theta: np.ndarray, used: np.ndarray) -> "Plan":
        """The plan from which the domes, as fitted, stray least."""
        layout = self.layout.reshape(theta.size, -1)
        weighted = layout.T * (self.own_precision * used[:, None]).ravel()
        hessian = weighted @ layout + np.diag(self.precision)
        pull = weighted @ (theta - self.planned).ravel()
        return replace(self, correction=np.linalg.solve(hessian, pull))

    def with_exceptions(self, theta: np.ndarray, system: System, used: np.ndarray) -> "Plan":
        """The prior loosened where the data alone put a dome far off, as for a misfire."""
        scales = self.scales[_SPREAD_OF]
        usual = self.variances + (_USUAL[_SPREAD_OF] * scales / 8) ** 2
        inverses = np.linalg.inv(system.blocks + np.diag(1 / usual))
        distance = theta - self.nominal
        fitted = distance + np.einsum("kab,kb->ka", inverses, system.score - distance / usual)
        shrinkage = np.maximum(1 - np.einsum("kaa->ka", inverses) / usual, 1e-9)
        wanted = (fitted / shrinkage) ** 2
        chi2 = wanted * shrinkage / usual
        # While the whole fit is poor, nothing is an exception.
        telling = used[:, None] & (shrinkage > shrinkage.max(0) / 4)
        chi2 /= [
            max(robust_variance(x[keep] ** 0.5), 1)
            for x, keep in zip(chi2.T, telling.T, strict=True)
        ]
        # Staying loose takes only the evidence for one dome, so that none flickers in between.
        limit = np.where(self.exceptions > 0, threshold(1), threshold(theta.size))
        # Where misfires are common, less evidence makes one more likely than not.
        dim = self.nominal[:, 3] + (fitted / shrinkage)[:, 3] < MISFIRE
        if known := np.count_nonzero(dim & (chi2[:, 3] > limit[:, 3] ** 2)):
            fair = -NormalDist().inv_cdf(_FALSE_MISFIRES * known / len(theta))
            limit[dim, 3] = np.minimum(limit[dim, 3], fair)
        exceptions = np.where(chi2 > limit**2, np.minimum(wanted, scales**2), 0)
        # A dome with no light to hold it would wander off in search of some.
        exceptions[theta[:, 3] + fitted[:, 3] - distance[:, 3] < MISFIRE, :3] = 0
        return replace(self, exceptions=np.maximum(exceptions, self.released))

    def learned(self, theta: np.ndarray, posterior: np.ndarray, used: np.ndarray) -> "Plan":
        """The spreads that explain the fitted domes, which have these `posterior` variances."""
        spreads, learning = self.spreads.copy(), self.learning.copy()
        shrinkage = 1 - posterior / self.variances
        known = used[:, None] & (self.exceptions == 0) & (shrinkage > TIGHTEST)
        for which in np.flatnonzero(learning):
            keep = known & (which == _SPREAD_OF)
            # With its prior divided out, each fit is an independent measurement of known error.
            measured, errors = (
                x[keep] / shrinkage[keep] for x in (theta - self.nominal, posterior)
            )
            # A dome on its way back from far off is no sample of the spread.
            chi2 = measured**2 / (errors + spreads[which] ** 2)
            keep = chi2 < threshold(theta.size) ** 2 * max(robust_variance(chi2**0.5), 1)
            measured, errors, usual = (
                measured[keep],
                errors[keep],
                _USUAL[which] * self.scales[which],
            )
            spread, evidence = likely_spread(measured, errors, usual)
            # Under a tight prior, what one step leaves undone looks like a wide spread.
            spreads[which] = min(spread, max(4 * spreads[which], usual / 4))
            # Only some of the domes may have been given a `posterior`.
            evidence *= used.sum() / max(np.isfinite(posterior[used, 0]).sum(), 1)
            if which == GAIN and not Score(evidence, 1).significant:
                spreads[GAIN], learning[GAIN] = 0, False
        return replace(self, spreads=spreads, learning=learning)

    def with_jitter(self) -> "Plan":
        """The plan with the spread of the gains to be learned."""
        spreads, learning = self.spreads.copy(), self.learning.copy()
        spreads[GAIN], learning[GAIN] = _USUAL[GAIN], True
        return replace(self, spreads=spreads, learning=learning)

    def evidence(self, system: System) -> np.ndarray:
        """(K, 4): one over the variance with which each shot measures its nominal dome."""
        return 1 / (self.variances + 2 / (np.einsum("kaa->ka", system.blocks) + 1e-12))

    def errors(self, system: System) -> np.ndarray:
        """The variances of the seven unknowns of `correction`."""
        return 1 / (np.tensordot(self.evidence(system), self.layout**2, 2) + self.precision)

    def as_measured(self, system: System, given: bool) -> np.ndarray:
        """`nominal`; a plan that was `given` gets only corrections that are more than chance."""
        chi2, correction = self.correction**2 / self.errors(system), self.correction.copy()
        for part in (slice(0, 6), slice(6, 7)) if given else ():
            correction[part] *= Score(chi2[part].sum(), len(chi2[part])).significant
        return self.planned + self.layout @ correction


def likely_spread(measured: np.ndarray, errors: np.ndarray, usual: float) -> tuple[float, float]:
    """The likely spread of values `measured` with variances `errors`, and the χ² for any."""
    spreads = usual * np.geomspace(2e-3, 6, 160)
    totals = errors + np.append(spreads, 0)[:, None] ** 2
    misfit = (np.log(totals) + measured**2 / totals).sum(1)
    prior = spreads / (1 + (spreads / usual) ** 2) ** 2
    belief = np.exp((misfit[:-1].min() - misfit[:-1]) / 2) * prior
    return float(belief @ spreads / belief.sum()), float(misfit[-1] - misfit.min())
