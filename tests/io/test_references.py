import numpy as np
import pytest
import tifffile

from napari_mosaic import Acquisition, MosaicError, read
from napari_mosaic.io.references import with_references


def test_the_dark_level_leaves_a_flat_field_in_counts_only(frames):
    dark = np.full((10, 12), 100, np.uint16)
    flat = dark + 500
    flat[0, 0] = 98
    equipped = with_references(Acquisition(frames), dark, flat)
    assert equipped.flat[0, :2].tolist() == [-2, 500]
    assert (with_references(equipped, flat=np.ones((10, 12))).flat == 1).all()


def test_a_reference_of_the_wrong_size_is_refused_if_named_and_noted_if_found(folder, frames):
    with pytest.raises(MosaicError, match="dark frame is 9×12 pixels, but the field is 10×12"):
        with_references(Acquisition(frames), frames[0, 1:])
    tifffile.imwrite(folder / "dark.tif", frames[0, 1:])
    assert read(folder).dark is None and "Skipped the dark frame" in read(folder).notes[0]


def test_a_reference_gives_thumbnails_the_size_of_the_sensor(frames):
    thumbnails = Acquisition(frames, [[k, k] for k in range(5)])
    assert with_references(thumbnails, np.zeros((30, 40))).shape == (30, 40)
