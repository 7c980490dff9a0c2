"""The pulse's width, and the smooth shading of each gate, from how the gates fit one surface.

Unequal pulses leave each gate a little shading that its own shots cannot show, and a ratio of gates
takes that for range. Both are found on blocks of one range, with each block's brightness and range
eliminated.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mosaic.image.ranging.matching import best_match, without
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.gate_units import METRES_PER_NS
from napari_mosaic.model.gates import Gates, Profiles, passed
from napari_mosaic.model.pyramid import block_sums
from napari_mosaic.model.ranging import legendre

# Blocks are made large enough for this signal-to-noise ratio; those with a third of it are used.
_BLOCK_SIGNAL = 20.0
_MOST_BLOCKS, _BLOCKS_FOR_SEARCH = 1500, 150
# The share of a block's signal by which its domes' own errors change it.
_LIGHT_ERROR = 0.01
# Before the data speak, a pulse is half as long as the gate, give or take this in its logarithm.
_USUAL_PULSE, _PULSE_SPREAD = 0.5, 0.7
_SEARCHED = np.geomspace(1 / 50, 2.5, 12)
# Shading is a polynomial up to this degree, or a lower one if the gates are many.
_DEGREE, _MOST_UNKNOWNS = 3, 400
_STEPS, _LARGEST_STEP, _TURN, _HELD = 5, 0.4, 0.03, 1e12
# A block with this χ² for each degree of freedom counts half, as where it holds two surfaces.
_OUTLIER = 4.0


class Timing(NamedTuple):
    """The gates' `profiles`, and their `shading` as in `Ranging`.

    Unless the profiles were measured, they are those of a `pulse` of that FWHM in ns, which has
    that relative error. `wanted` holds the changes to the logarithms of the pulse and of the gates'
    length that the data would ask for if both were free, and then their errors.
    """

    profiles: Profiles
    shading: np.ndarray
    pulse: float | None = None
    pulse_error: float = 0.0
    wanted: np.ndarray = np.zeros((2, 2))


class _Blocks(NamedTuple):
    """(G, n) means and their precisions, and (n, 2) places from -1 to 1."""

    values: np.ndarray
    weight: np.ndarray
    places: np.ndarray


def timing(
    maps: Fused, images: np.ndarray, gates: Gates, pulse: float | None, shading: float
) -> Timing:
    """Fit the `pulse` unless it is given. `images` are the denoised gates, and `shading` is the rms
    of each term of a gate's shading before this fit.
    """
    assert gates.lengths is not None
    blocks, usual = _blocks(maps, images), float(np.median(gates.lengths))
    degree = max(d for d in range(_DEGREE + 1) if not d or _count(d) * len(gates) <= _MOST_UNKNOWNS)
    terms = np.add.outer(*[np.arange(degree + 1)] * 2) <= degree
    down, across = (legendre(x, degree) for x in blocks.places.T)
    basis = (down[:, :, None] * across[:, None])[:, terms]
    prior = np.full(2 + len(gates) * basis.shape[1], shading**-2)
    prior[:2] = _HELD if pulse else _PULSE_SPREAD**-2, _HELD
    mean, unknowns = np.zeros((2, len(prior)))
    mean[0] = np.log(pulse or _USUAL_PULSE * usual)
    unknowns[0] = np.log(pulse or _searched(blocks, gates, usual))
    for _ in range(_STEPS):
        factor = np.exp(unknowns[2:].reshape(len(gates), -1) @ basis.T)
        evened = blocks._replace(values=blocks.values / factor)
        hessian, score = _normal_equations(evened, gates, float(np.exp(unknowns[0])), basis)
        covariance = np.linalg.inv(hessian + np.diag(prior))
        force = score - prior * (unknowns - mean)
        step = covariance @ force
        unknowns += step / max(abs(step[0]) / _LARGEST_STEP, 1)
        if step @ hessian @ step < 1:
            break
    prior[:2], force[:2] = _PULSE_SPREAD**-2, score[:2]
    freed = np.linalg.inv(hessian + np.diag(prior))
    wanted = np.array([(freed @ force - step)[:2], np.sqrt(np.diag(freed)[:2])])

    pulse = pulse or float(np.exp(unknowns[0]))
    coefficients = np.zeros((len(gates), *terms.shape))
    coefficients[:, terms] = unknowns[2:].reshape(len(gates), -1)
    profiles = Profiles.of_pulse(gates, pulse)
    # Averaged over the field, the terms of shading are independent.
    by_gate = np.einsum(
        "gmhm->gh", covariance[2:, 2:].reshape((len(gates), -1, len(gates), terms.sum()))
    )
    widening = _derivatives(profiles.ranges, gates, pulse)[2] * covariance[0, 0] ** 0.5
    profiles = _with_errors(profiles, by_gate, widening)
    return Timing(profiles, coefficients, pulse, float(covariance[0, 0] ** 0.5), wanted)


def shading_under(profiles: Profiles, shading: float) -> Timing:
    """Measured `profiles`, whose own errors would pass for shading, so that none is taken off."""
    count = len(profiles.shares)
    if profiles.errors is None:
        by_gate = np.eye(count) * shading**2 * _count(_DEGREE - 1)
        profiles = _with_errors(profiles, by_gate, np.zeros_like(profiles.shares))
    return Timing(profiles, np.zeros((count, 1, 1)))


def _count(degree: int) -> int:
    return (degree + 1) * (degree + 2) // 2


def _blocks(maps: Fused, images: np.ndarray) -> _Blocks:
    length = np.sqrt(np.einsum("gij,gij->ij", images, images))
    signal = np.sqrt(np.einsum("gij,gij,gij->ij", images, images, maps.weight)) / maps.sigma
    typical = float(np.sum(signal * signal) / (signal.sum() + 1e-30)) + 1e-9
    lit = np.count_nonzero(signal > typical / 3)
    size = max(_BLOCK_SIGNAL / typical * (1 + 2 * maps.correlation), (lit / _MOST_BLOCKS) ** 0.5)
    size = int(np.clip(np.ceil(size), 2, max(min(length.shape) // 8, 2)))
    weight, back, mean = (
        np.array([block_sums(plane, size) for plane in stack], float)
        for stack in (maps.weight, maps.back, images)
    )
    values = back / (weight + 1e-30)
    # Where the mix of gates varies within a block, their mean is shorter than its parts.
    mixed = 1 - np.linalg.norm(mean, axis=0) / (block_sums(length, size) + 1e-30)
    crowding = min(1 + maps.noise_area, size**2)
    noise = maps.sigma**2 * crowding / (weight + 1e-30)
    power = np.square(mean / size**2).sum(0)
    weight = 1 / (noise + power * (_LIGHT_ERROR + 2 * np.abs(mixed)) ** 2)
    strength = (np.square(mean / size**2) * weight).sum(0)
    chosen = strength >= min((_BLOCK_SIGNAL / 3) ** 2, np.quantile(strength, 0.98))
    places = (np.argwhere(chosen) + 0.5) * size / length.shape * 2 - 1
    return _Blocks(values[:, chosen], weight[:, chosen], places)


def _derivatives(ranges: np.ndarray, gates: Gates, pulse: float) -> list[np.ndarray]:
    """The shares, and their derivatives by range and by the logarithms of pulse and length."""
    assert gates.lengths is not None
    delays, lengths, step = gates.delays, gates.lengths, 1e-4
    shares, farther = passed(ranges, delays, lengths, pulse), step * pulse * METRES_PER_NS
    return [
        shares,
        (passed(ranges + farther, delays, lengths, pulse) - shares) / farther,
        (passed(ranges, delays, lengths, pulse * (1 + step)) - shares) / step,
        (passed(ranges, delays, lengths * (1 + step), pulse) - shares) / step,
    ]


def _fitted(blocks: _Blocks, gates: Gates, pulse: float) -> tuple[np.ndarray, ...]:
    """Over their noise: the model, its changes with pulse and length, and the residuals; and
    the two directions that a block's own brightness and range take up.
    """
    ranges = best_match(blocks.values, Profiles.of_pulse(gates, pulse), _TURN)
    root, ones = np.sqrt(blocks.weight), np.ones_like(blocks.weight)
    shares, slope, *changes = (root * x for x in _derivatives(ranges, gates, pulse))
    residual = root * blocks.values
    brightness = (residual * shares).sum(0) / (np.square(shares).sum(0) + 1e-30)
    without(slope, shares, ones)
    # Where one gate alone is lit, a change of range cannot take up the next gate's noise for ever.
    reach = 1 / (brightness * pulse * METRES_PER_NS / 4 + 1e-30) ** 2
    units = [
        x / np.sqrt(np.square(x).sum(0) + more + 1e-30) for x, more in ((shares, 0), (slope, reach))
    ]
    for unit in units:
        residual -= unit * (unit * residual).sum(0)
    return brightness * shares, brightness * np.array(changes), residual, np.array(units)


def _searched(blocks: _Blocks, gates: Gates, length: float) -> float:
    """A start for the pulse, from a coarse search."""
    stride = blocks.values.shape[1] // _BLOCKS_FOR_SEARCH + 1
    some = _Blocks(blocks.values[:, ::stride], blocks.weight[:, ::stride], blocks.places[::stride])
    scale, costs = _OUTLIER * max(len(gates) - 2, 1), []
    for share in _SEARCHED:
        chi2 = np.square(_fitted(some, gates, share * length)[2]).sum(0)
        unusual = (np.log(share / _USUAL_PULSE) / _PULSE_SPREAD) ** 2
        costs.append(scale * np.log1p(chi2 / scale).sum() + unusual)
    return float(_SEARCHED[np.argmin(costs)] * length)


def _normal_equations(
    blocks: _Blocks, gates: Gates, pulse: float, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the logarithms of pulse and length, and then each gate's terms of shading."""
    model, changes, residual, units = _fitted(blocks, gates, pulse)
    chi2 = np.square(residual).sum(0) / max(len(gates) - 2, 1)
    # Blocks that scatter more than their noise, as under speckle, tell that much less.
    scatter = max(float(np.median(chi2)), 1)
    trust = 1 / (scatter + chi2 / _OUTLIER)
    # Only what a block could not take up by any change of its range is information.
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-30
    residual -= sum(unit * (unit * residual).sum(0) for unit in units)
    kept = changes - sum(unit * (unit * changes).sum(1, keepdims=True) for unit in units)

    def by_term(values: np.ndarray) -> np.ndarray:
        return (values.T[:, :, None] * basis[:, None]).reshape(len(basis), -1)

    hessian = np.zeros((2 + len(gates) * basis.shape[1],) * 2)
    hessian[:2, :2] = np.einsum("agn,bgn->ab", trust * changes, kept)
    hessian[:2, 2:] = (trust * model * kept @ basis).reshape(2, -1)
    hessian[2:, :2] = hessian[:2, 2:].T
    for gate, own in enumerate(trust * model**2):
        span = slice(2 + gate * basis.shape[1], 2 + (gate + 1) * basis.shape[1])
        hessian[span, span] = basis.T * own @ basis
    for unit in units:
        taken = by_term(np.sqrt(trust) * model * unit)
        hessian[2:, 2:] -= taken.T @ taken
    by_shape = (changes * residual).sum(1) @ trust
    return hessian, np.append(by_shape, trust * model * residual @ basis)


def _with_errors(profiles: Profiles, by_gate: np.ndarray, other: np.ndarray) -> Profiles:
    """With the errors that shading of that (G, G) covariance gives, and an `other` error of the
    shares.
    """
    ranges, shares = profiles.ranges, profiles.shares
    slope = without(np.gradient(shares, ranges, axis=1), shares, np.ones_like(shares))
    slope /= np.square(slope).sum(0) + 1e-30
    shaded = slope * shares
    variance = (slope * other).sum(0) ** 2 + (by_gate @ shaded * shaded).sum(0)
    return replace(profiles, errors=np.sqrt(np.clip(variance, 0, np.ptp(ranges) ** 2)))
