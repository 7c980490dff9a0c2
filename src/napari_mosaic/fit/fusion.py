"""A finished fit as the two maps that an image step sees."""

import math
from dataclasses import replace

import numpy as np

from napari_mosaic.calibration.flat import DEAD_RESPONSE
from napari_mosaic.fit.residuals import STANDS_OUT, TINY, Residuals
from napari_mosaic.fit.state import Fit
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.ranks import median

# For grains of more than this many pixels: the width that parts coarse from fine detail, in grain
# sides, and the share of the grain by which the image step weighs what speckle is left. All three
# were chosen on the training photographs.
_LEAST_GRAIN, _CROSSOVER, _GRAIN_LEFT = 3.0, 0.24, 0.11
# The photons that a pilot averages over, and the least and the most width in pixels for that.
_PILOT_PHOTONS, _NARROWEST_PILOT, _WIDEST_PILOT = 150, 0.7, 4.0
# Where they are far fewer, the fit's own pilot counts as this many.
_COARSE_PHOTONS = 5
# The error in the logarithm of the light beyond which a wing is of no use.
_WING_ERROR = 0.5


def fuse(fit: Fit, law: NoiseLaw, variances: np.ndarray) -> tuple[Fused, np.ndarray | None]:
    """W and B under the final noise `law`; and, if there are any, the saturated pixels.

    There the best samples were clipped, and the maps may be only a lower bound. `variances` are the
    domes'.
    """
    residuals, saturated = fit.residuals, None
    weight, back = residuals.maps[:2]
    speckle, grain = None, 1.0
    if law.speckle and law.grain > _LEAST_GRAIN:
        weight, back, speckle, grain = _in_two_bands(residuals, law)
    elif law.photon and (pilot := _photon_pilot(fit, law)) is not None:
        weight, back = residuals.fused_under(law, pilot=pilot)[:2]
    if fit.windows.saturated:
        bound = residuals.at_saturation().fused_under(law)
        saturated = bound.weight > 2 * residuals.fused_under(law).weight
        # The bound stands in where the samples that are left are too faint to show as much.
        least = bound.back / (bound.weight + TINY)
        unknown = saturated & (least * np.sqrt(weight) < STANDS_OUT**0.5 * law.sigma)
        weight, back = np.where(unknown, bound.weight, weight), np.where(unknown, bound.back, back)
    # Far down a dome whose place is unsure, its light is anyone's guess.
    relative = (variances[:, 0] / fit.model.domes.radii**2)[fit.used]
    unsure = median(relative) if len(relative) else 0
    reach = max(_WING_ERROR / np.sqrt(unsure + 1e-12), 2)
    if reach * fit.radius < fit.reach and weight.min() < (
        least := np.exp(-(reach**2)) * weight.max()
    ):
        weight, back = weight * (weight > least), back * (weight > least)
    return in_scene_units(
        fit, Fused(weight, back, law.sigma, None, speckle, grain, None, law.correlation)
    ), saturated


def in_scene_units(fit: Fit, fused: Fused) -> Fused:
    """Maps of what the camera saw as maps of the scene, with the flat field divided out."""
    sensor, speckle = fit.model.sensor, fused.speckle
    fused = replace(fused, psf=sensor.psf, response=sensor.response)
    if (response := sensor.response) is None:
        return fused
    speckle = None if speckle is None else speckle / np.maximum(response, DEAD_RESPONSE)
    return replace(
        fused, weight=fused.weight * response**2, back=fused.back * response, speckle=speckle
    )


def preview(fit: Fit) -> np.ndarray:
    """The image as the fit has it now, before any denoising."""
    maps = fit.residuals.maps
    return in_scene_units(fit, Fused(maps.weight, maps.back, fit.model.sensor.noise.sigma)).preview


def _photon_pilot(fit: Fit, law: NoiseLaw) -> np.ndarray | None:
    """The scene averaged over just enough photons to give its noise; None if they are plenty.

    Under a few photons the fit's own pilot keeps so little detail that it understates the noise of
    all that is small and bright, which the denoiser would then take for texture.
    """
    from scipy.ndimage import gaussian_filter

    scene = np.maximum(fit.linear.scene, 0).astype(float)
    photons = float(np.vdot(scene, scene) / (scene.sum() + TINY)) / law.photon
    width = min(math.sqrt(_PILOT_PHOTONS / (4 * np.pi * photons + 1e-9)), _WIDEST_PILOT)
    if width < _NARROWEST_PILOT:
        return None
    # Without its own photons, a pixel's weight cannot favour its dark draws.
    area, coarse = 4 * np.pi * width**2, np.maximum(fit.residuals.pilot, 0) + np.float32(law.sigma)
    weight, back = (
        np.maximum(area * gaussian_filter(values, width) - 2 * values, 0)
        for values in fit.residuals.fused_under(NoiseLaw(law.sigma))[:2]
    )
    prior = _COARSE_PHOTONS * law.photon
    pilot = ((back + prior) / (weight + prior / coarse)).astype(np.float32)
    # The rule for saturated samples needs the peaks.
    return np.where(2 * coarse > fit.windows.saturation - fit.windows.offset, coarse, pilot)


def _in_two_bands(
    residuals: Residuals, law: NoiseLaw
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """W, B, the speckle that is left, and how many times it counts in W.

    Speckle has no fine detail. So that comes from the brightest shot, as if there were no speckle,
    and the coarse detail from as many shots as can average the speckle out.
    """
    from scipy.ndimage import gaussian_filter

    weight, back = residuals.fused_under(replace(law, speckle=0))[:2]
    even, even_back, grainy, _ = residuals.fused_under(
        replace(law, speckle=law.speckle * law.grain**0.5), grainy=True
    )
    image, trust = back / (weight + TINY), np.sqrt(weight)

    def smoothed(values: np.ndarray, width: float) -> np.ndarray:
        return gaussian_filter(trust * values, width) / (gaussian_filter(trust, width) + TINY)

    image += smoothed(even_back / (even + TINY) - image, _CROSSOVER * law.grain**0.5)
    # A weight that followed single grains would favour the dark ones.
    level = np.abs(smoothed(image, law.grain**0.5))
    speckle = np.float32(law.speckle) * level * np.minimum(np.sqrt(grainy[0]) / (even + TINY), 1)
    times = max(law.grain * _GRAIN_LEFT, 1.0)
    weight = weight / (1 + np.float32(times) * weight * (speckle / np.float32(law.sigma)) ** 2)
    return weight, weight * image, speckle, times
