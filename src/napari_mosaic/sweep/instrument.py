"""The scan, the beam and the camera that all gates share, pooled from those with the most light."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mosaic.calibration.survey import SURE
from napari_mosaic.fit import outcome
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.noise import final_law
from napari_mosaic.model.beam import Beam, nodes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.sweep.gate_fits import Sweep

# Gates join until each site has, on average, this share of its best signal; a few are enough.
_COVERED, _MOST_GATES = 0.75, 5


class Witness(NamedTuple):
    """What one gate, fitted freely, says of the instrument.

    `theta` and `nominal` are its (n, 4) domes and their plan, and `evidence` the weight of each.
    """

    shots: np.ndarray
    theta: np.ndarray
    nominal: np.ndarray
    evidence: np.ndarray
    found: Calibration

    @classmethod
    def of(cls, fit: Fit, numbers: np.ndarray) -> "Witness":
        """From a fit that is at rest and flagged, of the shots with these `numbers`."""
        evidence = fit.plan.evidence(fit.linear) * fit.used[:, None]
        found = outcome.calibration_of(fit, final_law(fit), rerun=False)
        return cls(numbers, fit.model.domes.theta, fit.plan.nominal, evidence, found)


def telling_gates(sweep: Sweep) -> list[int]:
    """A few gates that together light the scan, the best first; none if all is held already."""
    held, scan = sweep.held, sweep.scan
    shared = held.centers, held.radii, held.beam, held.sigma_c, held.sigma_w, held.sigma_gain
    if all(value is not None for value in shared):
        return []
    strength = np.maximum(scan.strength - SURE, 0)
    strength[list(sweep.settings.exclude)] = 0
    light = np.zeros((len(sweep.gates), scan.sites.max() + 1))
    light[sweep.gates.of_shot, scan.sites] = strength
    # A glint should not speak for the whole field.
    light /= np.sqrt(light.max(0) + 1e-9)
    chosen, covered = list[int](), np.zeros(light.shape[1])
    while not chosen or (
        covered.sum() < _COVERED * light.max(0).sum() and len(chosen) < _MOST_GATES
    ):
        chosen.append(int(np.maximum(light, covered).sum(1).argmax()))
        covered = np.maximum(covered, light[chosen[-1]])
    return chosen


def holding(sweep: Sweep, witnesses: list[Witness]) -> Sweep:
    """The sweep with what the `witnesses` agree on held, and with their camera as a first guess."""
    if not witnesses:
        return sweep
    found = [witness.found for witness in witnesses]
    weights = np.array([witness.evidence[:, 0].sum() + 1e-30 for witness in witnesses])

    def mean(name: str) -> float:
        # A gate that was too faint to show an effect is no evidence against it.
        values = np.array([getattr(calibration, name) for calibration in found])
        return float(np.average(values, weights=weights * (values > 0))) if values.any() else 0.0

    centers, radii = _plan(sweep, witnesses)
    held = replace(
        sweep.held,
        centers=centers,
        radii=radii,
        beam=sweep.held.beam or _mean_beam([x.beam or Beam() for x in found], weights),
        sigma_c=mean("sigma_c"),
        sigma_w=mean("sigma_w"),
        sigma_gain=mean("sigma_gain"),
    )
    if np.isfinite(saturation := min(x.saturation or np.inf for x in found)):
        held = replace(held, saturation=saturation)
    scan = sweep.scan._replace(geometry=replace(sweep.scan.geometry, centers=centers, radii=radii))
    return replace(sweep, held=held, guess=found[0], scan=scan)


def _plan(sweep: Sweep, witnesses: list[Witness]) -> tuple[np.ndarray, np.ndarray]:
    """All K nominal centres and radii. Each witness counts where it has light."""
    geometry, sites = sweep.scan.geometry, sweep.scan.sites
    numbers, theta, nominal, evidence = (
        np.concatenate([witness[at] for witness in witnesses]) for at in range(4)
    )
    weight = evidence[:, 0] + 1e-6 * evidence[:, 0].max() + 1e-30
    radii = geometry.radii * np.average(nominal[:, 2] / geometry.radii[numbers], weights=weight)
    moves = (nominal if geometry.regular else theta)[:, :2] - geometry.centers[numbers]
    if not geometry.regular:
        sums = np.zeros((sites.max() + 1, 3))
        np.add.at(sums, sites[numbers], np.column_stack([moves * weight[:, None], weight]))
        return geometry.centers + (sums[:, :2] / (sums[:, 2:] + 1e-300))[sites], radii
    places = np.column_stack([geometry.centers - geometry.centers.mean(0), np.ones(len(sites))])
    root = np.sqrt(weight)[:, None]
    affine = np.linalg.lstsq(places[numbers] * root, moves * root, rcond=None)[0]
    return geometry.centers + places @ affine, radii


def _mean_beam(beams: list[Beam], weights: np.ndarray) -> Beam:
    """The mean of the pictures. Each has the centre and the radius of its nearest Gaussian."""
    shaped = [at for at, beam in enumerate(beams) if beam.order]
    if len(shaped) < 2:
        return beams[shaped[0] if shaped else 0]
    spacing = min(beams[at].spacing for at in shaped)
    places = nodes(round(2 * max(beams[at].extent for at in shaped) / spacing) - 1, spacing)
    pictures = [beams[at].picture(places, places) for at in shaped]
    return Beam(image=np.average(pictures, 0, weights[shaped]), spacing=spacing).under_peak()
