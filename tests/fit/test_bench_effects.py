"""Each effect of a real bench is found from bare frames, measured, and undone."""

import numpy as np
import pytest
from scipy import ndimage

import napari_mosaic as nm


def tv(shots, **known):
    return nm.restore(nm.Acquisition(shots, **known), "tv")


def flagged(result):
    return dict(result.domes.flag[result.domes.flag != ""])


def unshaded(image, scene):
    """Without the quadratic shading that unequal pulses leave undetermined."""
    rows, cols = np.indices(scene.shape) / len(scene) - 0.5
    terms = np.stack([rows**0, rows, cols, rows**2, rows * cols, cols**2], -1)
    shade = terms @ np.linalg.lstsq((terms * scene[..., None]).reshape(-1, 6), image.ravel())[0]
    assert abs(shade.mean() - 1) < 0.05
    assert shade.std() < 0.05
    return image / shade


@pytest.mark.parametrize("value", [4095, 0, 700, np.nan], ids=["hot", "dead", "stuck", "missing"])
def test_bad_pixels_are_found_and_filled_in(make_bench, value):
    bench = make_bench()
    bad, counts = bench.rng.random(bench.scene.shape) < 0.002, np.rint(1500 * bench.shots + 700)
    counts[:, bad] = value
    result = tv(counts)
    assert np.array_equal(result.calibration.bad_pixels, np.argwhere(bad))
    assert np.array_equal(result.lit, ~bad)
    assert result.calibration.offset == pytest.approx(700, abs=1)
    assert bench.psnr(result.image / 1500) > bench.oracle() - 0.5


def test_passing_spikes_are_left_out_but_glints_stay(make_bench):
    scene = make_bench().scene
    scene[50, 90] = scene[120, 33] = 30
    bench = make_bench(scene=scene)
    hit = bench.rng.random(bench.noise.shape) < 0.001
    # Where only one shot lights a pixel, nothing tells a spike from a glint.
    hit &= bench.light**2 < 0.95 * (bench.light**2).sum(0)
    result = tv(bench.shots + hit * bench.rng.uniform(1, 3, hit.shape))
    assert result.image[scene == 30] == pytest.approx(30, rel=0.03)
    assert bench.psnr(result.image, scene < 30) > bench.oracle(where=scene < 30) - 0.3
    assert not flagged(result)


@pytest.mark.parametrize("given", [False, True], ids=["found", "dark frame"])
def test_a_fixed_pattern_comes_off(make_bench, given):
    bench = make_bench()
    pattern = 0.04 * bench.rng.standard_normal(bench.scene.shape) + np.linspace(0, 0.2, 160)
    result = tv(bench.shots + pattern, dark=pattern if given else None)
    assert bool(result.calibration.pattern.size) != given
    assert bench.psnr(result.image) > bench.oracle() - 0.5


def test_a_flat_field_is_divided_out(make_bench):
    bench = make_bench(0.02)
    flat = np.linspace(0.6, 1.4, 160) * np.ones((160, 1))
    assert (
        bench.psnr(tv(bench.light * bench.scene * flat + bench.noise, flat=flat).image)
        > bench.oracle() - 0.6
    )


def test_saturation_is_found_from_the_counts_not_from_their_type(make_bench):
    bench = make_bench()
    counts = np.rint(1200 * bench.shots + 300).clip(0, 1023).astype(np.uint16)
    result, unclipped = tv(counts), counts.max(0) < 1023
    assert result.calibration.saturation == pytest.approx(1023)
    assert f"{np.count_nonzero(counts == 1023):,} samples" in " ".join(result.calibration.findings)
    assert bench.psnr(result.image / 1200, unclipped) > bench.oracle(where=unclipped) - 0.5


def test_dark_noise_that_is_cut_off_at_zero_costs_little(make_bench):
    bench = make_bench()
    result = tv(np.rint(200 * bench.shots).clip(0, 255).astype(np.uint8))
    assert bench.psnr(result.image / 200) > bench.oracle() - 0.3


def test_a_drifting_background_and_blank_frames_are_handled(make_bench):
    bench = make_bench()
    drift = 0.05 * bench.rng.standard_normal(64)
    shots = bench.shots + 0.5 + drift[:, None, None]
    shots[19], shots[44] = 0, np.nan
    result = tv(shots, **bench.table)
    assert flagged(result) == {19: "no light", 44: "no light"}
    found = result.domes.background + result.calibration.offset - 0.5
    assert np.allclose(found[result.domes.used], drift[result.domes.used], atol=0.006)


def test_jitter_is_fitted_and_misfires_are_flagged(make_bench):
    bench = make_bench()
    gains = 1 + 0.1 * bench.rng.standard_normal(64)
    gains[[10, 29, 52]] = 0
    bench.light *= gains[:, None, None]
    result = tv(bench.shots)
    assert set(flagged(result)) == {10, 29, 52}
    assert result.calibration.sigma_gain == pytest.approx(0.1, rel=0.25)
    assert bench.psnr(unshaded(result.image, bench.scene)) > bench.oracle() - 0.8


def test_measured_energies_keep_a_warming_laser_out_of_the_image(make_bench):
    bench, gains = make_bench(), np.linspace(0.7, 1.3, 64)
    bench.light *= gains[:, None, None]
    assert bench.psnr(tv(bench.shots, energies=42 * gains).image) > bench.oracle() - 0.3


@pytest.mark.parametrize("seed", range(3))
def test_a_stray_reflection_is_blamed_on_its_own_shot(make_bench, seed):
    bench = make_bench(seed=seed)
    shots, guilty = bench.shots, int(bench.rng.integers(64))
    place = bench.rng.uniform(-8, 8, (2, 1, 1))
    shots[guilty] += 0.7 * np.exp(-((bench.away[guilty] - place) ** 2).sum(0) / 20)
    result = tv(shots, **bench.table)
    assert flagged(result) == {guilty: "outlier"}
    assert result.domes.used.all()
    assert set(result.left_out[:, 0]) == {guilty}
    assert bench.psnr(result.image) > bench.oracle() - 0.5
    kept = nm.restore(nm.Acquisition(shots, **bench.table), "tv", include=[guilty])
    assert kept.left_out is None
    assert bench.psnr(kept.image) < bench.psnr(result.image)


def test_an_oval_lopsided_beam_is_measured(make_bench):
    bench = make_bench()
    rows, cols = np.moveaxis(bench.away, 1, 0) / bench.radius
    bench.light = np.exp(-((rows + 0.3 * cols) ** 2 + cols**2) / 2) * (1 + 0.1 * np.sin(2 * rows))
    result = tv(bench.shots)
    assert result.calibration.beam.order
    assert bench.psnr(unshaded(result.image, bench.scene)) > bench.oracle() - 0.5


def test_shifts_of_the_scene_are_found_and_mostly_undone(make_bench):
    bench = make_bench()
    shifts = bench.rng.standard_normal((64, 2))
    shifts -= shifts.mean(0)
    scenes = np.array([ndimage.shift(bench.scene, shift, mode="nearest") for shift in shifts])
    acquisition = nm.Acquisition(bench.light * scenes + bench.noise)
    result = nm.restore(acquisition, "tv")
    ignored = nm.restore(acquisition, "tv", calibration=nm.Calibration(sigma_shift=0))
    assert np.median(np.abs(result.domes[["shift_row", "shift_col"]] - shifts)) < 0.25
    oracle = bench.oracle()
    assert oracle - bench.psnr(result.image) < (oracle - bench.psnr(ignored.image)) / 3


def test_photon_noise_is_measured_and_weighting_by_it_gains(make_bench):
    bench = make_bench(0.03)
    shots = bench.rng.poisson(40 * bench.light * bench.scene) / 40 + bench.noise
    result = tv(shots)
    law = result.calibration.noise
    assert (law.sigma, law.photon, law.speckle) == pytest.approx((0.03, 1 / 40, 0), rel=0.1)
    assert bench.psnr(result.image) > bench.oracle(shots)


def test_pure_photon_counts_restore(make_bench):
    bench = make_bench()
    result = tv(bench.rng.poisson(30 * bench.light * bench.scene))
    assert result.calibration.noise.photon == pytest.approx(1, rel=0.2)
    assert bench.psnr(result.image / 30) > 25


@pytest.mark.parametrize("method", ["tv", "learned"])
def test_black_ground_does_not_speak_for_a_bright_scene_under_photon_noise(make_bench, method):
    bench = make_bench()
    shown = np.indices(bench.scene.shape)[1] > len(bench.scene) / 2
    shots = bench.rng.poisson(30 * bench.light * bench.scene * shown) + 6 * bench.noise
    result = nm.restore(nm.Acquisition(shots), method)
    assert result.lit[shown].mean() > 0.99
    assert np.sqrt(np.mean(np.square(result.image / 30 - bench.scene)[shown])) < 0.06


def test_speckle_is_measured_and_averaged(make_bench):
    bench = make_bench()
    grains = ndimage.gaussian_filter(bench.rng.standard_normal(bench.noise.shape), (0, 2.5, 2.5))
    shots = bench.light * bench.scene * np.exp(0.29 * grains / grains.std() - 0.042) + bench.noise
    result = tv(shots)
    assert result.calibration.noise.speckle == pytest.approx(0.3, rel=0.15)
    assert result.image.mean() == pytest.approx(bench.scene.mean(), rel=0.04)
    assert bench.psnr(result.image) > bench.oracle(shots) + 2
