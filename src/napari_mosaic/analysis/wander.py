"""How far the fitted domes stray from the nominal ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_mosaic.analysis.coverage import spots
from napari_mosaic.analysis.units import PixelSize
from napari_mosaic.analysis.wording import describe_length
from napari_mosaic.restoration import Restoration

# A centre counts if the data, not the prior, made this share of it, and it is within so many σ_c.
_INFORMED, _STRAY = 0.02, 8.0
_PLAN_UNKNOWNS = 6


@dataclass(frozen=True, eq=False)
class Wander:
    """The (K, 2) fitted minus nominal centres, in pixels.

    `sigma_c` and `sigma_w` are the spreads that the restoration found, or was given.
    """

    drift: np.ndarray
    used: np.ndarray
    sigma_c: float
    sigma_w: float

    @property
    def distance(self) -> np.ndarray:
        return np.hypot(*self.drift.T)


def wander(result: Restoration) -> Wander:
    nominal, (centers, seen) = result.calibration, spots(result)
    return Wander(
        centers - nominal.centers,
        seen,
        nominal.sigma_c or 0.0,
        nominal.sigma_w or 0.0,
    )


def measured_wander(result: Restoration) -> tuple[float, float]:
    """σ_c² as the fitted centres show it, even if a value was given, and its error; in px².

    NaN if there is no plan that they could stray from.
    """
    spread = wander(result)
    prior = spread.sigma_c**2
    errors = np.column_stack([result.columns["row_error"], result.columns["col_error"]])
    shrinkage = 1 - errors[spread.used] ** 2 / (prior or np.nan)
    drift = spread.drift[spread.used]
    seen = (shrinkage > _INFORMED) & (np.abs(drift) < _STRAY * spread.sigma_c)
    if seen.sum() <= _PLAN_UNKNOWNS or not drift.any():
        return math.nan, math.nan
    # With its prior divided out, each centre is a measurement whose own variance is `noise`.
    squares, noise = (drift[seen] / shrinkage[seen]) ** 2, prior * (1 / shrinkage[seen] - 1)
    variance = prior
    for _ in range(5):
        weights = (variance + noise + 1e-12) ** -2
        variance = max(float(np.average(squares - noise, weights=weights)), 0)
    return variance, math.sqrt(2 / weights.sum())


def wander_spread(result: Restoration) -> tuple[float, float]:
    """σ_c and its error, in pixels; NaN as for `measured_wander`."""
    variance, error = measured_wander(result)
    return variance**0.5, (variance + error) ** 0.5 - variance**0.5


def describe_wander(result: Restoration, sizes: Sequence[PixelSize]) -> str:
    """σ_c per axis with its error, in each of these units."""
    spread, error = wander_spread(result)
    if math.isnan(spread):
        return "not measured"
    return describe_length(spread, error, sizes)


def drift_magnification(result: Restoration) -> int:
    """A round factor that makes the longer drift arrows about as long as a dome's radius."""
    typical = np.percentile(wander(result).distance, 90)
    wanted = np.median(result.columns["radius"]) / typical if typical > 0 else 1
    return max(step for step in (1, 2, 5, 10, 20, 50, 100, 200, 500) if step <= max(wanted, 1))
