"""File > Open Sample: acquisitions simulated from scikit-image's scenes, and from drawn ones."""

from dataclasses import replace

import napari
import numpy as np

from napari_mosaic.analysis.coverage import brightest_shot
from napari_mosaic.model import bench, psf
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.tiling import square_tiling
from napari_mosaic.plugin.arrangement import apply_units
from napari_mosaic.plugin.display import LayerData, open_workbench
from napari_mosaic.plugin.layers import first_layers
from napari_mosaic.plugin.study import Study
from napari_mosaic.simulation.relief import sample_relief
from napari_mosaic.simulation.scenes import sample_scene
from napari_mosaic.simulation.simulator import simulate

STRAY_SHOT = 32
# In radians: the yard is then 26 m wide.
_GATED_PIXEL_ANGLE = 1e-4


def standard_study() -> Study:
    return Study(simulate(sample_scene(), seed=0), name="standard sample")


def bench_acquisition() -> Acquisition:
    """Bare 12-bit frames with hot pixels, uneven pulses and one stray reflection."""
    return simulate(
        sample_scene(),
        sigma=0.05,
        seed=1,
        laser=bench.Laser(jitter=0.05),
        path=bench.ReturnPath(stray_shot=STRAY_SHOT),
        camera=replace(bench.Camera.digital(12), hot=0.0005),
        bare=True,
    )


def dense_acquisition() -> Acquisition:
    """The instrument's densest scan: 1024 thumbnails."""
    scene = sample_scene("astronaut")
    return simulate(scene, square_tiling(scene.shape, 32), radius=4.6, seed=2, thumbnail=32)


def trial_scene() -> np.ndarray:
    """A photograph with a test board in it: groups of bars, a faint panel and a slanted edge."""
    scene = 0.1 + 0.7 * sample_scene("camera", (256, 320))
    scene[176:248, 8:140], left = 0.2, 16
    for width in (6, 4, 3, 2):
        for bar in range(3):
            scene[182:206, left + 2 * bar * width :][:, :width] = 0.8
        left += 5 * width + 12
    scene[214:242, 16:44] = 0.26
    rows, cols = np.ogrid[214:242, 96:132]
    scene[214:242, 96:132] += 0.6 * np.clip(cols - 88 - rows / 10, 0, 1)
    return psf.blur(scene, psf.gaussian_psf(0.7))


def trial_acquisition(seed: int = 0, sigma: float = 0.03) -> Acquisition:
    """Bare 12-bit frames of that scene, with uneven pulses, speckle and one stray reflection."""
    return simulate(
        trial_scene(),
        sigma=sigma,
        seed=seed,
        laser=bench.Laser(jitter=0.05, speckle=0.1),
        path=bench.ReturnPath(stray_shot=STRAY_SHOT),
        camera=bench.Camera.digital(12),
        bare=True,
    )


def gated_acquisition() -> Acquisition:
    """Twelve sliding gates over a drawn yard 1 km away, as bare 12-bit thumbnails."""
    scene, ranges = sample_relief()
    camera = bench.Camera.digital(12)
    shots = simulate(
        scene, sigma=0.05, seed=3, ranges=ranges, camera=camera, thumbnail=96, bare=True
    )
    return replace(shots, pixel_angle=_GATED_PIXEL_ANGLE)


def standard_sample() -> list[LayerData]:
    return _offer(standard_study())


def bench_sample() -> list[LayerData]:
    return _offer(Study(bench_acquisition(), name="bench sample"))


def trial_sample() -> list[LayerData]:
    return _offer(Study(trial_acquisition(), name="trial sample"))


def dense_sample() -> list[LayerData]:
    return _offer(Study(dense_acquisition(), name="dense sample"))


def gated_sample() -> list[LayerData]:
    return _offer(Study(gated_acquisition(), name="gated sample"))


def _offer(study: Study) -> list[LayerData]:
    if (viewer := napari.current_viewer()) is not None:
        open_workbench(viewer)
        apply_units(viewer, study)
    study.shot = brightest_shot(study.acquisition)
    return first_layers(study)
