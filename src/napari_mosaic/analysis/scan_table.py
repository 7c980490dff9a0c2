"""A plan as the scanner needs it: in firing order, in its own unit, and with times."""

import numpy as np

from napari_mosaic.analysis.scanner import RADIANS, ScannerMap
from napari_mosaic.analysis.tiling_plan import PULSE_RATE, TilingPlan
from napari_mosaic.model.errors import MosaicError

ORDERS = ("raster", "serpentine")
PIXELS, MRAD, VOLTS, OWN = UNITS = ("pixels", "mrad", "volts", "the scanner's own")
_VOLTS = {"V": 1.0, "mV": 1e-3}


def firing_order(centers: np.ndarray, order: str) -> np.ndarray:
    """Centres in reading order, as they are fired: a serpentine runs every other row backwards."""
    if order not in ORDERS:
        raise MosaicError(f"Unknown order {order!r}: choose {', '.join(ORDERS)}")
    row = np.unique(centers[:, 0], return_inverse=True)[1]
    backwards = (row % 2 == 1) & (order == "serpentine")
    return centers[np.lexsort((np.where(backwards, -1, 1) * centers[:, 1], row))]


def scan_table(
    plan: TilingPlan,
    order: str = ORDERS[0],
    unit: str = PIXELS,
    pulse_rate: float = PULSE_RATE,
    *,
    scanner: ScannerMap | None = None,
    pixel_angle: float | None = None,
    volts_per_mrad: float | None = None,
) -> dict[str, np.ndarray]:
    """The columns of a plan's shot table, at one shot a pulse.

    A run's `scanner` map carries the scanner's own zero, signs and rotation. Without one, angles
    count down and to the right from the field's centre, at `pixel_angle` radians a pixel.
    """
    if unit not in UNITS:
        raise MosaicError(f"Unknown unit {unit!r}: choose {', '.join(UNITS)}")
    centers = firing_order(plan.centers, order)
    if unit == PIXELS:
        names, values = ("row", "col"), centers
    else:
        values, symbol = _commands(centers, plan.shape, unit, scanner, pixel_angle, volts_per_mrad)
        symbol = f" ({symbol})" if symbol else ""
        names = f"scanner y{symbol}", f"scanner x{symbol}"
    return dict(zip(names, values.T, strict=True)) | {
        "radius": np.full(len(centers), plan.radius),
        "time (s)": np.arange(len(centers)) / pulse_rate,
    }


def _commands(
    centers: np.ndarray,
    shape: tuple[int, int],
    unit: str,
    scanner: ScannerMap | None,
    pixel_angle: float | None,
    volts_per_mrad: float | None,
) -> tuple[np.ndarray, str]:
    if scanner and unit == OWN:
        return scanner.commands(centers), scanner.unit
    if scanner and unit == VOLTS and scanner.unit in _VOLTS:
        return scanner.commands(centers) * _VOLTS[scanner.unit], "V"
    if unit == OWN:
        raise MosaicError("The scanner's own unit needs a run whose shot table gives its positions")
    if scanner and scanner.unit in RADIANS:
        mrad = scanner.commands(centers) * RADIANS[scanner.unit] * 1e3
    elif pixel_angle:
        mrad = (centers - (np.array(shape) - 1) / 2) * pixel_angle * 1e3
    else:
        raise MosaicError(
            f"A plan in {unit} needs the pixel's angle, or a run with a table in {unit}"
        )
    if unit == MRAD:
        return mrad, "mrad"
    if not volts_per_mrad:
        raise MosaicError(
            "A plan in volts needs the scanner's gain, or a run with a table in volts"
        )
    return mrad * volts_per_mrad, "V"
