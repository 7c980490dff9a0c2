from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_mosaic as nm

WIDE = {"count": 3, "gate": 90, "pulse": 60}


def covered(truth, result):
    return np.mean(np.abs(result.range - truth.ranges) < 1.96 * result.range_uncertainty)


def test_sliding_gates_give_range_reflectance_and_the_pulse(swept):
    truth, _, result = swept
    assert truth.error(result) < 0.08 and not result.doubts
    assert np.std(result.image / 1000 - truth.scene) < 0.025
    assert result.ranging.pulse == pytest.approx(truth.pulse, rel=0.04)
    assert 0.88 < covered(truth, result) < 0.995
    np.testing.assert_array_equal(result.domes["delay"], truth.delays)


def test_range_edges_stay_sharp(swept):
    truth, _, result = swept
    rim = ndimage.binary_dilation(truth.box) ^ ndimage.binary_erosion(truth.box)
    assert np.mean(np.abs(result.range - truth.ranges)[rim] > 1) < 0.02


@pytest.mark.parametrize("count", [2, 3])
def test_wide_gates_give_the_range_by_their_ratio(make_range, count):
    truth = make_range(count, 130, 90)
    result = nm.restore(truth.acquisition(pulse=90 if count == 2 else None))
    assert truth.error(result) < 0.25 and not result.doubts


def test_two_gates_admit_that_they_do_not_know_the_pulse(make_range):
    truth = make_range(2, 130, 40)
    result = nm.restore(truth.acquisition())
    ranged = np.isfinite(result.range)
    assert any("pulse's width" in doubt for doubt in result.doubts)
    assert (
        np.mean((np.abs(result.range - truth.ranges) < 2 * result.range_uncertainty)[ranged]) > 0.8
    )


def test_sky_jitter_empty_gates_and_any_order_at_once(make_range):
    truth = make_range()
    sky = np.indices(truth.scene.shape)[0] < 28
    truth.scene = truth.scene * ~sky
    truth.opening = np.append(truth.opening, [6300, 7100])
    shots, delays = truth.shoot(jitter=0.1), truth.opening.repeat(36)
    order = np.argsort(np.tile(np.arange(36), 8), kind="stable")
    result = nm.restore(nm.Acquisition(shots[order], delays=delays[order], gate=truth.gate))
    assert truth.error(result, ~sky) < 0.15
    assert np.isfinite(result.range[sky]).mean() < 0.01
    np.testing.assert_array_equal(np.isnan(result.range), np.isnan(result.range_uncertainty))


def test_counted_photons_in_nearly_empty_gates_raise_no_doubt(make_range):
    truth = make_range()
    away = np.indices(truth.scene.shape) - truth.nominal[:, :, None, None]
    light = np.exp(-(away**2).sum(1) / (2 * 9**2))
    shots = truth.rng.poisson(20 * truth.images[:, None] * light + 0.002).astype("u2")
    result = nm.restore(nm.Acquisition(shots, delays=truth.opening, gate=truth.gate))
    assert truth.error(result) < 0.2 and not result.doubts


def test_what_only_one_gate_sees_has_no_range(make_range):
    truth = make_range(4, 80, 12)
    truth.ranges = np.where(truth.box, 997.0, 1010.0)
    result = nm.restore(truth.acquisition(pulse=12))
    assert np.isfinite(result.range[truth.box]).mean() < 0.02
    assert np.mean(result.image[truth.box] / truth.scene[truth.box]) == pytest.approx(1000, rel=0.1)
    assert any("Only one gate sees" in doubt for doubt in result.doubts)


@pytest.mark.parametrize("screen", ["net", "fog"])
def test_a_second_surface_is_doubted_where_it_is(make_range, screen):
    truth = make_range()
    truth.ranges = np.full_like(truth.ranges, 1017)
    near = truth.shares([1003] if screen == "net" else np.linspace(998, 1014, 20)).mean(1)
    result = nm.restore(truth.acquisition(truth.images + 0.35 * near[:, None, None] * truth.box))
    assert any("One surface does not explain" in doubt for doubt in result.doubts)
    assert result.ranging.unexplained[truth.box].mean() > 0.9
    assert not result.ranging.unexplained[:, 66:].any()


def test_a_wrong_gate_length_is_doubted(swept):
    result = nm.restore(replace(swept[1], gate=65))
    assert any("shorter than the 65 ns" in doubt for doubt in result.doubts)


def test_a_scene_that_moves_between_the_gates_is_moved_back(make_range):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((96, 96)), 1.5)
    truth = make_range(3, 130, 90, scene=0.6 + 0.3 * np.sign(texture))
    images = [
        ndimage.shift(x, (0, 2 * g - 2), order=0, mode="nearest")
        for g, x in enumerate(truth.images)
    ]
    result = nm.restore(truth.acquisition(np.array(images)))
    assert truth.error(result, np.s_[4:-4, 4:-4]) < 0.4
    assert any("moved back" in finding for finding in result.calibration.findings)


def crooked(ranges):
    """Gates that no square window gives: skewed, and of unequal heights."""
    away = np.subtract.outer([1000, 1009, 1020], ranges) / 7
    return (np.exp(-(away**2) / 2 + 0.1 * np.tanh(away) * away**2).T * [1, 0.7, 0.9]).T


@pytest.mark.parametrize("given", ["table", "points"])
def test_measured_profiles_take_the_place_of_gate_and_pulse(make_range, given):
    truth, table = make_range(**WIDE), np.linspace(995, 1025, 61)
    pixels = truth.rng.integers(0, 96, (400, 2))
    points = np.column_stack([pixels, truth.ranges[*pixels.T]])
    points[:12, 2] = truth.rng.uniform(1003, 1018, 12)
    known = {"profiles": nm.Profiles(table, crooked(table))}
    known = known if given == "table" else {"known_ranges": points}
    shots = truth.shoot(truth.scene * crooked(truth.ranges))
    result = nm.restore(nm.Acquisition(shots, gate_numbers=np.arange(108) // 36, **known))
    assert truth.error(result) < 0.35 and covered(truth, result) > 0.88


def test_a_rerun_leaves_out_a_shot_or_a_whole_gate(swept):
    truth, acquisition, result = swept
    again = nm.restore(acquisition, exclude=[5, *range(72, 108)], calibration=result.calibration)
    assert not again.domes["used"][[5, 72, 107]].any()
    assert np.nanmedian(np.abs(again.range - truth.ranges)) < 0.2


def test_the_method_and_the_smoothing_change_the_image_and_not_the_range(swept):
    truth, acquisition, result = swept
    smoother, tv = nm.resmooth(result, nm.Settings(smoothing=2)), nm.restore(acquisition, "tv")
    assert np.std(smoother.image - result.image) > 1
    np.testing.assert_array_equal(smoother.range, result.range)
    assert truth.error(tv) < 0.08 and np.std(tv.image / 1000 - truth.scene) < 0.03


def test_a_regions_range_lies_within_its_error(swept):
    truth, _, result = swept
    box = nm.measure_range(result, ndimage.binary_erosion(truth.box, iterations=2))
    assert abs(box.range - 1003) < 3 * box.range_error < 0.3
    with pytest.raises(nm.MosaicError, match="no range"):
        nm.measure_range(replace(result, ranging=None), truth.box)


def test_the_simulator_agrees_with_the_independent_gates(make_range):
    truth, gating = make_range(), nm.Gating(6, 50, 25)
    sweep = nm.simulate(
        truth.scene, truth.nominal, 9, 1e-6, 0, 0, ranges=truth.ranges, gating=gating
    )
    truth.opening = sweep.gates.delays
    dome = np.exp(-((np.indices((96, 96)).T - truth.nominal[14]) ** 2).sum(2).T / (2 * 9**2))
    np.testing.assert_allclose(np.asarray(sweep.shots)[14::36], truth.images * dome, atol=2e-3)


def test_gates_without_delays_are_refused_but_a_repeated_scan_is_a_mosaic(make_range):
    truth = make_range(**WIDE)
    with pytest.raises(nm.MosaicError, match=r"3 scans of 36 shots.*range gates"):
        nm.restore(nm.Acquisition(truth.shoot()), "tv")
    shots = truth.shoot(np.array([truth.scene] * 3)) - 200.0
    speckle = ndimage.gaussian_filter(truth.rng.standard_normal(shots.shape), (0, 4, 4))
    result = nm.restore(nm.Acquisition(shots * (1 + 0.25 * speckle / speckle.std())), "tv")
    assert "Overlapping shots disagree" in result.doubts[0]
