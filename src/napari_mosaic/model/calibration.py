"""What is estimated about the instrument."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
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

    def weighing(self, signal: np.ndarray) -> np.ndarray:
        """The variance that a sample is weighted by."""
        return replace(self, speckle=self.speckle * self.grain**0.5).variance(signal)

    def scaled(self, factor: float) -> "NoiseLaw":
        """The law for counts `factor` times as large."""
        return replace(self, sigma=self.sigma * factor, photon=self.photon * factor)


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
    metered
        Whether the acquisition's pulse energies, if it has any, set the nominal gains.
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
    metered: bool | None = None
    findings: tuple[str, ...] = ()

    def checked(self, acquisition: Acquisition) -> "Calibration":
        """This calibration with its arrays in order; refused if it cannot be this acquisition's."""
        count, field = len(acquisition), acquisition.shape

        def require(sound: object, cause: str) -> None:
            if not sound:
                raise acquisition.refusal(f"the calibration {cause}")

        changes: dict[str, Any] = {}
        for name, shapes in (("centers", [(count, 2)]), ("radii", [(count,), ()])):
            if getattr(self, name) is not None:
                values = changes[name] = np.asarray(getattr(self, name), float)
                require(
                    values.shape in shapes, f"has {name} for another number of shots than {count}"
                )
                require(np.isfinite(values).all(), f"has {name} that are not numbers")
        require(np.all(changes.get("radii", 1) > 0), "has a radius that is zero or negative")
        if self.pattern is not None:
            pattern = changes["pattern"] = np.asarray(self.pattern)
            require(
                not pattern.size or pattern.shape == field, f"is for another field than {field}"
            )
        if self.bad_pixels is not None:
            bad = changes["bad_pixels"] = np.asarray(self.bad_pixels, int).reshape(-1, 2)
            require(((bad >= 0) & (bad < field)).all(), f"is for another field than {field}")
        require(self.offset is None or np.isfinite(self.offset), "has an offset that is no number")
        for name in ("sigma_c", "sigma_w", "sigma_gain", "sigma_shift"):
            require(0 <= (getattr(self, name) or 0) < np.inf, f"has a negative or infinite {name}")
        if self.noise is not None:
            law = self.noise
            sound = law.sigma > 0 and law.photon >= 0 and law.speckle >= 0 and law.grain >= 1
            require(sound, "needs a positive sigma, no negative noise, and a grain of at least 1")
        return replace(self, **changes)
