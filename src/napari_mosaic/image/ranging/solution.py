"""The gates' maps as one surface: their profiles, their register, and then the range."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mosaic.image.learned import Posterior
from napari_mosaic.image.ranging import known_points, register
from napari_mosaic.image.ranging.agreement import Misfit, misfit
from napari_mosaic.image.ranging.pulse import Timing, shading_under, timing
from napari_mosaic.image.ranging.surface import Surface, denoised_gates, surface
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.gates import Profiles
from napari_mosaic.model.ranging import shading_map

# Gates that differ by this share of the signal may be out of register.
_OUT_OF_REGISTER = 0.02
# In pixels: resampling costs more than smaller shifts do.
_LEAST_SHIFT = 0.25


class Solution(NamedTuple):
    """The `maps` as they were used, with the (G, 2) `shifts` that were undone in them."""

    maps: Fused
    timing: Timing
    surface: Surface
    misfit: Misfit
    shifts: np.ndarray


def solved(
    acquisition: Acquisition,
    maps: Fused,
    denoised: Posterior,
    shading: float,
    saturated: np.ndarray | None,
) -> Solution:
    """The surface that the gates' `maps` show. They and the `denoised` gates are changed in place.

    `shading` is the rms of each smooth term of a gate's shading.
    """
    still = _solved(acquisition, maps, denoised, shading, saturated)
    if still.misfit.whole < _OUT_OF_REGISTER:
        return still
    shifts = register.gate_shifts(denoised.mean, float(np.median(denoised.deviation)))
    if np.abs(shifts).max() < _LEAST_SHIFT:
        return still
    maps = register.moved_back(maps, shifts)
    moved = _solved(acquisition, maps, denoised_gates(maps), shading, saturated)
    if moved.misfit.whole >= still.misfit.whole:
        return still
    both = moved.timing._replace(shading=moved.timing.shading + still.timing.shading)
    return moved._replace(timing=both, shifts=shifts)


def _solved(
    acquisition: Acquisition,
    maps: Fused,
    denoised: Posterior,
    shading: float,
    saturated: np.ndarray | None,
) -> Solution:
    gates, images = acquisition.gates, denoised.mean
    assert gates
    if acquisition.known_ranges is not None:
        found = Timing(
            _on_points(acquisition, maps, images, saturated), np.zeros((len(gates), 1, 1))
        )
    elif acquisition.profiles is not None:
        found = shading_under(acquisition.profiles, shading)
    else:
        found = timing(maps, images, gates, acquisition.pulse, shading)
    for gate, coefficients in enumerate(found.shading):
        factor = shading_map(coefficients, acquisition.shape)
        maps.weight[gate] *= factor * factor
        maps.back[gate] *= factor
        images[gate] /= factor
    own, profiles = maps, found.profiles
    if profiles.passive or profiles.pedestal is not None:
        measured = np.array([maps.channel(gate).preview for gate in range(len(gates))])
        own = replace(maps, back=maps.weight * known_points.surface_part(measured, profiles))
        denoised = denoised._replace(mean=known_points.surface_part(images, profiles))
    seen = surface(own, denoised, profiles)
    left = misfit(own, seen.shares, seen.posterior.mean)
    return Solution(maps, found, seen, left, np.zeros((len(gates), 2)))


def _on_points(
    acquisition: Acquisition, maps: Fused, images: np.ndarray, saturated: np.ndarray | None
) -> Profiles:
    points = acquisition.known_ranges
    pixels = np.clip(np.rint(points[:, :2]).astype(int), 0, np.subtract(acquisition.shape, 1)).T
    sound = np.all([maps.channel(gate).lit[*pixels] for gate in range(len(images))], 0)
    if saturated is not None:
        sound &= ~saturated[*pixels]
    ranges = points[sound, 2]
    if len(ranges) < known_points.FEWEST_POINTS or len(np.unique(ranges)) < 4:
        raise acquisition.refusal(
            f"only {len(ranges)} of the points of known range are lit and unsaturated, at "
            f"{len(np.unique(ranges))} ranges; profiles need {known_points.FEWEST_POINTS} points, "
            "at four ranges or more"
        )
    return known_points.fitted_profiles(images[:, *pixels[:, sound]], ranges)
