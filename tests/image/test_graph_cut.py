import itertools

import numpy as np
import pytest

from napari_mosaic.image import graph_cut
from napari_mosaic.image.graph_cut import choose_top, denoise
from napari_mosaic.model.fused import Fused


def energy(images, fused, beta):
    """F's image terms, written out pair by pair, for a stack of images."""
    total = (fused.weight * images**2 / 2 - fused.back * images).sum((-2, -1)) / fused.sigma**2
    for p, q in itertools.combinations(np.ndindex(fused.weight.shape), 2):
        length = np.hypot(*np.subtract(p, q))
        if length < 1.5:
            total += beta * np.pi / (8 * length) * abs(images[(..., *p)] - images[(..., *q)])
    return total


def noisy(rng, scene, sigma=0.2, unlit=0.2):
    weight = rng.uniform(0.2, 2, scene.shape) * (rng.random(scene.shape) >= unlit)
    back = weight * scene + sigma * np.sqrt(weight) * rng.standard_normal(scene.shape)
    return Fused(weight.astype("f4"), back.astype("f4"), sigma)


@pytest.mark.parametrize(
    ("shape", "bits"),
    [((3, 4), 1), ((2, 4), 2), ((3, 2), 3), ((1, 4), 4), ((5, 1), 3), ((1, 1), 8)],
)
def test_cut_equals_brute_force(shape, bits):
    rng = np.random.default_rng(bits)
    size = shape[0] * shape[1]
    every = np.indices((2**bits,) * size).reshape(size, -1).T.reshape(-1, *shape) / (2**bits - 1)
    for beta in (0, 0.3, 1, 3, 30):
        fused = noisy(rng, rng.uniform(-0.2, 1.2, shape))
        found = energy(denoise(fused, beta, bits, 1.0).astype(float), fused, beta)
        assert found == pytest.approx(energy(every, fused, beta).min(), abs=1e-4)


def test_the_starting_flow_changes_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    fused = noisy(rng, np.kron(rng.random((5, 6)), np.ones((6, 6))), unlit=0.6)
    warm = denoise(fused, 4, 8, 1.2)
    monkeypatch.setattr(graph_cut, "_SWEEPS", 0)
    np.testing.assert_array_equal(warm, denoise(fused, 4, 8, 1.2))


def test_sixteen_bits_refine_eight():
    rng = np.random.default_rng(1)
    fused = noisy(rng, rng.random((20, 24)), unlit=0)
    coarse, fine = (denoise(fused, 2, bits, 1.5) for bits in (8, 16))
    assert 0.2 < np.abs(coarse - fine).max() / (1.5 / 255) < 0.51


def test_result_follows_the_unit_of_counts():
    rng = np.random.default_rng(2)
    fused = noisy(rng, rng.random((20, 24)))
    counts = Fused(fused.weight, fused.back * 4096, fused.sigma * 4096)
    assert choose_top(counts) == pytest.approx(4096 * choose_top(fused))
    np.testing.assert_allclose(
        denoise(counts, 3 / 4096, 8, choose_top(counts)),
        4096 * denoise(fused, 3, 8, choose_top(fused)),
        rtol=1e-5,
    )


def test_top_clears_a_glint_but_ignores_noise_where_there_is_little_light():
    rng = np.random.default_rng(3)
    scene, weight = np.full((64, 64), 0.1), np.tile(np.logspace(0, -8, 64), (64, 1))
    scene[5, 5] = 3
    back = weight * scene + 0.05 * np.sqrt(weight) * rng.standard_normal(scene.shape)
    fused = Fused(weight, back, 0.05)
    assert 2.5 < denoise(fused, 0.5 / 0.05, 8, top=10).max() < choose_top(fused) < 3.5


def test_nothing_measured_gives_black():
    fused = Fused(np.zeros((4, 5), "f4"), np.zeros((4, 5), "f4"), 0.1)
    assert not denoise(fused, 1, 8, choose_top(fused)).any()
