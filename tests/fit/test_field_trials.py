"""What an instrument meets outdoors is found from bare frames and undone, alone and together."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_mosaic as nm
from napari_mosaic.analysis.shots import compare_shot
from napari_mosaic.batch.stream import restore_recording


def tv(shots, **known):
    return nm.restore(nm.Acquisition(shots, **known), "tv")


def said(result):
    return " ".join(result.calibration.findings)


def relight(bench, profile):
    bench.light = profile(*np.moveaxis(bench.away, 1, 0) / bench.radius)
    return bench


def top_hat(rows, cols):
    return np.exp(-(((rows**2 + cols**2) / 2.2) ** 5))


BEAMS = {
    "top hat": top_hat,
    "doughnut": lambda i, j: (q := (i**2 + j**2) / 1.3) * np.exp(1 - q),
    "two lobes": lambda i, j: np.exp(-(i**2 / 2) - (np.abs(j) - 0.7) ** 2),
    "fringes": lambda i, j: np.exp(-(i**2 + j**2) / 2) * (1 + 0.3 * np.cos(5 * i + 4 * j)) / 1.3,
}


def passive(bench):
    return 0.25 * bench.scene**0.5 + 0.2 * bench.scene.T


def drifting(image, drift):
    times = np.linspace(-0.5, 0.5, 64)
    return np.array([ndimage.shift(image, np.multiply(drift, t), mode="reflect") for t in times])


@pytest.mark.parametrize("name", BEAMS)
def test_any_beam_is_fitted_and_the_image_is_the_scene_under_its_peak(make_bench, name):
    bench = relight(make_bench(), BEAMS[name])
    result = tv(bench.shots)
    level = result.image.mean() / bench.scene.mean()
    assert level == pytest.approx(1, abs=0.07)
    assert bench.psnr(result.image / level) > bench.oracle() - 0.6
    assert not result.doubts


def test_a_fitted_beam_is_saved_and_can_be_held_for_another_run(make_bench, tmp_path):
    first, second = (relight(make_bench(seed=seed), top_hat) for seed in (0, 1))
    acquisition = nm.Acquisition(first.shots)
    nm.write(tmp_path / "a.mosaic", acquisition, nm.restore(acquisition, "tv"))
    beam = nm.read_mosaic(tmp_path / "a.mosaic").result.calibration.beam
    result = nm.restore(nm.Acquisition(second.shots), "tv", calibration=nm.Calibration(beam=beam))
    assert np.array_equal(result.calibration.beam.image, beam.image)
    assert (
        second.psnr(result.image * second.scene.mean() / result.image.mean())
        > second.oracle() - 0.6
    )


@pytest.mark.parametrize("flicker", [0, 0.2])
def test_daylight_comes_off_and_is_kept(make_bench, flicker):
    bench = make_bench()
    strengths = 1 + flicker * np.sin(np.arange(64))
    acquisition = nm.Acquisition(bench.shots + strengths[:, None, None] * passive(bench))
    result = nm.restore(acquisition, "tv")
    assert bench.psnr(result.image) > bench.oracle() - 0.6
    assert np.std(result.daylight - passive(bench)) < 0.01
    assert np.std(result.domes.daylight - strengths) < 0.03
    assert compare_shot(acquisition, result, 20).residual.std() == pytest.approx(1, abs=0.05)
    assert not result.doubts


def test_daylight_is_parted_from_the_laser_in_thumbnails(make_bench):
    bench = make_bench(0.03)
    origins = np.rint(bench.nominal - 24).astype(int).clip(0, 112)
    frames = bench.shots + passive(bench)
    crops = [shot[r : r + 48, c : c + 48] for shot, (r, c) in zip(frames, origins, strict=True)]
    result, inner = tv(crops, origins=origins), np.s_[16:-16, 16:-16]
    assert result.image[inner].mean() == pytest.approx(bench.scene[inner].mean(), rel=0.05)
    assert bench.psnr(result.image, inner) > bench.oracle(where=inner) - 5
    assert np.mean(np.abs(result.image - bench.scene)[inner] < 2 * result.uncertainty[inner]) > 0.88


def test_frames_without_the_laser_are_used_and_not_flagged(make_bench):
    bench = make_bench()
    unlit = 0.05 * bench.rng.standard_normal(bench.noise.shape)
    result = tv(np.stack([bench.shots, unlit], 1).reshape(128, 160, 160) + passive(bench))
    assert result.domes.used.all() and not any(result.domes.flag)
    assert not result.domes.gain[1::2].any()
    assert bench.psnr(result.image) > bench.oracle() - 0.6


def test_drift_is_a_velocity_and_no_wander(make_bench):
    bench, order = make_bench(), np.random.default_rng(0).permutation(64)
    shots = bench.light * drifting(bench.scene, (5, -14)) + bench.noise
    result, inner = tv(shots[order], times=2 + order / 630), np.s_[12:-12, 12:-12]
    shifts = result.domes[["shift_row", "shift_col"]].to_numpy()
    assert np.allclose(shifts, np.outer(order / 63 - 0.5, (5, -14)), atol=0.4)
    assert "px a second" in said(result)
    assert result.calibration.sigma_c == pytest.approx(0.7, rel=0.2)
    assert bench.psnr(result.image, inner) > bench.oracle(where=inner) - 1


CAMERAS = {
    "rows have levels": lambda b, light: light + 0.05 * b.rng.standard_normal((64, 160, 1)),
    "columns have levels": lambda b, light: light + 0.05 * b.rng.standard_normal((64, 1, 160)),
    "smear": lambda b, light: light + 0.004 * light.sum(1, keepdims=True),
}


@pytest.mark.parametrize("words", CAMERAS)
def test_what_the_readout_adds_comes_off(make_bench, words):
    bench = make_bench()
    result = tv(CAMERAS[words](bench, bench.light * bench.scene) + bench.noise)
    assert words in said(result)
    assert bench.psnr(result.image) > bench.oracle() - 0.4
    assert not result.doubts


def test_under_an_intensifier_learned_still_beats_tv(make_bench):
    bench = make_bench()
    noise = ndimage.gaussian_filter(bench.noise, (0, 0.8, 0.8))
    result = tv(bench.light * bench.scene + noise * 0.05 / noise.std())
    assert result.calibration.noise.correlation == pytest.approx(0.8, rel=0.1)
    assert result.sigma == pytest.approx(0.05, rel=0.05)
    assert bench.psnr(nm.resmooth(result, nm.Settings()).image) > bench.psnr(result.image)


@pytest.mark.parametrize("thumbnails", [False, True])
def test_markers_and_metadata_are_not_light(make_bench, thumbnails):
    bench = make_bench()
    counts = np.rint(1500 * bench.shots + 700).astype("u4")
    origins = np.rint(bench.nominal - 32).astype(int).clip(0, 96) if thumbnails else None
    if thumbnails:
        counts = np.array(
            [f[r : r + 64, c : c + 64] for f, (r, c) in zip(counts, origins, strict=True)]
        )
    counts[:, 30, 40] = 2**32 - 1
    counts[:, 0] = bench.rng.integers(0, 65536, counts[:, 0].shape)
    assert bench.psnr(tv(counts, origins=origins).image / 1500) > bench.oracle() - 1


def test_sky_gives_no_return_and_no_misfires(make_bench):
    scene = make_bench().scene
    scene[:80] = 0
    bench = make_bench(scene=scene)
    bench.light[52] = 0
    result = tv(bench.shots)
    assert set(result.domes.flag[:16]) == {"no return"}
    assert list(np.flatnonzero(result.domes.flag == "misfire")) == [52]
    assert result.calibration.sigma_c == pytest.approx(0.7, rel=0.3)
    assert not result.doubts


def test_a_glint_that_saturates_every_shot_is_saturated_and_not_unlit(make_bench):
    scene = make_bench().scene
    scene[70:74, 90:94] = 1e4
    result = tv(np.minimum(make_bench(scene=scene).shots, 1.5))
    assert result.lit[70:74, 90:94].all() and result.saturated[70:74, 90:94].all()
    assert result.saturated.sum() < 30
    assert result.image[70:74, 90:94].min() > 1.5


def test_a_painted_mask_leaves_out_just_those_samples(make_bench):
    bench = make_bench()
    shots = bench.shots
    shots[27, 66:72, 60:80] = 5
    masked = [(27, row, 60, 80) for row in range(66, 72)]
    result = nm.restore(nm.Acquisition(shots, **bench.table), "tv", masked=masked)
    assert not any(result.domes.flag)
    assert bench.psnr(result.image) > bench.oracle() - 0.4


def test_a_flat_top_daylight_drift_banding_and_jitter_together(make_bench):
    bench = relight(make_bench(), top_hat)
    bench.light *= 1 + 0.05 * bench.rng.standard_normal((64, 1, 1))
    shots = bench.light * drifting(bench.scene, (3, 8)) + drifting(passive(bench), (3, 8))
    result = tv(shots + bench.noise + 0.03 * bench.rng.standard_normal((64, 160, 1)))
    inner, image = np.s_[12:-12, 12:-12], result.image * bench.scene.mean() / result.image.mean()
    assert bench.psnr(image, inner) > bench.oracle(where=inner) - 2
    assert not result.doubts


def test_clipped_darks_leave_no_mean_in_the_inspector(make_bench):
    acquisition = nm.Acquisition(np.rint(200 * make_bench().shots).clip(0, 255).astype("u1"))
    result = nm.restore(acquisition, "tv")
    assert abs(compare_shot(acquisition, result, 20).residual.mean()) < 0.05
    assert result.domes.chi2.median() == pytest.approx(1, abs=0.1)


def test_a_calm_mosaic_holds_nothing_for_later_ones(make_bench):
    calm, unsteady = make_bench(), make_bench(seed=1)
    unsteady.light *= 1 + 0.1 * unsteady.rng.standard_normal((64, 1, 1))
    shots = unsteady.light * drifting(unsteady.scene, (0, 6)) + unsteady.noise
    mosaics = [nm.Acquisition(calm.shots), nm.Acquisition(shots)]
    later = list(restore_recording(mosaics, nm.Settings("tv")))[1].result
    assert later.calibration.sigma_gain == pytest.approx(0.1, rel=0.3)
    assert unsteady.psnr(later.image) > unsteady.psnr(tv(shots).image) - 0.3


def test_a_photograph_of_the_beam_serves_wherever_its_spot_lies(make_bench):
    bench = relight(make_bench(), BEAMS["two lobes"])
    rows, cols = (np.indices((300, 400)) - np.array([130, 250])[:, None, None]) / 31
    picture = 90 + 800 * BEAMS["two lobes"](rows, cols) + bench.rng.normal(0, 3, rows.shape)
    picture[20, 30] = 60_000
    held = nm.Calibration(beam=nm.measured_beam(picture))
    result = nm.restore(nm.Acquisition(bench.shots), "tv", calibration=held)
    assert bench.psnr(result.image) > bench.oracle() - 0.4
    assert not result.doubts


@pytest.mark.parametrize("picture", [np.ones((40, 40)), np.indices((40, 40))[0], np.ones(9)])
def test_a_photograph_without_a_whole_spot_is_refused(picture):
    with pytest.raises(nm.MosaicError, match="photograph of the beam"):
        nm.measured_beam(picture)


def test_a_beam_wider_than_its_thumbnail_is_the_light_that_all_share(make_bench):
    bench = make_bench(0.02)
    origins = np.rint(bench.nominal - 11.5).astype(int).clip(0, 136)
    crops = [s[r : r + 24, c : c + 24] for s, (r, c) in zip(bench.shots, origins, strict=True)]
    result = tv(np.array(crops) + 3, origins=origins)
    assert result.calibration.offset == pytest.approx(3, abs=0.05)
    assert bench.psnr(result.image * bench.scene.mean() / result.image.mean()) > 27


def test_real_tiles_lose_their_shading(shared):
    acquisition = nm.read(shared / "samples/tiles/brain.tif")
    image = nm.restore(acquisition, "tv").image
    tiles = np.array([image[r : r + 256, c : c + 256] for r, c in acquisition.origins])
    tissue = np.asarray(acquisition.shots).min((1, 2)) > 1500
    shading = np.log(tiles[tissue].reshape(-1, 8, 32, 8, 32).mean((2, 4))).mean(0)
    assert shading.std() < 0.06


def test_speckle_makes_no_pixel_saturated(make_bench):
    scene = make_bench().scene
    scene[70:74, 90:94] = 1e4
    bench = make_bench(0.02, scene=scene)
    grains = ndimage.gaussian_filter(bench.rng.standard_normal(bench.noise.shape), (0, 2, 2))
    result = tv(
        np.minimum(bench.light * scene * (1 + 0.15 * grains / grains.std()) + bench.noise, 2)
    )
    assert 16 <= result.saturated.sum() < 30


def test_frames_without_the_laser_drift_with_the_scene(make_bench):
    bench = make_bench()
    days = drifting(passive(bench), (2, 6))
    lit = bench.light * drifting(bench.scene, (2, 6)) + days + bench.noise
    unlit = days + 0.05 * bench.rng.standard_normal(days.shape)
    result, inner = tv(np.stack([lit, unlit], 1).reshape(128, 160, 160)), np.s_[8:-8, 8:-8]
    assert result.daylight is not None and not any(result.domes.flag)
    assert bench.psnr(result.image, inner) > bench.oracle(where=inner) - 1.2


def test_one_lamp_does_not_turn_daylight_into_a_fixed_pattern():
    scene = 0.2 + 0.5 * nm.sample_scene(shape=(128, 128))
    scene[40:44, 50:54] = 4
    run = nm.simulate(scene, None, 9, 0.02, seed=0, path=nm.ReturnPath(daylight=0.3))
    assert nm.restore(run, "tv").daylight is not None


def test_sharp_daylight_under_little_noise_is_no_hot_pixels(make_bench):
    bench = make_bench(0.004)
    result = tv(bench.shots + passive(bench))
    assert len(result.calibration.bad_pixels) == 0
    assert bench.psnr(result.image) > bench.oracle() - 0.8


def test_hot_pixels_that_no_thumbnail_leaves_dark_are_found():
    shape, camera = (151, 91), replace(nm.Camera.digital(12), hot=0.002)
    scene, centers = nm.sample_scene("camera", shape), nm.square_tiling(shape, 8)
    run = nm.simulate(scene, centers, 9, 0.02, 0.4, seed=0, camera=camera, thumbnail=40)
    assert run.truth.psnr(nm.restore(run, "tv").image) > 34


def test_thumbnails_without_dark_or_overlap_leave_the_offset_in_doubt():
    scene = nm.sample_scene("camera", (160, 160))
    run = nm.simulate(scene, nm.square_tiling((160, 160), 3), 29, 0.05, seed=0, thumbnail=52)
    assert "offset" in " ".join(nm.restore(run, "tv").doubts)
    held = nm.restore(run, "tv", calibration=nm.Calibration(offset=0))
    assert "camera's offset" not in " ".join(held.doubts)
