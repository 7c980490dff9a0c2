from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.simulation.scenes import (
    SCENES,
    as_grey,
    fit_to,
    read_scene,
    sample_scene,
    unit_scene,
)


@pytest.mark.parametrize("name", SCENES)
def test_sample_scenes_need_no_download(name):
    assert list(Path(skimage.data.__file__).parent.glob(f"{name}.*"))
    scene = sample_scene(name, (40, 56))
    assert scene.shape == (40, 56)
    assert 0 <= scene.min() < scene.max() <= 1


RAMP = np.linspace(0, 1, 12).reshape(3, 4)


@pytest.mark.parametrize(
    "image",
    [
        RAMP[None],
        np.rint(RAMP * 255).astype("u1"),
        np.rint(RAMP * 4095).astype(">u2"),
        np.rint(RAMP * 255).astype(int).tolist(),
        np.dstack([RAMP] * 3),
        np.rint(np.dstack([RAMP, RAMP, RAMP, 0 * RAMP]) * 255).astype("u1"),
    ],
)
def test_every_kind_of_image_gives_the_same_scene(image):
    np.testing.assert_allclose(as_grey(image), RAMP, atol=0.002)


def test_floats_keep_their_unit_unless_a_unit_scene_is_asked_for():
    np.testing.assert_allclose(as_grey(900 * RAMP), 900 * RAMP, rtol=1e-6)
    np.testing.assert_allclose(unit_scene(900 * RAMP - 5), RAMP, atol=1e-6)


def test_fitting_crops_and_does_not_stretch():
    scene = np.zeros((40, 120), "f4")
    scene[:, 40:80] = 1
    np.testing.assert_array_equal(fit_to(scene, (10, 10)), 1)


def test_files_are_read_or_named(tmp_path):
    Image.fromarray(np.rint(RAMP * 255).astype("u1")).convert("P").save(tmp_path / "ramp.png")
    np.testing.assert_allclose(read_scene(tmp_path / "ramp.png"), RAMP, atol=0.002)
    (tmp_path / "cut.png").write_bytes((tmp_path / "ramp.png").read_bytes()[:60])
    for name in ("cut.png", "absent.png"):
        with pytest.raises(MosaicError, match=name):
            read_scene(tmp_path / name)
