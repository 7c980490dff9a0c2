import json

import numpy as np
import pytest

import napari_mosaic as nm


def frame_with_spot(shape, center, radii, noise, seed=0):
    rows, cols = ((np.arange(n) - c) / w for n, c, w in zip(shape, center, radii, strict=True))
    spot = 100 * np.exp(-(rows[:, None] ** 2 + cols**2) / 2)
    return 20 + spot + noise * np.random.default_rng(seed).standard_normal(shape)


def test_every_photographed_spot_is_found(shared):
    expected = json.loads((shared / "samples/expected.json").read_text())
    spots = {name: fit for name, fit in expected.items() if "sigma_row" in fit}
    assert len(spots) == 16
    for name, fit in spots.items():
        spot = nm.fit_spot(nm.read(shared / "samples" / name).frame(0))
        assert (spot.row, spot.col) == pytest.approx((fit["row"], fit["col"]), abs=1), name
        radii = (spot.radius_row, spot.radius_col)
        assert radii == pytest.approx((fit["sigma_row"], fit["sigma_col"]), rel=0.05), name
        assert spot.background == pytest.approx(fit["background"], abs=4), name


def test_a_small_spot_in_a_large_noisy_frame_fits_as_in_a_crop():
    frame = frame_with_spot((1024, 1280), (700.3, 211.8), (3, 3), noise=5)
    whole, crop = nm.fit_spot(frame), nm.fit_spot(frame[670:730, 180:240])
    assert (whole.row, whole.col) == pytest.approx((700.3, 211.8), abs=0.2)
    assert whole.radius == pytest.approx(3, rel=0.05)
    assert crop.radius == pytest.approx(whole.radius, rel=0.01)


def test_rows_and_columns_are_not_swapped():
    spot = nm.fit_spot(frame_with_spot((120, 200), (40, 150), (6, 14), noise=2))
    found = (spot.row, spot.col, spot.radius_row, spot.radius_col)
    assert found == pytest.approx((40, 150, 6, 14), rel=0.02)


def test_a_spot_half_off_the_edge_is_fitted():
    spot = nm.fit_spot(frame_with_spot((100, 100), (0, 60), (8, 8), noise=1))
    assert (spot.row, spot.col) == pytest.approx((0, 60), abs=1)


def test_a_blank_frame_is_refused():
    with pytest.raises(nm.MosaicError, match="light"):
        nm.fit_spot(np.ones((20, 20)))


def test_noise_holds_no_spot_and_a_stuck_pixel_is_none():
    with pytest.raises(nm.MosaicError, match="No spot"):
        nm.fit_spot(np.random.default_rng(3).normal(100, 5, (200, 150)))
    frame = frame_with_spot((120, 200), (40, 150), (9, 9), noise=3)
    frame[100, 20] = 65535
    assert nm.fit_spot(frame).radius == pytest.approx(9, rel=0.03)
