"""How far the fitted domes stray from the nominal ones."""

from dataclasses import dataclass

import numpy as np

from napari_mosaic.restoration import Restoration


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
    nominal, fitted = result.calibration, result.fitted
    return Wander(
        fitted.centers - nominal.centers,
        np.asarray(result.columns["used"], bool),
        nominal.sigma_c or 0.0,
        nominal.sigma_w or 0.0,
    )


def drift_magnification(result: Restoration) -> int:
    """A round factor that makes the longer drift arrows about as long as a dome's radius."""
    typical = np.percentile(wander(result).distance, 90)
    wanted = np.median(result.columns["radius"]) / typical if typical > 0 else 1
    return max(step for step in (1, 2, 5, 10, 20, 50, 100, 200, 500) if step <= max(wanted, 1))
