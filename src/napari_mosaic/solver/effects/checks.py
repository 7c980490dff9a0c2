"""The order in which effects are looked for: the grossest first, and one at a time."""

from collections import Counter

import numpy as np

from napari_mosaic.model.beam import Beam
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.effects import beam, drift, noise, pixels, shifts, shots
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.problem import Problem

# How often each check may send the fit round again.
_TRIES = Counter(beam=1, pixels=1, noise=2, spikes=3, shifts=2, drift=3, misfires=4, outliers=8)
# What a fit that has not converged cannot explain away: this much repetition in the dark, and
# backgrounds that differ by several times this share of the scene.
_PLAIN_REPETITION, _ROUGH_WINGS = 1.7, 0.006
_SLIGHT = 0.02


class Checks:
    """Each method says whether it changed the problem, which must then be fitted again."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._tries = problem, _TRIES.copy()
        self._looks_at_pixels = problem.held.bad_pixels is None or problem.held.pattern is None

    def early(self, fit: Linearised, rounds: int) -> bool:
        """Catch what is so wrong that it would lead the other unknowns astray as they converge."""
        problem = self._problem
        if rounds and shots.flag_misfires(problem, plain_only=True):
            return True
        poor = rounds in (1, 2) and problem.misfit > 0
        if poor and self._frees_the_beam(fit, rough=True):
            return True
        if not ((rounds == 0 and problem.geometry.surveyed) or (poor and rounds == 2)):
            return False
        detail = Detail(problem)
        if self._looks_at_pixels and not problem.pattern.size:
            patterned = detail.inspection.repetition > _PLAIN_REPETITION
            if patterned and pixels.find_fixed_faults(problem, detail):
                return True
        if drift.update_drift(problem, fit, _ROUGH_WINGS):
            return True
        return poor and noise.update_law(problem, detail)

    def at_rest(self, fit: Linearised, detail: Detail) -> bool:
        """Find one effect that a converged fit lacks."""
        problem, prior = self._problem, self._problem.prior
        if self._mends_samples(detail):
            return True
        if problem.fits_beam and problem.beam.departure < _SLIGHT and self._may("beam"):
            # A rough fit may have asked for the profile; a converged one must ask again.
            problem.beam = Beam()
            return True
        if prior.may_jitter and not prior.gains_vary and shots.gains_jitter(fit, problem.used):
            prior.free_gains()
            return True
        if self._frees_the_beam(fit, rough=False) or self._shifts_the_shots(detail):
            # What looked wrong under the simpler model gets another hearing.
            problem.flags[np.isin(problem.flags, ["outlier", "misfire"])] = ""
            return self._renew("noise")
        if self._may("drift") and drift.update_drift(problem, fit):
            return self._renew("pixels", "noise")
        if self._may("misfires") and shots.flag_misfires(problem):
            return True
        return self._may("outliers") and shots.flag_outliers(problem, fit)

    def _mends_samples(self, detail: Detail) -> bool:
        problem = self._problem
        suspect = self._looks_at_pixels and pixels.suspected(problem, detail)
        if suspect and self._may("pixels") and pixels.find_fixed_faults(problem, detail):
            return True
        if self._tries["noise"] > 0 and noise.update_law(problem, detail):
            return self._may("noise")
        wild = bool(detail.inspection.totals.wild.any())
        return (
            wild
            and self._may("spikes")
            and pixels.find_spikes(problem, detail)
            and self._renew("noise")
        )

    def _frees_the_beam(self, fit: Linearised, rough: bool) -> bool:
        problem = self._problem
        if problem.held.beam is not None or problem.fits_beam:
            return False
        if beam.is_not_gaussian(fit, problem.domes, problem.law.grain, rough):
            problem.beam = beam.widened(problem.beam)
            problem.recut()
        return problem.fits_beam

    def _shifts_the_shots(self, detail: Detail) -> bool:
        problem, law = self._problem, self._problem.law
        if problem.held.sigma_shift == 0:
            return False
        unsteady = (
            problem.sigma_shift or law.photon or law.speckle or noise.grows_with_light(detail)
        )
        return bool(unsteady) and self._may("shifts") and shifts.update_shifts(problem, detail)

    def _may(self, check: str) -> bool:
        self._tries[check] -= 1
        return self._tries[check] >= 0

    def _renew(self, *checks: str) -> bool:
        """Let these checks start over, since what they saw has changed."""
        for check in checks:
            self._tries[check] = _TRIES[check]
        return True
