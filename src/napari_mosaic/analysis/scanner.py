"""The scanner's map: which command puts the spot on which pixel."""

import math
from dataclasses import dataclass

import numpy as np

from napari_mosaic.analysis.coverage import spots
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

RADIANS = {"rad": 1.0, "mrad": 1e-3, "µrad": 1e-6, "deg": math.pi / 180}


@dataclass(frozen=True, eq=False)
class ScannerMap:
    """(y, x) commands = (row, col) pixels @ `matrix` + `offset`, in `unit` ("" if unknown)."""

    matrix: np.ndarray
    offset: np.ndarray
    unit: str

    def commands(self, pixels: np.ndarray) -> np.ndarray:
        return pixels @ self.matrix + self.offset

    @property
    def pixel_angle(self) -> np.ndarray | None:
        """The radians in one step down and in one step across, if the commands are angles."""
        return np.hypot(*self.matrix.T) * RADIANS[self.unit] if self.unit in RADIANS else None


def scanner_map(acquisition: Acquisition, result: Restoration | None) -> ScannerMap | None:
    """The affine map that fits a run's commands to its domes; None if there is no such map."""
    if acquisition.commands is None or result is None:
        return None
    centers, seen = spots(result)
    commands, centers = acquisition.commands[seen], centers[seen]
    mean, spread = commands.mean(0), commands.std(0)
    if not spread.all():
        return None
    # The commands are exact and the domes wander, so it is the pixels that are fitted.
    steps, moves = (commands - mean) / spread, centers - centers.mean(0)
    slopes, _, rank, _ = np.linalg.lstsq(steps, moves, rcond=1e-3)
    radius = np.median(result.columns["radius"])
    stray = np.sqrt(np.mean((steps @ slopes - moves) ** 2))
    if rank < 2 or stray > radius or np.linalg.svd(slopes, compute_uv=False).min() < stray:
        return None
    matrix = np.linalg.inv(slopes) * spread
    return ScannerMap(matrix, mean - centers.mean(0) @ matrix, acquisition.command_unit)
