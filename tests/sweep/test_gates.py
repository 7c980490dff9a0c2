import numpy as np
import pytest

import napari_mosaic as nm
from napari_mosaic.image.ranging.matching import best_match, shares_at
from napari_mosaic.model.gate_units import as_nanoseconds
from napari_mosaic.model.gates import Gates, passed

SHOTS = np.zeros((27, 8, 8))
DELAYS = np.repeat([6600.0, 6650, 6700], 9)


def test_a_gate_passes_the_part_of_the_pulse_that_falls_in_it(make_range):
    truth, ranges = make_range(), np.linspace(990, 1030, 41)
    shares = passed(ranges, truth.opening, truth.gate, truth.pulse)
    np.testing.assert_allclose(shares, truth.shares(ranges), atol=2e-4)


def test_profiles_slopes_are_their_finite_differences():
    profiles = nm.Profiles.of_pulse(Gates.of(DELAYS, 90.0), 60)
    ranges = np.random.default_rng(0).uniform(990, 1015, 50)
    steps = (profiles.at(ranges + 0.2) - profiles.at(ranges - 0.2)) / 0.4
    np.testing.assert_allclose(shares_at(profiles, ranges, slope=True), steps, atol=1e-3)
    np.testing.assert_allclose(shares_at(profiles, ranges), profiles.at(ranges), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_best_match_is_that_of_brute_force_at_any_brightness(seed):
    rng, profiles = np.random.default_rng(seed), nm.Profiles.of_pulse(Gates.of(DELAYS, 90.0), 60)
    values = profiles.at(rng.uniform(998, 1010, 40)) + 0.02 * rng.standard_normal((3, 40))
    misses = [np.linalg.lstsq(mix[:, None], values)[1] for mix in profiles.shares.T]
    found = best_match(values * rng.uniform(0.01, 100, 40), profiles, 1e-4)
    np.testing.assert_allclose(found, profiles.ranges[np.argmin(misses, 0)], atol=0.4)


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_shots_in_any_order_find_their_gates_though_the_logged_delay_jitters(jitter):
    rng = np.random.default_rng(0)
    order = rng.permutation(27)
    delays = DELAYS[order] + jitter * rng.standard_normal(27)
    gates = nm.Acquisition(SHOTS, delays=delays, gate=90).gates
    assert gates.of_shot.tolist() == (order // 9).tolist()
    np.testing.assert_allclose(gates.delays, [6600, 6650, 6700], atol=0.2)


def test_one_delay_is_a_plain_mosaic(make_bench):
    shots = make_bench().shots
    plain, gated = (
        nm.restore(nm.Acquisition(shots, **given), "tv")
        for given in ({}, {"delays": np.full(64, 6600), "gate": 30})
    )
    assert gated.range is None and gated.range_uncertainty is None
    np.testing.assert_array_equal(gated.image, plain.image)


def test_an_array_may_have_an_axis_of_gates():
    centers = nm.square_tiling((8, 8), 3)
    sweep = nm.Acquisition(SHOTS.reshape(3, 9, 8, 8), centers=centers, delays=[6600, 6650, 6700])
    np.testing.assert_array_equal(sweep.delays, DELAYS)
    np.testing.assert_array_equal(sweep.centers[18:], centers)


@pytest.mark.parametrize(
    ("delays", "words"),
    [
        (np.where(np.arange(27) == 4, np.nan, DELAYS), "delay of shot 4 is missing"),
        (np.where(np.arange(27) == 4, 660, DELAYS), "660 ns has only 1 of the shots"),
        (np.repeat([6600, 6650, 6650], 9), "6650 ns has 18 shots.*repeated"),
        (6000 + 40.0 * np.arange(27), "27 different delays"),
        (DELAYS * 1e-9, "differ by only .* check their unit"),
        (DELAYS * 1e9, "past the limit"),
        (-DELAYS, "before the pulse leaves"),
        (DELAYS[:5], "delays"),
    ],
)
def test_delays_that_make_no_sweep_are_refused(delays, words):
    with pytest.raises(nm.MosaicError, match=f"run.tif.*{words}"):
        nm.Acquisition(SHOTS, delays=delays, gate=90, source="run.tif")


@pytest.mark.parametrize(
    ("given", "method", "words"),
    [
        ({"delays": DELAYS}, "tv", "gate's length is not known"),
        ({"gate_numbers": np.arange(27) // 9, "gate": 90}, "tv", "first delay"),
        ({"delays": DELAYS, "gate": 90}, "paper-2014", "know no range gates"),
    ],
)
def test_what_a_sweep_lacks_is_asked_for(given, method, words):
    with pytest.raises(nm.MosaicError, match=words):
        nm.restore(nm.Acquisition(SHOTS, **given), method)


def test_times_may_be_typed_in_any_unit():
    typed = [as_nanoseconds(text, "") for text in ("6671.28", "6.67128 µs", "6.67128us", "1000 m")]
    np.testing.assert_allclose(typed, 2000 / 0.299792458, rtol=1e-6)
    with pytest.raises(nm.MosaicError, match="Step must be a number"):
        as_nanoseconds("3 feet", "Step")
