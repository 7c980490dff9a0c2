"""The fit's parts against `predict`, dense algebra and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, stats

import napari_mosaic as nm
from napari_mosaic.fit import normal, passes, significance
from napari_mosaic.fit.start import first_fit
from napari_mosaic.fit.terms.beam import BeamShape
from napari_mosaic.model.forward import Motion, predict
from napari_mosaic.model.pyramid import block_sums, filled, thresholded
from napari_mosaic.model.resampling import noise_gain, resample


def start(bench, shots=None):
    known = {"sigma": bench.sigma, "sigma_c": 0.7, "sigma_w": 0.1, **bench.table}
    acquisition = nm.Acquisition(bench.shots if shots is None else shots, **known)
    return first_fit(acquisition, nm.Settings(), nm.Calibration(offset=0))


def with_theta(fit, theta):
    return fit.with_model(domes=nm.Domes.of(theta, fit.model.domes.beam))


def dense_hessian(system):
    """JᵀJ with the image's unknowns eliminated, written out in full."""
    count = len(system.planes)
    own = np.zeros((count, 4, count, 4))
    coupling = np.zeros((count, 4, np.prod(system.cells.shape)))
    for k, planes in enumerate(system.planes.astype(float)):
        own[k, :, k] = planes @ planes.T
        np.add.at(coupling[k].T, system.cells.index[k], (planes * system.units[0][k]).T)
    coupling = coupling.reshape(4 * count, -1)
    return own.reshape(4 * count, -1) - coupling @ coupling.T


def test_the_fused_maps_are_the_sums_over_whole_frames(make_bench):
    bench = make_bench(wander=0)
    maps = start(bench).residuals.maps
    assert np.allclose(maps.weight, (bench.light**2).sum(0), atol=2e-3)
    assert np.allclose(maps.back, (bench.light * bench.shots).sum(0), atol=5e-3)


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize("daylit", [False, True])
def test_the_kernels_undo_what_predict_does(make_bench, moving, daylit):
    bench = make_bench(0.01)
    rng, scene, field = bench.rng, ndimage.gaussian_filter(bench.scene, 1.5), np.s_[0:160, 0:160]
    fit = start(bench)
    gains = rng.uniform(0.8, 1.2, 64)
    domes = nm.Domes(bench.centers, np.full(64, 11.4), gains, nm.shaped_beam(1.2, 30, 2))
    background = replace(
        fit.model.background,
        offset=0.3,
        levels=rng.normal(0, 0.1, 64),
        exposures=rng.uniform(0.7, 1.3, 64),
        pattern=rng.normal(0, 0.1, scene.shape),
        rows=rng.normal(0, 0.1, (64, 160)),
        columns=rng.normal(0, 0.1, (64, 160)),
    )
    motion = Motion(rng.normal(0, 1.5, (64, 2)), rng.normal(0, 0.005, 64)) if moving else None
    model = replace(fit.model, domes=domes, background=background, motion=motion)
    lit = replace(model, background=replace(background, daylight=scene.T / 2 if daylit else None))
    shots = np.array([predict(lit, scene, k, field) for k in range(64)])
    task = replace(fit.task, acquisition=nm.Acquisition(shots))
    witness = np.zeros((2, 160, 160), "f4") if daylit else None
    fit = replace(fit, task=task, model=model, witness=witness)
    inner = np.s_[15:-15, 15:-15]
    assert np.abs(fit.residuals.image - scene)[inner].max() < (0.02 if moving else 2e-3)
    sums = fit.inspection.cells
    assert sums[passes.SQUARE].sum() < 0.1 * sums[passes.FREEDOM].sum()
    if daylit:
        assert np.abs(fit.residuals.daylight - scene.T / 2)[inner].max() < 0.01


def test_pure_noise_leaves_the_expected_squares(make_bench):
    sums = start(make_bench(wander=0)).inspection.cells
    assert sums[passes.SQUARE].sum() == pytest.approx(sums[passes.FREEDOM].sum(), rel=0.01)


@pytest.mark.parametrize(
    "beam", [nm.Beam([[1, 0.1], [0.2, 0.05]]), nm.shaped_beam(1.3, 30, coma=0.2)]
)
def test_the_light_of_any_beam_has_the_derivatives_that_differences_give(make_bench, beam):
    fit = start(make_bench())
    theta, cells = fit.model.domes.theta * (1, 1, 1, 0.8), fit.cells

    def light(at):
        rows, cols = ((cells.places[a] - at[:, a, None]) / at[:, 2:3] for a in (0, 1))
        return at[:, 3:] * beam.sample(rows, cols).reshape(len(at), -1)

    planes = cells.light(nm.Domes.of(theta, beam))
    for parameter, step in enumerate(0.02 * np.eye(4)):
        difference = (light(theta + step) - light(theta - step)) / 0.04
        assert np.allclose(planes[:, parameter], difference, atol=4e-4)


def test_the_score_is_the_slope_of_the_misfit_with_the_image_eliminated(make_bench):
    fit = start(make_bench(sigma=0.005))
    direction = np.random.default_rng(1).standard_normal((64, 4)) * [1, 1, 1, 0.05]
    ahead, behind = (
        np.square(with_theta(fit, fit.model.domes.theta + step * direction).linear.residual).sum()
        for step in (0.01, -0.01)
    )
    assert np.sum(fit.linear.score * direction) == pytest.approx((behind - ahead) / 0.04, rel=0.05)


def test_the_beams_operator_and_its_transpose_agree(make_bench):
    fit = BeamShape().improve(start(make_bench()))
    shared = BeamShape().unknowns(fit)[0].shared
    rng = np.random.default_rng(0)
    change = rng.standard_normal(len(shared.information))
    values = rng.standard_normal(fit.linear.residual.shape, "f4")
    expected = change @ shared.backward(values)
    assert np.vdot(shared.forward(change), values) == pytest.approx(expected, rel=1e-3)


def test_conjugate_gradients_solve_the_dense_system(make_bench):
    system = start(make_bench()).linear
    precision = np.tile([2.0, 2, 100, 100], (64, 1))
    distance = np.random.default_rng(0).standard_normal((64, 4)) / np.sqrt(precision)
    step = normal.solve(system, normal.Pull(precision, distance), tolerance=1e-9)
    hessian = dense_hessian(system) + np.diag(precision.ravel())
    exact = np.linalg.solve(hessian, (system.score - precision * distance).ravel())
    assert np.allclose(step.own.ravel(), exact, atol=4e-3)


@pytest.mark.parametrize(("side", "tolerance"), [(8, 0.02), (16, 0.12)])
def test_error_bars_are_the_diagonal_of_the_inverse_also_when_tiled(make_bench, side, tolerance):
    fit = start(make_bench(centers=nm.square_tiling((160, 160), side), radius=91 / side))
    hessian = dense_hessian(fit.linear) + np.diag(fit.plan.own_precision.ravel())
    exact = np.diag(np.linalg.inv(hessian)).reshape(-1, 4)
    assert np.allclose(np.sqrt(fit.variances()[:, :3]), np.sqrt(exact[:, :3]), rtol=tolerance)


def test_a_step_leaves_its_fit_as_it_was(make_bench):
    from napari_mosaic.fit.step import step

    fit = start(make_bench())
    theta, residual = fit.model.domes.theta, fit.linear.residual.copy()
    first, second = step(fit)[0], step(fit)[0]
    assert np.array_equal(fit.model.domes.theta, theta)
    assert np.array_equal(fit.linear.residual, residual)
    assert np.array_equal(first.model.domes.theta, second.model.domes.theta)
    assert first.windows is fit.windows


@pytest.mark.parametrize("freedom", [1, 12, 160, 50_000])
def test_noise_passes_a_score_test_less_often_than_the_false_alarm_rate(freedom):
    rate = significance.FALSE_ALARM
    assert not significance.Score(stats.chi2.isf(rate, freedom), freedom).significant
    assert significance.Score(stats.chi2.isf(rate / 100, freedom), freedom).significant


@pytest.mark.parametrize("seed", range(4))
def test_resampling_moves_and_turns_a_smooth_picture(seed):
    rng = np.random.default_rng(seed)
    corner, angle = rng.uniform(8, 12, 2), rng.uniform(-0.02, 0.02)

    def picture(rows, cols):
        return np.sin(rows / 2 + 1) * np.cos(cols / 3)

    i, j = np.indices((30, 40))
    moved = resample(picture(*np.indices((60, 70))), corner, angle, (30, 40))
    expected = picture(corner[0] + i - angle * j, corner[1] + j + angle * i)
    assert np.abs(moved - expected).max() < 0.02
    noise = resample(rng.standard_normal((300, 300)), corner, 0, (280, 280))
    assert noise.var() == pytest.approx(noise_gain(corner[None])[0], rel=0.03)


def test_a_missing_sample_moves_with_the_picture():
    image = np.ones((30, 30))
    image[12, 15] = np.nan
    moved = resample(image, np.array([2.2, -1.4]), 0, (25, 25))
    assert np.argwhere(np.isnan(moved)).tolist() == [[10, 16]]
    assert np.allclose(moved[~np.isnan(moved)], 1)


def test_the_pyramid_fills_gaps_and_keeps_only_what_stands_out():
    rng, weight = np.random.default_rng(0), np.ones((37, 50), "f4")
    image = (2 + 0.1 * rng.standard_normal(weight.shape)).astype("f4")
    assert np.allclose(block_sums(image, 6)[6, 8], image[36:, 48:].sum())
    image[5, 7], weight[20:30, 20:30] = 9, 0
    whole = filled(weight, weight * image, 1)
    assert np.allclose(whole[weight > 0], image[weight > 0], atol=1e-5)
    assert np.allclose(whole[weight == 0], 2, atol=0.1)
    pilot = thresholded(weight, weight * image, (9 * 0.1**2, 0, 0))
    assert pilot[5, 7] == pytest.approx(9, abs=0.1)
    assert pilot[12:].std() < 0.02
