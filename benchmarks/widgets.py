"""The Restore widget in a real window: opening, selecting a shot, restoring and the slider."""

import itertools
import os
import time

from benchmarks.harness import Row, case, measure


def _viewer(folder):
    """A laptop's window that neither reads nor writes the user's settings."""
    os.environ["NAPARI_CONFIG"] = ""
    import napari
    from qtpy.QtCore import QSettings

    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(folder))
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    _run_for(0.2)
    return viewer


def _run_for(seconds):
    from qtpy.QtCore import QEventLoop, QTimer

    loop = QEventLoop()
    QTimer.singleShot(int(1000 * seconds), loop.quit)
    loop.exec()


def _longest_hold(widget, action):
    """The longest that a 1 ms timer waits, from `action` until the widget is idle again."""
    from qtpy.QtCore import Qt, QTimer

    from napari_mosaic.plugin.launch import settle

    ticks, timer = [time.perf_counter()], QTimer()
    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start(1)
    action()
    settle(widget)
    timer.stop()
    return max(later - earlier for earlier, later in itertools.pairwise(ticks))


@case("Widgets", display=True)
def workbench(folder):
    viewer = _viewer(folder)
    for name in ("Restore", "Simulate", "Tiling designer", "Recording"):
        began = time.perf_counter()
        dock, _ = viewer.window.add_plugin_dock_widget("napari-mosaic", name)
        yield Row(f"Open the {name} widget", time.perf_counter() - began, 1)
        if name != "Restore":
            viewer.window.remove_dock_widget(dock)

    from benchmarks.inputs import dense, standard
    from napari_mosaic.plugin.display import open_workbench
    from napari_mosaic.plugin.launch import settle
    from napari_mosaic.plugin.layers import show_acquisition

    widget = open_workbench(viewer)
    study = show_acquisition(viewer, dense())
    settle(widget)
    _run_for(0.2)
    label = "Longest hold of the UI thread, 1024 shots"
    note = "napari adds each layer, compiles its shaders and paints; Xvfb paints in software"
    yield Row(f"{label}: first restoration", _longest_hold(widget, widget.restore), 0.1, note)
    yield Row(f"{label}: restoring again", _longest_hold(widget, widget.restore), 0.1)

    began = time.perf_counter()
    widget.show_tab("Inspect")
    yield Row("Open the Inspect tab", time.perf_counter() - began, 1)
    _run_for(0.2)
    shots = itertools.count(5, 37)
    seconds = measure(lambda: widget.bench.select(next(shots)), repeats=21)
    yield Row("Select a shot among 1024", seconds, 0.05, "with napari's slicing, before painting")
    _run_for(0.2)
    yield Row(f"{label}: excluding one", _longest_hold(widget, widget.bench.toggle_shot), 0.1)

    show_acquisition(viewer, standard(), replace=study)
    widget.restore()
    settle(widget)
    yield Row("Redraw for the smoothing slider", _slider_period(viewer, widget), 0.1, "painted")
    viewer.close()


def _slider_period(viewer, widget, seconds=2):
    """The mean time between painted estimates while the handle moves 60 times a second."""
    from qtpy.QtCore import QTimer

    slider = widget.show_tab("Tune").slider
    places = itertools.cycle([*range(-30, 30), *range(30, -30, -1)])
    painted, timer = [], QTimer()

    def note_paint(event):
        image = viewer.layers["estimate"].data
        if not painted or image is not painted[-1]:
            painted.append(image)

    _run_for(0.2)
    viewer.window._qt_viewer.canvas.events.draw.connect(note_paint)
    slider.setSliderDown(True)
    timer.timeout.connect(lambda: slider.setSliderPosition(next(places)))
    timer.start(16)
    _run_for(seconds)
    timer.stop()
    return seconds / len(painted)


@case("Widgets", display=True)
def range_tab(folder):
    from benchmarks.inputs import yard
    from napari_mosaic.model.bench import Gating
    from napari_mosaic.plugin.display import open_workbench
    from napari_mosaic.plugin.launch import settle
    from napari_mosaic.plugin.layers import show_acquisition
    from napari_mosaic.plugin.study import Role

    viewer = _viewer(folder)
    widget = open_workbench(viewer)
    show_acquisition(viewer, yard(Gating()))
    settle(widget)

    def timed(action, **options):
        return measure(lambda: (action(), settle(widget)), 1, **options)

    note = "with a preview for each gate, painted in software under Xvfb"
    yield Row("Restore 12 gates, until all is drawn", timed(widget.restore), note=note)
    tab = widget.show_tab("Range")
    yield Row("Show a pixel's response", measure(lambda: tab.pick(180, 60)), 0.1)
    yield Row("Open the 3-D view", timed(tab.views[Role.SURFACE].native.click, warm_up=False), 1)
    viewer.close()
