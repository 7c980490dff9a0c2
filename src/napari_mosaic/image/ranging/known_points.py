"""Gate profiles fitted on points whose range is known, as from a lidar or surveyed targets.

Real gates are not square, and their pictures hold backscatter and ambient light. So the profiles
are a smooth curve through the points' mixes of gates, and points held out of the fit choose how
smooth it is, what else the gates show, and how far a range can be trusted.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from napari_mosaic.image.ranging.matching import best_match
from napari_mosaic.model.gates import Profiles

FEWEST_POINTS = 8
_MOST_POINTS, _KNOTS, _FOLDS = 3000, 160, 4
# The widths of the smoothing that are tried, as shares of the points' span. It widens where need be
# to take in this many points.
_WIDTHS, _NEAREST = (0.008, 0.02, 0.05), 3
_ROUNDS, _TURN = 8, 0.005
# A model with one more unknown must leave at most this share of the error.
_WORTHWHILE = 0.95


def surface_part(values: np.ndarray, profiles: Profiles) -> np.ndarray:
    """(G, ...) gate values without the pedestal and the passive light that `profiles` name."""
    if profiles.pedestal is not None:
        values = (values.T - profiles.pedestal.astype(values.dtype)).T
    return values - values.mean(0) if profiles.passive else values


def fitted_profiles(values: np.ndarray, ranges: np.ndarray) -> Profiles:
    """For (G, n) gate `values` at points with these (n,) `ranges`. Some points may be wrong."""
    order = np.argsort(ranges)[:: len(ranges) // _MOST_POINTS + 1]
    values, ranges = values[:, order].astype(float), ranges[order]
    # Points at the far ends that stand alone would stretch the curve over nothing.
    spare = len(ranges) // 200
    knots = np.linspace(ranges[spare], ranges[-1 - spare], _KNOTS)
    # The same points count for each model: those where the gates differ most.
    trials, weight = [], _trust(values - values.mean(0))
    for width, pedestal, passive in product(
        _WIDTHS, (False, True), (False, True)[: len(values) - 1]
    ):
        found = np.empty_like(ranges)
        for fold in range(_FOLDS):
            held = np.arange(len(ranges)) % _FOLDS == fold
            curve = _curve(values[:, ~held], ranges[~held], knots, width, pedestal, passive)
            found[held] = best_match(surface_part(values[:, held], curve), curve, _TURN)
        cost = np.average(np.abs(found - ranges), weights=weight) / _WORTHWHILE ** (
            pedestal + passive
        )
        trials.append((cost, (width, pedestal, passive), found))
    _, choice, found = min(trials, key=lambda trial: trial[0])
    near = _kernel(knots, found, max(_WIDTHS) * np.ptp(knots), len(ranges) // 10) * weight
    errors = np.sqrt(near @ np.square(found - ranges) / near.sum(1))
    return replace(_curve(values, ranges, knots, *choice), errors=errors)


def _trust(values: np.ndarray) -> np.ndarray:
    """A bright point shows its mix better than a dark one, up to a point."""
    power = np.square(values).sum(0) + 1e-30
    return power / (power + np.quantile(power, 0.75))


def _kernel(knots: np.ndarray, ranges: np.ndarray, width: float, nearest: int) -> np.ndarray:
    away = np.abs(knots[:, None] - ranges)
    nearest = min(max(nearest, _NEAREST), len(ranges)) - 1
    widths = np.maximum(np.partition(away, nearest)[:, nearest, None], width)
    return np.exp(-0.5 * np.square(away / widths))


def _curve(
    values: np.ndarray,
    ranges: np.ndarray,
    knots: np.ndarray,
    width: float,
    pedestal: bool,
    passive: bool,
) -> Profiles:
    """Robust local straight lines through the mixes, in turn with any pedestal."""
    near = _kernel(knots, ranges, width * np.ptp(knots), _NEAREST)
    places, at = ((x - knots.mean()) / np.ptp(knots) for x in (ranges, knots))
    level = np.quantile(values, 0.05, axis=1) * pedestal
    curve, fair = Profiles(knots, np.ones((len(values), len(knots))), passive=passive), 1.0
    for _ in range(_ROUNDS):
        curve = replace(curve, pedestal=level if pedestal else None)
        own = surface_part(values, curve)
        sizes = np.linalg.norm(own, axis=0) + 1e-30
        mixes, weight = own / sizes, _trust(own) * fair
        total, middle, square = (near @ (weight * places**n) for n in range(3))
        mean, moment = (mixes * weight * places**n @ near.T / total for n in range(2))
        middle, square = middle / total, square / total
        slope = (moment - mean * middle) / (square - middle**2 + (width / 2) ** 2)
        shares = mean + slope * (at - middle)
        curve = replace(curve, shares=shares / (np.linalg.norm(shares, axis=0) + 1e-30))
        expected = curve.at(ranges)
        misses = np.square(mixes - expected).sum(0)
        fair = 1 / (1 + misses / (2 * np.median(misses) + 1e-12)) ** 2
        if pedestal:
            trust = _trust(own) * fair / sizes**2
            hessian = trust.sum() * np.eye(len(own)) * (1 + 1e-3) - expected * trust @ expected.T
            left = own - expected * (expected * own).sum(0)
            level = level + np.linalg.solve(hessian, left @ trust)
    return curve
