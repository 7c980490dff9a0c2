import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from napari_mosaic.model.beam import Domes
from napari_mosaic.model.settings import DOME_STEPS
from napari_mosaic.papers import descent
from napari_mosaic.papers.descent import OPTIMISERS

each_optimiser = pytest.mark.parametrize("optimiser", OPTIMISERS.values(), ids=OPTIMISERS)


def bowl(count, condition, unit=1.0):
    rng = np.random.default_rng(count)
    curvature = unit * condition ** rng.random((count, 3))
    bottom = rng.standard_normal((count, 3))
    return bottom, lambda x: ((curvature * (x - bottom) ** 2).sum() / 2, curvature * (x - bottom))


def test_every_paper_dome_step_has_an_optimiser():
    assert {*OPTIMISERS, "gauss-newton"} == set(DOME_STEPS)


@each_optimiser
@pytest.mark.parametrize(("count", "unit"), [(5, 1e-6), (5, 1e10), (3000, 1)])
def test_finds_the_bottom_of_a_bowl_of_any_size(optimiser, count, unit):
    bottom, objective = bowl(count, 20, unit)
    *_, (theta, _) = optimiser(objective, np.zeros((count, 3)), 1e-6)
    np.testing.assert_allclose(theta, bottom, atol=1e-3)


@each_optimiser
def test_energy_never_rises_in_a_curved_valley(optimiser):
    start = np.array([[-1.2, 1.0, 0.5]])
    path = list(optimiser(lambda x: (rosen(x[0]), rosen_der(x[0])[None]), start, 1e-4))
    energies = [energy for _, energy in path]
    assert energies == [rosen(theta[0]) for theta, _ in path]
    assert energies[0] == rosen(start[0])
    assert (np.diff(energies) <= 0).all()
    assert energies[-1] < 0.01 * energies[0]


def test_momentum_and_curvature_pay_when_the_bowl_is_narrow():
    _, objective = bowl(20, 1000)
    needed = {
        name: sum(energy > 1e-4 for _, energy in optimiser(objective, np.zeros((20, 3)), 1e-7))
        for name, optimiser in OPTIMISERS.items()
    }
    assert max(needed["bfgs"], needed["nesterov"]) < needed["gradient"] / 2


@each_optimiser
def test_stays_put_at_a_minimum_and_inside_the_domain(optimiser):
    assert len(list(optimiser(lambda x: (0.0, 0 * x), np.ones((2, 3)), 1e-3))) == 1

    def barrier(x):
        return ((10 * x - np.log(x)).sum(), 10 - 1 / x) if x.min() > 0 else (np.inf, 0 * x)

    *_, (theta, _) = optimiser(barrier, np.array([[0.5, 1, 2]]), 1e-7)
    np.testing.assert_allclose(theta, 0.1, atol=1e-4)


def test_two_loops_equal_the_textbook_matrix():
    rng = np.random.default_rng(0)
    matrix, updates = 0.3 * np.eye(6), []
    for move in rng.standard_normal((4, 6)):
        change = move * rng.uniform(1, 5, 6)
        curvature = move @ change
        turn = np.eye(6) - np.outer(move, change) / curvature
        matrix = turn @ matrix @ turn.T + np.outer(move, move) / curvature
        updates.append((move, change, curvature))
    vector = rng.standard_normal(6)
    np.testing.assert_allclose(
        descent._inverse_hessian_times(vector, updates, 0.3), matrix @ vector
    )


def test_tolerance_follows_the_published_schedule():
    assert descent.tolerance(0) == pytest.approx(0.5)
    assert descent.tolerance(2) == pytest.approx(0.495 / np.e + 0.005)
    assert descent.tolerance(100) == pytest.approx(0.005)
    assert descent.tolerance(0, 8100) == pytest.approx(5)


def test_stopping_rules():
    def domes(offset):
        return Domes(np.full((4, 2), offset), np.full(4, 5 + offset), np.ones(4))

    # Three norms of four equal moves are six times the move.
    assert descent.domes_at_rest(domes(0), domes(0.0016))
    assert not descent.domes_at_rest(domes(0), domes(0.0017))
    assert descent.image_at_rest(np.zeros((3, 3)), np.full((3, 3), 1.9), top=510)
    assert not descent.image_at_rest(np.zeros((3, 3)), np.full((3, 3), 2.1), top=510)
