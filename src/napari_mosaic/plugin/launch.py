"""Starting napari from the command line."""

import os
import sys
from pathlib import Path
from typing import Any

from napari_mosaic.model.errors import MosaicError

# A laptop's screen: everything must fit it.
SCREENSHOT_SIZE = (1366, 768)


def view(
    path: Path | None = None,
    *,
    array: str | None = None,
    restore: bool = False,
    screenshot: Path | None = None,
) -> None:
    """Open napari on an acquisition, or on the sample, until its window is closed.

    With `screenshot`, save the window there as soon as it is complete, and return.
    """
    _check_desktop()
    import napari

    from napari_mosaic.plugin.display import open_recorder, open_workbench, put
    from napari_mosaic.plugin.layers import first_layers
    from napari_mosaic.plugin.reader import open_study
    from napari_mosaic.plugin.recordings import is_recorded
    from napari_mosaic.plugin.samples import standard_study

    layers = open_study([path], array)[1] if path else first_layers(standard_study())
    viewer = napari.Viewer(title="napari-mosaic")
    if screenshot:
        viewer.window.resize(*SCREENSHOT_SIZE)
    widget = (open_recorder if is_recorded(layers) else open_workbench)(viewer)
    for layer in layers:
        put(viewer, layer)
    settle(widget)
    viewer.reset_view()
    if restore:
        widget.restore()
    if screenshot is None:
        napari.run()
        return
    try:
        settle(widget)
        if restore and widget.bench.study.result is None:
            raise MosaicError(widget.runner.status.value)
        screenshot.parent.mkdir(parents=True, exist_ok=True)
        viewer.screenshot(str(screenshot), canvas_only=False, flash=False)
    finally:
        viewer.close()


def settle(widget: Any) -> None:
    """Run the event loop until the Restore widget has nothing left to compute or draw."""
    from qtpy.QtCore import QEventLoop, QTimer

    loop, timer = QEventLoop(), QTimer()
    timer.timeout.connect(lambda: loop.quit() if widget.bench.idle else None)
    timer.start(20)
    loop.exec()
    timer.stop()


def _check_desktop() -> None:
    # Without a display Qt aborts the process, so this cannot wait for an exception.
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, displays)):
        raise MosaicError("There is no display to open napari on: use a desktop, or xvfb-run")
    try:
        import qtpy  # noqa: F401
    except ImportError:
        raise MosaicError('napari needs a Qt binding: pip install "napari-mosaic[qt]"') from None
