"""An image that is much worse than it could be comes with a doubt, and a sound one with none."""

import numpy as np
import pytest
from scipy import ndimage

import napari_mosaic as nm


def smooth(bench, width, shape=(64, 160, 160)):
    noise = ndimage.gaussian_filter(bench.rng.standard_normal(shape), (0, width, width))
    return noise / noise.std()


def warped(bench):
    grid = np.indices(bench.scene.shape)
    moves = smooth(bench, 8, (128, 160, 160)).reshape(64, 2, 160, 160)
    return bench.light * [
        ndimage.map_coordinates(bench.scene, grid + m, order=1, mode="nearest") for m in moves
    ]


def clean(bench):
    return bench.light * bench.scene


def cut_to_another_scene(bench):
    return bench.light * np.where(np.arange(64)[:, None, None] < 36, bench.scene, bench.scene.T)


def interference(bench):
    phases = bench.rng.uniform(0, 7, (64, 1, 1))
    return clean(bench) + 0.12 * np.sin(
        np.tensordot([0.9, 1.3], np.indices((160, 160)), 1) + phases
    )


# No part of the fit undoes any of these. Each gives the frames' light, and words of its doubt.
SPOILED = {
    "scintillation": (lambda b: clean(b) * np.exp(0.5 * smooth(b, 1.5) - 0.125), "speckle"),
    "warp": (warped, "edges"),
    "afterglow": (lambda b: clean(b) + 0.3 * np.roll(b.light * b.scene[::-1], 1, 0), "disagree"),
    "mottled background": (lambda b: clean(b) + 0.04 * smooth(b, 2.5), "background"),
    "interference": (interference, "wave"),
    "a cut": (cut_to_another_scene, "disagree"),
}


@pytest.mark.parametrize("name", SPOILED)
def test_what_cannot_be_undone_is_doubted_with_its_cause(make_bench, name):
    bench, (spoil, words) = make_bench(), SPOILED[name]
    result = nm.restore(nm.Acquisition(spoil(bench) + bench.noise), "tv")
    assert bench.psnr(result.image) < bench.oracle() - 2
    assert words in " ".join(result.doubts)


def test_a_tone_curve_is_doubted(make_bench):
    shots = np.sqrt(np.maximum(make_bench().shots + 0.3, 0))
    assert "gamma" in " ".join(nm.restore(nm.Acquisition(shots), "tv").doubts)


def test_a_held_beam_that_is_wrong_is_named(make_bench):
    held = nm.Calibration(beam=nm.shaped_beam(flatness=1.2))
    doubts = nm.restore(nm.Acquisition(make_bench().shots), "tv", calibration=held).doubts
    assert "same shape in every spot" in " ".join(doubts)


@pytest.mark.parametrize("sigma", [0.01, 0.03, 0.1, 0.4])
@pytest.mark.parametrize("scene", ["astronaut", "brick", "coins"])
def test_clean_runs_raise_no_doubt(make_bench, sigma, scene):
    bench = make_bench(sigma, scene=nm.sample_scene(scene, (160, 160)), seed=len(scene))
    assert nm.restore(nm.Acquisition(bench.shots), "tv").doubts == ()


def test_doubts_are_saved(make_bench, tmp_path):
    bench = make_bench()
    acquisition = nm.Acquisition(interference(bench) + bench.noise)
    result = nm.restore(acquisition, "tv")
    nm.write(tmp_path / "a.mosaic", acquisition, result)
    assert nm.read_mosaic(tmp_path / "a.mosaic").result.doubts == result.doubts != ()
