"""What is expected of the domes: a plan, and how far they stray from it."""

import numpy as np

from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.ranks import median
from napari_mosaic.solver.normal import Pull

CENTER, RADIUS, GAIN = range(3)
# Which of a dome's row, column, radius and gain each spread governs.
_GOVERNS = (slice(0, 2), slice(2, 3), slice(3, 4))
_SPREAD_OF = np.array([CENTER, CENTER, RADIUS, GAIN])
_TIGHTEST = 1e-6
# Spreads in radii (in gains for the last): where a search starts, and what is usual.
_LOOSE, _USUAL = np.array([0.15, 0.05, 0.1]), np.array([0.08, 0.03, 0.1])
_IRREGULAR = 0.5
_TREND_STIFFNESS = 30.0
# A dome this many spreads off is an exception, which the prior lets go.
_EXCEPTION, _SLACK = 5.0, 0.01
# Twice the log-likelihood that pulse jitter must gain to be believed.
_JITTER_EVIDENCE = 10.0
# The χ² at which a correction to a given plan is more than chance.
_PLAN_EVIDENCE = 30.0


class Prior:
    """Gaussian priors on each dome's (row, col, radius, gain) about `nominal`.

    The plan itself may be off by an affine map of the centres and a scale of the radii: the
    unknowns `correction`, which move the domes by `layout`. Spreads that are not held are learned.
    """

    def __init__(self, geometry: Geometry, gains: np.ndarray, held: Calibration) -> None:
        count, radius = len(gains), float(geometry.radii.mean())
        self.planned = np.column_stack([geometry.centers, geometry.radii, gains])
        self.nominal = self.planned.copy()
        self._scales = np.array([radius, radius, 1])
        given = [held.sigma_c, held.sigma_w, held.sigma_gain]
        if not geometry.regular:
            given[CENTER] = _IRREGULAR * radius
        self.learning = np.array([value is None for value in given])
        self.spreads = np.where(self.learning, _LOOSE * self._scales, np.array(given, float))
        self.may_jitter = bool(self.learning[GAIN])
        # Free radii or centres would hide pulse jitter; tight ones leave it to a cheaper test.
        if self.may_jitter and not (self.learning[:GAIN].any() or geometry.measured):
            self.spreads[GAIN], self.learning[GAIN] = 0, False
        self._exceptions, self._released = np.zeros((2, count, 4))
        self._last_change = np.zeros(3)
        self._measured, self._extra_wander = geometry.measured, 0.0

        places = geometry.centers - geometry.centers.mean(0)
        affine = np.column_stack([np.ones(count), places / (places.std(0) + 1e-3 * radius)])
        self._quadratic = np.column_stack([affine, affine[:, 1:] ** 2, affine[:, 1:].prod(1)])
        self.layout = np.zeros((count, 4, 7))
        self.layout[:, 0, :3] = self.layout[:, 1, 3:6] = affine
        self.layout[:, 2, 6] = geometry.radii / radius
        self.correction = np.zeros(7)
        doubts = np.array([0.3 if geometry.measured else 0.1] * 6 + [0.15]) * radius
        if held.centers is not None or not geometry.regular:
            doubts[:6] = _TIGHTEST
        if held.radii is not None:
            doubts[6] = _TIGHTEST
        self._plan_precision, self.plan_variances = doubts**-2, doubts**2

    @property
    def variances(self) -> np.ndarray:
        """The usual variance of row, column, radius and gain."""
        squares = np.maximum(self.spreads, _TIGHTEST) ** 2 + [self._extra_wander, 0, 0]
        return squares[_SPREAD_OF]

    @property
    def gains_vary(self) -> bool:
        return bool(self.spreads[GAIN] > 0)

    def own(self, theta: np.ndarray, used: np.ndarray) -> Pull:
        precision = 1 / np.maximum(self.variances, self._exceptions)
        distance = (theta - self.nominal) * used[:, None]
        if not self.gains_vary:
            distance[:, 3] *= self._exceptions[:, 3] > 0
            return Pull(precision, distance)
        # A smooth trend in the gains trades against shading of the image, which would run away.
        ordinary = used & (self._exceptions[:, 3] == 0)
        shapes, sizes, _ = np.linalg.svd(self._quadratic * ordinary[:, None], full_matrices=False)
        shapes = shapes[:, sizes > 1e-3 * sizes[0]]
        trends = np.zeros((shapes.shape[1], len(theta), 4))
        trends[:, :, 3] = shapes.T * _TREND_STIFFNESS / self.spreads[GAIN]
        return Pull(precision, distance, trends.reshape(len(trends), theta.size))

    def plan(self) -> Pull:
        return Pull(self._plan_precision, self.correction)

    @property
    def exceptions(self) -> np.ndarray:
        """(K, 4): where the prior has let go."""
        return self._exceptions > 0

    def plan_as_measured(self) -> np.ndarray:
        """The plan, with those corrections that are more than chance."""
        correction = self.correction.copy()
        chance = self.correction**2 / self.plan_variances
        if not self._measured:
            correction[:6] *= chance[:6].sum() > _PLAN_EVIDENCE
        correction[6] *= self._measured or chance[6] > _PLAN_EVIDENCE
        return self.planned + self.layout @ correction

    def weigh_plan(self, variances: np.ndarray, information: np.ndarray) -> np.ndarray:
        """Set `plan_variances`, and return what they add to the domes' own `variances`."""
        evidence = 1 / (self.variances + 2 / (information + 1e-12))
        self.plan_variances = 1 / (np.tensordot(evidence, self.layout**2, 2) + self._plan_precision)
        return self.layout**2 @ self.plan_variances * np.minimum(variances / self.variances, 1) ** 2

    def release(self, shot: int) -> None:
        """Let one dome's centre go wherever its shot leads."""
        self._released[shot, :2] = (2 * self._scales[CENTER]) ** 2
        self._exceptions = np.maximum(self._exceptions, self._released)

    def displace(self, shifts: np.ndarray) -> None:
        """Where the scene has shifted, its domes seem to wander that much more."""
        self._extra_wander = float(np.mean(shifts**2)) * (not self.learning[CENTER])

    def correct(self, theta: np.ndarray, used: np.ndarray) -> None:
        """Move the plan to where the domes, as fitted, stray least from it."""
        precision = used[:, None] / np.maximum(self.variances, self._exceptions)
        layout = self.layout.reshape(theta.size, -1)
        weighted = layout.T * precision.ravel()
        hessian = weighted @ layout + np.diag(self._plan_precision)
        self.correction = np.linalg.solve(hessian, weighted @ (theta - self.planned).ravel())
        self.nominal = self.planned + self.layout @ self.correction

    def allow_exceptions(
        self, theta: np.ndarray, score: np.ndarray, blocks: np.ndarray, used: np.ndarray
    ) -> None:
        """Loosen the prior where the data alone put a dome far off, as for a misfire."""
        usual = self.variances + (_SLACK * self._scales[_SPREAD_OF]) ** 2
        inverses = np.linalg.inv(blocks + np.diag(1 / usual))
        distance = theta - self.nominal
        fitted = distance + np.einsum("kab,kb->ka", inverses, score - distance / usual)
        shrinkage = np.maximum(1 - np.einsum("kaa->ka", inverses) / usual, 1e-9)
        wanted, usual = (fitted / shrinkage) ** 2, usual / shrinkage
        # While the whole fit is poor, nothing is an exception. 0.455 is the median of χ².
        usual *= np.maximum([median(ratios) / 0.455 for ratios in (wanted / usual)[used].T], 1)
        before = self._exceptions > 0
        # Letting go takes more evidence than staying loose, so that no dome flickers between.
        limit = np.where(before, 0.6, 1) * _EXCEPTION
        cap = (self._scales[_SPREAD_OF] * [2, 2, 0.5, 3]) ** 2
        self._exceptions = np.where(wanted > limit**2 * usual, np.minimum(wanted, cap), 0)
        self._exceptions = np.maximum(self._exceptions, self._released)

    def learn(self, distance: np.ndarray, posterior: np.ndarray, used: np.ndarray) -> bool:
        """Update the spreads from the fitted `distance` to nominal; say whether they moved much."""
        moved = False
        for which in np.flatnonzero(self.learning):
            part, before = _GOVERNS[which], self.spreads[which]
            variance = posterior[:, part]
            keep = used[:, None] & (self._exceptions[:, part] == 0) & np.isfinite(variance)
            shrinkage = 1 - variance / self.variances[part][0]
            keep &= shrinkage > 1e-6
            # With its prior divided out, each fit is an independent measurement of known error.
            measured, errors = (x[keep] / shrinkage[keep] for x in (distance[:, part], variance))
            usual = _USUAL[which] * self._scales[which]
            spread, evidence = likely_spread(measured, errors, usual)
            if which == GAIN and evidence < _JITTER_EVIDENCE:
                spread, self.learning[GAIN] = 0.0, False
            # The errors are not quite independent, which makes the updates overshoot.
            elif (spread - before) * self._last_change[which] < 0:
                spread = (spread + before) / 2
            self.spreads[which], self._last_change[which] = spread, spread - before
            noticeable = 0.4 * before**2 + (0.05 * median(errors) if len(errors) else np.inf)
            moved |= bool(abs(spread**2 - before**2) > noticeable)
        return moved

    def pinned(self, theta: np.ndarray, used: np.ndarray) -> np.ndarray:
        """`theta` with the gains that may not vary put back to their nominal values."""
        held = used & (self._exceptions[:, 3] == 0) & (not self.gains_vary)
        theta[held, 3] = self.nominal[held, 3]
        return theta

    def free_gains(self) -> None:
        """Learn the pulse jitter. Only one such trial is made."""
        self.spreads[GAIN], self.learning[GAIN], self.may_jitter = _LOOSE[GAIN], True, False


def likely_spread(measured: np.ndarray, errors: np.ndarray, usual: float) -> tuple[float, float]:
    """The spread of values `measured` with variances `errors`, and the evidence for any."""
    spreads = usual * np.geomspace(2e-3, 6, 160)
    totals = errors + np.append(spreads, 0)[:, None] ** 2
    misfit = (np.log(totals) + measured**2 / totals).sum(1)
    belief = (
        np.exp((misfit[:-1].min() - misfit[:-1]) / 2) * spreads / (1 + (spreads / usual) ** 2) ** 2
    )
    return float(belief @ spreads / belief.sum()), float(misfit[-1] - misfit.min())
