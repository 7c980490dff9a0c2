"""The range at each pixel, its error, and where there is none to give."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_mosaic.image.learned import Posterior, posterior
from napari_mosaic.image.ranging.matching import UNSEEN, best_match, shares_at, without
from napari_mosaic.image.ranging.neighbours import chosen
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.gates import Profiles
from napari_mosaic.model.pyramid import filled

# The first ranges lie this many radians apart in the mix of gates; one Newton step does the rest.
_TURN = 0.05
# In its own deviations: a denoised gate that is surely lit, and one that gives no first range.
_SURELY_LIT, _DARK = 4.0, 1.5
# A gate has a hole where its W is under this share of the best gate's.
_HOLE = 0.02
# The denoised reflectance counts as much as this many measurements of the pixel.
_PILOT_WORTH = 2.0
# The network expects contrast in proportion to brightness, so ranges are given to it from this many
# noises short of the nearest.
_HEADROOM = 3.0
# What the choice among neighbours leaves of the network's deviation, on drawn reliefs.
_DEVIATION_LEFT = 0.7
# In deviations: the reflectance that counts as a return amid others, and amid empty sky.
_RETURN, _RETURN_IN_SKY = 1.0, 3.0
# No deviation is taken to be below this share of a pixel's noise, however wide the dark around it.
_FINEST_RETURN = 0.1
# The other gates' part of a mix: under the first it is no more than the gates' own errors, and
# under the second it must stand out of the noise by the third.
_LEAST_SECOND, _SLIGHT_SECOND, _SURE_SECOND = 0.02, 0.15, 3.0


class Surface(NamedTuple):
    """`ranges` and their `errors` in metres, everywhere, though they are guesses unless the pixel
    `returns` light and is `bracketed` by two gates. `shares` are the gates' of each pixel, and
    `reflectance` is the scene that they show, with its `posterior`.
    """

    ranges: np.ndarray
    errors: np.ndarray
    returns: np.ndarray
    bracketed: np.ndarray
    shares: np.ndarray
    reflectance: Fused
    posterior: Posterior


class GateDenoiser:
    """Takes the gates in any order. Then `denoised` has each one's image, and the deviation of the
    one that is brightest at each pixel.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.denoised = Posterior(np.empty(shape, np.float32), np.zeros(shape[1:], np.float32))
        self._brightest = np.full(shape[1:], -1, np.float32)

    def add(self, gates: Fused, gate: int) -> None:
        """Denoise one of the `gates`."""
        images, deviation = self.denoised
        images[gate], own = posterior(gates.channel(gate))
        shown = images[gate] * (gates.weight[gate] > 0)
        np.copyto(deviation, own, where=shown > self._brightest)
        np.maximum(self._brightest, shown, out=self._brightest)


def denoised_gates(gates: Fused) -> Posterior:
    """What a `GateDenoiser` makes of all the `gates`."""
    denoiser = GateDenoiser(gates.back.shape)
    for gate in range(len(gates.back)):
        denoiser.add(gates, gate)
    return denoiser.denoised


def surface(gates: Fused, denoised: Posterior, profiles: Profiles) -> Surface:
    """One surface at each pixel, from the `gates` and their `denoised_gates`."""
    first, pilot, lit = _first_ranges(gates, denoised, profiles)
    shares = shares_at(profiles, first)
    firmness = _PILOT_WORTH * gates.combined(shares).weight
    firmness += np.float32(1e-6 * firmness.max() + 1e-20)

    def sharpened(ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return chosen(gates, ranges, shares_at(profiles, ranges, out=shares), pilot, firmness)

    first, _ = chosen(gates, first, shares, pilot, firmness)
    missed = _missed(denoised.mean, shares_at(profiles, first, out=shares))
    ranges, deviation = _newton_step(gates, profiles, first, pilot, lit, shares)
    # Where the step has no hold, as within one gate alone, the fill may lead into another gate.
    strayed = _missed(denoised.mean, shares_at(profiles, ranges, out=shares)) - missed
    ranges = np.where(strayed > np.square(_SURELY_LIT * denoised.deviation), first, ranges)
    ranges, spread = sharpened(ranges)
    ranges, _ = sharpened(ranges)

    bracketed = _is_bracketed(profiles, ranges, deviation)
    shares_at(profiles, ranges, out=shares)
    # A surface that one gate alone shows is taken to lie wholly within it. Far out on a flank, the
    # least light would mean a huge reflectance.
    seen = reduce(np.maximum, map(np.divide, shares, profiles.peaks.astype(np.float32)))
    bracketed &= seen > UNSEEN
    shares /= np.where(bracketed, 1, np.maximum(seen, np.float32(1e-20)))
    reflectance = gates.combined(shares)
    scene = posterior(reflectance)
    errors = np.hypot(_DEVIATION_LEFT * deviation, spread)
    if profiles.errors is not None:
        errors = np.hypot(errors, np.interp(ranges, profiles.ranges, profiles.errors))
    returns = _returns(reflectance, scene)
    return Surface(ranges, errors, returns, bracketed, shares, reflectance, scene)


def _first_ranges(gates: Fused, denoised: Posterior, profiles: Profiles) -> tuple[np.ndarray, ...]:
    """The best-matching ranges, the reflectance, and where that surely stands out of the noise."""
    images, deviation = denoised
    ranges = best_match(images, profiles, _TURN)
    # Where a gate has a hole, its image is only filled in, and the others decide.
    usual = ndimage.uniform_filter(gates.weight.max(0), 3) * np.float32(_HOLE) + np.float32(1e-30)
    holes = (gates.weight < usual).any(0)
    trust = np.minimum(gates.weight[:, holes] / usual[holes], 1)
    ranges[holes] = best_match(images[:, holes], profiles, _TURN, trust)

    def fitted(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares[:, holes] *= np.sqrt(trust)
        size = np.sqrt(np.einsum("gij,gij->ij", shares, shares)) + np.float32(1e-30)
        shares[:, holes] *= np.sqrt(trust)
        return np.einsum("gij,gij->ij", images, shares) / size, size

    signal, size = fitted(shares_at(profiles, ranges))
    # In the dark the best match is that of the noise, which would then pass for a faint return.
    dark = ndimage.uniform_filter(signal / (deviation + np.float32(1e-30)), 3) < _DARK
    if dark.any() and not dark.all():
        start, known = ranges.min(), (~dark).astype(np.float32)
        ranges = np.where(dark, start + filled(known, known * (ranges - start), 1), ranges)
        signal, size = fitted(shares_at(profiles, ranges))
    pilot = np.maximum(signal, 0) / np.maximum(size, np.float32(UNSEEN * profiles.peaks.min()))
    return ranges, pilot, signal > _SURELY_LIT * deviation


def _missed(images: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The squared length of the gates' `images` that these `shares` leave, less that of all."""
    signal = np.maximum(np.einsum("gij,gij->ij", images, shares), 0)
    return -signal * signal / (np.einsum("gij,gij->ij", shares, shares) + np.float32(1e-20))


def _newton_step(
    gates: Fused,
    profiles: Profiles,
    ranges: np.ndarray,
    pilot: np.ndarray,
    lit: np.ndarray,
    shares: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A Gauss-Newton step with the reflectance eliminated, denoised under its Fisher weights."""
    slopes = without(shares_at(profiles, ranges, slope=True), shares, gates.weight)
    slopes *= pilot
    step = gates.combined(slopes)
    del slopes
    if not step.weight.max() > 0:
        return ranges, np.full(ranges.shape, np.ptp(profiles.ranges), np.float32)
    noise = step.sigma / np.average(step.weight, weights=step.weight) ** 0.5
    start = ranges[lit if lit.any() else ...].min() - _HEADROOM * noise
    back = step.back + step.weight * (ranges - start).astype(np.float32)
    mean, deviation = posterior(replace(step, back=back))
    return start + mean.astype(float), deviation


def _is_bracketed(profiles: Profiles, ranges: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Whether a second gate surely sees the pixel, at a range that the profiles cover."""
    power = np.square(profiles.shares)
    second = np.sqrt(1 - (power.max(0) + 1e-300) / (power.sum(0) + 1e-300))
    rise = np.abs(np.gradient(second, profiles.ranges))
    second, rise = (np.interp(ranges, profiles.ranges, table) for table in (second, rise))
    needed = np.clip(_SURE_SECOND * rise * deviation, _LEAST_SECOND, _SLIGHT_SECOND)
    beyond = np.maximum(profiles.ranges[0] - ranges, ranges - profiles.ranges[-1])
    return (second > needed) & (beyond < deviation)


def _returns(maps: Fused, scene: Posterior) -> np.ndarray:
    """Faint light is more likely a dark surface amid others, and more likely noise amid sky."""
    noise = maps.sigma * (1 + maps.noise_area) ** 0.5 / np.sqrt(maps.weight + 1e-30)
    # A pixel that was not measured is as sure as those around it.
    least = _FINEST_RETURN * ndimage.minimum_filter(noise, 3)
    signal = scene.mean / np.hypot(scene.deviation, least)
    empty = ndimage.uniform_filter((signal < (_RETURN + _RETURN_IN_SKY) / 2).astype("f4"), 9)
    return maps.lit & (signal > _RETURN + (_RETURN_IN_SKY - _RETURN) * empty)
