import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import napari_mosaic as nm
from napari_mosaic.model.beam import hermite_functions, hermite_slopes
from napari_mosaic.model.limits import MAX_FRAME_SIDE, MAX_SHOTS

SHOTS = np.zeros((4, 8, 10), np.uint16)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"radius": -3}, "radius must be positive"),
        ({"radius": [1, 2, 3]}, "radius has shape"),
        ({"centers": np.zeros((3, 2))}, "4 shots"),
        ({"centers": np.full((4, 2), np.nan)}, "missing"),
        ({"sigma": 0}, "sigma must be positive"),
        ({"sigma_c": -1}, "sigma_c"),
        ({"shape": (20, 20)}, "origins"),
        ({"origins": np.full((4, 2), 0.5)}, "whole pixels"),
        ({"origins": np.full((4, 2), 50), "shape": (20, 20)}, "outside the field"),
        ({"dark": np.zeros((3, 3))}, "dark has shape"),
    ],
)
def test_bad_fields_are_refused_with_the_file_and_the_cause(fields, cause):
    with pytest.raises(nm.MosaicError, match=f"run.tif: .*{cause}"):
        nm.Acquisition(SHOTS, source="run.tif", **fields)


@pytest.mark.parametrize("shape", [(MAX_SHOTS + 1, 2, 2), (2, MAX_FRAME_SIDE + 1, 2), (0, 4, 4)])
def test_stacks_past_the_limits_are_refused(shape):
    with pytest.raises(nm.MosaicError, match=r"limit|empty"):
        nm.Acquisition(np.broadcast_to(np.uint8(0), shape))


def test_frames_keep_their_values_in_native_order():
    stored = np.arange(320, dtype=">i2").reshape(SHOTS.shape)
    frame = nm.Acquisition(stored).frame(2)
    assert frame.dtype.isnative
    assert np.array_equal(frame, stored[2])


def test_the_field_defaults_to_what_the_thumbnails_cover():
    origins = [(0, 0), (5, -2), (1, 7), (2, 2)]
    assert nm.Acquisition(SHOTS, origins).shape == (13, 17)


@pytest.mark.parametrize("tiling", [nm.square_tiling, nm.hexagonal_tiling])
def test_tilings_are_symmetric_about_the_centre(tiling):
    assert np.allclose(tiling((200, 280), 9).mean(0), (99.5, 139.5))


def test_hexagonal_neighbours_are_all_one_step_apart():
    centers = nm.hexagonal_tiling((256, 256), 9)
    distances = pdist(centers)
    assert len(centers) == 77
    assert np.allclose(distances[distances < 40], 256 / 9)


def test_hermite_functions_are_orthogonal_and_their_slopes_match_differences():
    x = np.linspace(-12, 12, 4801)
    values = hermite_functions(x, 8)
    assert np.allclose(values.T @ values * (x[1] - x[0]), np.sqrt(np.pi) * np.eye(9))
    assert np.allclose(hermite_slopes(x, values), np.gradient(values, x, axis=0), atol=1e-3)


def test_the_library_loads_neither_napari_nor_qt():
    code = "import sys, napari_mosaic as nm; nm.restore, nm.read, nm.write; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "napari_mosaic.pipeline" in loaded
    assert not {"napari", "qtpy", "magicgui"} & set(loaded)
