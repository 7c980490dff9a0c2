import napari.settings
import numpy as np
import pytest
from napari._qt.dialogs.qt_reader_dialog import QtReaderDialog
from napari.utils.notifications import notification_manager
from qtpy.QtCore import QMimeData, QPoint, QPointF, QSettings, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent
from qtpy.QtWidgets import QApplication

import napari_mosaic as nm
from napari_mosaic.model.bench import ReturnPath
from napari_mosaic.plugin.display import open_workbench
from napari_mosaic.plugin.layers import show_acquisition
from napari_mosaic.plugin.study import Role, layers_of
from napari_mosaic.simulation.scenes import sample_scene

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
# The first restoration of a fresh checkout compiles the kernels, perhaps on a busy machine.
PATIENCE = 240_000


@pytest.fixture(autouse=True)
def private_settings(tmp_path_factory, monkeypatch):
    """Each test starts with no remembered values, and never sees the user's own or napari's."""
    folder = str(tmp_path_factory.mktemp("settings"))
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
    monkeypatch.setattr(napari.settings, "_CFG_PATH", "")
    monkeypatch.setattr(napari.settings, "_SETTINGS", napari.settings.NapariSettings(None))


@pytest.fixture
def notifications():
    """Every notification that the test causes."""
    seen = []
    notification_manager.notification_ready.connect(record := lambda note: seen.append(note))
    yield seen
    notification_manager.notification_ready.disconnect(record)
    notification_manager.records.clear()


@pytest.fixture(scope="session")
def small():
    """Make 25 shots on a field of 80×96, quick to restore; `stray` names a shot to spoil."""

    def make(stray=None, seed=0, **options):
        scene = 0.2 + 0.8 * sample_scene(shape=(80, 96))
        centers = nm.square_tiling(scene.shape, 5)
        path = ReturnPath(stray_shot=stray)
        return nm.simulate(scene, centers, 10, 0.03, 0.5, seed=seed, path=path, **options)

    return make


@pytest.fixture(scope="session")
def restored(small):
    acquisition = small()
    return acquisition, nm.restore(acquisition, "tv")


class Analyst:
    """Uses a viewer as a person does: with the mouse, the keys and dropped files."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot

    @property
    def widget(self):
        return open_workbench(self.viewer)

    @property
    def study(self):
        return self.widget.bench.study

    @property
    def canvas(self):
        return self.viewer.window._qt_viewer.canvas

    def look(self):
        """Paint the window, and give the canvas as RGB."""
        return self.viewer.screenshot(flash=False)[..., :3]

    def layer(self, role):
        return layers_of(self.viewer.layers, self.study).get(role)

    def wait(self):
        bench = self.widget.bench
        self.qtbot.waitUntil(lambda: bench.idle, timeout=PATIENCE)

    def show(self, acquisition, result=None, **options):
        study = show_acquisition(self.viewer, acquisition, result, **options)
        self.wait()
        return study

    def drop(self, *paths):
        mime = QMimeData()
        mime.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        rest = (Qt.DropAction.CopyAction, mime, LEFT, PLAIN)
        target = self.viewer.window._qt_viewer
        QApplication.sendEvent(target, QDragEnterEvent(QPoint(), *rest))
        QApplication.sendEvent(target, QDropEvent(QPointF(), *rest))

    def click(self, control, wait=True):
        native = getattr(control, "native", control)
        assert native.isVisible() and native.isEnabled()
        self.qtbot.mouseClick(native, LEFT, pos=QPoint(8, native.height() // 2))
        if wait:
            self.wait()

    def restore(self):
        self.click(self.widget.run_button)
        return self.study.result

    def tab(self, name):
        bar = self.widget.pages.tabBar()
        [place] = [k for k in range(bar.count()) if bar.tabText(k) == name]
        self.qtbot.mouseClick(bar, LEFT, pos=bar.tabRect(place).center())
        assert bar.currentIndex() == place
        return self.widget.show_tab(name)

    def press(self, key, modifier=PLAIN, on=None):
        self.qtbot.keyClick(on or self.canvas.native, key, modifier)
        self.wait()

    def type(self, control, text):
        native = control.native
        assert native.isVisible() and native.isEnabled()
        native.setFocus()
        native.selectAll()
        self.qtbot.keyClicks(native, text)
        self.press(Qt.Key.Key_Return, on=native)

    def choose(self, dropdown, text):
        """Step through a dropdown's open list to an entry."""
        native = dropdown.native
        assert native.isVisible() and native.findText(text) >= 0
        native.showPopup()
        for key in [Qt.Key.Key_Home, *[Qt.Key.Key_Down] * native.findText(text), Qt.Key.Key_Return]:
            self.qtbot.keyClick(native.view(), key)
        self.wait()

    def mark(self, kind, start, end):
        """Draw a mark in the Measure tab, and give what it reads."""
        tab = self.tab("Measure")
        self.click(tab.tools[kind])
        self.point(start, np.mean([start, end], 0), end)
        return tab.readouts[-1]

    def point(self, *path, while_held=None):
        """Press on the canvas at a pixel of the field, move through the others, and let go."""
        # A pending layout would move the canvas under the mouse.
        self.qtbot.wait(20)
        camera, native = self.viewer.scene.camera, self.canvas.native
        path = [self.layer(Role.ESTIMATE).data_to_world(place) for place in path]
        middle = np.array([native.height(), native.width()]) / 2
        spots = middle + (np.array(path) - camera.center[-2:]) * camera.zoom
        kind = QMouseEvent.Type
        kinds = [
            kind.MouseButtonPress,
            *[kind.MouseMove] * (len(path) - 1),
            kind.MouseButtonRelease,
        ]
        for event, (y, x) in zip(kinds, [*spots, spots[-1]], strict=True):
            changed = Qt.MouseButton.NoButton if event == kind.MouseMove else LEFT
            held = Qt.MouseButton.NoButton if event == kind.MouseButtonRelease else LEFT
            if while_held and event == kind.MouseButtonRelease:
                while_held()
            at = QPointF(x, y)
            QApplication.sendEvent(native, QMouseEvent(event, at, at, changed, held, PLAIN))
            # napari drops moves that come faster than a hand makes them.
            self.qtbot.wait(20)
        self.wait()


@pytest.fixture
def analyst(make_napari_viewer, qtbot, monkeypatch):
    """A person at a 1366×768 window, who answers napari's reader dialog with our reader."""
    monkeypatch.setattr(QtReaderDialog, "get_user_choices", lambda _: ("napari-mosaic", False))
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    # Painting in software would take half of each test's time.
    viewer.window._qt_window.setUpdatesEnabled(False)
    person = Analyst(viewer, qtbot)
    yield person
    person.viewer = None
