import numpy as np
import pytest

from napari_mosaic.calibration.lattice import find_lattice, fit_affine


@pytest.mark.parametrize("seed", range(12))
def test_any_lattice_is_found_from_shuffled_wandering_points_with_gaps(seed):
    rng = np.random.default_rng(seed)
    turn, between = rng.uniform(0, np.pi), rng.uniform(np.pi / 3, np.pi / 2)
    angles, steps = np.array([turn, turn + between]), rng.uniform(20, 30, (2, 1))
    basis = steps * np.column_stack([np.cos(angles), np.sin(angles)])
    sites = np.argwhere(rng.random(rng.integers(6, 14, 2)) < 0.9) @ basis + 300
    sites = rng.permutation(sites)
    points = sites + rng.standard_normal(sites.shape)
    lattice = find_lattice(points)
    assert np.abs(lattice.site(np.rint(lattice.index(points))) - sites).max() < 1.5
    assert abs(np.linalg.det(lattice.basis)) == pytest.approx(abs(np.linalg.det(basis)), rel=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_random_points_have_no_lattice(seed):
    assert find_lattice(np.random.default_rng(seed).uniform(0, 256, (100, 2))) is None


def test_a_few_wild_pairs_do_not_move_an_affine_fit():
    rng = np.random.default_rng(0)
    sources, affine = rng.random((50, 2)), rng.uniform(-100, 100, (3, 2))
    targets = sources @ affine[:2] + affine[2]
    targets[:5] += 80
    assert np.allclose(fit_affine(sources, targets), affine, atol=0.01)
