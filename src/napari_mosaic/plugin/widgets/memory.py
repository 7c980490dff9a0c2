"""Values that come back after a restart. Only numbers, text and ticks are kept, never layers."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from magicgui.widgets.bases import ValueWidget
from qtpy.QtCore import QSettings


def remember(group: str, **controls: ValueWidget) -> None:
    """Give each control its last value, and store every change."""
    restore_values(group, controls, {name: control.value for name, control in controls.items()})
    for name, control in controls.items():
        control.changed.connect(partial(store, f"{group}/{name}"))


def restore_values(group: str, controls: dict[str, ValueWidget], defaults: dict[str, Any]) -> None:
    for name, control in controls.items():
        # A value that this release no longer offers leaves the control as it is.
        with suppress(ValueError, TypeError):
            control.value = recall(f"{group}/{name}", defaults[name])


def recall(key: str, default: Any) -> Any:
    try:
        return json.loads(_settings().value(key))
    except (ValueError, TypeError):
        return default


def store(key: str, value: Any) -> None:
    _settings().setValue(key, json.dumps(value))


def _settings() -> QSettings:
    return QSettings(
        QSettings.Format.IniFormat, QSettings.Scope.UserScope, "napari-mosaic", "widgets"
    )
