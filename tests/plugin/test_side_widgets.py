"""What Simulate, the Tiling designer and Recording owe the window around them."""

import numpy as np
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QTabBar, QToolButton


def test_they_fit_a_laptop_explain_themselves_and_leave_no_trace(analyst, qtbot, notifications):
    viewer = analyst.viewer
    window, events = viewer.window._qt_window, viewer.layers.events
    emitters = events.inserted, events.removed, events.reordered, viewer.events.theme
    viewer.add_image(np.zeros((3, 40, 50)))
    before = [len(emitter.callbacks) for emitter in emitters]

    for name in ("Simulate", "Tiling designer", "Recording"):
        dock, widget = viewer.window.add_plugin_dock_widget("napari-mosaic", name)
        for toggle in widget.native.findChildren(QToolButton, "section"):
            toggle.setChecked(True)
        qtbot.wait(50)
        controls = widget.native.findChildren((QAbstractButton, QAbstractSpinBox, QComboBox))
        # A tab bar has hidden arrows of its own.
        controls = [control for control in controls if not isinstance(control.parent(), QTabBar)]
        assert [control for control in controls if not control.toolTip()] == []
        assert window.width() <= 1366 and window.height() <= 768
        (main,) = (control for control in controls if control.property("primary"))
        assert main.isVisible()
        assert window.rect().contains(main.mapTo(window, QPoint(main.width(), main.height())))
        viewer.window.remove_dock_widget(dock)

    assert [len(emitter.callbacks) for emitter in emitters] == before
    viewer.add_image(np.zeros((9, 9)))
    qtbot.wait(50)
    assert len(viewer.layers) == 2
    assert not notifications
