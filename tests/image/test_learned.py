"""The learned image step, deblurring and uncertainty, on maps made from known domes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from scipy import ndimage, optimize

import napari_mosaic as nm
from napari_mosaic.image import deblur, learned, network, primal_dual
from napari_mosaic.image.smoothing import choose_beta
from napari_mosaic.image.uncertainty import expected_error
from napari_mosaic.model.bench import ReturnPath
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.psf import blur, gaussian_psf
from napari_mosaic.simulation.scenes import sample_scene

SCENE = sample_scene("astronaut", (128, 128))


def light(shape, spacing=28, radius=14):
    profiles = (np.arange(n)[:, None] - np.arange(spacing / 2, n + 9, spacing) for n in shape)
    return np.outer(*(np.exp(-((p / radius) ** 2)).sum(1) for p in profiles))


def measured(scene, sigma, weight=None, psf=None):
    weight = light(scene.shape) if weight is None else weight
    seen = scene if psf is None else blur(scene, psf)
    noise = sigma * np.sqrt(weight) * np.random.default_rng(0).standard_normal(scene.shape)
    return Fused(weight.astype("f4"), (weight * seen + noise).astype("f4"), sigma, psf)


def tv(fused):
    return primal_dual.denoise(fused, choose_beta(fused))


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def gain(better, worse, scene=SCENE):
    return 20 * np.log10(rms(worse - scene) / rms(better - scene))


def test_the_weights_ship_small_and_with_their_credits():
    folder = files("napari_mosaic.image") / "weights"
    assert len((folder / "denoiser.onnx").read_bytes()) <= 10e6
    assert "CC-BY" in (folder / "CREDITS.md").read_text("utf-8")


@pytest.mark.parametrize("sigma", [0.05, 0.1, 0.4])
def test_it_beats_total_variation(sigma):
    fused = measured(SCENE, sigma)
    assert gain(learned.denoise(fused), tv(fused)) > 0.7


@pytest.mark.parametrize("sigma", [1e-5, 1e-3, 3e-3, 1e-2])
def test_clean_shots_are_not_made_worse(sigma):
    fused = measured(SCENE, sigma)
    assert gain(learned.denoise(fused), fused.back / fused.weight) > -0.05


@pytest.mark.parametrize(("counts", "energy"), [(4e4, 1), (1e-15, 1), (1, 1e3)])
def test_units_do_not_matter(counts, energy):
    fused = measured(SCENE[:64, :64], 0.1)
    scaled = Fused(fused.weight * energy**2, fused.back * counts * energy**2, 0.1 * counts * energy)
    for plain, other in zip(learned.posterior(fused), learned.posterior(scaled), strict=True):
        np.testing.assert_allclose(other / counts, plain, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (7, 3), (33, 50)])
@pytest.mark.parametrize("psf", [None, gaussian_psf(1.2)])
def test_any_shape_of_field(shape, psf):
    fused = measured(np.full(shape, 0.5), 0.02, np.ones(shape), psf)
    mean, deviation = (learned.posterior if psf is None else deblur.deblur_learned)(fused)
    assert mean.shape == deviation.shape == shape
    assert mean.dtype == deviation.dtype == np.float32
    assert rms(mean - 0.5) < 0.04
    assert deviation.min() > 0


def test_tiles_leave_no_seam(monkeypatch):
    fused = measured(sample_scene("coffee", (70, 500)), 0.1)
    whole = learned.denoise(fused)
    monkeypatch.setattr(network, "TILE", 128)
    assert len(list(network.tiles(whole.shape))) == 3
    assert np.abs(learned.denoise(fused) - whole).max() < 0.05 * fused.sigma


@pytest.mark.parametrize("level", [0.1, 0.5, 300])
def test_it_invents_nothing_on_a_grey_scene(level):
    assert rms(learned.denoise(measured(np.full((128, 128), level), 0.1)) - level) < 0.01


def test_faint_targets_keep_their_contrast_as_well_as_with_tv():
    points = np.zeros((192, 192), bool)
    points[12::24, 12::24] = True
    ground = ndimage.gaussian_filter(sample_scene("coffee", points.shape), 8)
    fused = measured(ground + 0.2 * ndimage.binary_dilation(points, np.ones((3, 3))), 0.1)
    kept = [np.median((image - ground)[points]) for image in (learned.denoise(fused), tv(fused))]
    assert kept[0] > max(kept[1], 0.1)


@pytest.mark.parametrize("brightness", [30, 3000])
def test_glints_keep_their_light_and_spoil_nothing_around_them(brightness):
    dark, glints = 0.3 * SCENE, np.zeros(SCENE.shape, bool)
    glints[20::40, 20::40] = glints[21::40, 20::40] = glints[70:75, 40:44] = True
    plain = learned.denoise(measured(dark, 0.02))
    image = learned.denoise(measured(dark + brightness * glints, 0.02))
    assert rms((image - dark - brightness)[glints]) < 0.06
    assert rms((image - dark)[~glints]) < 1.15 * rms((plain - dark)[~glints])


def test_gaps_are_filled_within_the_scenes_range_and_marked_uncertain():
    scene = 0.3 + 0.5 * sample_scene("coffee", (96, 700))
    weight = light(scene.shape) * (np.arange(700) < 128)
    weight[40:43, 50:53] = 0
    mean, deviation = learned.posterior(measured(scene, 0.02, weight))
    assert 0.25 < mean.min() < mean.max() < 0.85
    assert rms((mean - scene)[40:43, 50:53]) < 0.05
    assert deviation[:, 170:].min() > 5 * np.median(deviation[:, :128])


def test_a_field_with_no_light_is_finite_and_uncertain():
    fused = measured(SCENE, 0.1, np.zeros(SCENE.shape))
    assert expected_error(fused, learned.denoise(fused)).min() >= fused.sigma


def test_naming_the_speckle_helps():
    grains = ndimage.gaussian_filter(np.random.default_rng(1).standard_normal(SCENE.shape), 3)
    fused = measured(SCENE * (1 + 0.12 * grains / grains.std()), 0.05, np.ones(SCENE.shape))
    speckle = 0.12 * ndimage.gaussian_filter(fused.back, 2).clip(0)
    share = 1 / (1 + 10 * (speckle / fused.sigma) ** 2)
    weighted = Fused(share, share * fused.back, fused.sigma)
    named = replace(weighted, speckle=speckle, grain=10)
    assert gain(learned.denoise(named), learned.denoise(weighted)) > 0.3


def test_two_threads_get_what_one_does():
    problems = [measured(SCENE[:64, :96], sigma) for sigma in (0.05, 0.1, 0.2, 0.4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(learned.denoise, problems))
    np.testing.assert_array_equal(together, [learned.denoise(fused) for fused in problems])


@pytest.mark.parametrize("sigma", [0.05, 0.4])
@pytest.mark.parametrize("step", [learned.denoise, tv])
def test_uncertainty_covers_the_truth_in_good_light_and_poor(step, sigma):
    fused = measured(SCENE, sigma, light(SCENE.shape, radius=11))
    image = step(fused)
    error = expected_error(fused, image)
    low, high = np.quantile(fused.weight, [0.25, 0.75])
    best, worst = fused.weight >= high, fused.weight <= low
    for quarter in (best, worst):
        assert 0.9 <= np.mean(np.abs(image - SCENE)[quarter] <= 1.96 * error[quarter]) <= 0.98
    assert error[worst].mean() > error[best].mean()


def test_deblurring_with_tv_reaches_the_least_energy():
    psf = np.array([[0, 1, 0], [0, 4, 3], [1, 1, 0]]) / 10
    fused, beta = measured(SCENE[40:50, 50:60], 0.05, psf=psf), 4.0

    def energy(border, inside=None):
        u = border.reshape(16, 16).copy()
        if inside is not None:
            u[3:-3, 3:-3] = inside
        seen = ndimage.convolve(u, psf)[3:-3, 3:-3]
        misfit = np.sum((fused.weight * seen - fused.back) ** 2 / fused.weight) / 2
        return misfit / fused.sigma**2 + beta * primal_dual.total_variation(u)

    image = deblur.deblur_tv(fused, beta)
    start = np.pad(image, 3, "edge").ravel().astype(float)
    ours, least = (
        optimize.minimize(energy, start, (inside,), "L-BFGS-B", options={"maxiter": 25}).fun
        for inside in (image, None)
    )
    assert ours < 1.03 * least
    assert ours < 0.95 * energy(np.pad(tv(fused), 3, "edge"))


@pytest.mark.parametrize("method", ["tv", "learned"])
def test_naming_the_blur_sharpens_the_image(method):
    acquisition = nm.simulate(SCENE, sigma=0.05, seed=0, path=ReturnPath(psf=gaussian_psf(1.2)))
    named, ignored = (nm.restore(a, method) for a in (acquisition, replace(acquisition, psf=None)))
    assert gain(named.image, ignored.image) > 0.8
    assert 0.9 <= np.mean(np.abs(named.image - SCENE) <= 1.96 * named.uncertainty) <= 0.98
