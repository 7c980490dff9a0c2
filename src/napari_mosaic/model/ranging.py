"""What a sweep of gates adds to a restoration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mosaic.model.fused import Fused
from napari_mosaic.model.gates import Gates, Profiles


@dataclass(frozen=True, eq=False)
class Ranging:
    """The range of each pixel, and the gates that it came from.

    Attributes
    ----------
    range, uncertainty
        In metres. NaN where nothing returns, or where only one gate sees the pixel.
    gates, maps
        The G gates, and their W and B with a channel for each, in register and evenly shaded.
    profiles
        Each gate's response against range, as given or as fitted.
    shading
        (G, n, n) Legendre coefficients of the logarithm of the shading that each gate had.
    unexplained
        True where one surface does not explain the gates.
    pulse
        Its full width at half maximum in nanoseconds; None if the profiles were measured.
    """

    range: np.ndarray
    uncertainty: np.ndarray
    gates: Gates
    maps: Fused
    profiles: Profiles
    shading: np.ndarray
    unexplained: np.ndarray
    pulse: float | None = None

    @cached_property
    def middle(self) -> float | None:
        """The median range in metres; None if no pixel has one."""
        known = self.range[np.isfinite(self.range)]
        return float(np.median(known)) if known.size else None


def legendre(places: np.ndarray, degree: int) -> np.ndarray:
    """The polynomials up to `degree` at `places` from -1 to 1, each with an rms of 1."""
    return np.polynomial.legendre.legvander(places, degree) * np.sqrt(2 * np.arange(degree + 1) + 1)


def shading_map(coefficients: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The factor that one gate's (n, n) `coefficients` stand for, on a field of `shape`."""
    down, across = (legendre(np.linspace(-1, 1, n), len(coefficients) - 1) for n in shape)
    return np.exp((down @ coefficients @ across.T).astype(np.float32))
