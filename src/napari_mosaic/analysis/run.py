"""A result that stands without its shots, as the second half of a comparison does."""

import zlib
from dataclasses import dataclass

import numpy as np

from napari_mosaic.analysis.units import PixelSize, pixel_sizes
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration


@dataclass(frozen=True, eq=False)
class Run:
    """A result with what is needed to compare it, once its shots are no longer at hand.

    Attributes
    ----------
    sizes
        Those of `pixel_sizes`.
    fingerprint
        Equal for two results of the same shots, which share their noise.
    """

    name: str
    result: Restoration
    sizes: tuple[PixelSize, ...]
    fingerprint: int

    @classmethod
    def of(cls, name: str, acquisition: Acquisition, result: Restoration) -> "Run":
        frame = np.ascontiguousarray(acquisition.frame(len(acquisition) // 2), np.float32)
        return cls(name, result, pixel_sizes(acquisition, result), zlib.crc32(frame.data))
