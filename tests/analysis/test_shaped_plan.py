"""Plans for a region and a measured beam, and their way to the scanner."""

import numpy as np
import pytest

import napari_mosaic as nm
from napari_mosaic.analysis.fewest_shots import fewest_shots
from napari_mosaic.analysis.scan_table import scan_table
from napari_mosaic.analysis.shaped_plan import ShapedPlan
from napari_mosaic.analysis.tiling_plan import TilingPlan
from napari_mosaic.io.exports import write_shot_table

SHAPE = (90, 130)
DISC = nm.Mark("", "region", "ellipse", [(10, 30), (80, 120)])


@pytest.mark.parametrize("tiling", ["square", "hexagonal"])
def test_coverage_is_the_sum_over_the_domes(tiling):
    beam = nm.shaped_beam(1.5, 30, 1.4, 0.1)
    plan = ShapedPlan(SHAPE, tiling, 7, 9, 6.0, 0, (DISC,), beam)
    domes = nm.Domes(plan.centers, np.full(plan.shots, 6.0), np.ones(plan.shots), beam)
    light = np.sqrt(sum(domes.light(k, (0, 0), SHAPE) ** 2 for k in range(plan.shots)))
    np.testing.assert_allclose(plan.coverage(), light, atol=0.02)
    assert plan.darkest[1] == pytest.approx(light[DISC.mask(SHAPE)].min(), abs=0.005)
    assert plan.shots <= TilingPlan(SHAPE, tiling, 7, 9, 6.0).shots


def test_the_search_lights_a_region_with_fewer_shots_than_its_field():
    whole = fewest_shots(TilingPlan(SHAPE, "square", 1, 1, 8.0), 0.5)
    assert fewest_shots(ShapedPlan(SHAPE, "square", 1, 1, 8.0), 0.5).shots == whole.shots
    part = fewest_shots(ShapedPlan(SHAPE, "square", 1, 1, 8.0, 0, (DISC,)), 0.5)
    assert part.coverage()[DISC.mask(SHAPE)].min() >= 0.5 and part.shots < 0.6 * whole.shots
    with pytest.raises(nm.MosaicError, match="holds no pixel"):
        ShapedPlan((8, 8), "square", 1, 1, 8.0, 0, (DISC,))


def test_a_table_is_in_firing_order_and_reads_back_with_its_angle(tmp_path):
    plan = TilingPlan((20, 30), "square", 2, 3, 4.0)
    table = scan_table(plan, "serpentine", "volts", 1000, pixel_angle=1e-4, volts_per_mrad=2)
    np.testing.assert_allclose(table["scanner x (V)"], [-2, 0, 2, 2, 0, -2])
    np.testing.assert_allclose(table["scanner y (V)"], [-1, -1, -1, 1, 1, 1])
    np.testing.assert_allclose(table["time (s)"], np.arange(6) / 1000)
    np.testing.assert_array_equal(scan_table(plan)["col"], plan.centers[:, 1])
    for unit, cause in (("mrad", "pixel's angle"), ("the scanner's own", "needs a run")):
        with pytest.raises(nm.MosaicError, match=cause):
            scan_table(plan, unit=unit)

    write_shot_table(tmp_path / "plan.csv", scan_table(plan, unit="mrad", pixel_angle=1e-4))
    read = nm.with_table(nm.Acquisition(np.zeros((6, 20, 30))), tmp_path / "plan.csv")
    assert (read.command_unit, read.radius, read.times[1]) == ("mrad", 4, 1e-4)
