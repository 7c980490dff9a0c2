"""Marks under the mouse, and two results in one viewer."""

from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_mosaic as nm
from napari_mosaic.plugin.study import Role
from napari_mosaic.plugin.widgets.workbench import comparer


def test_numbers_follow_a_drag_and_any_shape_becomes_a_mark(analyst, restored, notifications):
    acquisition, result = restored
    study = analyst.show(acquisition, result)
    before = analyst.mark("region", (10, 10), (30, 30)).readings[0]
    tab = analyst.tab("Measure")

    def while_held():
        analyst.wait()
        [readout] = tab.readouts
        assert readout.mark.center == pytest.approx((50, 60), abs=1)
        m = nm.measure(result, readout.mark.mask(result.image.shape))
        assert (readout.readings[0].value, readout.readings[0].error) == (m.mean, m.mean_error)
        assert m.mean != before.value

    analyst.point((20, 20), (20, 20.2), (40, 40), (50, 60), while_held=while_held)

    length = analyst.mark("profile", (5, 10), (35, 50)).readings[0]
    assert length.value == pytest.approx(50, abs=1) and tab.curve.figure.isVisible()
    thin = tab.readouts[1].curve.errors.mean()
    analyst.type(tab.width, "9")
    assert tab.readouts[1].curve.errors.mean() < 0.6 * thin
    analyst.press(Qt.Key.Key_Delete)
    assert [mark.name for mark in study.marks] == ["region 1"]

    # Shapes that were drawn on a layer of their own, at another scale.
    disc = np.array([(10, 10), (10, 20), (20, 20), (20, 10)])
    analyst.viewer.add_shapes([disc, disc[:3]], shape_type=["ellipse", "path"], scale=(2, 2))
    analyst.click(tab.adopt)
    assert [mark.name for mark in study.marks] == ["region 1", "region 2", "profile 1"]
    assert study.marks[1] == nm.Mark("region 2", "region", "ellipse", 2 * disc)
    assert not notifications


def test_two_runs_stay_together_whatever_the_view(
    analyst, restored, small, monkeypatch, notifications
):
    monkeypatch.setattr(comparer, "BLINK_MS", 30)
    acquisition, result = restored
    viewer, grid = analyst.viewer, analyst.viewer.canvas.grid
    later = small(seed=1)
    other = analyst.show(
        replace(later, pixel_angle=4e-5, distance=500), nm.restore(later), name="B"
    )
    study = analyst.show(acquisition, result, name="A")
    tab = analyst.tab("Compare")
    analyst.choose(tab.other, "B")
    kept, estimate = analyst.layer(Role.KEPT), analyst.layer(Role.ESTIMATE)

    def cell(layer):
        return grid.position(viewer.layers.index(layer), viewer.layers)

    np.testing.assert_array_equal(kept.extent.world, estimate.extent.world)
    mine = viewer.add_points([(5, 5)])
    analyst.wait()
    assert cell(estimate) == cell(mine) == (0, 0) and cell(kept) == (0, 1)
    viewer.layers.remove(mine)

    # Run B is in metres, which napari cannot mix with A's pixels.
    analyst.choose(analyst.widget.shots, "B: laser shots")
    assert not grid.enabled and str(viewer.layers.units[-1]) == "meter"
    analyst.choose(analyst.widget.shots, "A: laser shots (A)")
    assert cell(kept) == (0, 1) and str(viewer.layers.units[-1]) == "pixel"
    assert study.kept.result is other.result and not viewer.canvas.overlays.scale_bar.visible

    analyst.click(tab.modes["blink"])
    assert not grid.enabled and grid.stride == 1
    for shown in (False, True):
        analyst.qtbot.waitUntil(lambda shown=shown: kept.visible == shown)
    analyst.click(tab.modes["difference"])
    assert not kept.visible and 0.85 < analyst.layer(Role.DIFFERENCE).data.std() < 1.15
    analyst.click(tab.modes["side"])
    grid.enabled = False
    analyst.wait()
    assert not (kept.visible or study.comparing) and analyst.layer(Role.FITS).visible
    assert not notifications
