"""Bare frames and wrong tables end in the right domes."""

import numpy as np
import pytest

import napari_mosaic as nm

SQUARE = nm.square_tiling((160, 160), 8)


def rotated():
    cos, sin = np.cos(0.4), np.sin(0.4)
    centers = (nm.square_tiling((240, 240), 12) - 120) @ [[cos, sin], [-sin, cos]] + 80
    return centers[(np.abs(centers - 80) < 85).all(1)]


def serpentine(values):
    rows = values.reshape(8, 8, 2).copy()
    rows[1::2] = rows[1::2, ::-1]
    return rows.reshape(-1, 2)


def centre_error(result, centers):
    return np.sqrt(np.mean((result.fitted.centers - centers) ** 2))


@pytest.mark.parametrize(
    "plan",
    [
        SQUARE,
        nm.hexagonal_tiling((160, 160), 8),
        rotated(),
        np.random.default_rng(0).uniform(0, 160, (110, 2)),
    ],
    ids=["square", "hexagonal", "rotated", "random"],
)
def test_any_scan_is_found_in_any_order(make_bench, plan):
    bench = make_bench(centers=np.random.default_rng(1).permutation(plan))
    result = nm.restore(nm.Acquisition(bench.shots), "tv")
    assert centre_error(result, bench.centers) < 0.25
    assert result.domes.radius.mean() == pytest.approx(bench.radius, rel=0.01)


def test_a_nearly_black_part_of_the_scene_costs_nothing(make_bench):
    scene = make_bench().scene
    scene[20:90, 50:120] *= 0.01
    bench = make_bench(scene=scene)
    result = nm.restore(nm.Acquisition(bench.shots), "tv")
    assert bench.psnr(result.image) > bench.oracle() - 0.3
    # Two shots that show next to nothing can be given each other's sites.
    assert (~result.domes.used).sum() <= 1


WRONG_TABLES = {
    "swapped axes": ({"centers": SQUARE[:, ::-1]}, "other axes"),
    "volts": ({"centers": (SQUARE - 80) * [0.01, -0.02]}, "other units"),
    "commands": ({"centers": None, "commands": 3 - 0.01 * SQUARE}, "other units"),
    "counted from 1": ({"centers": SQUARE + 1}, "off by 1."),
    "serpentine": ({"centers": serpentine(SQUARE)}, "do not match"),
    "frame dropped early": ({"centers": np.insert(SQUARE, 9, SQUARE[9], 0)[:-1]}, "do not match"),
    "frame dropped late": ({"centers": np.insert(SQUARE, 60, SQUARE[60], 0)[:-1]}, "not where"),
    "1/e² radius": ({"radius": 2 * 11.4}, "1/e² radius"),
    "FWHM": ({"radius": 2.355 * 11.4}, "half maximum"),
    "1/e² diameter": ({"radius": 4 * 11.4}, "1/e² diameter"),
    "too narrow": ({"radius": 11.4 / 4}, "times the measured"),
}


@pytest.mark.parametrize("name", WRONG_TABLES)
def test_a_wrong_table_is_corrected_and_the_findings_say_so(make_bench, name):
    bench, (wrong, words) = make_bench(), WRONG_TABLES[name]
    result = nm.restore(nm.Acquisition(bench.shots, **bench.table | wrong), "tv")
    assert centre_error(result, bench.centers) < 0.25
    assert bench.psnr(result.image) > bench.oracle() - 0.3
    assert words in " ".join(result.calibration.findings)


@pytest.mark.parametrize(
    "origins",
    [serpentine, lambda o: o[:, ::-1], lambda o: None],
    ids=["serpentine", "swapped axes", "missing"],
)
def test_thumbnails_in_unknown_places_are_refused(make_bench, origins):
    bench = make_bench()
    corners = np.rint(SQUARE - 32).astype(int)
    padded = np.pad(bench.light * bench.scene, ((0, 0), (32, 32), (32, 32)))
    crops = [
        shot[r : r + 64, c : c + 64] for shot, (r, c) in zip(padded, corners + 32, strict=True)
    ]
    shape = None if origins(corners) is None else bench.scene.shape
    with pytest.raises(nm.MosaicError, match="top and left"):
        nm.restore(nm.Acquisition(crops + bench.noise[:, :64, :64], origins(corners), shape), "tv")
