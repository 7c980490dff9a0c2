import numpy as np
import pytest

import napari_mosaic as nm


@pytest.mark.parametrize(("peak", "level"), [(6000, 4095), (3000, np.inf)])
def test_a_twelve_bit_spot_clips_far_below_the_top_of_its_type(peak, level):
    squares = ((np.indices((64, 64)) - 30) ** 2).sum(0)
    spot = np.random.default_rng(0).poisson(peak * np.exp(-squares / 100))
    assert nm.clipping_level(spot.clip(max=4095).astype(np.uint16)) == level


def test_reaching_a_known_full_scale_once_is_clipping():
    frame = np.array([[0, 100], [4095, 7]])
    assert (nm.clipping_level(frame, 4095), nm.clipping_level(frame)) == (4095, np.inf)


def test_a_real_ten_bit_frame_clips_at_1023(shared):
    frame = nm.read(shared / "samples/gated/night/gated1.png").frame(0)
    assert np.count_nonzero(frame >= nm.clipping_level(frame)) == 6141
    assert nm.clipping_level(frame) == 1023
