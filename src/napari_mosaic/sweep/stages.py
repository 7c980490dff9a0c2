"""The restoration of a sweep: calibrate once, fit and fuse each gate, then find the surface."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from napari_mosaic.fit import fusion, loop, outcome, shots
from napari_mosaic.fit.state import Fit
from napari_mosaic.image.image_steps import ImageStep
from napari_mosaic.image.ranging.solution import Solution, solved
from napari_mosaic.image.ranging.surface import GateDenoiser
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.cores import alongside
from napari_mosaic.model.limits import check_sweep
from napari_mosaic.model.ranging import Ranging
from napari_mosaic.model.settings import Settings
from napari_mosaic.restoration import Progress, Restoration, Round, next_round
from napari_mosaic.sweep.account import account_of
from napari_mosaic.sweep.collected import Collected
from napari_mosaic.sweep.gate_fits import Sweep
from napari_mosaic.sweep.instrument import Witness, holding, telling_gates
from napari_mosaic.verdict import refusals
from napari_mosaic.verdict.ranges import UNEXPLAINED, doubts_about_ranges

# Even equal pulses leave each term of a gate's shading about this large, through the domes' errors.
_LEAST_SHADING = 0.003


def stages(
    acquisition: Acquisition,
    settings: Settings,
    held: Calibration,
    start: Domes | None,
    expected: Calibration | None,
    previews: bool,
) -> Iterator[Round]:
    """The rounds of `pipeline.restore_rounds`, for an acquisition with gates."""
    _check(acquisition, settings)
    sweep = Sweep.surveyed(acquisition, settings, held, start, expected)
    shown = _Shown(acquisition, start or sweep.planned, previews)

    # Calibrate on the few gates that light the scan best.
    telling, witnesses, finished = telling_gates(sweep), [], {}
    for gate in telling:
        fit = yield from shown.fitted(sweep, gate, start is not None)
        refusals.check(fit)
        fit = shots.flagged(outcome.under_own_peak(fit))
        witnesses.append(Witness.of(fit, sweep.gates.shots[gate]))
        sweep = replace(sweep, guess=witnesses[-1].found)
        # A gate that alone has set the instrument agrees with it already.
        finished = {gate: fit} if len(telling) == 1 else {}
        del fit
    sweep = holding(sweep, witnesses)

    # Fit each gate's own pulses, with the instrument held.
    light = np.bincount(sweep.gates.of_shot, sweep.scan.strength**2)
    gathered = Collected(sweep)
    denoiser = GateDenoiser(gathered.maps.back.shape)
    with alongside() as meanwhile:
        for gate in dict.fromkeys([*telling, *np.argsort(-light).tolist()]):
            if gate not in finished:
                fitting = shown.fitted(sweep, gate, gate in telling or bool(start))
                finished[gate] = shots.flagged((yield from fitting))
            gathered.add(gate, finished.pop(gate))
            meanwhile(partial(denoiser.add, gathered.maps, gate))

    if previews:
        yield replace(shown.round(shown.image), stage="Finding the range")

    # Find the surface, denoise its reflectance, and judge.
    spread = (sweep.held.sigma_gain or 0) / (len(acquisition) / len(sweep.gates)) ** 0.5
    maps, saturated = gathered.maps, gathered.extras.get("saturated")
    found = solved(acquisition, maps, denoiser.denoised, max(spread, _LEAST_SHADING), saturated)
    gathered.move(found.shifts)
    fused = found.surface.reflectance
    denoise = ImageStep(settings, fused)
    is_posterior = settings.steps.image_step == "learned" and fused.psf is None
    image = found.surface.posterior.mean if is_posterior else denoise(fused)
    findings = witnesses[0].found.findings if witnesses else held.findings
    account = account_of(acquisition, found, outcome.without_flags(findings), telling)
    doubts = (*doubts_about_ranges(acquisition, found), *gathered.doubts)
    last = shown.round(image)
    record = image, fused.lit, gathered.columns, denoise.beta, fused, gathered.calibration(account)
    result = Restoration(
        *record,
        settings,
        (*shown.history, last.progress),
        doubts,
        ranging=_ranging(sweep, found),
        **gathered.extras,
    )
    yield replace(last, result=result)


def _check(acquisition: Acquisition, settings: Settings) -> None:
    assert acquisition.gates
    if settings.steps.dome_step != "gauss-newton":
        raise acquisition.refusal(
            "the papers' methods know no range gates: choose the method learned or tv"
        )
    if not acquisition.has_profiles:
        raise acquisition.refusal(
            "its shots have delays, but the gate's length is not known: give it, or the gates' "
            "measured profiles, or points of known range"
        )
    check_sweep(len(acquisition.gates), acquisition.shape, acquisition.source)


def _ranging(sweep: Sweep, found: Solution) -> Ranging:
    seen, timing, left = found.surface, found.timing, found.misfit.coarse
    ranged = seen.returns & seen.bracketed
    # What one surface leaves over could as well have turned the mix of gates.
    errors = np.hypot(seen.errors, left * timing.profiles.metres_per_turn(seen.ranges))
    ranges, errors = (np.where(ranged, values, np.nan) for values in (seen.ranges, errors))
    unexplained = (left > UNEXPLAINED) & seen.returns
    parts = found.maps, timing.profiles, timing.shading, unexplained, timing.pulse
    return Ranging(ranges, errors.astype(np.float32), sweep.gates, *parts)


class _Shown:
    """The sweep so far: every dome, the brightest of the gates' previews, and a round a gate."""

    def __init__(self, acquisition: Acquisition, domes: Domes, previews: bool) -> None:
        self.history: list[Progress] = []
        self._acquisition, self._previews = acquisition, previews
        self._theta, self._beam = domes.theta, domes.beam
        self._used, self._energies = np.ones(len(acquisition), bool), dict[int, float]()
        self.image = np.zeros(acquisition.shape if previews else (0, 0), np.float32)

    def fitted(self, sweep: Sweep, gate: int, warm: bool) -> Generator[Round, None, Fit]:
        """Yield a round for each of one gate's, and return its fit. A `warm` one goes on from the
        domes that it has.
        """
        own = sweep.gates.shots[gate]
        before = Domes.of(self._theta.copy(), self._beam)
        fit = sweep.first_fit(gate, self._theta if warm else None)
        fits, going = loop.rounds(fit), bool(fit.used.any())
        stage = f"Gate {len({gate, *self._energies})} of {len(sweep.gates)}"
        # The rounds of one gate show nothing new, but let the caller cancel.
        waiting = replace(self.round(self.image), stage=stage) if self._previews else None
        while going:
            del fit
            try:
                fit = next(fits)
            except StopIteration as end:
                fit, going = end.value, False
            if waiting and going:
                yield waiting
        self._theta[own], self._used[own] = fit.model.domes.theta, fit.used
        self._energies[gate], self._beam = loop.energy(fit), fit.model.domes.beam
        if self._previews:
            self.image = np.maximum(self.image, fusion.preview(fit))
        self.history.append(self.round(self.image, before).progress)
        return fit

    def round(self, image: np.ndarray, before: Domes | None = None) -> Round:
        """The state with this image."""
        domes = Domes.of(self._theta.copy(), self._beam)
        energy = float(np.mean([*self._energies.values()] or 0))
        return next_round(self._acquisition, image, domes, self._used, energy, loop.ENERGY, before)
