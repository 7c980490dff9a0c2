"""Fit the rule that chooses β (`image/smoothing.py`) on a folder of photographs.

    python training/fit_smoothing.py PHOTOGRAPHS

Prints the coefficients, and the loss against the best β on photographs that were held out.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from napari_mosaic.calibration.levels import block_means
from napari_mosaic.image.primal_dual import PrimalDual
from napari_mosaic.image.smoothing import features, quadratic_terms
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.tiling import TILINGS
from napari_mosaic.simulation.scenes import read_scene

SIDE = 160
CASES_PER_PHOTOGRAPH = 10
LOG_SMOOTHINGS = np.linspace(-3.2, 1.3, 12)
FINE_STEPS = np.linspace(-3.2, 1.3, 91)


def noisy_maps(scene, rng):
    """W and B for a random tiling and noise level; half of the tilings overlap well."""
    count = int(rng.integers(4, 12))
    overlap = rng.uniform(0.45, 0.9) if rng.random() < 0.5 else rng.uniform(0.2, 0.45)
    centers = TILINGS[rng.choice(list(TILINGS))](scene.shape, count)
    down, across = (
        np.exp(-(((np.arange(SIDE) - centers[:, axis, None]) * count / SIDE / overlap) ** 2))
        for axis in (0, 1)
    )
    weight, sigma = down.T @ across, np.exp(rng.uniform(np.log(0.008), np.log(0.6)))
    back = weight * scene + sigma * np.sqrt(weight) * rng.standard_normal(scene.shape)
    return Fused(weight.astype(np.float32), back.astype(np.float32), sigma)


def case(photograph, rng):
    """One scene's features, and the dB that it loses at each smoothing."""
    photograph = block_means(photograph, int(rng.integers(1, min(photograph.shape) // SIDE + 1)))
    top, left = (rng.integers(side - SIDE + 1) for side in photograph.shape)
    scene = photograph[top : top + SIDE, left : left + SIDE]
    fused = noisy_maps(scene, rng)
    iteration = PrimalDual(fused)
    scale, values = features(fused, iteration)
    errors = [np.mean((iteration.solve(scale * np.exp(s)) - scene) ** 2) for s in LOG_SMOOTHINGS]
    curve = CubicSpline(LOG_SMOOTHINGS, 10 * np.log10(errors))(FINE_STEPS)
    return values, curve - curve.min()


def losses(coefficients, terms, curves):
    chosen = terms @ coefficients
    return np.array([np.interp(s, FINE_STEPS, c) for s, c in zip(chosen, curves, strict=True)])


def fit(terms, curves):
    """Least squares on the best smoothing, weighted by how much a miss would cost."""
    weights = 1 / np.maximum(np.count_nonzero(curves < 0.3, axis=1), 2)
    best = FINE_STEPS[curves.argmin(1)]
    return np.linalg.lstsq(terms * weights[:, None], best * weights, rcond=None)[0]


def main(folder):
    rng = np.random.default_rng(0)
    photographs = map(read_scene, sorted(Path(folder).glob("*.png")))
    cases = [
        case(photograph, rng) for photograph in photographs for _ in range(CASES_PER_PHOTOGRAPH)
    ]
    values, curves = map(np.array, zip(*cases, strict=True))
    terms = np.array([quadratic_terms(row) for row in values])
    held = np.arange(len(terms)) >= 0.75 * len(terms)
    lost = losses(fit(terms[~held], curves[~held]), terms[held], curves[held])
    print(f"held out: {lost.mean():.3f} dB mean loss, {np.quantile(lost, 0.95):.3f} dB at 95%")
    print("coefficients:", np.round(fit(terms, curves), 4).tolist())
    print("feature range:", np.round(np.quantile(values, [0.005, 0.995], axis=0), 2).tolist())


if __name__ == "__main__":
    main(sys.argv[1])
