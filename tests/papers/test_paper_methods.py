from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from napari_mosaic.experiments.optimisers import held_image_objective
from napari_mosaic.image import graph_cut, primal_dual
from napari_mosaic.model.bench import Camera, Laser
from napari_mosaic.model.settings import DOME_STEPS, IMAGE_STEPS
from napari_mosaic.papers import descent
from napari_mosaic.pipeline import restore
from napari_mosaic.simulation.beam_shapes import shaped_beam
from napari_mosaic.simulation.scenes import sample_scene
from napari_mosaic.simulation.simulator import simulate

BENCHES = {
    "plain": {},
    "real": {
        "laser": Laser(jitter=0.1, misfires=1, beam=shaped_beam(1.3, 30), speckle=0.1),
        "camera": Camera(photons=300, gain=900, offset=200, saturation=1000, missing=0.002),
    },
}


def shoot(bench="plain", **options):
    options = {"radius": 7, "sigma": 0.05, "sigma_w": 0.2, "seed": 0, **BENCHES[bench], **options}
    return simulate(sample_scene("camera", (56, 64)), **options)


@pytest.mark.parametrize("bench", BENCHES)
def test_gradient_matches_finite_differences(bench):
    run = shoot(bench)
    objective, theta = held_image_objective(run, run.truth.scene)
    theta += np.random.default_rng(0).normal(0, 0.2, theta.shape)
    nudges = 1e-6 * np.eye(theta.size).reshape(-1, *theta.shape)
    slopes = [(objective(theta + d)[0] - objective(theta - d)[0]) / 2e-6 for d in nudges]
    np.testing.assert_allclose(objective(theta)[1].ravel(), slopes, rtol=1e-5, atol=1e-3)


def test_objective_is_the_papers_energy_on_full_frames():
    run = shoot()
    objective, nominal = held_image_objective(run, run.truth.scene)

    def energy(theta):
        offsets = np.indices(run.shape) - theta[:, :2, None, None]
        light = np.exp(-(offsets**2).sum(1) / (2 * theta[:, 2, None, None] ** 2))
        prior = (theta - nominal) / [run.sigma_c, run.sigma_c, run.sigma_w]
        return (((light * run.truth.scene - run.shots) / run.sigma) ** 2).sum() + (prior**2).sum()

    true = np.column_stack([run.truth.domes.centers, run.truth.domes.radii])
    fall = objective(nominal)[0] - objective(true)[0]
    assert fall == pytest.approx((energy(nominal) - energy(true)) / 2, rel=0.02)


def test_every_optimiser_reaches_the_same_minimum():
    run = shoot()
    objective, nominal = held_image_objective(run, run.truth.scene)
    newton = partial(descent.newton, curvature=objective.curvature)
    *_, (best, least) = newton(objective, nominal, 1e-6)
    assert np.std(best[:, :2] - run.truth.domes.centers) < 0.2
    for optimiser in descent.OPTIMISERS.values():
        *_, (theta, energy) = optimiser(objective, nominal, 1e-5)
        np.testing.assert_allclose(theta, best, atol=0.01)
        assert energy == pytest.approx(least, abs=1e-3)


def test_curvature_is_the_hessian_near_a_good_fit():
    run = shoot()
    objective, nominal = held_image_objective(run, run.truth.scene)
    *_, (theta, _) = descent.bfgs(objective, nominal, 1e-3)
    nudges = 1e-4 * np.eye(3)
    hessian = (
        np.stack([objective(theta + d)[1] - objective(theta - d)[1] for d in nudges], 2) / 2e-4
    )
    errors = np.linalg.norm(objective.curvature(theta) - hessian, axis=(1, 2))
    assert (errors < 0.1 * np.linalg.norm(hessian, axis=(1, 2))).all()


@pytest.mark.parametrize("bench", BENCHES)
@pytest.mark.parametrize("method", ["paper-2012", "paper-2014"])
def test_energy_never_rises(method, bench):
    history = restore(shoot(bench), method).history
    assert len(history) > 2
    assert {step.energy_name for step in history} == {"F"}
    assert np.diff([step.energy for step in history]).max() <= 1e-6
    assert history[-1].dome_error < 0.8 * history[0].dome_error


@pytest.mark.parametrize("method", ["paper-2012", "paper-2014"])
def test_pinned_radii_do_not_hold_the_centres_back(method):
    history = restore(shoot(sigma_w=0), method).history
    assert history[-1].dome_error < 0.5 * history[0].dome_error


@pytest.mark.parametrize("dome_step", DOME_STEPS)
@pytest.mark.parametrize("image_step", IMAGE_STEPS)
def test_any_image_step_goes_with_any_dome_step(image_step, dome_step):
    run = shoot()
    result = restore(run, "paper-2014", image_step=image_step, dome_step=dome_step)
    assert result.history[-1].dome_error < 0.7 * result.history[0].dome_error
    # The 2014 rule stops the slower descents before the domes are at rest.
    assert run.truth.psnr(result.image) > run.truth.psnr(restore(run, "tv").image) - 1


def test_graph_cut_agrees_with_primal_dual_at_the_standard_setting():
    result = restore(simulate(sample_scene(), seed=0), "tv")
    fused, beta = result.fused, result.beta
    cut = graph_cut.denoise(fused, beta, 8, graph_cut.choose_top(fused))
    assert 255 * np.sqrt(np.mean((cut - primal_dual.denoise(fused, beta)) ** 2)) < 0.5


def test_result_follows_the_unit_of_counts():
    run = shoot()
    counts = replace(run, shots=run.shots * 1024, sigma=run.sigma * 1024, truth=None)
    plain, scaled = (restore(each, "paper-2014").image for each in (run, counts))
    assert np.std(scaled / 1024 - plain) < 1e-3
