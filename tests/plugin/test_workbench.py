"""Inspecting, mending, overlays, tuning and settings."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt

import napari_mosaic as nm
from napari_mosaic.analysis.masks import mask_of
from napari_mosaic.analysis.shots import worst_first
from napari_mosaic.plugin.rings import COLUMN_LABELS, color_rings
from napari_mosaic.plugin.study import Role
from napari_mosaic.plugin.widgets import dialogs
from napari_mosaic.restoration import Restoration

LEFT = Qt.MouseButton.LeftButton


def test_ring_row_and_slider_follow_each_other(analyst, restored):
    acquisition, result = restored
    analyst.show(replace(acquisition, pixel_size=(0.5, 0.5)), result)
    table = analyst.tab("Inspect").table

    def selection():
        row = table.currentIndex().siblingAtColumn(0)
        ring = analyst.layer(Role.FITS).border_width.argmax()
        return int(row.data()), analyst.viewer.dims.current_step[0], ring

    analyst.point(result.fitted.centers[7] + 3)
    assert selection() == (7, 7, 7)
    analyst.viewer.dims.set_current_step(0, 21)
    assert selection() == (21, 21, 21)
    table.scrollToTop()
    at = table.visualRect(table.model().index(2, 1)).center()
    analyst.qtbot.mouseClick(table.viewport(), LEFT, pos=at)
    assert selection() == (worst_first(result)[2],) * 3
    analyst.press(Qt.Key.Key_Down, on=table)
    assert selection() == (worst_first(result)[3],) * 3

    # Panning selects nothing, and sorting keeps the selection.
    analyst.point((10, 10), (15, 15), (20, 20))
    header = table.horizontalHeader()
    analyst.qtbot.mouseClick(header.viewport(), LEFT, pos=QPoint(header.sectionPosition(4) + 20, 5))
    shots = [int(table.model().index(row, 0).data()) for row in range(25)]
    assert (np.diff(result.columns["radius"][shots]) >= 0).all()
    assert selection() == (worst_first(result)[3],) * 3


def test_a_dragged_ring_restarts_its_fit_and_a_deleted_one_excludes(analyst, restored):
    acquisition, result = restored
    study = analyst.show(acquisition, result)
    inspector = analyst.tab("Inspect")
    center = result.fitted.centers[6]
    analyst.click(inspector.move)
    analyst.point(center, center + 1, center + 2)
    [(shot, *start)] = study.result.settings.moved
    assert shot == 6 == study.shot
    np.testing.assert_allclose(start, center + 2, atol=0.5)
    # The ring was right before, so the fit brings it back.
    np.testing.assert_allclose(analyst.layer(Role.FITS).data[6], center, atol=0.1)

    analyst.press(Qt.Key.Key_Delete)
    assert study.result.settings.exclude == (6,) and len(analyst.layer(Role.FITS).data) == 25
    assert analyst.layer(Role.FITS).features.flag[6] == "excluded"
    analyst.click(inspector.undo)
    analyst.click(inspector.undo)
    assert study.result.settings == result.settings and not inspector.undo.enabled
    np.testing.assert_allclose(study.result.image, result.image, atol=0.01)
    analyst.click(inspector.redo)
    assert study.result.settings.moved


def test_quick_edits_add_up_and_a_cancelled_one_is_dropped(analyst, restored):
    study = analyst.show(*restored)
    bench, inspector = analyst.widget.bench, analyst.tab("Inspect")
    for shot in (3, 20):
        bench.select(shot)
        bench.toggle_shot()
    analyst.wait()
    assert study.result.settings.exclude == (3, 20)
    bench.select(9)
    bench.toggle_shot()
    analyst.widget.runner.cancel()
    analyst.wait()
    assert study.history.now.edits.exclude == (3, 20) and inspector.toggle.text == "Exclude"


def test_several_shots_are_excluded_in_one_step(analyst, restored):
    acquisition, result = restored
    names = [f"<b>T07_{k + 1:04}.tif" for k in range(25)]
    study = analyst.show(replace(acquisition, shot_names=names), result)
    inspector = analyst.tab("Inspect")
    table, chosen = inspector.table, worst_first(result)[:3].tolist()
    for row, held in ((0, Qt.KeyboardModifier.NoModifier), (2, Qt.KeyboardModifier.ShiftModifier)):
        at = table.visualRect(table.model().index(row, 2)).center()
        analyst.qtbot.mouseClick(table.viewport(), LEFT, held, at)
    assert inspector.toggle.text == "Exclude 3"
    assert inspector.title.value == f"Shot {chosen[2]} ({names[chosen[2]]})"
    assert analyst.layer(Role.FITS).features.file.tolist() == names
    analyst.click(inspector.toggle)
    assert study.result.settings.exclude == tuple(sorted(chosen)) and study.history.place == 1


def test_a_painted_mask_belongs_to_its_shot(analyst, restored):
    study = analyst.show(*restored)
    inspector = analyst.tab("Inspect")
    analyst.widget.bench.select(12)
    analyst.click(inspector.paint)
    assert not analyst.layer(Role.ESTIMATE).visible
    analyst.point((40, 40), (40, 45), (40, 50))
    mask = mask_of(study.result.settings.masked, 12, (80, 96))
    assert mask[38:43, 40:51].all() and not mask[:30].any() and study.shot == 12
    np.testing.assert_array_equal(analyst.layer(Role.MASK).data, mask)
    assert study.result.fused.weight[40, 47] < 0.5 * restored[1].fused.weight[40, 47]
    analyst.viewer.dims.set_current_step(0, 3)
    assert not analyst.layer(Role.MASK).data.any()
    analyst.press(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert study.result.settings.masked == ()
    analyst.tab("Setup")
    assert analyst.layer(Role.MASK) is None and analyst.layer(Role.ESTIMATE).visible


def test_every_overlay_is_one_tick_and_follows_the_result(analyst, restored):
    acquisition, result = restored
    study = analyst.show(acquisition, result)
    tab = analyst.tab("Overlays")
    assert {role for role, tick in tab.ticks.items() if tick.value} == {Role.ESTIMATE, Role.FITS}
    roles = [role for role, tick in tab.ticks.items() if tick.enabled and not tick.value]
    absent = {Role.UNLIT, Role.SATURATED, Role.LEFT_OUT, Role.DAYLIGHT}
    absent |= {Role.RANGE, Role.RANGE_UNCERTAINTY, Role.GATES, Role.UNEXPLAINED}
    assert set(tab.ticks) - set(roles) == {Role.ESTIMATE, Role.FITS, *absent}
    for role in roles:
        analyst.click(tab.ticks[role], wait=False)
    analyst.wait()
    assert all(analyst.layer(role).visible for role in roles)

    coverage = analyst.layer(Role.COVERAGE).data
    analyst.widget.bench.toggle_shot(12)
    analyst.wait()
    assert analyst.layer(Role.COVERAGE).data[40, 48] < 0.8 * coverage[40, 48]
    error = study.result.image - acquisition.truth.scene
    np.testing.assert_array_equal(analyst.layer(Role.ERROR).data, error)
    np.testing.assert_array_equal(analyst.layer(Role.UNCERTAINTY).data, study.result.uncertainty)
    assert 0.9 < analyst.layer(Role.RESIDUALS).data[3].std() < 1.1
    tips = analyst.layer(Role.DRIFT).data.sum(1)
    np.testing.assert_allclose(tips, study.result.fitted.centers, atol=1e-4)

    analyst.viewer.layers.remove(analyst.layer(Role.TRUTH))
    analyst.layer(Role.TILING).visible = False
    assert not (tab.ticks[Role.TRUTH].value or tab.ticks[Role.TILING].value)
    analyst.click(tab.ticks[Role.COVERAGE])
    analyst.click(tab.ticks[Role.DOMES])
    assert analyst.layer(Role.COVERAGE) is None and not analyst.layer(Role.DOMES).visible


def test_any_column_colours_the_rings(restored):
    result: Restoration = restored[1]
    assert set(COLUMN_LABELS) >= set(result.columns)
    for column in COLUMN_LABELS:
        coloring = color_rings(result, column)
        assert coloring.colors.shape == (25, 4) and np.isfinite(coloring.colors).all()
    chi2 = color_rings(result, "chi2")
    assert chi2.limits == (result.domes.chi2.min(), result.domes.chi2.max())
    np.testing.assert_allclose(chi2.colors[result.domes.chi2.idxmax()], chi2.ramp[-1])


def test_unlit_pixels_are_marked(analyst):
    acquisition = nm.simulate(np.ones((64, 120)), nm.square_tiling((64, 64), 4), 8, 0.03, seed=0)
    analyst.show(acquisition)
    result = analyst.restore()
    unlit = analyst.layer(Role.UNLIT)
    assert unlit.visible and unlit.data[:, -5:].all() and (unlit.data == ~result.lit).all()
    assert "unlit or bad" in analyst.widget.setup.summary.lines[-1]


def test_a_field_trial_shows_its_beam_its_daylight_and_what_saturated(
    analyst, tmp_path, monkeypatch
):
    scene = 0.2 + 0.5 * nm.sample_scene(shape=(128, 128))
    scene[40:44, 50:54] = 1
    laser, camera = nm.Laser(beam=nm.shaped_beam(ratio=1.8)), nm.Camera(saturation=0.85)
    path = nm.ReturnPath(daylight=0.3, stray_shot=40, stray_strength=0.4)
    acquisition = nm.simulate(scene, None, 9, 0.02, seed=0, laser=laser, path=path, camera=camera)
    result = nm.restore(acquisition, "tv")
    analyst.show(acquisition, result)
    assert (
        analyst.layer(Role.SATURATED).visible
        and analyst.layer(Role.SATURATED).data[40:44, 50:54].any()
    )
    outlines, count = analyst.layer(Role.OUTLINES), len(acquisition)
    height, width = np.ptp(outlines.data[:, 0].reshape(count, -1, 2)[count // 2], axis=0)
    assert width / height == pytest.approx(1.8, rel=0.1)
    assert not analyst.layer(Role.FITS).border_color[result.columns["flag"] == "", 3].any()

    inspector = analyst.tab("Inspect")
    analyst.click(inspector.worst)
    assert analyst.study.shot == 40 and inspector.whole.native.isVisible()
    assert 0 < inspector.view.left_out.image.mean() < 0.5

    tab = analyst.tab("Overlays")
    for role in (Role.FITS, Role.DAYLIGHT):
        analyst.click(tab.ticks[role])
    assert not outlines.visible and analyst.layer(Role.DAYLIGHT).data is result.daylight
    monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: tmp_path / "day.tif")
    analyst.click(analyst.tab("Export").buttons["daylight"])
    np.testing.assert_allclose(tifffile.imread(tmp_path / "day.tif"), result.daylight)


def test_smoothing_comparison_and_charts(analyst, restored):
    acquisition, result = restored
    study = analyst.show(acquisition, result)
    tab = analyst.tab("Tune")
    for held in (True, False):
        tab.slider.setSliderDown(held)
        assert analyst.layer(Role.FITS).visible != held
    analyst.click(tab.keep)
    kept, estimate = analyst.layer(Role.KEPT), analyst.layer(Role.ESTIMATE)

    # The estimate follows while the handle is still held, and ends at its last position.
    tab.slider.setSliderDown(True)
    for place in (10, 20, 30, 50):
        tab.slider.setSliderPosition(place)
    analyst.wait()
    assert study.result.smoothing == pytest.approx(10)
    assert np.abs(np.diff(estimate.data)).sum() < 0.8 * np.abs(np.diff(kept.data)).sum()
    tab.slider.setSliderDown(False)
    assert kept.data is result.image and kept.contrast_limits == estimate.contrast_limits
    assert "10.00" in tab.comparison.value
    assert analyst.restore().smoothing == pytest.approx(10)
    analyst.click(tab.automatic)
    assert study.result.smoothing == pytest.approx(result.smoothing, rel=0.02)
    analyst.click(tab.discard)
    assert analyst.layer(Role.KEPT) is None

    result = study.result
    psnr = tab.convergence.curves["psnr"][0].getData()[1]
    assert psnr.tolist() == [state.psnr for state in result.history]
    assert len(tab.wander.drift.data) == 25
    assert tab.wander.cn2.value.startswith("Cn² needs your optics")

    # From the learned denoiser, the slider leads back to total variation.
    analyst.click(tab.denoise)
    assert study.result.method == "learned" and not tab.denoise.enabled
    analyst.press(Qt.Key.Key_Right, on=tab.slider)
    assert study.result.method == "tv" == analyst.widget.setup.method.method.value

    def error():
        return np.mean((study.result.image - acquisition.truth.scene) ** 2)

    before = error()
    analyst.click(tab.best)
    assert study.result.settings.smoothing and error() < 1.01 * before


def test_steps_dark_frame_blur_and_calibration_reach_the_solver(analyst, small, tmp_path):
    plain = small()
    dark = np.random.default_rng(0).uniform(0, 1, plain.shape).astype(np.float32)
    tifffile.imwrite(tmp_path / "closed.tif", dark)
    study = analyst.show(replace(plain, shots=plain.shots + dark, sigma=None))
    method, inputs = analyst.widget.setup.method, analyst.widget.setup.inputs
    method.method.value, method.dome_step.value, method.smoothing.value = "tv", "bfgs", 0.7
    inputs.files["dark"].path.value = str(tmp_path / "closed.tif")
    inputs.overrides["sigma"].value = "0.04"
    result = analyst.restore()
    assert result.settings.steps[:2] == ("primal-dual", "bfgs")
    assert (result.sigma, result.smoothing) == pytest.approx((0.04, 0.7))
    assert np.abs(result.image - plain.truth.scene).mean() < 0.03
    nm.write(tmp_path / "first.mosaic", study.acquisition, result)

    # The next acquisition starts with none of that one's files and values.
    analyst.show(small(seed=1))
    assert inputs.values() == {"overrides": {}, "files": {}, "blur": "as opened", "gates": {}}
    method.dome_step.value, inputs.blur.value = "", "Gaussian"
    inputs.files["reuse"].path.value = str(tmp_path / "first.mosaic")
    result = analyst.restore()
    assert result.sigma == pytest.approx(0.04) and result.fused.psf is not None


def test_no_export_replaces_an_input(analyst, small, tmp_path, monkeypatch, notifications):
    path = tmp_path / "run.tif"
    tifffile.imwrite(path, small().shots)
    before = path.read_bytes()
    analyst.viewer.open(path)
    analyst.restore()
    monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: path)
    tab = analyst.tab("Export")
    for kind in ("image", "unsmoothed", "uncertainty", "beam"):
        analyst.click(tab.buttons[kind])
        assert "is an input" in notifications.pop().message and path.read_bytes() == before

    # The user typed "run.tif", and so did not name the file that the suffix leads to.
    other = tmp_path / "run.tif.png"
    other.write_text("mine")
    analyst.click(tab.buttons["picture"])
    assert "would replace" in notifications.pop().message and other.read_text() == "mine"
