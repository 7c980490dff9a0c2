"""Redraw the tutorial's pictures by following its steps: `python docs/screenshots.py`."""

import os
import sys
import tempfile
from pathlib import Path

os.environ["NAPARI_CONFIG"] = ""

import napari
import tifffile
from PIL import Image
from qtpy.QtCore import QSettings

from napari_mosaic.plugin.display import PLUGIN, open_workbench
from napari_mosaic.plugin.launch import SCREENSHOT_SIZE, settle
from napari_mosaic.plugin.samples import bench_acquisition
from napari_mosaic.plugin.study import Role
from napari_mosaic.simulation.scenes import sample_scene


def main(images: Path, scratch: Path) -> None:
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(scratch))
    folder = scratch / "run-07"
    folder.mkdir()
    for k, frame in enumerate(bench_acquisition().shots):
        tifffile.imwrite(folder / f"frame_{k:03}.tif", frame)

    viewer = napari.Viewer()
    viewer.window.resize(*SCREENSHOT_SIZE)
    widget = open_workbench(viewer)

    def save(name: str) -> None:
        for _ in range(3):
            settle(widget)
        picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
        picture.convert("RGB").save(images / f"{name}.png", optimize=True)
        print(images / f"{name}.png")

    settle(widget)
    viewer.open(folder, plugin=PLUGIN)
    save("tutorial-open")

    # The second run shows the time that users see from then on.
    for _ in range(2):
        widget.restore()
        settle(widget)
    save("tutorial-restore")

    widget.show_tab("Inspect")
    widget.bench.step(None)
    save("workbench")

    overlays = widget.show_tab("Overlays")
    overlays.column.value = "gain"
    overlays.ticks[Role.DRIFT].value = True
    save("tutorial-overlays")
    overlays.column.value = "flag"
    overlays.ticks[Role.DRIFT].value = False

    viewer.theme = "light"
    tune = widget.show_tab("Tune")
    widget.bench.keep()
    tune.slider.setValue(25)
    save("tutorial-tune")
    widget.bench.keep(False)

    viewer.theme = "dark"
    viewer.layers.clear()
    viewer.add_image(sample_scene("rocket", (256, 300)), name="scene")
    dock, designer = viewer.window.add_plugin_dock_widget(PLUGIN, "Tiling designer")
    dock.raise_()
    designer.tiling.value, designer.margin.value = "hexagonal", -16
    designer.rows.value, designer.columns.value = 9, 9
    save("designer")
    viewer.close()


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "images"
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        main(target, Path(temporary))
