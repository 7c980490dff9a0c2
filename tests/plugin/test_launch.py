import re
import subprocess
import sys
from importlib.metadata import requires

import imageio.v3 as iio
import pytest

import napari_mosaic as nm
from napari_mosaic.plugin.launch import SCREENSHOT_SIZE, view


def test_view_saves_the_restored_window(make_napari_viewer, small, tmp_path):
    nm.write(tmp_path / "run.tif", small())
    view(tmp_path / "run.tif", restore=True, screenshot=tmp_path / "new" / "window.png")
    picture = iio.imread(tmp_path / "new" / "window.png").astype(int)
    assert picture.shape[1::-1] == SCREENSHOT_SIZE
    # Only the rings are this much greener than red.
    canvas = picture[100:650, 400:900]
    assert (canvas[..., 1] - canvas[..., 0] > 50).sum() > 1000


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_view_says_when_there_is_no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(nm.MosaicError, match="no display"):
        view()


def test_the_widget_loads_nothing_heavy_before_it_runs():
    heavy = "numba", "onnxruntime", "astropy", "h5py", "maxflow", "pyqtgraph", "matplotlib.pyplot"
    script = (
        "import sys, napari.layers, napari.components; before = set(sys.modules);"
        "import napari_mosaic.plugin.widgets.restore, napari_mosaic.plugin.reader;"
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "napari_mosaic.plugin.layers" in loaded and not set(heavy) & set(loaded)


def test_installing_brings_no_qt_binding():
    needed = [line for line in requires("napari-mosaic") if "extra ==" not in line]
    assert needed and not [
        line for line in needed if re.search(r"(?i)pyqt\d|pyside|napari\[", line)
    ]
