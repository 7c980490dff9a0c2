"""Measurements: how fast they follow a drag, and whether their error bars are true.

`python -m benchmarks.measuring` prints the second.
"""

import itertools
from functools import partial

from benchmarks.harness import Row, case, measure

REGIONS_A_RUN = 25
CONDITIONS = {
    "plain": {},
    "2% jitter": {"jitter": 0.02},
    "15% speckle": {"speckle": 0.15},
    "7% jitter": {"jitter": 0.07},
    "7% jitter, 15% speckle": {"jitter": 0.07, "speckle": 0.15},
    "10% jitter, 30% fine speckle": {"jitter": 0.1, "speckle": 0.3, "grain": 1.5},
    "3% jitter, 5% speckle": {"jitter": 0.03, "speckle": 0.05},
}
MARKS = {
    "region": ("rectangle", [(100, 100), (300, 400)]),
    "profile": ("line", [(20, 20), (400, 600)]),
    "bars": ("rectangle", [(410, 100), (470, 160)]),
    "edge": ("rectangle", [(410, 370), (470, 430)]),
}


@case("Widgets", display=True)
def dragging(folder):
    from dataclasses import replace

    import numpy as np

    import napari_mosaic as nm
    from benchmarks.widgets import _viewer
    from napari_mosaic.analysis.measuring.readings import background_of, read_mark
    from napari_mosaic.analysis.units import pixel_sizes
    from napari_mosaic.plugin.display import open_workbench, set_visible
    from napari_mosaic.plugin.layers import show_acquisition
    from napari_mosaic.plugin.study import Role

    scene = 0.1 + 0.8 * nm.sample_scene(shape=(512, 640))
    rows, cols = np.ogrid[390:512, 0:640]
    scene[390:] = 0.2 + 0.5 * np.where(
        cols < 300, cols // 4 % 2, (cols - 356 - rows / 10).clip(0, 1)
    )
    laser = nm.Laser(jitter=0.07, speckle=0.15)
    acquisition = nm.simulate(scene, radius=22.5, sigma=0.02, seed=0, laser=laser)
    marks = [nm.Mark(kind, kind, *shape) for kind, shape in MARKS.items()]
    marks.append(nm.Mark("ground", "background", "rectangle", [(20, 450), (380, 620)]))
    viewer = _viewer(folder)
    result = nm.restore(acquisition)
    sizes = pixel_sizes(acquisition, result)
    study = show_acquisition(viewer, replace(acquisition, marks=marks), result)
    set_visible(viewer, study, Role.FITS, False)
    for mark in marks[:-1]:
        seconds = _drag_period(viewer, open_workbench(viewer), mark)
        alone = measure(partial(read_mark, result, mark, background_of(mark, marks), sizes))
        note = f"painted, in software under Xvfb; measuring alone takes {1000 * alone:.0f} ms"
        yield Row(f"New numbers while dragging on 640×512: {mark.kind}", seconds, 0.1, note)
    viewer.close()


def _drag_period(viewer, widget, mark, seconds=2):
    """The mean time between new readings, while the mouse moves 60 times a second."""
    import numpy as np
    from qtpy.QtCore import QPointF, Qt, QTimer
    from qtpy.QtGui import QMouseEvent
    from qtpy.QtWidgets import QApplication

    from benchmarks.widgets import _run_for
    from napari_mosaic.plugin.launch import settle

    tab = widget.show_tab("Measure")
    tab.marker.select(mark.name)
    settle(widget)
    _run_for(0.3)
    canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera
    middle = np.array([canvas.height(), canvas.width()]) / 2
    y, x = middle + (mark.center - camera.center[-2:]) * camera.zoom
    left, none, kind = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, QMouseEvent.Type
    steps, seen, timer = itertools.count(), [], QTimer()

    def send(event, changed, held, away=0):
        at = QPointF(x + away, y)
        plain = Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(canvas, QMouseEvent(event, at, at, changed, held, plain))

    def move():
        send(kind.MouseMove, none, left, 12 * np.sin(next(steps) / 5))
        [readout] = (one for one in tab.readouts if one.mark.name == mark.name)
        if readout.readings and (not seen or readout.mark != seen[-1]):
            seen.append(readout.mark)

    send(kind.MouseButtonPress, left, left)
    # The first frame with a selected shape compiles its shaders.
    move()
    _run_for(0.5)
    seen.clear()
    timer.timeout.connect(move)
    timer.start(16)
    _run_for(seconds)
    timer.stop()
    send(kind.MouseButtonRelease, left, none)
    return seconds / len(seen)


def scores(laser, sigma=0.05, **options):
    """(n, 2) errors of means and contrasts over their error bars, for boxes of 4 to 70 px a side.

    Each sample scene is shot twice, and restored from its bare frames.
    """
    import numpy as np

    import napari_mosaic as nm
    from napari_mosaic.simulation.scenes import SCENES

    def box():
        size = np.exp(rng.uniform(np.log(4), np.log(70), 2)).astype(int)
        corner = rng.integers(0, scene.shape - size) - 0.5
        return nm.Mark("", "region", "rectangle", [corner, corner + size]).mask(scene.shape)

    found = []
    for seed, name in enumerate(2 * list(SCENES)):
        rng, scene = np.random.default_rng(seed), 0.1 + 0.8 * nm.sample_scene(name)
        shots = nm.simulate(scene, sigma=sigma, seed=seed, laser=laser, bare=True, **options)
        result = nm.restore(shots, "tv")
        for region, ground in ((box(), box()) for _ in range(REGIONS_A_RUN)):
            if (ground := ground & ~region).any():
                m, mean = nm.measure(result, region, ground), scene[region].mean()
                contrast = mean / scene[ground].mean() - 1
                errors = m.mean - mean, m.contrast - contrast
                found.append(np.divide(errors, (m.mean_error, m.contrast_error)))
    return np.array(found)


if __name__ == "__main__":
    import napari_mosaic as nm

    print("| Light | Regions | Mean: covered, bias | Contrast: covered, bias |\n|---|---|---|---|")
    for label, laser in CONDITIONS.items():
        found = scores(nm.Laser(**laser))
        cells = (f"{(abs(one) < 1.96).mean():.0%}, {one.mean():+.2f}" for one in found.T)
        print(f"| {label} | {len(found)} | {' | '.join(cells)} |", flush=True)
