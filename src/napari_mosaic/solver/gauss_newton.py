"""The fast dome step: Gauss-Newton on cells with the image eliminated.

Each time the domes come to rest it looks for one more effect of a real bench, and goes on if it
finds one. Clean data pass every check the first time.
"""

from collections import Counter

import numpy as np

from napari_mosaic.model.ranks import median, quantile
from napari_mosaic.solver import normal
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.effects import beam, drift, noise, pixels, shifts, shots
from napari_mosaic.solver.error_bars import variances
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.priors import GAIN
from napari_mosaic.solver.problem import Problem

_MOST_STEPS_AT_A_TIME, _MOST_ROUNDS = 12, 50
_PLAIN_REPETITION, _ROUGH_WINGS = 1.7, 0.006
# Fully developed speckle leaves about this misfit. More, after a fair trial, is no mosaic.
MOST_MISFIT, _FAIR_TRIAL = 0.75, 6
# How often each check may send the fit round again.
_TRIES = {
    "pixels": 1,
    "noise": 2,
    "spikes": 3,
    "outliers": 8,
    "shifts": 2,
    "misfires": 4,
    "drift": 3,
}
_SHOTS_FOR_SPREADS = 200
_WAITING_PRECISION = 1e6
# Limits on one step of row, column and radius, in radii.
_LARGEST_STEP = np.array([0.6, 0.6, 0.25])


class GaussNewton:
    """Descends F without total variation, so it needs no restored image."""

    needs_image = False
    energy_name = "F without TV, image eliminated"

    def __init__(self, problem: Problem, fit: Linearised) -> None:
        self.problem, self.fit = problem, fit
        self._detail: Detail | None = None
        self._fits_beam = False
        self._tries: Counter[str] = Counter()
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
            if self.gave_up or not self._revise():
                return False
            self._steps, self._last_gain = 0, 0.0
            self._relinearise()
        elif self._revises_early():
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
        changed = prior.allow_exceptions(problem.theta, self.fit.score, self.fit.blocks, used)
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
        changed |= waiting
        if prior.learning.any() and not waiting:
            changed |= prior.learn(theta - prior.nominal, self.errors(_SHOTS_FOR_SPREADS), used)
        problem.theta = prior.pinned(theta, used)
        if problem.held.offset is None:
            problem.offset += float(step.shared[0])
        if self._fits_beam:
            problem.beam = beam.stepped(problem.beam, step.shared[-beam.term_count() :])
        problem.follow_domes()
        self._relinearise()
        changed |= self._update_misfit()

        # χ² falls by about 1 for each unknown that moves by its own error.
        gain = step.gain / (3 * used.sum())
        coming = gain * min(gain / self._last_gain, 1) if self._last_gain > 0 else gain
        largest = (move**2 * information).max()
        self._steps, self._last_gain = self._steps + 1, gain
        settled = coming < 0.02 and gain < 1 and largest < 9 and not changed
        self._at_rest = settled or self._steps >= _MOST_STEPS_AT_A_TIME

    def _solve(self, own: normal.Pull) -> normal.Step:
        problem, fit = self.problem, self.fit
        fits_offset = problem.held.offset is None
        columns = np.empty(
            (fits_offset + self._fits_beam * beam.term_count(), *fit.unit.shape), np.float32
        )
        precision, distance = np.zeros((2, len(columns)))
        if fits_offset:
            np.multiply(fit.root, fit.cells.dark, out=columns[0])
            precision[0], distance[0] = problem.contrast**-2, problem.offset
        if self._fits_beam:
            pull = beam.columns(fit, problem.domes, columns[int(fits_offset) :])
            precision[int(fits_offset) :], distance[int(fits_offset) :] = (
                pull.precision,
                pull.distance,
            )
        # Free gains bring slow, smooth modes, which only a tight solve gets right.
        tolerance = 0.003 if problem.prior.gains_vary or self._fits_beam else 0.03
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

    def _revises_early(self) -> bool:
        """Catch what is so wrong that it would lead the other unknowns astray as they converge."""
        problem = self.problem
        rough = self._rounds == 0 and problem.geometry.surveyed
        poor = self._rounds in (1, 2) and problem.misfit > 0
        if poor and self._frees_the_beam(rough=True):
            return True
        if not (rough or (poor and self._rounds == 2)):
            return False
        if self._looks_at_pixels and not problem.pattern.size:
            patterned = self.detail.inspection.repetition > _PLAIN_REPETITION
            if patterned and pixels.find_fixed_faults(problem, self.detail):
                return True
        return drift.update_drift(problem, self.fit, _ROUGH_WINGS) or (
            poor and noise.update_law(problem, self.detail)
        )

    @property
    def _looks_at_pixels(self) -> bool:
        return self.problem.held.bad_pixels is None or self.problem.held.pattern is None

    def _revise(self) -> bool:
        """Find one effect that the model lacks, the grossest first."""
        problem, prior = self.problem, self.problem.prior
        if self._mends_samples():
            return True
        if prior.may_jitter and not prior.gains_vary and shots.gains_jitter(self.fit, problem.used):
            prior.free_gains()
            return True
        if self._frees_the_beam(rough=False) or self._shifts_the_shots():
            # What looked wrong under the simpler model gets another hearing.
            problem.flags[np.isin(problem.flags, ["outlier", "misfire"])] = ""
            self._tries["noise"] = 0
            return True
        if self._may("drift") and drift.update_drift(problem, self.fit):
            self._tries["pixels"] = self._tries["noise"] = 0
            return True
        if self._may("misfires") and shots.flag_misfires(problem):
            return True
        return self._may("outliers") and shots.flag_outliers(problem, self.fit)

    def _mends_samples(self) -> bool:
        problem, detail = self.problem, self.detail
        if (
            self._looks_at_pixels
            and pixels.suspected(problem, detail)
            and self._may("pixels")
            and pixels.find_fixed_faults(problem, detail)
        ):
            return True
        if self._tries["noise"] < _TRIES["noise"] and noise.update_law(problem, detail):
            return self._may("noise")
        wild = bool(detail.inspection.totals.wild.any())
        if wild and self._may("spikes") and pixels.find_spikes(problem, detail):
            self._tries["noise"] = 0
            return True
        return False

    def _frees_the_beam(self, rough: bool) -> bool:
        problem = self.problem
        if problem.held.beam is not None or self._fits_beam:
            return False
        if beam.is_not_gaussian(self.fit, problem.domes, problem.law.grain, rough):
            self._fits_beam, problem.beam = True, beam.widened(problem.beam)
            problem.recut()
        return self._fits_beam

    def _shifts_the_shots(self) -> bool:
        problem, law = self.problem, self.problem.law
        if problem.held.sigma_shift == 0:
            return False
        unsteady = problem.sigma_shift or law.photon or law.speckle
        if not ((unsteady or noise.grows_with_light(self.detail)) and self._may("shifts")):
            return False
        moved = shifts.update_shifts(problem, self.detail)
        if not problem.sigma_shift:
            self._tries["shifts"] = _TRIES["shifts"]
        elif not moved:
            self._relinearise()
        return moved

    def _may(self, check: str) -> bool:
        self._tries[check] += 1
        return self._tries[check] <= _TRIES[check]
