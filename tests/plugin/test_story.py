"""An analyst's whole day, with the mouse and the keys."""

import numpy as np
import pandas as pd
import tifffile
from qtpy.QtCore import Qt

import napari_mosaic as nm
from napari_mosaic.plugin.study import Role
from napari_mosaic.plugin.widgets import dialogs

STRAY = 12
Key = Qt.Key


def error(image, acquisition):
    return np.sqrt(np.mean((image - acquisition.truth.scene) ** 2))


def state(analyst):
    result = analyst.study.result
    return {
        "layers": [(layer.name, layer.visible) for layer in analyst.viewer.layers],
        "image": analyst.layer(Role.ESTIMATE).data.tobytes(),
        "contrast": analyst.layer(Role.ESTIMATE).contrast_limits,
        "rings": analyst.layer(Role.FITS).border_color.tobytes(),
        "table": result.domes.to_csv(),
        "settings": result.settings,
        "findings": result.calibration.findings,
        "slider": analyst.viewer.dims.current_step[0],
        "edits": [step.edits for step in analyst.study.history.steps],
    }


def test_from_a_drop_to_a_reopened_file(analyst, small, tmp_path, monkeypatch, notifications):
    acquisition = small(stray=STRAY)
    nm.write(tmp_path / "run.tif", acquisition)
    analyst.drop(tmp_path / "run.tif")
    result = analyst.restore()
    assert analyst.widget.setup.findings.lines == list(result.calibration.findings)
    names = {layer.name: layer.visible for layer in analyst.viewer.layers}
    assert names == {
        "laser shots": True,
        "estimate": True,
        "illumination domes": False,
        "tiling": False,
        "dome fits": True,
    }

    # The worst shot is the spoiled one, and nobody else is blamed.
    analyst.viewer.dims.set_current_step(0, 0)
    analyst.press(Key.Key_W)
    inspector = analyst.tab("Inspect")
    assert analyst.study.shot == analyst.viewer.dims.current_step[0] == STRAY
    assert result.domes.index[result.domes.flag != ""].tolist() == [STRAY]
    assert "stray reflection" in inspector.verdict.value
    assert inspector.view.images["residual"].image.max() > 10
    analyst.press(Key.Key_N, on=inspector.table)
    assert analyst.study.shot == result.domes.chi2.drop(STRAY).idxmax()
    assert analyst.study.result.domes.chi2[analyst.study.shot] < 1.3
    analyst.press(Key.Key_N, Qt.KeyboardModifier.ShiftModifier)
    assert analyst.study.shot == STRAY

    # Using it spoils the image, and leaving it out again mends it.
    clean = error(analyst.layer(Role.ESTIMATE).data, acquisition)
    assert inspector.toggle.text == "Include"
    analyst.click(inspector.toggle)
    assert error(analyst.layer(Role.ESTIMATE).data, acquisition) > 1.2 * clean
    analyst.press(Key.Key_E)
    assert analyst.study.result.domes.flag[STRAY] == "excluded"
    assert error(analyst.layer(Role.ESTIMATE).data, acquisition) < 1.05 * clean
    assert len(analyst.viewer.layers) == len(names)

    overlays = analyst.tab("Overlays")
    analyst.click(overlays.ticks[Role.COVERAGE])
    analyst.qtbot.keyClick(overlays.column.native, Key.Key_Down)
    analyst.wait()

    analyst.layer(Role.ESTIMATE).contrast_limits = (0.25, 0.75)

    exports = analyst.tab("Export")
    monkeypatch.setattr(dialogs, "ask_save_path", lambda _, name, __: tmp_path / name)
    for button in exports.buttons.values():
        analyst.click(button)
        analyst.qtbot.waitUntil(lambda: not exports.runner.busy, timeout=60_000)
    image = tifffile.imread(tmp_path / "run-restored.tif")
    np.testing.assert_array_equal(image, analyst.layer(Role.ESTIMATE).data)
    assert pd.read_csv(tmp_path / "run-domes.csv").flag[STRAY] == "excluded"
    assert "run.tif" in (tmp_path / "run-report.html").read_text("utf-8")

    saved = state(analyst)
    analyst.viewer.layers.clear()
    analyst.drop(tmp_path / "run.mosaic")
    analyst.wait()
    assert state(analyst) == saved and analyst.study.ring_column == "chi2"

    # Even the undo history came back.
    analyst.click(analyst.tab("Inspect").undo)
    assert analyst.study.result.domes.used[STRAY]
    analyst.press(Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert analyst.study.result.domes.flag[STRAY] == "outlier"
    assert not notifications
