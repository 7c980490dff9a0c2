"""Controls that mean the same thing in several widgets."""

from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, SpinBox

from napari_mosaic.model import bench
from napari_mosaic.model.limits import MAX_FIELD_SIDE
from napari_mosaic.plugin.widgets import forms


def radius_box() -> FloatSpinBox:
    tooltip = (
        "The standard deviation of a dome's Gaussian.\n"
        "The 1/e² radius is 2 w, and the FWHM is 2.355 w."
    )
    return forms.number("Radius w (px)", tooltip, bench.RADIUS, 0.5, MAX_FIELD_SIDE, 0.1)


def sigma_box() -> FloatSpinBox:
    tooltip = "The thermal noise of one shot, where the scene's white under a dome's centre is 1"
    return forms.number("Noise σ (white = 1)", tooltip, bench.SIGMA, 0, 10, 0.001)


def controls_of(owner: object) -> dict[str, Any]:
    """The attributes of `owner` that hold a number, a tick or a choice, by name."""
    kinds = FloatSpinBox | SpinBox | CheckBox | ComboBox
    return {name: part for name, part in vars(owner).items() if isinstance(part, kinds)}
