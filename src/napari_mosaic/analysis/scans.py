"""The scan that a tiling's name and a count stand for, in the Simulate widget and the CLI alike."""

import numpy as np

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.tiling import TILINGS
from napari_mosaic.simulation.simulator import covering_tiling


def scan_centers(
    shape: tuple[int, int], tiling: str, radius: float, count: int | None = None
) -> np.ndarray:
    """The papers' tiling with `count` domes a side; by default, enough to cover the field."""
    if tiling not in TILINGS:
        raise MosaicError(f"Unknown tiling {tiling!r}: choose {', '.join(TILINGS)}")
    if count is not None:
        return TILINGS[tiling](shape, count)
    covering = covering_tiling(shape, radius)
    if tiling == "square":
        return covering
    return TILINGS[tiling](shape, max(len(np.unique(axis)) for axis in covering.T))
