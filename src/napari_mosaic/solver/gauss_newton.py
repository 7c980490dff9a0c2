"""The fast dome step: Gauss-Newton on cells with the image eliminated.

Each time the domes come to rest it looks for one more effect of a real bench, and goes on if it
finds one. Clean data pass every check the first time.
"""

import numpy as np

from napari_mosaic.model.ranks import median, quantile
from napari_mosaic.solver import normal
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.effects import beam
from napari_mosaic.solver.effects.checks import Checks
from napari_mosaic.solver.error_bars import variances
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.priors import GAIN
from napari_mosaic.solver.problem import Problem

_MOST_STEPS_AT_A_TIME, _MOST_ROUNDS = 12, 50
# Fully developed speckle leaves about this misfit. More, after a fair trial, is no mosaic.
MOST_MISFIT, _FAIR_TRIAL = 0.75, 6
_SHOTS_FOR_SPREADS = 200
_WAITING_PRECISION = 1e6
# Limits on one step of row, column and radius, in radii.
_LARGEST_STEP = np.array([0.6, 0.6, 0.25])


class GaussNewton:
    """Descends F without total variation, so it needs no restored image."""

    energy_name = "F without TV, image eliminated"

    def __init__(self, problem: Problem, fit: Linearised) -> None:
        self.problem, self.fit = problem, fit
        self._detail: Detail | None = None
        self._checks = Checks(problem)
        self._rounds, self._steps, self._last_gain, self._at_rest = 0, 0, 0.0, False

    @property
    def detail(self) -> Detail:
        if self._detail is None:
            self._detail = Detail(self.problem)
        return self._detail

    @property
    def gave_up(self) -> bool:
        return self._rounds > _MOST_ROUNDS

    def energy(self, image: np.ndarray) -> float:
        own = self.problem.prior.own(self.problem.theta, self.problem.used)
        return float(self.fit.misfits.sum() + np.sum(own.precision * own.distance**2)) / 2

    def advance(self, image: np.ndarray) -> bool:
        """Take one step; False once the domes are at rest and the checks find nothing new."""
        if self._rounds >= _FAIR_TRIAL and self.problem.misfit > MOST_MISFIT:
            return False
        if self._at_rest:
            if self.gave_up or not self._checks.at_rest(self.fit, self.detail):
                return False
            self._steps, self._last_gain = 0, 0.0
            self._relinearise()
        elif self._checks.early(self.fit, self._rounds):
            self._relinearise()
        self._step()
        self._rounds += 1
        return True

    def errors(self, enough: int | None = None) -> np.ndarray:
        """(K, 4) variances of row, column, radius and gain about the plan."""
        problem, prior = self.problem, self.problem.prior
        precision = prior.own(problem.theta, problem.used).precision
        return variances(self.fit, problem.theta[:, :2], precision, 3 + prior.gains_vary, enough)

    def errors_with_plan(self) -> np.ndarray:
        """The same, with the uncertainty of the plan itself."""
        own = self.errors()
        return own + self.problem.prior.weigh_plan(own, np.einsum("kaa->ka", self.fit.blocks))

    def _relinearise(self) -> None:
        self._detail = None
        del self.fit
        self.fit = self.problem.linearised()

    def _step(self) -> None:
        problem, prior, used = self.problem, self.problem.prior, self.problem.used
        information = np.einsum("kaa->ka", self.fit.blocks)
        prior.allow_exceptions(problem.theta, self.fit.score, self.fit.blocks, used)
        own = prior.own(problem.theta, used)
        # Free gains would imitate an oval beam, so they wait until that has been looked for.
        waiting = self._rounds == 0 and prior.learning[GAIN]
        if waiting:
            own.precision[~prior.exceptions[:, 3], 3] = _WAITING_PRECISION
        step = self._solve(own)
        move = (step.own + prior.layout @ step.plan) * used[:, None]
        limits = problem.theta[:, 2:3] * _LARGEST_STEP
        move[:, :3] = np.clip(move[:, :3], -limits, limits)
        theta = np.maximum(problem.theta + move, [-np.inf, -np.inf, 0.3, 0])
        prior.correct(theta, used)
        changed = bool(waiting)
        if prior.learning.any() and not waiting:
            changed |= prior.learn(theta - prior.nominal, self.errors(_SHOTS_FOR_SPREADS), used)
        problem.theta = prior.pinned(theta, used)
        if problem.held.offset is None:
            problem.offset += float(step.shared[0])
        if problem.fits_beam:
            problem.beam = beam.stepped(problem.beam, step.shared[-beam.term_count() :])
        problem.follow_domes()
        self._relinearise()
        changed |= self._update_misfit()

        # χ² falls by about 1 for each unknown that moves by its own error.
        gain = step.gain / (3 * used.sum())
        coming = gain * min(gain / self._last_gain, 1) if self._last_gain > 0 else gain
        largest = (move**2 * information).max()
        self._steps, self._last_gain = self._steps + 1, gain
        settled = coming < 0.02 and gain < 1 and largest < 9
        # Among a thousand domes, a few faint ones may swing to and fro for ever.
        idling = self._steps > 2 and gain < 0.1
        self._at_rest = (
            (settled or idling) and not changed
        ) or self._steps >= _MOST_STEPS_AT_A_TIME

    def _solve(self, own: normal.Pull) -> normal.Step:
        problem, fit = self.problem, self.fit
        offsets, terms = int(problem.held.offset is None), problem.fits_beam * beam.term_count()
        columns = np.empty((offsets + terms, *fit.unit.shape), np.float32)
        precision, distance = np.zeros((2, len(columns)))
        if offsets:
            np.multiply(fit.root, fit.cells.dark, out=columns[0])
            precision[0], distance[0] = problem.contrast**-2, problem.offset
        if terms:
            pull = beam.columns(fit, problem.domes, columns[offsets:])
            precision[offsets:], distance[offsets:] = pull.precision, pull.distance
        # Free gains bring slow, smooth modes, which only a tight solve gets right.
        tolerance = 0.003 if problem.prior.gains_vary or problem.fits_beam else 0.03
        prior, shared = problem.prior, normal.Pull(precision, distance)
        return normal.solve(fit, own, prior.plan(), prior.layout, shared, columns, tolerance)

    def _update_misfit(self) -> bool:
        """Let errors in proportion to the signal count as noise; say whether they changed much."""
        problem, fit = self.problem, self.fit
        signal = np.square(fit.response * fit.light)
        reach = np.einsum("kn,kn,kn->k", signal, signal, fit.free).astype(float)
        excess = np.einsum("kn,kn->k", signal, fit.residual**2 - fit.free)
        telling = problem.used & (reach > 0)
        if not telling.any():
            return False
        # Bright shots tell most; the median keeps a few bad ones out.
        telling &= reach >= quantile(reach[telling], 0.3)
        estimates = problem.misfit**2 + excess[telling] / reach[telling]
        middle = median(estimates)
        error = 1.86 * median(np.abs(estimates - middle)) / np.sqrt(len(estimates))
        before = problem.misfit
        problem.misfit = float(np.sqrt(np.clip(middle, before**2 / 100, 1))) * (middle > 3 * error)
        if abs(problem.misfit - before) <= 0.15 * before:
            return False
        self._relinearise()
        return True
