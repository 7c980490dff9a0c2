"""A calibration for another run: from a .mosaic file, or from values that a user typed."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, get_type_hints

from napari_mosaic.io.errors import file_error
from napari_mosaic.io.sources import PathLike, as_paths
from napari_mosaic.model.calibration import Calibration, NoiseLaw
from napari_mosaic.model.errors import MosaicError

_NOISE = tuple(field.name for field in fields(NoiseLaw))
_NUMBERS = tuple(name for name, hint in get_type_hints(Calibration).items() if hint == float | None)
OVERRIDES = _NUMBERS + _NOISE


def read_calibration(path: PathLike) -> Calibration:
    """The calibration of the result in a .mosaic file."""
    from napari_mosaic.io import mosaic_file, records
    from napari_mosaic.io.result_schema import CALIBRATION

    [path] = as_paths(path)
    with mosaic_file.opened(path) as file:
        result = records.member(path, file, "result")
        if result is None:
            raise file_error(path, "it holds no calibration: restore it and save it first")
        return records.load(path, records.member(path, result, "calibration"), CALIBRATION)


def override(calibration: Calibration | None, values: Mapping[str, Any]) -> Calibration:
    """`calibration` with some of `OVERRIDES` held at numbers, which may be given as text."""
    calibration = calibration or Calibration()
    changes: dict[str, Any] = {name: _number(name, value) for name, value in values.items()}
    if noise := {name: changes.pop(name) for name in _NOISE if name in changes}:
        if calibration.noise is None and "sigma" not in noise:
            raise MosaicError(f"Give sigma, the read noise, together with {', '.join(noise)}")
        law = calibration.noise
        changes["noise"] = NoiseLaw(**noise) if law is None else replace(law, **noise)
    return replace(calibration, **changes)


def _number(name: str, value: Any) -> float:
    if name not in OVERRIDES:
        raise MosaicError(f"Unknown calibration value {name!r}: choose {', '.join(OVERRIDES)}")
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (math.isfinite(number) or (name, number) == ("saturation", math.inf)):
        raise MosaicError(f"{name} must be a number, not {value!r}")
    if name != "offset" and (
        number < 0 or (number == 0 and name in ("sigma", "saturation", "grain"))
    ):
        raise MosaicError(f"{name} must be positive, not {number:g}")
    return number
