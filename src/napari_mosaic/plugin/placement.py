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
        return cls(acquisition.pixel_size, units=(full_name(acquisition.pixel_unit),) * 2)

    def resized(self, scale: tuple[float, ...], units: tuple[str, ...]) -> "Placement":
        """The same pixels at another size. A flipped axis stays flipped."""
        factor = np.abs(np.divide(scale, self.scale))
        sides, corner = (tuple((factor * old).tolist()) for old in (self.scale, self.translate))
        return replace(self, scale=sides, translate=corner, units=units)

    def same_as(self, other: "Placement") -> bool:
        ours, theirs = ((*one.scale, *one.translate) for one in (self, other))
        return self.units == other.units and np.allclose(ours, theirs, atol=0)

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


def full_name(unit: str) -> str:
    """As napari names it. It refuses one that pint does not know, which then counts as pixels."""
    registry = pint.get_application_registry()
    return str(registry.Unit(unit)) if unit.isalpha() and unit in registry else "pixel"
