import numpy as np
import pytest
from scipy import optimize

from napari_mosaic.image import primal_dual
from napari_mosaic.model.fused import Fused


@pytest.mark.parametrize("seed", range(4))
def test_primal_dual_reaches_the_least_energy_on_a_tiny_grid(seed, monkeypatch):
    monkeypatch.setattr(primal_dual, "_TOLERANCE", 0)
    rng = np.random.default_rng(seed)
    shape, beta = (3, 4), rng.uniform(1, 8)
    weight = rng.uniform(0.05, 2, shape).astype(np.float32)
    back = weight * rng.uniform(0.2, 1, shape).astype(np.float32)
    pairs = [
        (p, q, np.pi / 8 / np.hypot(*np.subtract(p, q)))
        for p in np.ndindex(shape)
        for q in np.ndindex(shape)
        if p < q and np.abs(np.subtract(p, q)).max() == 1
    ]

    def energy(flat):
        u = flat.reshape(shape)
        variation = sum(d * np.hypot(u[p] - u[q], 1e-5) for p, q, d in pairs)
        return np.sum(weight * u * u / 2 - back * u) / 0.1**2 + beta * variation

    best = optimize.minimize(energy, (back / weight).ravel().astype(float), jac="3-point").x
    image = primal_dual.denoise(Fused(weight, back, 0.1), beta)
    assert np.allclose(image.ravel(), best, atol=2e-3)
    total = sum(d * abs(image[p] - image[q]) for p, q, d in pairs)
    assert primal_dual.total_variation(image) == pytest.approx(total, rel=1e-5)
