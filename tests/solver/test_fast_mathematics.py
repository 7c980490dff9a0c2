"""The fast path's parts against dense algebra, finite differences and a general optimiser."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

import napari_mosaic as nm
from napari_mosaic.image import primal_dual
from napari_mosaic.model.fused import Fused
from napari_mosaic.solver import error_bars, normal
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.start import set_up


def first_fit(bench, **calibration):
    acquisition = nm.Acquisition(
        bench.shots, sigma=bench.sigma, sigma_c=0.7, sigma_w=0.1, **bench.table
    )
    return set_up(acquisition, nm.Settings(), nm.Calibration(offset=0, **calibration), None)


def dense_hessian(fit):
    """JᵀJ with the image's unknowns eliminated, written out in full."""
    count = len(fit.planes)
    own, coupling = np.zeros((count, 4, count, 4)), np.zeros((count, 4, fit.size))
    for k, planes in enumerate(fit.planes.astype(float)):
        own[k, :, k] = planes @ planes.T
        np.add.at(coupling[k].T, fit.index[k], (planes * fit.unit[k]).T)
    coupling = coupling.reshape(4 * count, -1)
    return own.reshape(4 * count, -1) - coupling @ coupling.T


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


def test_the_fused_maps_are_the_sums_over_whole_frames(make_bench):
    bench = make_bench(wander=0)
    fused = Detail(first_fit(bench)[0]).fused()
    assert np.allclose(fused.weight, (bench.light**2).sum(0), atol=2e-3)
    assert np.allclose(fused.back, (bench.light * bench.shots).sum(0), atol=5e-3)


def test_the_light_of_any_beam_has_the_derivatives_that_differences_give(make_bench):
    beam = nm.shaped_beam(1.3, 30, coma=0.2)
    problem, _ = first_fit(make_bench())
    domes, cells = replace(problem.domes, beam=beam), problem.cells
    theta = np.column_stack([domes.centers, domes.radii, 0.8 * domes.gains])

    def light(at):
        rows, cols = ((cells.places[a] - at[:, a, None]) / at[:, 2:3] for a in (0, 1))
        return at[:, 3:] * beam.sample(rows, cols).reshape(len(at), -1)

    planes = cells.light(replace(domes, gains=theta[:, 3]))
    for parameter, step in enumerate(1e-4 * np.eye(4)):
        difference = (light(theta + step) - light(theta - step)) / 2e-4
        assert np.allclose(planes[:, parameter], difference, atol=1e-5)


def test_the_score_is_the_slope_of_the_misfit_with_the_image_eliminated(make_bench):
    problem, fit = first_fit(make_bench(sigma=0.005))
    direction = np.random.default_rng(1).standard_normal(problem.theta.shape) * [1, 1, 1, 0.05]
    start, misfits = problem.theta, []
    for sign in (1, -1):
        problem.theta = start + sign * 0.01 * direction
        misfits.append(problem.linearised().misfits.sum() / 2)
    assert np.sum(fit.score * direction) == pytest.approx(-np.subtract(*misfits) / 0.02, rel=0.02)


def test_conjugate_gradients_solve_the_dense_system(make_bench):
    problem, fit = first_fit(make_bench())
    count = len(problem.theta)
    precision = np.tile([2.0, 2, 100, 100], (count, 1))
    distance = np.random.default_rng(0).standard_normal((count, 4)) / np.sqrt(precision)
    nothing = normal.Pull(np.empty(0), np.empty(0))
    no_layout, no_columns = np.empty((count, 4, 0)), np.empty((0, *fit.unit.shape), np.float32)
    own = normal.Pull(precision, distance)
    step = normal.solve(fit, own, nothing, no_layout, nothing, no_columns, 1e-8)
    hessian = dense_hessian(fit) + np.diag(precision.ravel())
    exact = np.linalg.solve(hessian, (fit.score - precision * distance).ravel())
    assert np.allclose(step.own.ravel(), exact, atol=2e-3)


@pytest.mark.parametrize(("side", "tolerance"), [(8, 0.02), (16, 0.12)])
def test_error_bars_are_the_diagonal_of_the_inverse_also_when_tiled(make_bench, side, tolerance):
    bench = make_bench(centers=nm.square_tiling((160, 160), side), radius=91 / side)
    problem, fit = first_fit(bench)
    precision = problem.prior.own(problem.theta, problem.used).precision
    exact = np.diag(np.linalg.inv(dense_hessian(fit) + np.diag(precision.ravel()))).reshape(-1, 4)
    found = error_bars.variances(fit, problem.theta[:, :2], precision, 3)
    assert np.allclose(np.sqrt(found[:, :3]), np.sqrt(exact[:, :3]), rtol=tolerance)
