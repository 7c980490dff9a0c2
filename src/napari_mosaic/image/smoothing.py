"""The choice of β, from what a short pilot solve keeps and what it removes."""

import numpy as np

from napari_mosaic.image.primal_dual import PrimalDual
from napari_mosaic.model.fused import Fused

_SAMPLES = 16_000
_LAG = 4
# Pixels darker than this share of the scene's bright parts returned no light.
_EMPTY = 0.04
# log(β·σ/√W) is a quadratic in the four features, which training/fit_smoothing.py fits.
_COEFFICIENTS = np.concatenate(
    [
        [-0.929, -0.2149, -0.7365, -0.9674, -0.638],
        [1.1419, -4.6234, -1.3116, -0.3006],
        [4.2534, 3.5676, 0.0226],
        [0.3331, -0.232],
        [-0.009],
    ]
)
_FEATURE_RANGE = np.array([[-2.73, -1.68, -0.47, 0.13], [-0.1, -0.0, 0.54, 2.01]])
_LOG_SMOOTHING_RANGE = (-3.5, 1.3)


def choose_beta(fused: Fused, iteration: PrimalDual | None = None) -> float:
    """The β of least expected error. The pilot runs on `iteration`, which a solve can continue."""
    scale, values = features(fused, iteration or PrimalDual(fused))
    log_smoothing = quadratic_terms(np.clip(values, *_FEATURE_RANGE)) @ _COEFFICIENTS
    return scale * float(np.exp(np.clip(log_smoothing, *_LOG_SMOOTHING_RANGE)))


def features(fused: Fused, iteration: PrimalDual) -> tuple[float, np.ndarray]:
    """β's natural unit, √W/σ, and four features.

    They are the logarithms of the pilot's steps over 1 and 4 pixels and of what it removed, all
    against the noise, and the unevenness of the light.
    """
    weight = Fused.sampled(fused.weight)
    lit = weight > fused.faint_weight
    logs = np.log(weight[lit]) if lit.any() else np.log([fused.faint_weight])
    scale = float(np.exp(logs.mean() / 2)) / fused.sigma
    pilot = iteration.solve(scale, waves=1)

    lag = min(_LAG, min(pilot.shape) - 1)
    height, width = (side - lag for side in pilot.shape)
    stride = pilot.size // _SAMPLES | 1

    def rows(values: np.ndarray, down: int = 0, right: int = 0) -> np.ndarray:
        return values[down : down + height : stride, right : right + width]

    here, lit, weight = rows(pilot), rows(fused.lit), rows(fused.weight)
    # Empty sky would ask for more smoothing than suits the target in front of it.
    lit = lit & (here * here.sum() >= _EMPTY * np.vdot(here, here))
    # The caps keep edges and glints from speaking for the rest of the scene.
    maps = [
        np.minimum(scale * (abs(rows(pilot, step) - here) + abs(rows(pilot, 0, step) - here)), 1)
        for step in (min(1, lag), lag)
    ]
    removed = (rows(fused.back) - weight * here) * (1 / fused.sigma)
    maps.append(np.minimum(removed * removed / (weight + 1e-30), 25))
    means = [np.sum(values * lit) / max(np.count_nonzero(lit), 1) + 1e-9 for values in maps]
    return scale, np.array([*np.log(means), logs.std()])


def quadratic_terms(values: np.ndarray) -> np.ndarray:
    ones = np.append(1, values)
    return np.outer(ones, ones)[np.triu_indices(len(ones))]
