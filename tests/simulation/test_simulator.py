import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

from napari_mosaic.model.bench import Camera, Laser, ReturnPath
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.tiling import covering_tiling, square_tiling
from napari_mosaic.simulation.beam_shapes import shaped_beam
from napari_mosaic.simulation.simulator import simulate

SCENE = np.random.default_rng(0).uniform(0.2, 1, (48, 64))
FLAT = np.ones((48, 64))


def shoot(scene=SCENE, **options):
    return simulate(scene, **{"radius": 6, "sigma": 0, "seed": 1} | options)


def gaussians(centers, radii, shape=SCENE.shape):
    offsets = np.indices(shape) - centers[:, :, None, None]
    return np.exp(-(offsets**2).sum(1) / (2 * radii[:, None, None] ** 2))


def test_shots_are_the_scene_times_the_domes_plus_white_noise():
    clean, noisy = shoot(), shoot(sigma=0.2)
    domes = clean.truth.domes
    np.testing.assert_allclose(
        clean.shots, SCENE * gaussians(domes.centers, domes.radii), atol=1e-6
    )
    assert (noisy.shots - clean.shots).std() == pytest.approx(0.2, rel=0.02)
    assert (noisy.sigma, noisy.radius, clean.sigma) == (0.2, 6, None)


def test_domes_wander_as_asked():
    run = shoot(radius=1, sigma_c=0.5, sigma_w=0.05, laser=Laser(jitter=0.1), thumbnail=4)
    domes = run.truth.domes
    spreads = (domes.centers - run.centers).std(), domes.radii.std(), domes.gains.std()
    assert spreads == pytest.approx((0.5, 0.05, 0.1), rel=0.1)


def test_the_seed_decides_everything():
    options = {"sigma": 0.1, "laser": Laser(0.1, 1, speckle=0.2), "camera": Camera(99, hot=0.1)}
    np.testing.assert_array_equal(shoot(**options).shots, shoot(**options).shots)
    assert not np.array_equal(shoot(**options).shots, shoot(**options, seed=2).shots)


def test_the_default_tiling_is_the_papers_and_covers_any_field():
    np.testing.assert_allclose(covering_tiling((256, 256)), square_tiling((256, 256), 9))
    for shape, radius in (((200, 280), 16.2), ((7, 300), 16.2), ((50, 31), 3), ((1, 1), 5)):
        centers = covering_tiling(shape, radius)
        assert gaussians(centers, np.full(len(centers), radius), shape).max(0).min() > 0.4


def test_thumbnails_are_windows_of_the_full_frames():
    path = ReturnPath(shift=1, psf=np.ones((3, 5)), stray_shot=3)
    full, small = shoot(path=path), shoot(path=path, thumbnail=21)
    assert small.shape == SCENE.shape
    assert (np.abs(small.origins + 10 - small.centers) <= 0.5).all(1).sum() > 4
    for k, (top, left) in enumerate(small.origins):
        window = full.shots[k, top : top + 21, left : left + 21]
        np.testing.assert_allclose(small.shots[k], window, atol=1e-5)


def test_a_large_field_gets_thumbnails_and_little_other_memory():
    scene = np.ones((700, 700), "f4")
    tracemalloc.start()
    run = simulate(scene, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.frame_shape == (112, 112)
    assert peak < run.shots.nbytes + 6 * scene.nbytes


def test_shifts_move_the_scene_and_not_the_spot():
    def waves(rows, cols):
        return 2 + np.sin(rows / 3) + np.cos(cols / 4)

    run = shoot(waves(*np.indices(SCENE.shape)), path=ReturnPath(shift=1))
    truth = run.truth
    moved = [waves(*(np.indices(SCENE.shape) - shift[:, None, None])) for shift in truth.shifts]
    expected = moved * gaussians(truth.domes.centers + truth.shifts, truth.domes.radii)
    np.testing.assert_allclose(run.shots[:, 7:-7, 7:-7], expected[:, 7:-7, 7:-7], atol=2e-3)
    assert truth.shifts.std() == pytest.approx(1, rel=0.3)


def test_blur_acts_after_the_light():
    psf = np.arange(15.0).reshape(3, 5)
    run = shoot(path=ReturnPath(psf=psf))
    expected = ndimage.convolve(shoot().shots, psf[None] / psf.sum())
    np.testing.assert_allclose(run.shots[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2], atol=1e-5)
    np.testing.assert_array_equal(run.psf, psf)


def test_photon_noise_counts_the_detected_photons():
    camera = Camera(photons=200, efficiency=0.25)
    clean = shoot().shots
    assert ((shoot(camera=camera).shots - clean) ** 2).sum() / clean.sum() == pytest.approx(
        1 / 50, rel=0.05
    )
    assert camera.thermal_sigma(5) == pytest.approx(0.1)


def test_speckle_has_its_contrast_and_grain():
    wide = {"centers": np.zeros((40, 2)), "radius": 1e5}
    pattern = shoot(FLAT, laser=Laser(speckle=0.3, grain=2), **wide).shots
    assert (pattern.mean(), pattern.std()) == pytest.approx((1, 0.3), abs=0.02)
    logs = np.log(pattern)
    correlation = np.corrcoef(logs[..., 4:].ravel(), logs[..., :-4].ravel())[0, 1]
    assert correlation == pytest.approx(np.exp(-1), abs=0.05)


def test_misfires_are_dark_and_metered():
    run = shoot(laser=Laser(jitter=0.1, misfires=3, metered=True))
    dark = ~run.shots.any((1, 2))
    assert dark.sum() == 3
    np.testing.assert_array_equal(dark, run.energies == 0)


@pytest.mark.parametrize("shot", [0, 14])
def test_a_stray_reflection_spoils_one_shot(shot):
    extra = shoot(path=ReturnPath(stray_shot=shot, stray_strength=2)).shots - shoot().shots
    assert np.flatnonzero(extra.any((1, 2))).tolist() == [shot]
    assert extra.max() == pytest.approx(2, rel=0.1)


def test_a_digital_camera_scales_rounds_and_clips():
    run = shoot(camera=Camera(gain=4000, offset=100, bits=12, saturation=3000))
    assert (run.shots.dtype, run.shots.max(), run.full_scale) == (np.uint16, 3000, 3000)
    np.testing.assert_allclose(run.shots, np.minimum(4000 * shoot().shots + 100, 3000), atol=0.51)
    np.testing.assert_allclose(run.truth.scene, 4000 * SCENE, rtol=1e-6)
    roomy = shoot(sigma=0.1, camera=Camera.digital(8)).shots
    assert 0 < roomy.min() < roomy.max() < 255


def test_faults_stay_on_their_pixels():
    camera = Camera(offset=5, pattern=0.02, hot=0.01, dead=0.02, missing=0.03)
    shots = shoot(camera=camera).shots
    dark = (shots - shoot().shots - 5)[0]
    shares = (dark > 0.3).mean(), (shots == 0).all(0).mean(), np.isnan(shots).all(0).mean()
    assert shares == pytest.approx((0.01, 0.02, 0.03), rel=0.15)
    assert dark[np.abs(dark) < 0.3].std() == pytest.approx(0.02, rel=0.1)


def test_bare_shuffled_frames_keep_only_their_truth():
    run = shoot(shuffle=True, bare=True)
    assert (run.centers, run.radius, run.sigma_c, run.sigma_w) == (None,) * 4
    domes = run.truth.domes
    assert np.abs(domes.centers - shoot().centers).max() > 20
    np.testing.assert_allclose(run.shots, SCENE * gaussians(domes.centers, domes.radii), atol=1e-6)


def test_shaped_beams():
    def spot(**shape):
        laser = Laser(beam=shaped_beam(**shape))
        return shoot(FLAT, centers=[(24, 32)], radius=4, sigma_c=0, sigma_w=0, laser=laser).shots[0]

    rows, cols = (np.indices(FLAT.shape) - np.array([24, 32])[:, None, None]) / 4
    upright = np.exp(-(rows**2 / 1.5 + cols**2 * 1.5) / 2)
    np.testing.assert_allclose(spot(ratio=1.5, angle=90), upright, atol=1e-4)
    flat_top = np.exp(-(((rows**2 + cols**2) / 2) ** 2))
    np.testing.assert_allclose(spot(flatness=2), flat_top, atol=0.01)
    assert spot(coma=0.3)[24, 38] > 2 * spot(coma=0.3)[24, 26]


def test_progress_counts_the_shots():
    calls = []
    run = shoot(progress=lambda *call: calls.append(call))
    assert calls == [(k + 1, len(run)) for k in range(len(run))]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scene": np.ones((5, 8, 8))}, "one grey or colour image"),
        ({"scene": np.full((8, 8), np.nan)}, "missing"),
        ({"radius": -1}, "radius"),
        ({"radius": [5, 6]}, "one radius"),
        ({"radius": 0.1}, "radius"),
        ({"sigma": np.nan}, "sigma"),
        ({"seed": -1}, "seed"),
        ({"centers": [1, 2, 3]}, "centers"),
        ({"laser": Laser(misfires=999)}, "misfires"),
        ({"path": ReturnPath(stray_shot=999)}, "stray_shot"),
        ({"scene": np.ones((999, 999)), "thumbnail": 0}, "limit"),
    ],
)
def test_bad_input_is_refused_by_name(options, cause):
    with pytest.raises(MosaicError, match=cause):
        shoot(**options)


def test_drift_and_roll_move_the_scene_about_its_middle_at_mid_time():
    def waves(rows, cols):
        return 2 + np.sin(rows / 3) + np.cos(cols / 4)

    run = shoot(waves(*np.indices(SCENE.shape)), path=ReturnPath(drift=(2, -3), roll=2))
    rows, cols = np.indices(SCENE.shape) - np.array([23.5, 31.5])[:, None, None]
    for k, time in ((0, -0.5), (len(run) - 1, 0.5)):
        angle = np.radians(2) * time
        seen = waves(23.5 + rows - 2 * time + angle * cols, 31.5 + cols + 3 * time - angle * rows)
        light = gaussians(run.truth.domes.centers + run.truth.shifts, run.truth.domes.radii)[k]
        np.testing.assert_allclose(run.shots[k, 8:-8, 8:-8], (seen * light)[8:-8, 8:-8], atol=0.02)


def test_daylight_banding_and_smear_add_what_they_say():
    plain = shoot().shots
    daylight = shoot(path=ReturnPath(daylight=0.5, flicker=0.2)).shots - plain
    strengths = daylight.mean((1, 2))
    assert strengths.std() / strengths.mean() == pytest.approx(0.2, rel=0.35)
    np.testing.assert_allclose(daylight[3] / strengths[3], daylight[0] / strengths[0], atol=1e-4)
    bands = shoot(camera=Camera(banding=0.1)).shots - plain
    assert bands.std() == pytest.approx(0.1, rel=0.1)
    assert bands.std(2).max() < 1e-6
    smeared = shoot(camera=Camera(smear=0.01)).shots
    np.testing.assert_allclose(smeared, plain + 0.01 * plain.sum(1, keepdims=True), atol=1e-6)
