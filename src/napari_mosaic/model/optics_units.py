"""An acquisition's optics as it holds them, in metres and radians, and as the window shows them."""

from typing import NamedTuple

from napari_mosaic.model.errors import MosaicError


class Quantity(NamedTuple):
    """`unit` is the window's, `size` that unit in SI, and the limits are in SI."""

    name: str
    unit: str
    size: float
    low: float
    high: float


# The limits are wide enough for any instrument, and catch a number given in the wrong unit.
OPTICS = {
    "pixel_angle": Quantity("pixel angle", "µrad", 1e-6, 1e-9, 0.1),
    "distance": Quantity("range", "m", 1.0, 1e-3, 1e9),
    "wavelength": Quantity("wavelength", "µm", 1e-6, 1e-8, 1e-3),
    "divergence": Quantity("divergence", "mrad", 1e-3, 1e-7, 0.5),
    "scanner_jitter": Quantity("scanner jitter", "µrad", 1e-6, 0.0, 0.1),
}


def check_optics(field: str, value: float) -> None:
    """Refuse a value, in metres or radians, that is out of its range."""
    name, unit, _, low, high = OPTICS[field]
    if not low <= value <= high:
        span = f"{low:g} to {high:g} {'radians' if unit.endswith('rad') else 'metres'}"
        raise MosaicError(f"The {name} must be from {span}, not {value:g}")
