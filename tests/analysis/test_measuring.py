"""Measurements against scenes whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr
from skimage import draw

import napari_mosaic as nm
from napari_mosaic.analysis.comparison import comparison_table, difference
from napari_mosaic.analysis.error_model import error_model
from napari_mosaic.analysis.masks import mask_of, runs_of
from napari_mosaic.analysis.measuring.readings import read_marks
from napari_mosaic.analysis.run import Run
from napari_mosaic.analysis.units import pixel_sizes
from napari_mosaic.simulation.scenes import SCENES

SHAPE = (128, 128)
ROWS, COLS = np.indices(SHAPE) - 64
ROUGH = nm.Laser(jitter=0.1, speckle=0.2, grain=1.5)


def shoot(scene, seed=0, sigma=0.03, **options):
    acquisition = nm.simulate(scene, radius=10, sigma=sigma, sigma_c=0.5, seed=seed, **options)
    return acquisition, nm.restore(acquisition, "tv")


def box(top, left, height, width):
    mask = np.zeros(SHAPE, bool)
    mask[top : top + height, left : left + width] = True
    return mask


@pytest.fixture(scope="module")
def rough():
    scenes = [0.15 + 0.7 * nm.sample_scene(name, SHAPE) for name in SCENES]
    return [shoot(scene, seed, laser=ROUGH) for seed, scene in enumerate(2 * scenes)]


@pytest.fixture(scope="module")
def flat():
    """An even scene, of which the right quarter gets no light."""
    acquisition = nm.simulate(
        np.full((64, 128), 0.5), nm.square_tiling((64, 64), 4), 8, 0.03, seed=0
    )
    return acquisition, nm.restore(acquisition, "tv")


def test_error_bars_hold_what_pixels_share(rough):
    rng, scores, naive = np.random.default_rng(0), [], []
    for acquisition, result in rough:
        truth = acquisition.truth.scene
        for _ in range(20):
            region, ground = (box(*rng.integers(0, 90, 2), *rng.integers(4, 38, 2)) for _ in "ab")
            if not (ground := ground & ~region).any():
                continue
            m, mean = nm.measure(result, region, ground), truth[region].mean()
            contrast = mean / truth[ground].mean() - 1
            scores.append(
                [(m.mean - mean) / m.mean_error, (m.contrast - contrast) / m.contrast_error]
            )
            alone = np.sqrt(np.sum(result.sigma**2 / result.fused.weight[region])) / m.pixels
            naive.append((m.mean - mean) / alone)
    assert np.mean(np.abs(scores) < 1.96, 0) == pytest.approx([0.94, 0.94], abs=0.04)
    assert np.abs(np.mean(scores, 0)).max() < 0.25
    assert np.mean(np.abs(naive) < 1.96) < 0.75


@pytest.mark.parametrize("width", [1, 7])
def test_a_profile_is_covered_by_its_band(rough, width):
    inside = []
    for acquisition, result in rough:
        profile = nm.measure_profile(result, [(60, 5), (60, 120)], width)
        rows = slice(60 - width // 2, 61 + width // 2)
        truth = acquisition.truth.scene[rows, 5:121].mean(0)
        np.testing.assert_allclose(profile.estimate, result.image[rows, 5:121].mean(0), 1e-5)
        inside.append(np.abs(profile.values - truth) < 1.96 * profile.errors)
    assert 0.9 < np.mean(inside) < 0.985


def test_contrast_to_noise_is_that_of_the_data_whatever_the_smoothing():
    panel = box(44, 44, 40, 40)
    _, result = shoot(0.5 + 0.05 * panel, sigma=0.05)
    around = box(24, 24, 80, 80)
    m = nm.measure(result, panel, around)
    expected = 0.05 / np.sqrt(np.mean(0.05**2 / result.fused.weight[around & ~panel]))
    assert abs(m.cnr - expected) < 3 * m.cnr_error < 0.3
    assert nm.measure(nm.resmooth(result, nm.Settings(smoothing=10)), panel, around) == m


@pytest.mark.parametrize(("angle", "period"), [(0, 4), (0, 6), (90, 2), (25, 9), (115, 14)])
def test_bars_are_found_in_a_loose_area(angle, period):
    turn = np.radians(angle)
    across = np.round(ROWS * np.sin(turn) + COLS * np.cos(turn), 9) + 0.25
    along = ROWS * np.cos(turn) - COLS * np.sin(turn)
    bright = (across % period < period / 2) & (np.abs(across - period / 4) < 1.25 * period)
    _, result = shoot(0.2 + 0.5 * (bright & (np.abs(along) < 14)))
    bars = nm.measure_bars(result, np.hypot(ROWS, COLS) < 16 + period)
    assert abs(bars.modulation - 5 / 9) < 3 * bars.modulation_error < 0.07
    assert bars.period == pytest.approx(period, rel=0.04) and len(bars.stripes) == 5


@pytest.mark.parametrize(("angle", "blur"), [(5, 0.6), (200, 2.0), (0, 1.0)])
def test_an_edge_gives_the_mtf_of_its_blur(angle, blur):
    turn = np.radians(angle)
    scene = 0.2 + 0.6 * ndtr((ROWS * np.sin(turn) + COLS * np.cos(turn) + 2) / blur)
    edge = nm.measure_edge(shoot(scene, sigma=0.02)[1], box(34, 34, 60, 60))
    truth = np.exp(-2 * (np.pi * blur * edge.frequency) ** 2)
    assert (np.abs(edge.mtf - truth) < 3.5 * edge.mtf_error + 0.01).all()
    assert abs(edge.mtf50 - 0.1874 / blur) < 3 * edge.mtf50_error + 0.002 < 0.1 / blur**2
    assert edge.oversampled == bool(angle)


def test_speckle_is_taken_neither_for_bars_nor_for_an_edge():
    _, result = shoot(np.full(SHAPE, 0.5), laser=ROUGH)
    for corner in range(0, 100, 8):
        for find in (nm.measure_bars, nm.measure_edge):
            with pytest.raises(nm.MosaicError):
                find(result, box(corner, 99 - corner, 25, 28))


def test_what_cannot_be_measured_is_said(flat):
    acquisition, result = flat
    everything, dark = np.ones((64, 128), bool), ~result.lit
    assert nm.measure(result, everything).skipped == dark.sum() > 0
    for region, cause in [
        (dark, "no dome gave light"),
        (~everything, "no pixel"),
        (everything[1:], "shape"),
        (2 * everything, "boolean"),
    ]:
        with pytest.raises(nm.MosaicError, match=cause):
            nm.measure(result, region)
    marks = [
        nm.Mark("a", "region", "ellipse", [(10, 10), (30, 30)]),
        nm.Mark("b", "background", "rectangle", [(10, 120), (30, 127)]),
        nm.Mark("c", "profile", "line", [(-5, -5), (-5, 40)]),
        nm.Mark("d", "bars", "polygon", [(1, 1), (2, 2), (3, 3)]),
    ]
    first, *others = read_marks(result, marks, pixel_sizes(acquisition, result))
    assert [one.quantity for one in first.readings] == ["mean"] and "background" in first.note
    assert all(one.note and not one.readings for one in others)
    for wrong in (("area", "line", [(0, 0), (1, 1)]), ("profile", "line", [(0, np.nan), (1, 1)])):
        with pytest.raises(nm.MosaicError, match="The mark 'x'"):
            nm.Mark("x", *wrong)


def test_marks_and_masks_hold_the_pixels_that_were_drawn():
    corners = np.array([(-9.3, 20.1), (40.2, 3.7), (70.6, 50.2), (30.4, 31.9), (12.1, 80.3)])
    polygon = nm.Mark("", "region", "polygon", corners).mask((60, 70))
    np.testing.assert_array_equal(polygon, draw.polygon2mask((60, 70), corners))
    np.testing.assert_array_equal(mask_of(runs_of(polygon, 3), 3, (60, 70)), polygon)
    turn = np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
    corners = (30.2, 33.1) + np.array([(-20, -9), (-20, 9), (20, 9), (20, -9)]) @ turn
    drawn = np.argwhere(nm.Mark("", "region", "ellipse", corners).mask((60, 70)))
    np.testing.assert_array_equal(drawn.T, draw.ellipse(30.2, 33.1, 20, 9, rotation=0.5))


def test_the_difference_of_two_runs_is_in_units_of_its_error(rough, flat):
    first, second = (Run.of("", *rough[k]) for k in (0, len(SCENES)))
    assert difference(first, second).std() == pytest.approx(1, abs=0.1)
    marks = [nm.Mark("sky", "region", "rectangle", [(5, 90), (30, 120)])]
    [row] = (row for row in comparison_table(first, second, marks) if row.label == "sky: mean")
    assert row.first != row.second and abs(float(row.apart[:-2])) < 3

    # Two results of the same shots share their noise, so no score of independence is given.
    smoother = replace(first, result=nm.resmooth(first.result, nm.Settings(smoothing=8)))
    assert error_model(smoother.result) is error_model(first.result)
    assert difference(first, smoother).any()
    assert not any(row.apart for row in comparison_table(first, smoother, marks))
    with pytest.raises(nm.MosaicError, match="cannot be subtracted"):
        difference(first, Run.of("", *flat))
