"""The Restore widget among layers that come and go, on a small screen, and while it works."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from napari._app_model import get_app_model
from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QPoint, QPointF, QRect, Qt, QTimer
from qtpy.QtGui import QOpenGLContext, QWheelEvent
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QScrollArea,
    QSlider,
    QTabBar,
)

import napari_mosaic as nm
from napari_mosaic import pipeline as solver
from napari_mosaic.plugin.layers import show_acquisition
from napari_mosaic.plugin.notices import as_text
from napari_mosaic.plugin.study import Role, layers_of, study_of
from napari_mosaic.plugin.widgets.memory import recall, store
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.restore import TABS


@pytest.fixture
def held(monkeypatch):
    """Make the solver wait after its first round, until the event is set."""
    release, real = threading.Event(), solver.restore_rounds

    def rounds(*arguments):
        try:
            for state in real(*arguments):
                yield state
                release.wait(60)
        finally:
            release.ended = True

    release.ended = False
    monkeypatch.setattr(solver, "restore_rounds", rounds)
    yield release
    release.set()


def start(analyst):
    """Press Restore, and wait for the first round to show."""
    analyst.click(analyst.widget.run_button, wait=False)
    analyst.qtbot.waitUntil(lambda: analyst.layer(Role.FITS) is not None, timeout=240_000)


def close_widget(analyst):
    dock = analyst.widget.native.parent()
    analyst.click(dock.titleBarWidget().close_button, wait=False)


def test_the_window_stays_alive_and_cancel_works(analyst, small, held):
    study = analyst.show(small())
    runner, ticks, timer = analyst.widget.runner, [], QTimer()
    frozen, interval = gc.get_freeze_count(), sys.getswitchinterval()
    start(analyst)
    timer.timeout.connect(lambda: ticks.append(None))
    timer.start(50)
    analyst.qtbot.waitUntil(lambda: len(ticks) >= 2)
    timer.stop()
    assert runner.bar.isVisible() and runner.status.value.startswith("Fitting")
    assert not analyst.widget.run_button.enabled
    assert not (gc.get_freeze_count() > frozen or sys.getswitchinterval() != interval)
    for name in ("Setup", "Measure"):
        labels = analyst.widget.show_tab(name).page.native.findChildren(QLabel)
        assert not any("Press Restore" in label.text() for label in labels if label.isVisible())
    analyst.click(runner.cancel_button)
    held.set()
    analyst.qtbot.waitUntil(lambda: held.ended, timeout=20_000)
    assert study.result is None and analyst.layer(Role.ESTIMATE) is None
    assert runner.status.value == "Cancelled."
    assert analyst.restore()


@pytest.mark.parametrize("closing", ["shots", "widget", "viewer"])
def test_closing_things_during_a_run(analyst, small, held, closing, notifications):
    study = analyst.show(small())
    start(analyst)
    if closing == "shots":
        analyst.viewer.layers.remove(analyst.layer(Role.SHOTS))
    elif closing == "widget":
        close_widget(analyst)
    else:
        analyst.viewer.close()
    held.set()
    analyst.qtbot.waitUntil(lambda: held.ended, timeout=20_000)
    # A preview is no result, and must not stay behind as one.
    analyst.qtbot.waitUntil(lambda: Role.ESTIMATE not in layers_of(analyst.viewer.layers, study))
    analyst.qtbot.wait(50)
    assert study.result is None and not notifications


def test_the_dropdown_follows_the_layers(analyst, small):
    viewer = analyst.viewer
    menus = [action.menu() for action in viewer.window.plugins_menu.actions() if action.menu()]
    [entry] = [action for menu in menus for action in menu.actions() if "Restore" in action.text()]
    entry.trigger()
    _, widget = viewer.window.add_plugin_dock_widget("napari-mosaic", "Restore")
    assert len(viewer.window.dock_widgets) == 1 and not widget.run_button.enabled
    viewer.add_image(np.zeros((8, 8)))
    layer = viewer.add_image(small().shots, name="stack")
    assert widget.shots.choices == (layer,) and widget.run_button.enabled
    layer.name = "<b>renamed</b>"
    assert widget.shots.native.currentText() == "<b>renamed</b>"
    contexts = []
    viewer.layers.events.removed.connect(lambda: contexts.append(QOpenGLContext.currentContext()))
    analyst.canvas.native.doneCurrent()
    viewer.layers.remove(layer)
    assert widget.shots.choices == () and not widget.run_button.enabled
    # Buffers freed in any other context crash a later frame.
    assert contexts == [analyst.canvas.native.context()]


def test_another_readers_stack_is_restored_where_it_lies(analyst, small):
    acquisition = small()
    layer = analyst.viewer.add_image(acquisition.shots, scale=(2, 0.5, 0.5), translate=(4, 10, 20))
    result = analyst.restore()
    for role in (Role.ESTIMATE, Role.DOMES):
        np.testing.assert_allclose(
            analyst.layer(role).extent.world[:, -2:], layer.extent.world[:, 1:]
        )
    ring = analyst.layer(Role.FITS).data_to_world(result.fitted.centers[3])
    spot = layer.data_to_world((3, *acquisition.truth.domes.centers[3]))
    np.testing.assert_allclose(ring, spot[1:], atol=0.5)
    analyst.widget.bench.select(3)
    assert analyst.viewer.dims.point[0] == spot[0]

    # Layers are known by what they are, whatever their names; a deleted one comes back.
    estimate, count = analyst.layer(Role.ESTIMATE), len(analyst.viewer.layers)
    estimate.name, analyst.layer(Role.FITS).name = "mine", "estimate"
    estimate.contrast_limits = (0.1, 0.2)
    analyst.viewer.layers.remove(analyst.layer(Role.TILING))
    assert analyst.restore().image is estimate.data
    assert len(analyst.viewer.layers) == count and estimate.contrast_limits == [0.1, 0.2]

    # A duplicate is the user's own, and keeps the image that it had.
    analyst.viewer.layers.selection.active = estimate
    get_app_model().commands.execute_command("napari.layer.duplicate").result()
    copy, before = analyst.viewer.layers["mine copy"], estimate.data
    analyst.widget.setup.method.method.value = "tv"
    analyst.widget.setup.method.smoothing.value = 5
    assert analyst.restore().image is estimate.data and np.array_equal(copy.data, before)
    analyst.viewer.layers.remove(copy)

    layer.data = 2 * acquisition.shots
    assert analyst.restore().image.mean() == pytest.approx(2 * result.image.mean(), rel=0.01)
    assert len(analyst.viewer.layers) == count


def test_two_acquisitions_keep_to_themselves(analyst, small, held):
    first = analyst.show(small(), name="run")
    start(analyst)
    widget, viewer = analyst.widget, analyst.viewer
    second = show_acquisition(viewer, small(seed=1), name="run")
    held.set()
    analyst.wait()
    assert first.result and not second.result and analyst.study is second
    assert {study_of(layer) for layer in viewer.layers if layer.visible} == {second}
    analyst.restore()
    assert {"estimate", "estimate (run)"} <= {layer.name for layer in viewer.layers}
    assert not any(layer.name.endswith("]") for layer in viewer.layers)
    analyst.qtbot.keyClick(widget.shots.native, Qt.Key.Key_Up)
    analyst.wait()
    assert analyst.layer(Role.ESTIMATE).data is first.result.image
    shown = [layer for layer in viewer.layers if layer.visible]
    assert shown == [analyst.layer(role) for role in (Role.SHOTS, Role.ESTIMATE, Role.FITS)]


def test_what_is_no_mosaic_is_shown_and_refused_in_words(analyst, notifications):
    noise = np.random.default_rng(0).normal(size=(20, 40, 40))
    for shots in (noise, np.zeros((20, 40, 40)), noise[0]):
        analyst.viewer.layers.clear()
        notifications.clear()
        analyst.show(nm.Acquisition(shots, source="<i>run</i>.tif"))
        assert analyst.restore() is None
        [note], status = notifications, analyst.widget.runner.status.value
        assert status.startswith("<i>run</i>.tif: ") and not hasattr(note, "exception")
        assert note.message == as_text(status) and "<i>" not in note.message


def test_doubts_lead_and_a_failed_fit_keeps_its_preview(analyst, small, monkeypatch, notifications):
    real, doubts = solver.restore_rounds, ("The rows are banded.", "The scene moves.")

    def failing(*arguments):
        yield next(real(*arguments))
        raise nm.MosaicError("The domes do not settle")

    def doubting(*arguments):
        *_, last = real(*arguments)
        yield replace(last, result=replace(last.result, doubts=doubts))

    analyst.show(small())
    widget = analyst.widget
    monkeypatch.setattr(solver, "restore_rounds", failing)
    assert analyst.restore() is None and analyst.layer(Role.ESTIMATE).visible
    assert "only its last preview" in widget.headline.value
    assert widget.runner.status.value == "The domes do not settle" == notifications[0].message

    monkeypatch.setattr(solver, "restore_rounds", doubting)
    result = analyst.restore()
    assert doubts[0] in widget.headline.value and widget.setup.doubts.lines == list(doubts)
    monkeypatch.setattr(solver, "restore_rounds", failing)
    assert analyst.restore() is result and analyst.layer(Role.ESTIMATE).data is result.image
    assert widget.headline.value.startswith("The last run failed")


def test_settings_return_and_closed_docks_leave_nothing(analyst, small, monkeypatch):
    viewer, raised = analyst.viewer, []
    monkeypatch.setattr(sys, "unraisablehook", raised.append)
    events = [viewer.layers.events[name] for name in ("inserted", "removed", "renamed")]
    events += [viewer.dims.events.point, viewer.events.theme]

    def hooks():
        lists = [event.callbacks for event in events]
        return [len(each) for each in (*lists, viewer.mouse_drag_callbacks, viewer.keymap)]

    before = hooks()
    store("restore/image_step", "a step of some later release")
    method = analyst.widget.setup.method
    method.method.value, method.smoothing.value = "paper-2014", 1.25
    for _ in range(3):
        close_widget(analyst)
    del method
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    assert hooks() == before and not raised
    viewer.add_image(small().shots)
    assert analyst.widget.setup.method.settings() == nm.Settings("paper-2014", smoothing=1.25)


def test_a_closed_panel_may_be_collected_on_a_workers_thread(qtbot):
    gc.collect()
    gc.disable()
    panel = Panel(ViewerModel())
    panel.on_close.close()
    gone = weakref.ref(panel)
    del panel
    with ThreadPoolExecutor(1) as worker:
        worker.submit(gc.collect)
    gc.enable()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert gone() is None


def test_the_wheel_scrolls_and_changes_no_value(analyst, small):
    analyst.show(small())
    setup = analyst.widget.setup
    for toggle in setup.page.native.findChildren(QAbstractButton, "section"):
        toggle.setChecked(True)
    analyst.qtbot.wait(10)
    bar, method = setup.page.native.findChild(QScrollArea).verticalScrollBar(), setup.method
    for control, turn in ((method.dome_step, -120), (setup.optics.boxes["distance"], 120)):
        before, place, at = control.value, bar.value(), QPointF(5, 5)
        rest = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
        wheel = QWheelEvent(at, at, QPoint(), QPoint(0, turn), *rest, False)
        QApplication.sendEvent(control.native, wheel)
        assert control.value == before and bar.value() != place
    assert recall("restore/dome_step", None) is None


def test_everything_fits_a_laptop_and_explains_itself(analyst, small):
    acquisition = small(stray=12)
    line = nm.Mark("a long name " * 20, "profile", "line", [(5, 5), (60, 60)])
    result = replace(nm.restore(acquisition), doubts=("A doubt, and what to try about it. " * 8,))
    analyst.show(replace(acquisition, marks=[line]), result, name="a very long name " * 20)
    analyst.widget.bench.keep()
    analyst.widget.pointer.marker.select(line.name)
    widget, window = analyst.widget, analyst.viewer.window._qt_window
    for name, theme in zip(
        [x for x in TABS if x != "Range"], ["dark"] * 3 + ["light"] * 4, strict=True
    ):
        analyst.viewer.theme = theme
        page = analyst.tab(name).page.native
        for toggle in page.findChildren(QAbstractButton, "section"):
            toggle.setChecked(True)
        analyst.wait()
        analyst.qtbot.wait(10)
        assert not any(
            arrow.isVisible() for arrow in widget.pages.tabBar().findChildren(QAbstractButton)
        )
        assert window.minimumSizeHint().width() <= 1000 and window.minimumSizeHint().height() <= 600
        button = widget.run_button.native
        assert QRect(0, 0, 1366, 768).contains(button.mapTo(window, QPoint(5, 5)))
        assert window.width() <= 1366 and window.height() <= 768

    kinds = (QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit, QSlider)
    for control in widget.native.findChildren(kinds):
        inner = isinstance(control.parent(), (*kinds, QTabBar)) or not control.isVisibleTo(
            control.parent()
        )
        assert inner or control.toolTip(), control
    for label in widget.native.findChildren(QLabel):
        assert label.textFormat() == Qt.TextFormat.PlainText or not label.wordWrap()
