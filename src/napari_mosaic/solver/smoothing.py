"""The choice of β, from how much texture a short pilot solve leaves."""

import numpy as np

from napari_mosaic.solver.fused import Fused
from napari_mosaic.solver.primal_dual import PrimalDual

_PILOT_SMOOTHING = 0.6
# log(β·σ/√W) as a quadratic in the two features; training/fit_smoothing.py fits it.
_COEFFICIENTS = np.array([-0.3, -0.6, 0, 0, 0, 0])
_FEATURE_RANGE = np.array([[-3.5, 0.0], [3.0, 3.0]])


def choose_beta(fused: Fused, iteration: PrimalDual | None = None) -> float:
    """The β of least expected error. The pilot runs on `iteration`, which a solve can continue."""
    scale, terms = features(fused, iteration or PrimalDual(fused))
    return scale * float(np.exp(terms @ _COEFFICIENTS))


def features(fused: Fused, iteration: PrimalDual) -> tuple[float, np.ndarray]:
    """The natural unit of β, and the terms of a quadratic in log texture and the light's unevenness."""
    weight = Fused.sampled(fused.weight)
    lit = weight > fused.faint_weight
    logs = np.log(weight[lit]) if lit.any() else np.log([fused.faint_weight])
    scale = float(np.exp(logs.mean() / 2)) / fused.sigma
    pilot = iteration.solve(_PILOT_SMOOTHING * scale, waves=1)
    rows = slice(0, -1, max(1, pilot.size // 16_000) | 1)
    here, share = pilot[rows, :-1], fused.lit[rows, :-1]
    steps = np.abs(pilot[1:, :-1][:: rows.step] - here) + np.abs(pilot[rows, 1:] - here)
    # Glints say nothing of the texture elsewhere.
    steps = np.minimum(steps * np.float32(scale), 30) * share
    texture = np.log(steps.sum() / max(np.count_nonzero(share), 1) + 1e-9)
    x, y = np.clip([texture, logs.std()], *_FEATURE_RANGE)
    return scale, np.array([1, x, x * x, y, y * y, x * y])
