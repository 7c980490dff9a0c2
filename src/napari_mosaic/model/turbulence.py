"""From the optics and the air to the domes' statistics in pixels (2012 paper, §2), and back.

The paper gives neither its waist, nor the link from Cn² to r₀, nor a formula for σ_w. Here 1.08
mrad is the 1/e² half-angle of a perfect Gaussian beam at 1.55 µm, r₀ is that of a spherical wave
on a path of even turbulence, and σ_w is interpolated in the paper's Table 1.
"""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

from napari_mosaic.model.bench import FIELD_SIDE, SIGMA_C, SIGMA_W, check_positive, check_range


class Preset(NamedTuple):
    """A level of turbulence, Cn² in m^(-2/3), with the published σ_c and σ_w in pixels."""

    cn2: float
    sigma_c: float
    sigma_w: float


PRESETS = {
    "weak": Preset(1e-15, 0.09, 6e-4),
    "moderate": Preset(1e-14, 0.26, 8e-3),
    "strong": Preset(1e-13, SIGMA_C, SIGMA_W),
}


class DomeStatistics(NamedTuple):
    """w̄, σ_c and σ_w in pixels, under the names that `simulate` takes."""

    radius: float
    sigma_c: float
    sigma_w: float


@dataclass(frozen=True)
class Optics:
    """The instrument, in metres and radians. The defaults are the papers'.

    Parameters
    ----------
    wavelength
        The laser's.
    divergence
        The beam's far-field half-angle at 1/e² of its peak intensity.
    distance
        The range to the scene.
    field_of_view, pixels
        The camera's full angle, and the pixels that span it.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> round(nm.Optics().radius, 1), round(nm.Optics(divergence=0.54e-3).radius, 1)
    (16.3, 8.1)
    """

    wavelength: float = 1.55e-6
    divergence: float = 1.08e-3
    distance: float = 1000.0
    field_of_view: float = 8.5e-3
    pixels: int = FIELD_SIDE

    def __post_init__(self) -> None:
        for field in fields(self):
            check_positive(field.name, getattr(self, field.name))

    @property
    def waist(self) -> float:
        """w₀, the 1/e² radius at the laser."""
        return self.wavelength / (math.pi * self.divergence)

    @property
    def pixel_angle(self) -> float:
        return self.field_of_view / self.pixels

    @property
    def radius(self) -> float:
        """w̄ in pixels: the Gaussian's standard deviation, which is half its 1/e² radius."""
        return math.hypot(self.divergence, self.waist / self.distance) / self.pixel_angle / 2


def divergence_of(waist: float, wavelength: float) -> float:
    """The `Optics.divergence` of a beam whose 1/e² radius at the laser is `waist`."""
    check_positive("waist", waist)
    return wavelength / (math.pi * waist)


def fried_length(optics: Optics, cn2: float) -> float:
    """Fried's coherence length r₀ in metres, for a spherical wave."""
    check_range("Cn²", cn2)
    strength = 0.423 * 3 / 8 * (2 * math.pi / optics.wavelength) ** 2 * cn2 * optics.distance
    return strength ** (-3 / 5) if strength else math.inf


def dome_statistics(optics: Optics, cn2: float, scanner_jitter: float = 0.0) -> DomeStatistics:
    """Work out the domes' size and spread from the optics and the air.

    Parameters
    ----------
    optics
        The instrument.
    cn2
        The strength of the turbulence, in m^(-2/3).
    scanner_jitter
        The scanner's own pointing error per axis, in pixels.

    Returns
    -------
    DomeStatistics
        `radius`, `sigma_c` and `sigma_w`, in pixels.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> round(nm.dome_statistics(nm.Optics(), 1e-13).sigma_c, 2)
    0.97
    """
    check_range("scanner jitter", scanner_jitter)
    wander = _wander_angle(optics, cn2)
    return DomeStatistics(
        optics.radius,
        math.hypot(wander / optics.pixel_angle, scanner_jitter),
        _spread_angle(wander) / optics.pixel_angle,
    )


def implied_cn2(optics: Optics, sigma_c: float, scanner_jitter: float = 0.0) -> float:
    """Work out the turbulence that explains a wander. `measure_turbulence` does so for a run.

    Parameters
    ----------
    optics
        The instrument.
    sigma_c, scanner_jitter
        The domes' wander per axis, and the scanner's own share of it, in pixels.

    Returns
    -------
    float
        Cn² in m^(-2/3). It is an upper bound if the scanner's jitter is left out.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> f"{nm.implied_cn2(nm.Optics(), 0.97):.0e}"
    '1e-13'
    """
    check_range("sigma_c", sigma_c)
    check_range("scanner jitter", scanner_jitter)
    # The wander's variance is proportional to Cn².
    unit = _wander_angle(optics, 1.0) / optics.pixel_angle
    return max(sigma_c**2 - scanner_jitter**2, 0) / unit**2


def _wander_angle(optics: Optics, cn2: float) -> float:
    coherence = fried_length(optics, cn2)
    return (
        optics.wavelength * (0.16 * (2 * optics.waist) ** (-1 / 3) * coherence ** (-5 / 3)) ** 0.5
    )


def _spread_angle(wander: float) -> float:
    """σ_w as an angle: Table 1, on log scales, at the Cn² that gives its optics this wander."""
    paper = Optics()
    cn2 = implied_cn2(paper, wander / paper.pixel_angle)
    weak, moderate, strong = PRESETS.values()
    low, high = (weak, moderate) if cn2 < moderate.cn2 else (moderate, strong)
    slope = math.log(high.sigma_w / low.sigma_w) / math.log(high.cn2 / low.cn2)
    return low.sigma_w * (cn2 / low.cn2) ** slope * paper.pixel_angle
