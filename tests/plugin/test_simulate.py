import threading
from dataclasses import replace

import numpy as np
import pytest
from napari.components import ViewerModel
from qtpy.QtCore import QCoreApplication, QEvent, Qt

from napari_mosaic.analysis.tiling_plan import TilingPlan
from napari_mosaic.model.bench import Camera, Laser, ReturnPath
from napari_mosaic.model.psf import airy_psf, gaussian_psf, measured_psf
from napari_mosaic.model.tiling import hexagonal_tiling
from napari_mosaic.model.turbulence import PRESETS, Optics, dome_statistics
from napari_mosaic.plugin.widgets import simulate as simulate_module
from napari_mosaic.plugin.widgets.simulate import SimulateWidget
from napari_mosaic.simulation.beam_shapes import shaped_beam
from napari_mosaic.simulation.simulator import simulate

SCENE = np.random.default_rng(0).random((48, 64))


@pytest.fixture
def widget(qtbot):
    """On a viewer without a window, which is much quicker to make."""
    widget = SimulateWidget(ViewerModel())
    widget.viewer.add_image(SCENE, name="scene")
    yield widget
    widget.on_close.close()
    widget.native.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def run(qtbot, widget):
    qtbot.mouseClick(widget.run_button.native, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: not widget.runner.busy, timeout=60_000)
    return widget.study and widget.study.acquisition


def fill(controls, **values):
    for name, value in values.items():
        getattr(controls, name).value = value


def test_from_an_empty_window_to_shots_and_again(make_napari_viewer, qtbot):
    viewer = make_napari_viewer(show=True)
    viewer.window._qt_window.setUpdatesEnabled(False)
    _, widget = viewer.window.add_plugin_dock_widget("napari-mosaic", "Simulate")
    assert not widget.run_button.enabled
    qtbot.mouseClick(widget.sample_button.native, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: widget.run_button.enabled, timeout=60_000)
    scene = viewer.layers[0]
    scene.name, scene.scale, scene.translate = "renamed", (0.5, 0.5), (10, 20)
    assert widget.scene.current_choice == "renamed"

    assert len(run(qtbot, widget)) == 81
    names = [layer.name for layer in viewer.layers]
    widget.count_box.value = 4
    assert len(run(qtbot, widget)) == 16
    assert [layer.name for layer in viewer.layers] == names
    assert viewer.layers["laser shots"].data_to_world((0, 4, 6))[1:] == scene.data_to_world((4, 6))
    assert widget.scene.choices == (scene,)
    viewer.layers.remove(scene)
    assert not widget.run_button.enabled


def test_every_control_reaches_the_simulator(widget, qtbot):
    fill(widget, tiling="hexagonal", count_box=4, sigma=0.02)
    fill(widget.domes, radius=7, sigma_c=0.5, sigma_w=0.2)
    fill(widget.laser, jitter=10, misfires=1, metered=True, speckle=20, grain=2)
    fill(widget.laser, ratio=1.3, angle=30, flatness=1.2, coma=10, hollow=20, halo=5)
    fill(widget.path, blur="Gaussian", blur_width=0.9, shift=0.5, stray_shot=3)
    fill(widget.path, drift_down=1, drift_across=-2, roll=0.5, daylight=10, flicker=5)
    fill(widget.camera, bits=12, photons=900, efficiency=50, saturation=2500, pattern=1)
    fill(widget.camera, hot=0.5, dead=0.25, banding=2, smear=0.1, correlation=0.8)
    fill(widget.storage, thumbnail=40, seed=5, shuffle=True)
    camera = Camera.digital(12)
    expected = simulate(
        SCENE,
        hexagonal_tiling(SCENE.shape, 4),
        *(7, 0.02, 0.5, 0.2, 5),
        laser=Laser(0.1, 1, True, shaped_beam(1.3, 30, 1.2, 0.1, 0.2, 0, 0.05), 0.2, 2),
        path=ReturnPath(
            0.5, gaussian_psf(0.9), 3, drift=(1, -2), roll=0.5, daylight=0.1, flicker=0.05
        ),
        camera=replace(
            camera,
            photons=900,
            efficiency=0.5,
            saturation=2500,
            pattern=0.01,
            hot=5e-3,
            dead=25e-4,
            banding=0.02,
            smear=0.001,
            correlation=0.8,
        ),
        thumbnail=40,
        shuffle=True,
    )
    acquisition = run(qtbot, widget)
    np.testing.assert_array_equal(acquisition.shots, expected.shots)
    np.testing.assert_array_equal(acquisition.energies, expected.energies)

    reopened = SimulateWidget(widget.viewer)
    assert reopened.camera.camera() == widget.camera.camera()
    assert reopened.domes.statistics() == (7, 0.5, 0.2)
    assert reopened.laser.section.toggle.text() == "Laser (11 set)"
    reopened.on_close.close()

    widget.reset_button.native.click()
    np.testing.assert_array_equal(run(qtbot, widget).shots, simulate(SCENE, seed=0).shots)
    assert widget.laser.section.toggle.text() == "Laser"


def test_presets_and_optics_set_the_domes(widget, qtbot):
    domes = widget.domes
    for name, preset in PRESETS.items():
        domes.turbulence.value = name
        assert domes.statistics()[1:] == (preset.sigma_c, preset.sigma_w)
        assert domes.turbulence.value == name
    domes.sigma_c.value = 2
    assert domes.turbulence.value == "custom"

    fill(domes, from_optics=True, turbulence="moderate", distance=2000, field_of_view=5)
    fill(widget.path, blur="Airy", pupil=15)
    optics = Optics(distance=2000, field_of_view=5e-3, pixels=64)
    acquisition = run(qtbot, widget)
    found = acquisition.radius, acquisition.sigma_c, acquisition.sigma_w
    assert found == pytest.approx(dome_statistics(optics, 1e-14))
    np.testing.assert_allclose(acquisition.psf, airy_psf(15e-3, 1.55e-6, optics.pixel_angle))
    fill(domes, beam_by="waist", waist=0.914)
    assert domes.radius.value == pytest.approx(optics.radius / 2, rel=0.01)


def test_any_image_layer_is_a_scene(widget, qtbot):
    viewer = widget.viewer
    stack = np.stack([SCENE, SCENE[::-1]])
    widget.scene.value = viewer.add_image([stack, stack[:, ::2, ::2]], multiscale=True)
    viewer.dims.set_point(0, 1)
    point = np.pad(gaussian_psf(1), 5)
    fill(widget.path, blur="measured", psf_layer=viewer.add_image(point))
    acquisition = run(qtbot, widget)
    np.testing.assert_allclose(acquisition.truth.scene, SCENE[::-1], rtol=1e-6)
    np.testing.assert_allclose(acquisition.psf, measured_psf(point))


def test_refusals_are_shown_and_add_nothing(widget, qtbot):
    widget.laser.misfires.value = 500
    assert run(qtbot, widget) is None
    assert "misfires" in widget.runner.status.value
    widget.use_plan(TilingPlan((10, 10), "square", 2, 2, 3), widget.scene.value, 0.1)
    assert run(qtbot, widget) is None
    assert "plan is for 10×10" in widget.runner.status.value
    assert len(widget.viewer.layers) == 1


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_progress_shows_and_the_work_can_be_stopped(widget, qtbot, monkeypatch, how):
    ended, go_on = threading.Event(), threading.Event()

    def slow(*args, progress, **options):
        def gated(done, total):
            progress(done, total)
            reported.append(done)
            if done == 2:
                go_on.wait(60)

        try:
            return simulate(*args, progress=gated, **options)
        finally:
            ended.set()

    reported = []
    monkeypatch.setattr(simulate_module, "simulate", slow)
    widget.run_button.native.click()
    qtbot.waitUntil(lambda: widget.runner.bar.value() == 2, timeout=60_000)
    widget.runner.cancel_button.native.click() if how == "cancel" else widget.on_close.close()
    go_on.set()
    qtbot.waitUntil(ended.is_set, timeout=60_000)
    assert reported == [1, 2]
    assert widget.study is None


def test_a_depth_layer_gives_a_sweep_of_gates(widget, qtbot):
    depth = widget.viewer.add_image(np.indices(SCENE.shape)[1], name="depth")
    widget.scene.value = widget.viewer.layers["scene"]
    fill(widget.depth, gated=True, nearest=300, relief=6.3, gate_count=3)
    sweep = run(qtbot, widget)
    assert len(sweep.gates) == 3
    np.testing.assert_allclose(sweep.truth.ranges, 300 + depth.data / 10)
