"""Unbiased images with their noise, and weighted means of them."""

from dataclasses import dataclass

import numpy as np

from napari_mosaic.image import cell_grid as grid

TINY = np.float32(1e-30)


@dataclass(frozen=True, eq=False)
class Samples:
    """An unbiased image of whole cells.

    Attributes
    ----------
    values
        B/W, in units of a moment's `unit`.
    precision
        W/σ², and 0 where nothing was measured.
    grainy
        The share of the variance 1/`precision` that is speckle's, or None without any.
    """

    values: np.ndarray
    precision: np.ndarray
    grainy: np.ndarray | None

    def along(self, flow: np.ndarray) -> "Samples":
        return Samples(
            grid.image_along(self.values, flow),
            grid.weights_along(self.precision, flow),
            None if self.grainy is None else grid.weights_along(self.grainy, flow),
        )

    def scaled(self, gain: np.ndarray | np.float32) -> "Samples":
        return Samples(self.values * gain, self.precision / np.square(gain), self.grainy)


class Mean:
    """A weighted mean of samples, and the noise that is left in it."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.weight, self._sum, self._variance, self._speckle = np.zeros((4, *shape), np.float32)
        self._is_grainy = False

    def add(self, samples: Samples, trust: np.ndarray | float = 1.0) -> None:
        """Weigh them by their precision, times `trust`."""
        weight = trust * samples.precision
        self.weight += weight
        self._sum += weight * samples.values
        self._variance += weight * trust
        if samples.grainy is not None:
            self._speckle += weight * trust * samples.grainy
            self._is_grainy = True

    @property
    def samples(self) -> Samples:
        weight, variance = self.weight + TINY, self._variance + TINY
        grainy = self._speckle / variance if self._is_grainy else None
        return Samples(self._sum / weight, self.weight * (self.weight / variance), grainy)
