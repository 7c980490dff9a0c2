"""What is estimated about the instrument."""

from dataclasses import dataclass

import numpy as np

from napari_mosaic.model.beam import Beam


@dataclass(frozen=True)
class NoiseLaw:
    """A pixel's variance for a signal m: sigma² + photon·m + (speckle·m)².

    `photon` is in counts per photoelectron. Speckle is correlated between pixels, so in the
    weights its term counts `grain` times.
    """

    sigma: float
    photon: float = 0.0
    speckle: float = 0.0
    grain: float = 1.0

    def variance(self, signal: np.ndarray) -> np.ndarray:
        signal = np.maximum(signal, 0)
        return self.sigma**2 + self.photon * signal + (self.speckle * signal) ** 2


@dataclass(frozen=True, eq=False)
class Calibration:
    """The instrument, in counts and pixels.

    Passed to `restore`, a field that is set is held, and one that is None is found from the
    shots. A result's calibration has every field set.

    Attributes
    ----------
    offset
        The camera's level in the dark, after any dark frame is subtracted.
    pattern
        The fixed pattern on top of the offset, shaped like the field; an empty array for none.
    bad_pixels
        (n, 2) rows and columns of hot, dead and stuck pixels.
    saturation
        The level at which counts clip; infinite for none.
    centers, radii
        The nominal domes, (K, 2) and (K,).
    sigma_c, sigma_w
        The spread of centres and radii about the nominal ones.
    sigma_gain
        The relative spread of pulse energies; 0 holds every gain at its nominal value.
    sigma_shift
        The spread of the scene's shift from shot to shot; 0 for a steady scene.
    findings
        What calibration found and did, a plain sentence each.
    """

    offset: float | None = None
    pattern: np.ndarray | None = None
    bad_pixels: np.ndarray | None = None
    saturation: float | None = None
    noise: NoiseLaw | None = None
    beam: Beam | None = None
    centers: np.ndarray | None = None
    radii: np.ndarray | None = None
    sigma_c: float | None = None
    sigma_w: float | None = None
    sigma_gain: float | None = None
    sigma_shift: float | None = None
    findings: tuple[str, ...] = ()
