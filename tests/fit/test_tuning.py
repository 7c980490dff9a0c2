from dataclasses import replace

import numpy as np
import pytest

from napari_mosaic.model.bench import Camera
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.settings import Settings
from napari_mosaic.pipeline import resmooth, restore
from napari_mosaic.simulation.scenes import sample_scene
from napari_mosaic.simulation.simulator import simulate
from napari_mosaic.tuning import best_beta, wavelet_sigma


def shoot(**options):
    return simulate(sample_scene("camera", (56, 64)), radius=7, seed=0, **options)


@pytest.mark.parametrize(
    "settings", [None, Settings("paper-2014"), Settings(smoothing=0.03), Settings(smoothing=20)]
)
def test_best_beta_matches_a_scan_from_any_start(settings):
    run = shoot()
    result = best_beta(run, settings)
    scan = [resmooth(result, Settings(beta=beta)).image for beta in np.geomspace(1, 50, 20)]
    assert run.truth.psnr(result.image) > max(map(run.truth.psnr, scan)) - 0.05
    assert result.method == ((settings and settings.method) or "tv")


def test_best_beta_needs_a_true_scene():
    run = shoot()
    real = replace(run, truth=None)
    with pytest.raises(MosaicError, match="true scene"):
        best_beta(real)
    with pytest.raises(MosaicError, match="shaped"):
        best_beta(real, scene=np.ones((3, 3)))
    tuned = best_beta(real, scene=run.truth.scene)
    assert tuned.calibration.findings == restore(real, "tv").calibration.findings
    assert run.truth.psnr(tuned.image) >= run.truth.psnr(restore(run, "tv").image) - 0.01


@pytest.mark.parametrize("camera", [Camera(), Camera.digital(12), Camera(missing=0.002)])
def test_wavelet_sigma_finds_the_read_noise(camera):
    assert wavelet_sigma(shoot(camera=camera)) == pytest.approx(0.1 * camera.gain, rel=0.05)


def test_wavelet_sigma_refuses_blank_shots():
    with pytest.raises(MosaicError, match="blank"):
        wavelet_sigma(simulate(np.zeros((20, 20)), sigma=0))
