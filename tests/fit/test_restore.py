from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import napari_mosaic as nm


def tv(shots, **known):
    return nm.restore(nm.Acquisition(shots, **known), "tv")


def centers(result):
    return result.domes[["row", "col"]].to_numpy()


@pytest.mark.parametrize("sigma", [0.02, 0.1, 0.4])
@pytest.mark.parametrize("given", [True, False])
def test_clean_shots_restore_as_if_the_light_were_known(make_bench, sigma, given):
    bench = make_bench(sigma)
    result = tv(bench.shots, **(bench.table if given else {}))
    assert bench.psnr(result.image) > bench.oracle() - 0.3
    assert result.sigma == pytest.approx(sigma, rel=0.02)
    assert result.lit.all()
    assert result.domes.chi2.between(0.9, 1.1).all()
    found = result.calibration
    switched_on = [
        found.pattern.size,
        len(found.bad_pixels),
        found.noise.photon,
        found.noise.speckle,
    ]
    switched_on += [found.beam.order, found.sigma_gain, found.sigma_shift, *result.domes.flag]
    assert not any(switched_on)


def test_error_bars_cover_the_true_centres_and_the_wander_is_measured(make_bench):
    covered, wander = [], []
    for seed in range(4):
        bench = make_bench(0.1, seed=seed)
        result = tv(bench.shots, **bench.table)
        errors = result.domes[["row_error", "col_error"]].to_numpy()
        covered.append(np.abs(centers(result) - bench.centers) < 1.96 * errors)
        wander.append(result.calibration.sigma_c)
    assert 0.9 < np.mean(covered) < 0.98
    assert np.mean(wander) == pytest.approx(0.7, rel=0.12)


@pytest.mark.parametrize(
    ("unit", "offset", "dtype"), [(1e-9, 0, "f4"), (1e6, 3e9, "f8"), (2e4, 9e3, ">u2")]
)
def test_the_unit_offset_and_type_of_the_counts_do_not_matter(make_bench, unit, offset, dtype):
    bench = make_bench()
    plain = tv(bench.shots, **bench.table)
    scaled = tv((bench.shots * unit + offset).astype(dtype), **bench.table)
    assert np.allclose(scaled.image / unit, plain.image, atol=2e-3)
    assert scaled.smoothing == pytest.approx(plain.smoothing, rel=0.01)


def test_thumbnails_that_overhang_an_oblong_field_restore_like_full_frames(make_bench):
    bench = make_bench(scene=nm.sample_scene("camera", (130, 170)))
    origins = np.rint(bench.nominal - 32).astype(int)
    padded = np.pad(bench.shots + 0.3, ((0, 0), (32, 32), (32, 32)))
    crops = [
        shot[r : r + 64, c : c + 64] for shot, (r, c) in zip(padded, origins + 32, strict=True)
    ]
    result = tv(crops, origins=origins, shape=bench.scene.shape, **bench.table)
    assert bench.psnr(result.image) > bench.oracle() - 0.3


def test_a_lazy_stack_needs_only_single_frames(make_bench):
    bench = make_bench()
    shots = bench.shots

    class Lazy:
        shape, dtype = shots.shape, shots.dtype

        def __getitem__(self, k):
            return shots[int(k)]

    assert np.array_equal(tv(Lazy()).image, tv(shots).image)


def test_what_no_dome_lit_is_marked_and_finite(make_bench):
    plan = nm.square_tiling((160, 160), 8)
    bench = make_bench(centers=plan[plan[:, 1] < 80])
    result = tv(bench.shots, **bench.table)
    assert result.lit[:, :80].all()
    assert not result.lit[:, 110:].any()
    assert np.isfinite(result.image).all()


def test_a_warm_rerun_leaves_a_shot_out_and_keeps_the_findings(make_bench):
    acquisition = nm.Acquisition(make_bench().shots)
    first = nm.restore(acquisition, "tv")
    warm = {"calibration": first.calibration, "start": first.fitted}
    second = nm.restore(acquisition, "tv", exclude=[27], **warm)
    assert second.calibration.findings == first.calibration.findings
    assert second.domes.flag[27] == "excluded"
    assert second.domes.chi2[27] == pytest.approx(1, abs=0.1)
    middle = tuple(np.rint(centers(first)[27]).astype(int))
    assert second.fused.weight[middle] < 0.3 * first.fused.weight[middle]


def test_a_calibration_is_held_and_must_fit_the_acquisition(make_bench):
    bench = make_bench()
    acquisition = nm.Acquisition(bench.shots + 0.2)
    held = nm.Calibration(offset=0.201, noise=nm.NoiseLaw(0.06), sigma_c=0.5)
    found = nm.restore(acquisition, "tv", calibration=held).calibration
    assert (found.offset, found.noise.sigma, found.sigma_c) == pytest.approx((0.201, 0.06, 0.5))
    with pytest.raises(nm.MosaicError, match="another number of shots"):
        nm.restore(acquisition, calibration=replace(found, centers=found.centers[:5]))


def test_beta_alone_selects_tv_and_resmoothing_matches_a_new_run(make_bench):
    bench = make_bench()
    acquisition = nm.Acquisition(bench.shots, **bench.table)
    result = nm.restore(acquisition, beta=30)
    again = nm.resmooth(nm.restore(acquisition, "tv"), nm.Settings(beta=30))
    assert (result.method, result.beta) == ("tv", 30)
    assert np.array_equal(again.image, result.image)


def test_rounds_stream_previews_and_end_in_the_result(make_bench):
    bench = make_bench()
    rounds = list(nm.restore_rounds(nm.Acquisition(bench.shots, **bench.table), nm.Settings("tv")))
    assert [state.result is not None for state in rounds] == [False] * (len(rounds) - 1) + [True]
    assert rounds[-1].progress.energy < 0.7 * rounds[0].progress.energy
    assert bench.psnr(rounds[0].image) < bench.psnr(rounds[-2].image) < bench.psnr(rounds[-1].image)


def test_restorations_in_threads_match_those_in_turn(make_bench):
    stacks = [make_bench(seed=seed).shots for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(tv, stacks))
    for shots, result in zip(stacks, together, strict=True):
        assert np.array_equal(result.image, tv(shots).image)


NO_MOSAIC = {
    "a single frame": (lambda b: b.shots[:1], "single frame"),
    "zeros": (lambda b: 0 * b.noise, "no light"),
    "noise": (lambda b: b.noise, "only noise"),
    "flood": (lambda b: b.scene + b.noise, "flood-lit"),
    "uneven flood": (
        lambda b: b.scene * b.rng.uniform(0.8, 1.2, (64, 1, 1)) + b.noise,
        "flood-lit",
    ),
    "two spots": (lambda b: b.shots + b.shots[::-1], "several spots"),
}


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("name", NO_MOSAIC)
def test_what_is_no_mosaic_is_refused_with_its_cause(make_bench, name, given):
    bench, (make, cause) = make_bench(), NO_MOSAIC[name]
    shots = make(bench)
    table = {"centers": bench.nominal[: len(shots)], "radius": bench.radius} if given else {}
    with pytest.raises(nm.MosaicError, match=f"run.tif: .*{cause}"):
        tv(shots, source="run.tif", **table)


@pytest.mark.parametrize("name", ["scan/fluo", "scan/specimen_crop.tif", "gated/night"])
def test_real_stacks_that_are_no_mosaic_open_but_are_refused(shared, name):
    acquisition = nm.read(shared / "samples" / name)
    with pytest.raises(nm.MosaicError, match="one laser spot"):
        nm.restore(acquisition)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"method": "magic"}, "Unknown method"),
        ({"beta": -1}, "beta"),
        ({"method": "learned", "beta": 1}, "total variation"),
        ({"exclude": [64]}, "no shot 64"),
        ({"exclude": range(64)}, "every shot"),
    ],
)
def test_senseless_choices_are_refused(make_bench, choices, cause):
    with pytest.raises(nm.MosaicError, match=f"(?i){cause}"):
        nm.restore(nm.Acquisition(make_bench().shots), **choices)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"exclude": [1.5]}, "whole number"),
        ({"exclude": 3}, "list of shots"),
        ({"moved": [(3, np.nan, 1)]}, "a number"),
        ({"moved": [(3, 1e9, 1)]}, "outside the field"),
        ({"smoothing": "much"}, "smoothing"),
        ({"smothing": 1}, "Unknown option"),
        ({"calibration": nm.Calibration(radii=22.8)}, "holds the radius"),
        ({"calibration": nm.Calibration(saturation=0.01)}, "no higher than the dark"),
        (
            {"calibration": nm.Calibration(centers=nm.square_tiling((160, 160), 8)[::-1])},
            "another scan",
        ),
    ],
)
def test_edits_and_held_values_that_cannot_be_right_are_refused(make_bench, choices, cause):
    with pytest.raises(nm.MosaicError, match=cause):
        nm.restore(nm.Acquisition(make_bench().shots), **choices)


def test_a_mask_of_shots_excludes_them_and_smoothing_again_keeps_that(make_bench):
    acquisition = nm.Acquisition(make_bench().shots)
    result = nm.restore(acquisition, "tv", exclude=np.isin(np.arange(64), [10, 40]))
    assert list(np.flatnonzero(~result.domes.used)) == [10, 40]
    assert nm.resmooth(result, nm.Settings(smoothing=2)).settings.exclude == (10, 40)


@pytest.mark.parametrize("frames", [0, 1, 12], ids=["computed", "raw", "a mean of raw ones"])
def test_only_a_raw_flat_is_taken_to_hold_the_offset(make_bench, frames):
    bench = make_bench(0.02)
    response = 1.2 - np.linspace(-0.7, 0.6, 160) ** 2 * np.ones((160, 1))
    flat = 1500.3 * response
    if frames:
        flat = np.rint(flat + 700 + bench.rng.standard_normal((frames, 160, 160))).mean(0)
    counts = np.rint(1500 * (bench.light * bench.scene * response + bench.noise) + 700)
    image = tv(counts, flat=flat.astype("f4")).image
    assert bench.psnr(image * bench.scene.mean() / image.mean()) > bench.oracle() - 0.7
