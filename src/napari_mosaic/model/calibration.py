"""What is estimated about the instrument."""

from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Beam


@dataclass(frozen=True)
class NoiseLaw:
    """A pixel's variance for a signal m: sigma² + photon·m + (speckle·m)².

    Parameters
    ----------
    sigma
        The read noise, in counts.
    photon
        Counts per photoelectron.
    speckle, grain
        The speckle's contrast, and how many times its variance counts in the weights.
    correlation
        The standard deviation in pixels of the Gaussian that smooths the camera's noise, as an
        image intensifier does; 0 for white noise.
    area
        The speckle's correlation area in pixels², the sum of its autocorrelation; 0 if unknown.

    Examples
    --------
    >>> float(NoiseLaw(3, photon=2).variance(np.array(8)))
    25.0
    """

    sigma: float
    photon: float = 0.0
    speckle: float = 0.0
    grain: float = 1.0
    correlation: float = 0.0
    area: float = 0.0

    def variance(self, signal: np.ndarray) -> np.ndarray:
        """The variance of one pixel, in counts², under a `signal` in counts."""
        signal = np.maximum(signal, 0)
        return self.sigma**2 + self.photon * signal + (self.speckle * signal) ** 2

    def crowding(self, size: int) -> float:
        """How much more the camera's noise varies over `size` × `size` pixels than white noise."""
        if not self.correlation:
            return 1.0
        lags = np.arange(1 - size, size)
        along_axis = (1 - np.abs(lags) / size) @ np.exp(-((lags / self.correlation) ** 2) / 4)
        return float(along_axis) ** 2


@dataclass(frozen=True, eq=False)
class Calibration:
    """The instrument, in counts and pixels.

    Passed to `restore`, a field that is set is held, and one that is None is found from the
    shots. A result's calibration has every field set.

    Parameters
    ----------
    offset
        The camera's level in the dark, after any dark frame is subtracted.
    pattern
        The fixed pattern on top of the offset, shaped like the field; an empty array for none.
    bad_pixels
        (n, 2) rows and columns of hot, dead and stuck pixels.
    saturation
        The level at which counts clip; infinite for none.
    noise, beam
        The noise law and the beam's profile.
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
    floor
        The level at which the camera cuts off its dark noise; minus infinity for none.

    Examples
    --------
    >>> Calibration(offset=700, sigma_shift=0).noise is None
    True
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
    floor: float | None = None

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
        if self.radii is not None:
            changes["radii"] = np.full(count, changes["radii"])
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
            sizes = np.subtract(astuple(law), (0, 0, 0, 1, 0, 0))
            sound = law.sigma > 0 and ((sizes >= 0) & (sizes < np.inf)).all()
            require(sound, "needs a positive sigma, no negative noise, and a grain of at least 1")
        return replace(self, **changes)
