"""Redraw the manual's pictures by following the tutorial: `python docs/screenshots.py`."""

import os
import sys
import tempfile
from pathlib import Path

os.environ["NAPARI_CONFIG"] = ""

import napari
import numpy as np
import tifffile
from PIL import Image
from qtpy.QtCore import QSettings

import napari_mosaic as nm
from napari_mosaic.plugin.display import PLUGIN, open_recorder, open_workbench
from napari_mosaic.plugin.launch import SCREENSHOT_SIZE, settle
from napari_mosaic.plugin.samples import trial_acquisition
from napari_mosaic.plugin.study import Role
from napari_mosaic.simulation.simulator import covering_tiling

PIXEL_MRAD = 0.033
MARKS = {
    "panel": ("region", (217, 19), (239, 41)),
    "board": ("background", (217, 52), (239, 86)),
    "3 px bars": ("bars", (179, 86), (209, 109)),
}


def write_trial(folder: Path, **options) -> Path:
    """Frames as a camera names them, and the scanner's log with columns of its own naming."""
    acquisition = trial_acquisition(**options)
    folder.mkdir()
    for k, frame in enumerate(acquisition.shots, 1):
        tifffile.imwrite(folder / f"{folder.name}_{k:04}.tif", frame)
    angles = PIXEL_MRAD * (covering_tiling(acquisition.shape) - np.divide(acquisition.shape, 2))
    log = folder.with_name(f"scanner-{folder.name}.csv")
    np.savetxt(log, angles[:, ::-1], "%.4f", ",", header="Pan,Tilt", comments="")
    return log


def write_flight(path: Path) -> Path:
    """Two seconds of a pan, with a laser that fades and one misfire."""
    wide, mosaics = nm.sample_scene("camera", (320, 320)), []
    for t in range(20):
        scene = (1 - 0.01 * t) * wide[20 + t // 2 :, 2 * t :][:256, :256]
        laser = nm.Laser(misfires=int(t == 7))
        mosaics.append(nm.simulate(scene, sigma_c=0.6 + 0.03 * t, laser=laser, seed=t).shots)
    tifffile.imwrite(path, np.concatenate(mosaics))
    return path


def main(images: Path, scratch: Path) -> None:
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(scratch))
    viewer = napari.Viewer()
    viewer.window.resize(*SCREENSHOT_SIZE)
    widget = open_workbench(viewer)
    setup = widget.setup

    def save(name: str) -> None:
        for _ in range(3):
            settle(widget)
        picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
        picture.convert("RGB").save(images / f"{name}.png", optimize=True)
        print(images / f"{name}.png")

    def clear() -> None:
        for open_widget in list(viewer.window.dock_widgets.values()):
            viewer.window.remove_dock_widget(open_widget.native)
        viewer.layers.clear()

    def open_trial(name: str, **options) -> None:
        log = write_trial(scratch / name, **options)
        viewer.open(scratch / name, plugin=PLUGIN)
        settle(widget)
        table = setup.inputs.table
        table.file.path.value = str(log)
        table.section.unfold()
        settle(widget)
        table.columns["Pan"].value = "scanner x (mrad)"
        table.columns["Tilt"].value = "scanner y (mrad)"

    def restore() -> None:
        setup.inputs.table.section.unfold(False)
        setup.optics.boxes["distance"].value = 1000
        # The second run shows the time that users see from then on.
        for _ in range(2):
            widget.restore()
            settle(widget)

    settle(widget)
    open_trial("T07")
    save("tutorial-open")
    restore()
    save("tutorial-restore")

    widget.show_tab("Inspect")
    widget.bench.step(None)
    save("workbench")

    measure = widget.show_tab("Measure")
    for name, (kind, *corners) in MARKS.items():
        measure.tools[kind].native.click()
        measure.marker.layer.add_rectangles(np.array(corners))
        settle(widget)
        measure.marker.change(name=name)
    measure.unsmoothed.value = True
    save("tutorial-measure")
    measure.unsmoothed.value = False

    viewer.theme = "light"
    first = widget.bench.study
    open_trial("T08", seed=1, sigma=0.06)
    restore()
    widget.shots.value = widget.shots.choices[0]
    settle(widget)
    compare = widget.show_tab("Compare")
    compare.other.value = compare.other.choices[-1]
    settle(widget)
    viewer.scene.camera.zoom *= 2.2
    viewer.scene.camera.center = tuple(np.multiply((180, 74), first.placement.scale))
    save("tutorial-compare")
    compare.other.value = ""
    viewer.theme = "dark"

    dock, designer = viewer.window.add_plugin_dock_widget(PLUGIN, "Tiling designer")
    dock.raise_()
    designer.scanner.run.value = first
    designer.draw_button.native.click()
    designer.region.value.add_polygons(np.array([(20, 90), (20, 230), (240, 290), (240, 60)]))
    designer.tiling.value, designer.scanner.unit.value = "hexagonal", "mrad"
    designer.rows.value, designer.columns.value = 9, 9
    designer.scanner.section.unfold()
    viewer.reset_view()
    save("designer")

    clear()
    viewer.open_sample(PLUGIN, "gated")
    widget = open_workbench(viewer)
    settle(widget)
    for _ in range(2):
        widget.restore()
        settle(widget)
    ranges = widget.show_tab("Range")
    ranges.views[Role.SURFACE].native.click()
    settle(widget)
    ranges.by_range.value = True
    save("gates")

    clear()
    viewer.open(write_flight(scratch / "flight.tif"), plugin=PLUGIN)
    widget = open_recorder(viewer)
    widget.fuse.value = 4
    widget.restore()
    settle(widget)
    widget.view.index = 7
    save("recording")
    viewer.close()


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "images"
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        main(target, Path(temporary))
