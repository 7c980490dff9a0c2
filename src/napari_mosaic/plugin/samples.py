"""File > Open Sample: acquisitions simulated from scenes that come with scikit-image."""

from dataclasses import replace

import napari

from napari_mosaic.model import bench
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.tiling import square_tiling
from napari_mosaic.plugin.display import LayerData, open_workbench
from napari_mosaic.plugin.layers import first_layers
from napari_mosaic.plugin.study import Study
from napari_mosaic.simulation.scenes import sample_scene
from napari_mosaic.simulation.simulator import simulate

STRAY_SHOT = 32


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


def standard_sample() -> list[LayerData]:
    return _offer(standard_study())


def bench_sample() -> list[LayerData]:
    return _offer(Study(bench_acquisition(), name="bench sample"))


def dense_sample() -> list[LayerData]:
    return _offer(Study(dense_acquisition(), name="dense sample"))


def _offer(study: Study) -> list[LayerData]:
    open_workbench(napari.current_viewer())
    return first_layers(study)
