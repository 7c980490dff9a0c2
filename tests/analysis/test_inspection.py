from dataclasses import replace

import numpy as np
import pytest

import napari_mosaic as nm
from napari_mosaic.analysis.composites import maximum_of_domes, maximum_of_shots
from napari_mosaic.analysis.shots import compare_shot, residual_on_field, verdict, worst_first
from napari_mosaic.analysis.wander import drift_magnification, wander
from napari_mosaic.model.bench import Camera, Laser, ReturnPath
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.psf import gaussian_psf

SIGMA = 0.01
ROWS, COLS = np.mgrid[:60, :72]
SCENE = 0.6 + 0.3 * np.sin(ROWS / 5) * np.cos(COLS / 6)


def shoot(**options):
    return nm.simulate(SCENE, nm.square_tiling(SCENE.shape, 4), 8, SIGMA, 1.0, seed=3, **options)


def true_result(acquisition, **calibration):
    """The restoration that knows the truth, so that nothing here depends on the solver."""
    truth, count = acquisition.truth, len(acquisition)
    shifts = np.zeros((count, 2)) if truth.shifts is None else truth.shifts
    columns = {
        "row": truth.domes.centers[:, 0],
        "col": truth.domes.centers[:, 1],
        "radius": truth.domes.radii,
        "gain": truth.domes.gains,
        "shift_row": shifts[:, 0],
        "shift_col": shifts[:, 1],
        "chi2": np.ones(count),
        "flag": np.full(count, "", "U12"),
        "used": np.ones(count, bool),
    }
    nominal = {"centers": acquisition.centers, "radii": np.full(count, 8.0), "sigma_c": 1.0}
    fused = Fused(np.ones(SCENE.shape), SCENE, SIGMA, acquisition.psf, response=acquisition.flat)
    known = nm.Calibration(**nominal, **calibration)
    return nm.Restoration(truth.scene, SCENE > 0, columns, 1, fused, known, nm.Settings())


@pytest.mark.parametrize(
    "effects",
    [
        {},
        {"thumbnail": 30},
        {"laser": Laser(jitter=0.2)},
        {"path": ReturnPath(shift=1.5)},
        {"path": ReturnPath(psf=gaussian_psf(1.5)), "thumbnail": 30},
        {"camera": Camera(offset=0.4)},
    ],
)
def test_the_true_model_leaves_only_noise(effects):
    acquisition = shoot(**effects)
    result = true_result(acquisition, offset=effects.get("camera", Camera()).offset)
    for k in (0, 5, 15):
        for close_up in (False, True):
            residual = compare_shot(acquisition, result, k, close_up).residual
            assert abs(residual.mean()) < 0.15 and 0.9 < residual.std() < 1.1


def test_dark_pattern_and_flat_enter_the_model():
    plain = shoot()
    dark, pattern, flat = ROWS / 50, np.cos(COLS) / 5, 1 + 0.2 * np.cos(COLS * np.pi / 36)
    light = np.array([plain.truth.domes.light(k, (0, 0), SCENE.shape) for k in range(16)])
    shots = plain.shots + dark + pattern + (flat - 1) * light * SCENE
    acquisition = replace(plain, shots=shots, dark=dark, flat=flat)
    shot = compare_shot(acquisition, true_result(acquisition, pattern=pattern), 6)
    assert 0.9 < np.sqrt(np.mean(shot.residual**2)) < 1.1


def test_pixels_that_measure_nothing_are_not_blamed():
    plain = shoot()
    shots = np.minimum(plain.shots, 0.5)
    shots[:, 20, 25], shots[5, 22, 30] = 0.49, np.nan
    acquisition = replace(plain, shots=shots)
    result = true_result(acquisition, saturation=0.5, bad_pixels=np.array([[20, 25], [59, 71]]))
    shot = compare_shot(acquisition, result, 5, close_up=True)
    assert (~shot.valid).sum() > 10 and np.abs(shot.residual).max() < 5
    for axis in (0, 1):
        _, data, model = shot.profile(axis)
        np.testing.assert_allclose(data, model, atol=4 * SIGMA)


def test_profiles_peak_at_the_spot_in_field_coordinates():
    acquisition = nm.simulate(np.ones((60, 72)), [[20, 50]], 4, SIGMA, 0, 0, seed=0, thumbnail=30)
    shot = compare_shot(acquisition, true_result(acquisition), 0, close_up=True)
    for axis, expected in enumerate((20, 50)):
        positions, _, model = shot.profile(axis)
        assert positions[model.argmax()] == expected


def test_a_stray_reflection_shows_in_its_own_residual_only():
    acquisition = shoot(path=ReturnPath(stray_shot=5), thumbnail=40)
    result = true_result(acquisition)
    peaks = [residual_on_field(acquisition, result, k).max() for k in range(16)]
    assert np.flatnonzero(np.array(peaks) > 6).tolist() == [5]


def test_worst_first_puts_flags_before_chi2_and_says_why():
    result = true_result(shoot())
    result.columns["chi2"][[3, 7, 9, 11]] = 5, 0.5, 2, 3
    result.columns["flag"][[7, 9]] = "misfire", "outlier"
    result.columns["used"][7] = False
    assert worst_first(result)[:4].tolist() == [9, 7, 3, 11]
    assert verdict(result, 7).startswith("Left out (misfire). The pulse")
    assert verdict(result, 9).startswith("Used at your request (outlier)")


def test_composites_equal_the_plain_maximum():
    full, thumbnails = shoot(), shoot(thumbnail=30)
    np.testing.assert_allclose(maximum_of_shots(full), full.shots.max(0), rtol=1e-6)
    pasted = np.full((16, 160, 172), -np.inf)
    for k, (top, left) in enumerate(thumbnails.origins + 50):
        pasted[k, top : top + 30, left : left + 30] = thumbnails.frame(k)
    np.testing.assert_allclose(maximum_of_shots(thumbnails), pasted.max(0)[50:110, 50:122])

    domes, used = full.truth.domes, np.arange(16) != 5
    lights = [domes.light(k, (0, 0), SCENE.shape) for k in np.flatnonzero(used)]
    expected = np.max(lights, 0)
    np.testing.assert_allclose(maximum_of_domes(domes, SCENE.shape, used), expected, atol=1e-5)


def test_drift_is_fitted_minus_nominal_and_is_magnified_to_about_a_radius():
    acquisition = shoot()
    result = true_result(acquisition)
    drift = acquisition.truth.domes.centers - acquisition.centers
    np.testing.assert_allclose(wander(result).drift, drift)
    assert 8 / 2.5 <= drift_magnification(result) * np.percentile(np.hypot(*drift.T), 90) <= 8.1
