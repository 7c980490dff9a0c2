import numpy as np
import pytest
import tifffile

from napari_mosaic.plugin.study import Role


def test_from_dropped_gates_to_the_scene_in_depth(analyst, make_range, tmp_path):
    truth = make_range(3, 90, 60)
    for number, frames in enumerate(np.split(truth.shoot(), 3)):
        tifffile.imwrite(tmp_path / f"gate{number}.tif", frames, photometric="minisblack")
    analyst.drop(*tmp_path.iterdir())
    analyst.wait()
    form = analyst.tab("Setup").inputs.gates
    assert form.question.native.isVisible() and "first delay" in form.question.value
    for name, text in {"first": f"{truth.opening[0]:.2f}", "step": "10 m", "gate": "90"}.items():
        form.boxes[name].value = text
    result = analyst.restore()
    assert truth.error(result) < 0.3

    tab, viewer = analyst.tab("Range"), analyst.viewer
    analyst.click(tab.views[Role.RANGE])
    layer = analyst.layer(Role.RANGE)
    assert layer.visible and layer.colorbar.visible and "(m)" in layer.name
    analyst.point((48, 30))
    delays, counts = tab.data.getData()
    np.testing.assert_allclose(delays, truth.opening, atol=0.01)
    np.testing.assert_allclose(counts, 1000 * truth.images[:, 48, 30], atol=150)
    np.testing.assert_allclose(np.interp(delays, *tab.fit.getData()), counts, atol=150)

    analyst.click(tab.views[Role.GATES])
    viewer.dims.set_point(0, 2)
    assert f"{truth.opening[2]:.5g}"[:4] in tab.caption.value
    np.testing.assert_array_equal(analyst.layer(Role.GATES).data[2, 0], result.gate_image(2))

    analyst.click(tab.views[Role.SURFACE])
    vertices = analyst.layer(Role.SURFACE).vertices.reshape(96, 96, 3)
    assert viewer.dims.ndisplay == 3 and vertices[48, 30, 0] > vertices[10, 80, 0]
    assert [layer for layer in viewer.layers if layer.visible] == [analyst.layer(Role.SURFACE)]
    analyst.click(tab.views[Role.ESTIMATE])
    assert viewer.dims.ndisplay == 2 and analyst.layer(Role.ESTIMATE).visible

    readout = analyst.mark("region", (36, 20), (60, 38))
    [distance] = [x for x in readout.readings if x.quantity == "range"]
    assert (distance.value, distance.unit) == (pytest.approx(1003, abs=0.3), "m")


def test_a_plain_mosaic_has_no_range_tab(analyst, restored):
    analyst.show(*restored)
    pages = analyst.widget.pages
    assert "Range" not in [pages.tabText(k) for k in range(pages.count()) if pages.isTabVisible(k)]
