"""Where a field lies in the viewer, so that all its layers line up."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pint
from napari.layers import Layer

from napari_mosaic.model.acquisition import Acquisition


class ShotAxis(NamedTuple):
    """Where the slider puts the shots."""

    scale: float = 1.0
    translate: float = 0.0
    unit: str = "pixel"


_PLAIN_AXIS = ShotAxis()


@dataclass(frozen=True, eq=False)
class Placement:
    """napari's transform of the (row, col) plane."""

    scale: tuple[float, ...] = (1.0, 1.0)
    translate: tuple[float, ...] = (0.0, 0.0)
    units: tuple[str, ...] = ("pixel", "pixel")
    rotate: np.ndarray = field(default_factory=lambda: np.eye(2))
    affine: np.ndarray = field(default_factory=lambda: np.eye(3))

    @classmethod
    def of_layer(cls, layer: Layer) -> "Placement":
        return cls(
            tuple(map(float, layer.scale[-2:])),
            tuple(map(float, layer.translate[-2:])),
            tuple(map(str, layer.units[-2:])),
            layer.rotate[-2:, -2:],
            layer.affine.affine_matrix[-3:, -3:],
        )

    @classmethod
    def of_acquisition(cls, acquisition: Acquisition) -> "Placement":
        if acquisition.pixel_size is None:
            return cls()
        unit = acquisition.pixel_unit
        # napari refuses a unit that pint does not know; the size alone still lines layers up.
        known = unit.isalpha() and unit in pint.get_application_registry()
        return cls(acquisition.pixel_size, units=(unit if known else "pixel",) * 2)

    def beside(self, columns: float) -> "Placement":
        """The same placement, that many pixels further along the rows of the field."""
        step = self.rotate @ (0, columns * self.scale[1])
        return replace(self, translate=tuple(map(float, self.translate + step)))

    def options(self, ndim: int = 2, axis: ShotAxis = _PLAIN_AXIS) -> dict[str, Any]:
        """The keywords that put a layer of `ndim` axes here."""
        lead = ndim - 2
        rotate, affine = np.eye(ndim), np.eye(ndim + 1)
        rotate[-2:, -2:], affine[-3:, -3:] = self.rotate, self.affine
        return {
            "scale": (axis.scale,) * lead + self.scale,
            "translate": (axis.translate,) * lead + self.translate,
            "units": (axis.unit,) * lead + self.units,
            "rotate": rotate,
            "affine": affine,
        }
