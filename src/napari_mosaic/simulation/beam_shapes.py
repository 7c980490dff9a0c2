"""Beam profiles other than the round Gaussian, for the simulator."""

from collections.abc import Callable

import numpy as np

from napari_mosaic.model.beam import Beam, hermite_functions
from napari_mosaic.model.bench import check_range

_ORDER = 20
_GRID = np.linspace(-10, 10, 201)


def shaped_beam(
    ratio: float = 1.0, angle: float = 0.0, flatness: float = 1.0, coma: float = 0.0
) -> Beam:
    """A beam that peaks at 1. The defaults give the Gaussian.

    Parameters
    ----------
    ratio, angle
        The long axis over the short one, whose geometric mean is the radius, and the long axis's
        direction in degrees, from along a row towards down a column.
    flatness
        The order n of a super-Gaussian exp(-(r²/2)ⁿ): 1 is Gaussian, 2 has a flat top.
    coma
        Lopsidedness: how much wider the beam is towards `angle` than on average.
    """
    check_range("ratio", ratio, 1, 3)
    check_range("angle", angle, -360, 360)
    check_range("flatness", flatness, 0.7, 2)
    check_range("coma", coma, 0, 0.5)
    if ratio == flatness == 1 and not coma:
        return Beam()
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))

    def profile(row: np.ndarray, col: np.ndarray) -> np.ndarray:
        along, across = col * cos + row * sin, row * cos - col * sin
        along = along / (1 + coma * np.tanh(along))
        return np.exp(-(((along**2 / ratio + across**2 * ratio) / 2) ** flatness))

    return project(profile)


def project(profile: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Beam:
    """The beam nearest to `profile(row, col)`, with distances in radii, scaled to peak at 1."""
    inverse = np.linalg.pinv(hermite_functions(_GRID, _ORDER))
    beam = Beam(inverse @ profile(_GRID[:, None], _GRID[None]) @ inverse.T)
    return Beam(beam.coefficients / beam.sample(_GRID, _GRID).max())
