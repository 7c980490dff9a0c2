"""What a simulated bench does, and every default of the simulator. Imports nothing heavy."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_GATES

if TYPE_CHECKING:
    import numpy as np

    from napari_mosaic.model.beam import Beam

# The papers' standard setting. Lengths are in pixels, and SIGMA is for a scene in [0, 1].
FIELD_SIDE = 256
DOMES_PER_SIDE = 9
RADIUS = 16.2
SIGMA = 0.1
SIGMA_C = 0.81
SIGMA_W = 0.07
# In metres: the nearest point of a scene with depth, and how much farther the farthest is.
NEAREST = 1000.0
RELIEF = 20.0


def check_range(name: str, value: float, low: float = 0, high: float = math.inf) -> None:
    """Refuse a value that is not a finite number from `low` to `high`."""
    if not (math.isfinite(value) and low <= value <= high):
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise MosaicError(f"{name} must be {span}, not {value:g}")


def check_positive(name: str, value: float) -> None:
    if not (math.isfinite(value) and value > 0):
        raise MosaicError(f"{name} must be positive, not {value:g}")


@dataclass(frozen=True)
class Laser:
    """The light on its way out. The defaults are the papers': equal, smooth Gaussian pulses.

    Parameters
    ----------
    jitter
        The relative standard deviation of the pulse energy.
    misfires
        How many shots, drawn at random, get no light. Their true gain is 0.
    metered
        Whether the pulse energies are recorded with the shots.
    beam
        The profile, from `beam_shapes`; None for the Gaussian.
    speckle, grain
        The contrast (standard deviation over mean) of a log-normal speckle, new in each shot, and
        the standard deviation in pixels of the Gaussian that smooths it.

    Examples
    --------
    >>> Laser(jitter=0.1, misfires=3).metered
    False
    """

    jitter: float = 0.0
    misfires: int = 0
    metered: bool = False
    beam: "Beam | None" = None
    speckle: float = 0.0
    grain: float = 3.0

    def __post_init__(self) -> None:
        check_range("jitter", self.jitter, high=1)
        check_range("misfires", self.misfires)
        check_range("speckle", self.speckle, high=10)
        check_range("grain", self.grain, high=1000)


@dataclass(frozen=True, eq=False)
class ReturnPath:
    """What happens to the light between the scene and the sensor.

    Parameters
    ----------
    shift
        The standard deviation per axis, in pixels, of the scene's shift s_k in each shot:
        v_k(p) = u(p - s_k) G_k(p).
    psf
        The optics' point-spread function h, from `psf`: v_k = h * (u G_k).
    stray_shot, stray_strength
        The shot that a stray reflection spoils, and its peak as a multiple of the scene's.
    drift, roll
        How far the scene moves during the mosaic: (down, across) in pixels, and in degrees about
        the field's centre. The truth is the scene at mid-time.
    daylight, flicker
        The passive image's peak, as a share of the scene's, and its relative standard deviation
        from shot to shot.

    Examples
    --------
    >>> ReturnPath(shift=0.5, drift=(4, 12)).daylight
    0.0
    """

    shift: float = 0.0
    psf: "np.ndarray | None" = None
    stray_shot: int | None = None
    stray_strength: float = 1.0
    drift: tuple[float, float] = (0.0, 0.0)
    roll: float = 0.0
    daylight: float = 0.0
    flicker: float = 0.0

    def __post_init__(self) -> None:
        check_range("shift", self.shift, high=1000)
        check_range("stray_strength", self.stray_strength)
        if len(self.drift) != 2:
            raise MosaicError("drift must be two numbers: pixels down, and pixels across")
        for distance in self.drift:
            check_range("drift", distance, -1000, 1000)
        check_range("roll", self.roll, -10, 10)
        check_range("daylight", self.daylight, high=100)
        check_range("flicker", self.flicker, high=1)


@dataclass(frozen=True)
class Gating:
    """Range gates whose middles step evenly from a scene's nearest point to its farthest.

    Parameters
    ----------
    count
        How many gates there are. Each takes a whole mosaic.
    gate, pulse
        The gate's length, and the pulse's full width at half maximum, in nanoseconds.

    Examples
    --------
    >>> Gating(count=3, gate=90, pulse=60).count
    3
    """

    count: int = 12
    gate: float = 30.0
    pulse: float = 15.0

    def __post_init__(self) -> None:
        check_range("the number of gates", self.count, 2, MAX_GATES)
        check_positive("gate", self.gate)
        check_positive("pulse", self.pulse)


@dataclass(frozen=True)
class Camera:
    """The sensor. The defaults are the papers': thermal noise only, in floats that never clip.

    Parameters
    ----------
    photons, efficiency
        The photons that a pixel receives from a scene value of 1 under a dome's peak (None for no
        photon noise), and the share of them that become electrons.
    gain, offset
        Counts per unit of scene, and the counts in the dark.
    bits
        Round the counts and clip them to this many bits; None keeps floats.
    saturation
        The count at which pixels clip, if it is below the top of `bits`.
    pattern
        The standard deviation of the offset's fixed pattern, in units of scene.
    hot, dead, missing
        The shares of the pixels that read far too high, that read 0, and that read NaN.
    banding
        The standard deviation of each row's own level in each frame, in units of scene.
    smear
        The share of all the light in its column that a pixel gains in a frame transfer.
    correlation
        The standard deviation in pixels of the Gaussian that smooths the thermal noise, as an image
        intensifier does.

    Examples
    --------
    >>> Camera.digital(12).full_scale
    4095.0
    """

    photons: float | None = None
    efficiency: float = 0.7
    gain: float = 1.0
    offset: float = 0.0
    bits: int | None = None
    saturation: float | None = None
    pattern: float = 0.0
    hot: float = 0.0
    dead: float = 0.0
    missing: float = 0.0
    banding: float = 0.0
    smear: float = 0.0
    correlation: float = 0.0

    def __post_init__(self) -> None:
        check_positive("gain", self.gain)
        check_positive("efficiency", self.efficiency)
        check_range("offset", self.offset, low=-math.inf)
        check_range("pattern", self.pattern)
        check_range("banding", self.banding)
        check_range("correlation", self.correlation, high=100)
        for name in ("efficiency", "hot", "dead", "missing", "smear"):
            check_range(name, getattr(self, name), high=1)
        if self.photons is not None:
            check_range("photons", self.photons, low=1e-3, high=1e12)
        if self.bits is not None:
            check_range("bits", self.bits, low=1, high=16)
        if self.saturation is not None:
            check_positive("saturation", self.saturation)
        if self.full_scale is not None and self.offset >= self.full_scale:
            raise MosaicError(
                f"An offset of {self.offset:g} leaves no room below saturation at "
                f"{self.full_scale:g}"
            )

    @classmethod
    def digital(cls, bits: int) -> "Camera":
        """A camera whose counts hold a scene in [0, 1] and noise up to σ = 0.1 without clipping."""
        check_range("bits", bits, low=1, high=16)
        return cls(bits=bits, gain=0.4 * 2**bits, offset=2**bits // 4)

    @property
    def full_scale(self) -> float | None:
        """The largest count that the camera gives, if there is one."""
        limits = [self.saturation, None if self.bits is None else 2.0**self.bits - 1]
        return min((limit for limit in limits if limit is not None), default=None)

    def thermal_sigma(self, electrons: float) -> float:
        """The σ to simulate with, for a thermal noise of `electrons` rms."""
        if self.photons is None:
            raise MosaicError("A thermal noise in electrons needs the number of photons")
        return electrons / (self.efficiency * self.photons)
