import itertools
from dataclasses import replace

import numpy as np
import pytest

from napari_mosaic.analysis.fewest_shots import fewest_shots
from napari_mosaic.analysis.tiling_plan import TilingPlan, predicted_noise
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.tiling import hexagonal_tiling, square_tiling


def lights(plan):
    """Every dome over the whole field, with no use of separability."""
    offsets = np.indices(plan.shape)[None] - plan.centers[:, :, None, None]
    return np.exp(-(offsets**2).sum(1) / (2 * plan.radius**2))


def summed_coverage(plan):
    return np.sqrt((lights(plan) ** 2).sum(0))


def inside(plan, image):
    border = max(int(plan.margin), 0)
    return image[border : plan.shape[0] - border, border : plan.shape[1] - border]


def random_plan(seed, largest):
    rng = np.random.default_rng(seed)
    return TilingPlan(
        tuple(rng.integers(7, largest, 2)),
        ("square", "hexagonal")[seed % 2],
        *rng.integers(1, 9, 2),
        radius=rng.uniform(0.7, largest / 6),
        margin=rng.integers(-4, 3),
    )


@pytest.mark.parametrize("seed", range(30))
def test_map_and_darkest_point_match_a_sum_over_domes(seed):
    plan = random_plan(seed, 50)
    expected = summed_coverage(plan)
    assert plan.shots == len(plan.centers)
    np.testing.assert_allclose(plan.coverage(), expected, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(plan.coverage(3), expected[::3, ::3], rtol=1e-5, atol=1e-7)
    point, coverage = plan.darkest
    assert coverage == pytest.approx(inside(plan, expected).min(), rel=1e-6)
    assert coverage == pytest.approx(expected[point], rel=1e-6)
    assert plan.median_coverage == pytest.approx(np.median(inside(plan, expected)), abs=1e-7)


def test_plans_extend_the_papers_tilings():
    shape = (200, 280)
    square, hexagonal = (TilingPlan(shape, name, 9, 9, 16.2) for name in ("square", "hexagonal"))
    np.testing.assert_allclose(square.centers, square_tiling(shape, 9))
    np.testing.assert_allclose(hexagonal.centers[:, 1], hexagonal_tiling(shape, 9)[:, 1])
    np.testing.assert_allclose(np.unique(hexagonal.centers[:, 0]), np.unique(square.centers[:, 0]))


def test_predicted_noise_is_that_of_fused_shots():
    plan = TilingPlan((12, 16), "hexagonal", 3, 3, 2.5)
    light = lights(plan)
    noise = 0.1 * np.random.default_rng(0).standard_normal((3000, *light.shape))
    scatter = ((noise * light).sum(1) / (light**2).sum(0)).std(0)
    assert predicted_noise(0.1, plan.darkest[1]) == pytest.approx(scatter.max(), rel=0.05)
    assert predicted_noise(0.1, 0) == np.inf


def test_frame_rate():
    assert TilingPlan((64, 64), "hexagonal", 3, 4, 5).frame_rate(2200) == 200


@pytest.mark.parametrize("seed", range(16))
def test_fewest_shots_matches_brute_force(seed):
    plan = random_plan(seed, 13)
    wanted = np.random.default_rng(seed).uniform(0.2, 1.1)
    spans = [range(1, int(side - 2 * plan.margin) + 1) for side in plan.shape]
    plans = [replace(plan, rows=rows, columns=cols) for rows, cols in itertools.product(*spans)]
    plans.sort(key=lambda other: len(other.centers))
    cheapest = next(p for p in plans if inside(p, summed_coverage(p)).min() >= wanted)
    found = fewest_shots(plan, wanted)
    assert found.shots == len(cheapest.centers)
    assert inside(found, summed_coverage(found)).min() >= wanted


def test_an_oblong_field_gets_an_oblong_plan():
    found = fewest_shots(TilingPlan((100, 1000), "square", 1, 1, 8), 0.5)
    assert 8 < found.columns / found.rows < 12


def test_a_coverage_out_of_reach_is_refused():
    with pytest.raises(MosaicError, match="at most"):
        fewest_shots(TilingPlan((40, 40), "square", 1, 1, 0.5), 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"radius": -1}, "radius"),
        ({"radius": np.nan}, "radius"),
        ({"margin": 20}, "leaves nothing"),
        ({"rows": 0}, "whole number"),
        ({"tiling": "spiral"}, "Unknown tiling"),
    ],
)
def test_impossible_plans_are_refused(change, cause):
    with pytest.raises(MosaicError, match=cause):
        replace(TilingPlan((40, 60), "square", 3, 3, 5), **change)
