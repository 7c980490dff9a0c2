"""The turbulence that explains a run's wander, with its error bar."""

import math
from dataclasses import dataclass

import numpy as np

from napari_mosaic.analysis.units import distance_of, pixel_angle
from napari_mosaic.analysis.wander import measured_wander
from napari_mosaic.analysis.wording import with_error
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.turbulence import Optics, implied_cn2
from napari_mosaic.restoration import Restoration


@dataclass(frozen=True)
class Turbulence:
    """Cn² and one standard deviation of its error, in m^(-2/3).

    It is an `upper_bound` if the scanner's own jitter is not known, and so is counted in.
    """

    cn2: float
    cn2_error: float
    upper_bound: bool

    @property
    def text(self) -> str:
        power = math.floor(math.log10(max(self.cn2, self.cn2_error)))
        digits = with_error(self.cn2 / 10**power, self.cn2_error / 10**power)
        return f"{'≤' if self.upper_bound else '='} ({digits})e{power} m^(-2/3)"


def measure_turbulence(acquisition: Acquisition, result: Restoration) -> Turbulence:
    """Work out Cn² from the domes' wander and the acquisition's own optics.

    The error is that of a spread measured on so many domes. It leaves out the errors of the optics
    and of the model: a spherical wave, on a path of even turbulence.

    Parameters
    ----------
    acquisition
        With its `wavelength`, `divergence` and `distance`, and its `pixel_angle` unless the shot
        table gives that. No default ever stands in for one of them.
    result
        Its restoration.

    Returns
    -------
    Turbulence
        Cn² and its error, in m^(-2/3).

    Raises
    ------
    MosaicError
        If some of the optics are not known, or the scan has no plan to wander from.

    Examples
    --------
    >>> from dataclasses import replace
    >>> import napari_mosaic as nm
    >>> acquisition = nm.simulate(nm.sample_scene(), sigma=0.02, sigma_c=0.97, seed=0)
    >>> optics = dict(pixel_angle=33.2e-6, distance=1000, wavelength=1.55e-6, divergence=1.08e-3)
    >>> found = nm.measure_turbulence(replace(acquisition, **optics), nm.restore(acquisition, "tv"))
    >>> abs(found.cn2 - 1e-13) < 3 * found.cn2_error < 5e-14
    True
    """
    angles = pixel_angle(acquisition, result)
    wavelength, divergence = acquisition.wavelength, acquisition.divergence
    distance = distance_of(acquisition, result)
    if angles is None or not (wavelength and divergence and distance):
        needs = {
            "pixel angle": angles,
            "range": distance,
            "wavelength": wavelength,
            "divergence": divergence,
        }
        missing = ", ".join(name for name, value in needs.items() if value is None)
        raise MosaicError(f"Cn² needs your optics. Not given: {missing}")
    variance, error = measured_wander(result)
    if math.isnan(variance):
        raise MosaicError(
            "Cn² needs a regular scan, or planned centres, to measure the wander from"
        )
    angle = float(np.sqrt(angles.prod()))
    # Cn² is proportional to the wander's variance.
    per_square_pixel = implied_cn2(Optics(wavelength, divergence, distance, angle, 1), 1.0)
    jitter = (acquisition.scanner_jitter or 0) / angle
    return Turbulence(
        per_square_pixel * max(variance - jitter**2, 0),
        per_square_pixel * error,
        acquisition.scanner_jitter is None,
    )


def describe_turbulence(acquisition: Acquisition, result: Restoration) -> str:
    """Cn² in a sentence, or what it would need."""
    try:
        found = measure_turbulence(acquisition, result)
    except MosaicError as error:
        return f"{error}."
    bound = " An upper bound: the scanner's own jitter is counted as turbulence."
    return f"Cn² {found.text}.{bound * found.upper_bound}"
