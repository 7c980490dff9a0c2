"""What a pixel is in the world: an angle, and a length on the target."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mosaic.analysis.scanner import RADIANS, scanner_map
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

PIXELS, ANGLE, LENGTH = "px", "µrad", "m"
# A fitted pixel is taken for square if its sides differ by less than this share.
_SQUARE = 0.02


@dataclass(frozen=True)
class PixelSize:
    """One pixel's height and width, in `unit`."""

    height: float
    width: float
    unit: str

    @property
    def side(self) -> float:
        """Of the square of the same area."""
        return (self.height * self.width) ** 0.5

    def length(self, steps: np.ndarray) -> float:
        """Of a path whose (..., 2) steps are in pixels."""
        return float(np.linalg.norm(np.multiply(steps, (self.height, self.width)), axis=-1).sum())


def pixel_sizes(acquisition: Acquisition, result: Restoration | None) -> tuple[PixelSize, ...]:
    """A pixel in every unit that is known: px first, and the one for scale bars last.

    The angle is the one given, or else that of a shot table or an image file in a unit of angle.
    With the range it gives metres on the target. Without an angle, the file's own size stands.
    """
    sizes = [PixelSize(1.0, 1.0, PIXELS)]
    angle = pixel_angle(acquisition, result)
    if angle is not None:
        down, across = angle.tolist()
        sizes.append(PixelSize(down / RADIANS[ANGLE], across / RADIANS[ANGLE], ANGLE))
        if distance := distance_of(acquisition, result):
            sizes.append(PixelSize(down * distance, across * distance, LENGTH))
    elif acquisition.pixel_size and acquisition.pixel_unit:
        sizes.append(PixelSize(*acquisition.pixel_size, acquisition.pixel_unit))
    return tuple(sizes)


def distance_of(acquisition: Acquisition, result: Restoration | None) -> float | None:
    """The range to the scene in metres: as given, or else the middle one that a sweep measured."""
    ranging = result.ranging if result else None
    return acquisition.distance or (ranging.middle if ranging else None)


def pixel_angle(acquisition: Acquisition, result: Restoration | None) -> np.ndarray | None:
    """A pixel's height and width in radians, if anything gives them."""
    if acquisition.pixel_angle:
        return np.full(2, acquisition.pixel_angle)
    scanner = scanner_map(acquisition, result)
    if scanner and (angle := scanner.pixel_angle) is not None:
        square = np.ptp(angle) < _SQUARE * angle.min()
        return np.full(2, np.sqrt(angle.prod())) if square else angle
    if acquisition.pixel_size and acquisition.pixel_unit in RADIANS:
        return np.multiply(acquisition.pixel_size, RADIANS[acquisition.pixel_unit])
    return None


def in_physical_units(acquisition: Acquisition, result: Restoration | None) -> Acquisition:
    """The acquisition with the `pixel_size` that layers and exported images carry."""
    size = pixel_sizes(acquisition, result)[-1]
    if size.unit == PIXELS:
        return acquisition
    return replace(acquisition, pixel_size=(size.height, size.width), pixel_unit=size.unit)


def angular(sizes: tuple[PixelSize, ...]) -> tuple[PixelSize, ...]:
    """The units in which to give a beam's size or wander: a length on the sensor says nothing."""
    return sizes if any(size.unit == ANGLE for size in sizes) else sizes[:1]
