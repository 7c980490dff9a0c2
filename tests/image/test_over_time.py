import numpy as np
import pytest
from scipy import ndimage

import napari_mosaic as nm
from napari_mosaic.image import cell_grid, deep
from napari_mosaic.image.moment import Moment
from napari_mosaic.image.over_time import fuse_over_time
from napari_mosaic.image.registration import Drift
from napari_mosaic.model.fused import Fused

SIGMA, SIDE = 0.1, 96
WIDE = ndimage.gaussian_filter(nm.sample_scene("camera", (160, 160)), 0.7)


def view(down=0.0, across=0.0):
    """The scene after it has moved that far."""
    return ndimage.shift(WIDE, (down, across), mode="reflect")[32:-32, 32:-32]


def moments(scenes, sigma=SIGMA, unit=1.0):
    rng, made = np.random.default_rng(0), []
    for scene in scenes:
        noisy = (unit * (scene + sigma * rng.standard_normal(scene.shape))).astype("f4")
        fused = Fused(np.ones_like(noisy), noisy, unit * sigma)
        made.append(Moment(fused, ndimage.gaussian_filter(noisy, 1.2)))
    return made


def fused_at(made, t):
    return fuse_over_time(made[t], made[:t], made[t + 1 :])


def error(fused, scene):
    return fused.back / fused.weight - scene


def test_interpolation_matches_a_fourier_shift():
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.standard_normal((48, 48)), 1.2, mode="wrap").astype("f4")
    exact = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(image), (2.3, -1.6))).real
    moved = cell_grid.image_along(image, np.full((12, 12, 2), (1.6, -2.3), "f4"))
    assert (moved - exact)[8:-8, 8:-8].std() < 0.02 * image.std()


@pytest.mark.parametrize(("speed", "fade", "unit"), [(0, 0, 1e-12), (1.7, 0.06, 1e9)])
def test_nine_mosaics_cut_the_noise_as_the_weights_say(speed, fade, unit):
    scenes = [view(0.4 * speed * t, speed * t) * (1 + fade * t) for t in range(-4, 5)]
    fused = fused_at(moments(scenes, unit=unit), 4)
    left = error(fused, unit * scenes[4])[8:-8, 8:-8] / unit
    assert left.std() < SIGMA / 2.4
    assert np.std(left * np.sqrt(fused.weight[8:-8, 8:-8])) == pytest.approx(SIGMA, rel=0.12)


def test_a_plain_scene_neither_drifts_nor_has_its_noise_reshaped():
    made = moments([np.full((SIDE, SIDE), 0.5)] * 9)
    fused, drift = fused_at(made, 4), Drift()
    scores = error(fused, 0.5) * np.sqrt(fused.weight) / SIGMA
    assert scores.std() == pytest.approx(1, abs=0.05)
    assert not np.any([drift.of(moment) for moment in made])


def test_a_fast_pan_is_followed():
    fused = fused_at(moments([view(), view(14, -25)], 0.03), 0)
    assert np.median(fused.weight[:78, 30:]) > 1.7


def test_a_thing_that_moves_is_followed_and_leaves_no_ghost():
    scenes = [view() for _ in range(9)]
    for t, scene in enumerate(scenes):
        scene[30:58, 10 + 5 * t :][:, :28] = 1.2 - WIDE[30:58, 60:88]
    fused = fused_at(moments(scenes), 4)
    assert np.median(fused.weight[36:52, 36:52]) > 3
    assert np.abs(ndimage.uniform_filter(error(fused, scenes[4]), 5)).max() < 0.08


def test_a_flash_shows_in_its_own_frame_and_no_other():
    scenes, places = [view() for _ in range(5)], np.s_[12:84:14, 12:84:14]
    flashes = np.zeros((SIDE, SIDE))
    flashes[places] = 1
    scenes[2] += 3 * SIGMA * ndimage.maximum_filter(flashes, 3)
    made = moments(scenes)
    seen = [ndimage.uniform_filter(error(fused_at(made, t), view()), 3)[places] for t in (2, 1)]
    assert seen[0].min() > 1.5 * SIGMA and seen[0].mean() > 2.6 * SIGMA
    assert abs(seen[1].mean()) < 0.15 * SIGMA


def test_a_cut_leaves_no_trace():
    made = moments([view()] * 3 + [view().T[::-1]] * 3)
    np.testing.assert_array_equal(fused_at(made, 2).back, fused_at(made[:3], 2).back)


def test_what_a_mosaic_did_not_measure_stays_unmeasured():
    made = moments([view()[:41, :30]] * 3)
    made[1].fused.weight[10:20, 10:20] = made[1].fused.back[10:20, 10:20] = 0
    np.testing.assert_array_equal(fused_at(made, 1).lit, made[1].fused.lit)
    beside = fused_at(made, 0)
    assert np.median(beside.weight[11:19, 11:19]) < 2.1 < np.median(beside.weight)


def test_a_deep_image_undoes_a_warp_and_leaves_out_another_scene():
    rng, scenes = np.random.default_rng(1), []
    for _ in range(10):
        warp = ndimage.gaussian_filter(rng.standard_normal((2, SIDE, SIDE)), (0, 10, 10))
        places = np.indices((SIDE, SIDE)) + 32 + warp / warp.std()
        scenes.append(ndimage.map_coordinates(WIDE, places))
    stack = deep.stack(moments([*scenes, view().T[::-1]], 0.01), 5)
    assert stack.strangers == (10,)
    # Part of each warp passes for the camera's motion.
    assert 0.4 < stack.warp < 1
    images = stack.fused.back / stack.fused.weight, np.mean(scenes, 0), view()
    sharpness, blurred, true = (np.diff(image).std() for image in images)
    assert blurred < 0.85 * true and sharpness == pytest.approx(true, rel=0.07)
    assert error(stack.fused, view()).std() < 0.5 * np.std(scenes[5] - view())


def test_drift_is_followed_through_a_cut():
    path = np.outer(np.arange(6), (0.3, -1.5))
    drift = Drift()
    found = [drift.of(one) for one in moments([*(view(*at) for at in path), view().T[::-1]], 0.05)]
    np.testing.assert_allclose(found[:-1], path, atol=0.15)
    assert np.isnan(found[-1]).all()
