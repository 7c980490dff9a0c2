import numpy as np
import pytest

import napari_mosaic as nm
from napari_mosaic.model.bench import Camera


@pytest.fixture(scope="session")
def shoot():
    """Make a small 12-bit mosaic of 16 shots. Its number sets the seed and moves a bright block."""

    def make(number=0, **options):
        scene = np.full((64, 64), 0.4)
        scene[20:40, 4 * number : 4 * number + 20] = 0.9
        options = {"sigma": 0.03, "camera": Camera.digital(12), **options}
        return nm.simulate(scene, nm.square_tiling((64, 64), 4), 8, seed=number, **options)

    return make


@pytest.fixture(scope="session")
def shows():
    """Whether an image is that of an acquisition: a neighbouring number's is 18% of white away."""

    def check(image, acquisition):
        scene = acquisition.truth.scene
        return np.sqrt(np.mean((image - scene) ** 2)) < 0.04 * scene.max()

    return check
