"""The one rule by which an effect is believed."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from napari_mosaic.model.ranks import median

# The chance that noise alone passes any one test.
FALSE_ALARM = 1e-4
# The median of χ² with one degree of freedom.
MEDIAN_CHI2 = NormalDist().inv_cdf(0.75) ** 2


class Score(NamedTuple):
    """A score test's statistic, which follows χ² with `freedom` degrees if there is no effect."""

    chi2: float
    freedom: float | np.integer

    @classmethod
    def one_sided(cls, z: float) -> "Score":
        """For an effect that can only raise a standard normal `z`."""
        return cls(max(float(z), 0) ** 2, 1)

    @classmethod
    def largest(cls, squares: np.ndarray) -> "Score":
        """For an effect that shows in a few of many χ² of one degree: the sum of those."""
        beyond = squares[squares > threshold(squares.size) ** 2]
        return cls(float(beyond.sum()), max(len(beyond), 1))

    @property
    def evidence(self) -> float:
        """Twice the log-likelihood that the effect gains, net of what its unknowns cost."""
        if not self.chi2 > self.freedom > 0:
            return 0.0
        return float(self.chi2 - self.freedom * (1 + math.log(self.chi2 / self.freedom)))

    @property
    def significant(self) -> bool:
        """By Chernoff's bound, noise gives this evidence less often than `FALSE_ALARM`."""
        return self.evidence > -2 * math.log(FALSE_ALARM)


NOTHING = Score(0.0, 1)


def strongest(*scores: Score) -> Score:
    """The score with the most evidence."""
    return max(scores, key=lambda score: score.evidence)


def threshold(count: float) -> float:
    """The size, in standard deviations, that one of `count` normal values passes by false alarm."""
    return -NormalDist().inv_cdf(FALSE_ALARM / 2 / max(count, 1))


def robust_variance(values: np.ndarray) -> float:
    """The variance about 0 of normal values, whatever a minority of them are."""
    return median(np.square(values).ravel()) / MEDIAN_CHI2 if values.size else 0.0


def prior_variance(values: np.ndarray, errors: np.ndarray) -> float:
    """The variance that `values` have beyond that of their `errors`; 0 if it could be chance."""
    best = errors <= np.median(errors) * 2
    squares = np.square(values[best]) / errors[best]
    squares = squares[squares <= threshold(squares.size) ** 2 * robust_variance(squares**0.5)]
    if not Score(float(squares.sum()), squares.size).significant:
        return 0.0
    return float((squares.mean() - 1) / np.mean(1 / errors[best]))


def sparse_variances(values: np.ndarray, errors: np.ndarray, usual: float) -> np.ndarray:
    """Prior variances for `values`: the `usual` one, or their own square if they are far beyond."""
    return np.where(values**2 > threshold(values.size) ** 2 * (usual + errors), values**2, usual)


def agreement(first: np.ndarray, second: np.ndarray) -> Score:
    """Whether two sets of residuals, which noise would leave independent, go together."""
    products = (first * second).astype(float)
    return Score.one_sided(products.sum() / (np.sqrt(np.vdot(products, products)) or 1))
