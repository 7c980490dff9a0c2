"""An analyst's whole day, with the mouse and the keys."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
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
    for kind in ("image", "table", "mosaic"):
        analyst.click(exports.buttons[kind])
    image = tifffile.imread(tmp_path / "run-restored.tif")
    np.testing.assert_array_equal(image, analyst.layer(Role.ESTIMATE).data)
    assert pd.read_csv(tmp_path / "run-domes.csv").flag[STRAY] == "excluded"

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


def write_trial(folder, seed):
    """Bare frames of a faint panel and of 3 px bars, and the scanner's log beside their folder."""
    scene = np.full((80, 96), 0.4)
    scene[10:34, 10:34] = 0.5
    scene[46:70, 50:65] = np.repeat([0.8, 0.4, 0.8, 0.4, 0.8], 3)
    centers = nm.square_tiling(scene.shape, 5)
    shots = nm.simulate(scene, centers, 10, 0.03, 0.5, seed=seed).shots
    folder.mkdir()
    for k, frame in enumerate(shots, 1):
        tifffile.imwrite(folder / f"{folder.name}_{k:04}.tif", frame)
    log = pd.DataFrame({"Pan": 0.05 * centers[:, 1] - 2, "Tilt": 3 - 0.05 * centers[:, 0]})
    log.to_csv(folder.parent / "scanner.csv", index=False)
    return folder


def test_from_a_trial_to_its_report(analyst, tmp_path, monkeypatch, notifications):
    first, second = write_trial(tmp_path / "T07", 0), write_trial(tmp_path / "T08", 1)
    monkeypatch.setattr(dialogs, "ask_open_path", lambda *_: tmp_path / "scanner.csv")
    monkeypatch.setattr(dialogs, "ask_save_path", lambda _, name, __: tmp_path / name)
    viewer = analyst.viewer

    analyst.drop(first)
    setup = analyst.widget.setup
    table = setup.inputs.table
    analyst.click(table.section.toggle)
    analyst.click(table.file.browse)
    analyst.choose(table.columns["Pan"], "scanner, across (mrad)")
    analyst.choose(table.columns["Tilt"], "scanner, up and down (mrad)")
    analyst.restore()
    assert analyst.widget.headline.value == "The checks found no reason for doubt."

    # The table gave the angle, and the range turns it into metres.
    estimate = analyst.layer(Role.ESTIMATE)
    assert estimate.scale == pytest.approx([50, 50], rel=0.02)
    assert str(estimate.units[0]) == "microradian" and viewer.canvas.overlays.scale_bar.visible
    analyst.click(setup.optics.section.toggle)
    analyst.type(setup.optics.boxes["distance"], "2000")
    assert estimate.scale == pytest.approx([0.1, 0.1], rel=0.02)

    analyst.mark("background", (8, 50), (36, 88))
    _, contrast, _ = analyst.mark("region", (12, 12), (31, 31)).readings
    assert abs(contrast.value - 0.25) < 3 * contrast.error < 0.15
    modulation, *periods = analyst.mark("bars", (43, 44), (73, 72)).readings
    assert abs(modulation.value - 1 / 3) < 3 * modulation.error < 0.05
    assert [one.value for one in periods] == pytest.approx([6, 300, 0.6], rel=0.03)
    measure = analyst.tab("Measure")
    analyst.type(measure.name, "<i>chart")
    assert ("<i>chart", "modulation", modulation.text) in measure.table.rows

    analyst.drop(second)
    analyst.restore()
    analyst.choose(analyst.widget.shots, "T07: laser shots")
    compare = analyst.tab("Compare")
    analyst.choose(compare.other, "T08")
    rows = {label: cells for label, *cells in compare.table.rows}
    own, other, apart = rows["region 1: contrast"]
    assert own == contrast.text != other and abs(float(apart[:-2])) < 3
    # Zoomed in on a bright bar, both halves of the canvas show it.
    viewer.scene.camera.center = estimate.data_to_world((58, 57))
    viewer.scene.camera.zoom *= 4
    analyst.wait()
    for half in np.array_split(analyst.look(), 2, axis=1):
        assert half[half.shape[0] // 2, half.shape[1] // 2].min() > 180

    exports = analyst.tab("Export")
    analyst.type(exports.title, "Trial 7 & 8")
    analyst.qtbot.keyClicks(exports.remarks.native, "Light haze.")
    analyst.click(exports.buttons["mosaic"])
    saved = analyst.study
    viewer.layers.clear()
    analyst.drop(tmp_path / "T07.mosaic")
    analyst.wait()
    assert analyst.study is not saved and analyst.study.marks == saved.marks
    assert analyst.layer(Role.ESTIMATE).scale == pytest.approx(estimate.scale)
    np.testing.assert_array_equal(analyst.layer(Role.KEPT).data, saved.kept.result.image)
    assert viewer.canvas.grid.actual_shape(viewer.layers) == (1, 2)

    exports = analyst.tab("Export")
    for kind in ("report", "measurements", "picture", "uncertainty"):
        analyst.click(exports.buttons[kind])
    page = (tmp_path / "T07-report.html").read_text("utf-8")
    for text in ("Trial 7 &amp; 8", "Light haze.", "&lt;i&gt;chart", modulation.text, own, other):
        assert text in page
    numbers = pd.read_csv(tmp_path / "T07-measurements.csv").set_index("quantity")
    assert numbers.value["contrast"] == pytest.approx(contrast.value)
    assert Image.open(tmp_path / "T07.png").width > 800
    error = nm.read(tmp_path / "T07-uncertainty.tif")
    np.testing.assert_allclose(error.frame(0), saved.result.uncertainty, rtol=1e-4)
    assert error.pixel_size == pytest.approx(estimate.scale, rel=1e-3) and error.pixel_unit == "m"
    assert not notifications
