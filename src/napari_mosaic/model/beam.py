"""The light: one beam profile, placed and scaled to make each shot's dome."""

from dataclasses import dataclass, field

import numpy as np


def hermite_functions(x: np.ndarray, order: int) -> np.ndarray:
    """Orthogonal Gauss-Hermite functions 0 to `order`, on a new last axis; ψ_0(0) = 1."""
    values = np.empty((order + 1, *x.shape), x.dtype)
    values[0] = np.exp(-0.5 * x * x)
    for n in range(order):
        values[n + 1] = (2 / (n + 1)) ** 0.5 * x * values[n]
        if n:
            values[n + 1] -= (n / (n + 1)) ** 0.5 * values[n - 1]
    return np.moveaxis(values, 0, -1)


def hermite_slopes(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The derivatives of `values`, which are `hermite_functions` at `x`."""
    slopes = -x[..., None] * values
    slopes[..., 1:] += np.sqrt(2 * np.arange(1, values.shape[-1], dtype=x.dtype)) * values[..., :-1]
    return slopes


@dataclass(frozen=True, eq=False)
class Beam:
    """The profile common to all shots, Σ a[i, j] ψ_i(row) ψ_j(col), with distances in radii.

    The default, a = [[1]], is the papers' Gaussian.
    """

    coefficients: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))

    @property
    def order(self) -> int:
        return len(self.coefficients) - 1

    @property
    def departure(self) -> float:
        """The rms of what is not the Gaussian, as a share of the Gaussian's."""
        return float(np.linalg.norm(self.coefficients.ravel()[1:]) / self.coefficients[0, 0])

    def sample(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The profile on the grid of `rows` × `cols`; leading axes are broadcast."""
        down, across = (hermite_functions(x, self.order) for x in (rows, cols))
        return down @ self.coefficients.astype(down.dtype) @ np.swapaxes(across, -1, -2)


@dataclass(frozen=True, eq=False)
class Domes:
    """Each shot's light: (K, 2) centres as (row, col), (K,) radii w and (K,) gains."""

    centers: np.ndarray
    radii: np.ndarray
    gains: np.ndarray
    beam: Beam = field(default_factory=Beam)

    def __len__(self) -> int:
        return len(self.centers)

    def light(self, k: int, origin: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
        """Dome k over the window of `shape` whose top-left pixel is `origin`."""
        rows, cols = (
            (start + np.arange(size) - center) / self.radii[k]
            for start, size, center in zip(origin, shape, self.centers[k], strict=True)
        )
        return self.gains[k] * self.beam.sample(rows, cols)

    def distance(self, other: "Domes", shots: np.ndarray | slice = slice(None)) -> float:
        """‖θ - θ'‖ as the 2012 paper defines it (eq. 17): the norms of rows, columns and radii."""
        centers = np.linalg.norm((self.centers - other.centers)[shots], axis=0).sum()
        return float(centers + np.linalg.norm((self.radii - other.radii)[shots]))
