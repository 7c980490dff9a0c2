"""Angles, metres and Cn²."""

from dataclasses import replace

import numpy as np
import pytest

import napari_mosaic as nm
from napari_mosaic.analysis.units import pixel_sizes
from napari_mosaic.analysis.wander import measured_wander

OPTICS = {"pixel_angle": 40e-6, "distance": 2000.0, "wavelength": 1.064e-6, "divergence": 0.8e-3}


def shoot(seed=0, sigma_c=0.6):
    scene = nm.sample_scene(shape=(96, 96))
    acquisition = nm.simulate(scene, radius=7, sigma=0.03, sigma_c=sigma_c, seed=seed)
    acquisition = replace(acquisition, sigma_c=None)
    return acquisition, nm.restore(acquisition, "tv")


def test_a_table_of_angles_gives_the_pixel_and_a_typed_angle_wins():
    acquisition, result = shoot()
    turn = np.array([[0.8, 0.6], [0.6, -0.8]])
    aimed = replace(
        acquisition, commands=0.05 * acquisition.centers @ turn + 7, command_unit="mrad"
    )

    def sizes(**changes):
        return {one.unit: one.side for one in pixel_sizes(replace(aimed, **changes), result)}

    assert sizes(distance=500) == pytest.approx({"px": 1, "µrad": 50, "m": 0.025}, rel=0.01)
    assert sizes(pixel_angle=1e-5) == pytest.approx({"px": 1, "µrad": 10})
    assert sizes(command_unit="V", distance=500) == {"px": 1}
    assert sizes(commands=np.random.default_rng(0).permutation(aimed.commands)) == {"px": 1}
    with pytest.raises(nm.MosaicError, match=r"must be from .* radians, not 33"):
        sizes(pixel_angle=33)


def test_a_drifting_scene_adds_nothing_to_the_wander():
    scene, path = nm.sample_scene(shape=(128, 128)), nm.ReturnPath(drift=(3, 9))
    acquisition = nm.simulate(scene, radius=10, sigma=0.02, sigma_c=0.6, seed=0, path=path)
    variance, error = measured_wander(nm.restore(acquisition, "tv"))
    assert abs(variance - 0.36) < 3 * error < 0.25


def test_cn2_is_covered_by_its_error_bar_and_never_uses_a_default():
    optics = nm.Optics(1.064e-6, 0.8e-3, 2000, 96 * 40e-6, 96)
    sigma_c = nm.dome_statistics(optics, 2e-14, scanner_jitter=0.3).sigma_c
    scores = []
    for seed in range(12):
        acquisition, result = shoot(seed, sigma_c)
        known = replace(acquisition, **OPTICS, scanner_jitter=0.3 * 40e-6)
        found = nm.measure_turbulence(known, result)
        scores.append((found.cn2 - 2e-14) / found.cn2_error)
    assert abs(np.mean(scores)) < 1 and 0.5 < np.std(scores) < 1.7 and not found.upper_bound

    bound = nm.measure_turbulence(replace(acquisition, **OPTICS), result)
    assert bound.upper_bound and bound.cn2 > found.cn2
    for name in OPTICS:
        with pytest.raises(nm.MosaicError, match="needs your optics"):
            nm.measure_turbulence(replace(known, **{name: None}), result)
