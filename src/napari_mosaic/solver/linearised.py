"""The misfit of the domes with the image eliminated, and its derivatives."""

from functools import cached_property

import numpy as np

from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.fused import filled
from napari_mosaic.solver.cells import Cells
from napari_mosaic.solver.normal import System
from napari_mosaic.solver.passes import MOST_LEVERAGE

_TINY = np.float32(1e-30)
_WINGS = 0.02
_STRONG_SPECKLE = 0.08


def neighbourhood_sum(values: np.ndarray) -> np.ndarray:
    """The sum over each 3×3 block."""
    rows = values.copy()
    rows[1:] += values[:-1]
    rows[:-1] += values[1:]
    sums = rows.copy()
    sums[:, 1:] += rows[:, :-1]
    sums[:, :-1] += rows[:, 1:]
    return sums


def steady_image(weight: np.ndarray, image: np.ndarray) -> np.ndarray:
    """An image of variance 1/`weight`, with what is only noise smoothed away or set to 0."""
    around = neighbourhood_sum(weight) + _TINY
    mean = neighbourhood_sum(weight * image) / around
    detail = image - mean
    detail *= np.maximum(1 - 4 / (detail * detail * weight + _TINY), 0)
    return mean * (mean * np.sqrt(around) > 2) + detail


class Linearised(System):
    """The fit at one set of domes, in their rows, columns, radii and gains.

    In each cell the image is whatever fits best, so only disagreement between shots is left. The
    noise in a cell follows `law`, whose `speckle` stands for any error in proportion to the signal.
    """

    def __init__(
        self, cells: Cells, domes: Domes, offset: float, law: NoiseLaw, used: np.ndarray
    ) -> None:
        self.cells = cells
        planes = cells.light(domes)
        self.light = planes[:, 3] * domes.gains.astype(np.float32)[:, None]
        self.values = cells.values - np.float32(offset) * cells.dark
        count = cells.count if used.all() else cells.count * used[:, None]
        weight = count * np.float32(law.sigma**-2)
        total, back = self._sums(weight)
        self.strength = float(back.sum(dtype=float) / np.sqrt(total.sum(dtype=float) + 1e-300))
        self.level = float(np.sum(total * np.abs(back), dtype=float))
        self.level /= float(np.sum(total * total, dtype=float)) + 1e-300
        # Where the noise exceeds the scene, the image cannot be just anything.
        enough = np.float32(1 / max(self.level**2, 1 / (total.max() + 1e-20)))
        self.measured = total >= enough
        self._adopt(filled(total, back, float(enough)), np.maximum(total, enough))
        # Weights from the first image follow the brightest shot's own speckle, which biases the
        # radii; a second pass is nearly free of it.
        for _ in range(2 if law.speckle > _STRONG_SPECKLE else bool(law.photon or law.speckle)):
            signal = np.maximum(self.light * self.scene, 0)
            excess = np.float32(law.photon) + np.float32(law.speckle**2) * signal * count
            # Such errors reach into the faint wings too, which keeps a rough fit from chasing them.
            wings = np.float32((_WINGS * law.speckle * self.level) ** 2) * count
            weight = count / (np.float32(law.sigma**2) + wings + signal * excess)
            total, back = self._sums(weight)
            total = np.where(self.measured, total + _TINY, enough)
            self._adopt(np.where(self.measured, back / total, self.image), total)
        self.root = np.sqrt(weight)
        residual = self.root * (self.values - self.light * cells.at(self.image))
        unit = self.root * self.light * cells.at(1 / np.sqrt(self.weight))
        self.response = self.root * self.scene
        # Where the image is only filled in, it says nothing about the domes.
        self.response *= cells.at(self.measured)
        planes *= self.response[:, None]
        super().__init__(planes, unit, cells.index, self.weight.size, residual)

    def _sums(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """W and B on the grid."""
        trusted = weight * self.light
        return self.cells.total(trusted * self.light), self.cells.total(trusted * self.values)

    def _adopt(self, image: np.ndarray, weight: np.ndarray) -> None:
        self.image, self.weight = image, weight
        # Noise in the derivatives would pass for information.
        self.scene = self.cells.at(steady_image(weight, image))

    @cached_property
    def free(self) -> np.ndarray:
        """The variance of each residual: 1 less the sample's leverage on the image."""
        return (1 - self.unit * self.unit) * (self.root > 0)

    @cached_property
    def misfits(self) -> np.ndarray:
        return np.einsum("kn,kn->k", self.residual, self.residual).astype(float)

    @cached_property
    def signals(self) -> np.ndarray:
        """Each shot's squared signal that other shots can check."""
        signal = self.response * self.light
        return np.einsum("kn,kn,kn->k", signal, signal, self.free).astype(float)

    def surprises(self) -> tuple[np.ndarray, np.ndarray]:
        """How much the misfit would fall without each sample, and which samples can tell."""
        tested = (self.free > 1 - MOST_LEVERAGE) & self.cells.at(self.measured)
        return self.residual**2 / np.maximum(self.free, 1 - MOST_LEVERAGE) * tested, tested
