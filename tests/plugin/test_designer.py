from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from napari.components import ViewerModel
from qtpy.QtCore import QCoreApplication, QEvent, Qt

from napari_mosaic.analysis.fewest_shots import fewest_shots
from napari_mosaic.analysis.scan_table import firing_order
from napari_mosaic.analysis.tiling_plan import TilingPlan
from napari_mosaic.io.reading import read
from napari_mosaic.io.writing import write
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.plugin.layers import show_acquisition
from napari_mosaic.plugin.widgets import dialogs
from napari_mosaic.plugin.widgets.designer import DesignerWidget


def click(qtbot, button):
    qtbot.mouseClick(button.native, Qt.MouseButton.LeftButton)


@pytest.fixture
def designer(qtbot):
    """On a viewer without a window, which is much quicker to make."""
    widget = DesignerWidget(ViewerModel())
    yield widget
    widget.on_close.close()
    # Left to the garbage collector, it could be destroyed on a worker's thread, which crashes Qt.
    widget.native.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def test_a_plan_is_drawn_improved_and_simulated(make_napari_viewer, qtbot):
    viewer = make_napari_viewer(show=True)
    viewer.window._qt_window.setUpdatesEnabled(False)
    image = viewer.add_image(np.ones((60, 100, 3)), rgb=True, scale=(2, 2), translate=(10, 20))
    dock, designer = viewer.window.add_plugin_dock_widget("napari-mosaic", "Tiling designer")
    designer.tiling.value, designer.radius.value, designer.margin.value = "hexagonal", 8, -4
    click(qtbot, designer.suggest_button)
    qtbot.waitUntil(lambda: "shots reach" in designer.runner.status.value)

    plan, drawn = designer.plan, designer.drawing.layers
    assert plan == fewest_shots(TilingPlan((60, 100), "hexagonal", 1, 1, 8, -4), 0.5)
    assert designer.frame_rate.value == f"{10_000 / plan.shots:.4g} mosaics/s"
    np.testing.assert_array_equal(drawn["planned domes"].data, plan.centers)
    assert (drawn["planned domes"].size == 16).all()
    light = drawn["planned coverage"].data
    assert 0.5 <= light.min() == pytest.approx(light[tuple(drawn["darkest point"].data[0])])
    assert len(viewer.layers) == 4
    for layer in drawn.values():
        assert layer.data_to_world((5, 7)) == image.data_to_world((5, 7))

    click(qtbot, designer.simulate_button)
    _, simulate = viewer.window.add_plugin_dock_widget("napari-mosaic", "Simulate")
    click(qtbot, simulate.run_button)
    qtbot.waitUntil(lambda: simulate.study is not None, timeout=60_000)
    np.testing.assert_array_equal(simulate.study.acquisition.centers, plan.centers)
    assert simulate.study.acquisition.radius == 8
    assert not any(layer.visible for layer in drawn.values())

    ours = list(drawn.values())
    viewer.window.remove_dock_widget(dock)
    assert not any(layer in viewer.layers for layer in ours)


def test_a_large_field_is_mapped_coarsely_in_its_place(designer, qtbot):
    image = designer.viewer.add_image(np.zeros((2, 3000, 1500), np.uint8), scale=(1, 0.5, 0.5))
    qtbot.waitUntil(lambda: bool(designer.drawing.layers))
    light = designer.drawing.layers["planned coverage"]
    assert light.data.shape == (1000, 500)
    assert light.data_to_world((100, 10)) == image.data_to_world((0, 300, 30))[1:]


def test_deleting_layers_is_respected(designer, qtbot):
    layers = designer.viewer.layers
    designer.viewer.add_image(np.zeros((40, 50)))
    qtbot.waitUntil(lambda: len(layers) == 4)
    layers.clear()
    qtbot.waitUntil(lambda: not designer.simulate_button.enabled)
    assert not layers
    designer.field_width.value = 300
    qtbot.waitUntil(lambda: len(layers) == 3)
    assert designer.plan.shape == (256, 300)


def test_an_impossible_plan_is_explained(designer, qtbot):
    designer.margin.value = 200
    qtbot.waitUntil(lambda: "leaves nothing" in designer.runner.status.value)
    assert not designer.export_button.enabled
    assert not designer.suggest_button.enabled


def test_the_exported_table_reads_back_and_is_then_safe(designer, qtbot, tmp_path, monkeypatch):
    table, stack = tmp_path / "run.csv", tmp_path / "run.tif"
    write(stack, Acquisition(np.ones((6, 20, 30), np.uint16)))
    monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: table)
    designer.field_height.value, designer.field_width.value = 20, 30
    designer.rows.value, designer.columns.value = 2, 3
    click(qtbot, designer.export_button)
    qtbot.waitUntil(lambda: "Saved 6 shots" in designer.runner.status.value, timeout=60_000)
    acquisition = read(stack)
    np.testing.assert_allclose(acquisition.centers, designer.plan.centers)
    np.testing.assert_allclose(acquisition.radius, 16.2)

    saved = table.read_bytes()
    show_acquisition(designer.viewer, acquisition)
    designer.rows.value = 5
    qtbot.waitUntil(lambda: designer.plan.rows == 5)
    click(qtbot, designer.export_button)
    qtbot.waitUntil(lambda: "is an input" in designer.runner.status.value, timeout=60_000)
    assert table.read_bytes() == saved


def test_a_run_gives_the_instrument_and_a_region_is_exported_in_volts(
    designer, qtbot, restored, tmp_path, monkeypatch
):
    acquisition, result = restored
    volts = np.array([[0.01, 0.002], [-0.002, 0.01]])
    run = replace(acquisition, commands=acquisition.centers @ volts + 1, command_unit="V")
    designer.scanner.run.value = show_acquisition(designer.viewer, run, result)
    assert designer.radius.value == pytest.approx(10, abs=0.2)
    assert designer.sigma.value == pytest.approx(0.03 / np.percentile(result.image, 99), rel=0.1)

    click(qtbot, designer.draw_button)
    designer.region.value.add_polygons(np.array([(5, 5), (75, 5), (75, 90)]))
    designer.rows.value = designer.columns.value = 6
    designer.scanner.order.value, designer.scanner.unit.value = "serpentine", "volts"
    monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: tmp_path / "plan.csv")
    click(qtbot, designer.export_button)
    qtbot.waitUntil(lambda: "Saved" in designer.runner.status.value, timeout=60_000)
    table = pd.read_csv(tmp_path / "plan.csv")
    assert 21 <= len(table) < 30
    aimed = (table[["scanner y (V)", "scanner x (V)"]].to_numpy() - 1) @ np.linalg.inv(volts)
    np.testing.assert_allclose(aimed, firing_order(designer.plan.centers, "serpentine"), atol=0.6)
