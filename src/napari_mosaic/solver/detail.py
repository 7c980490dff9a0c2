"""The fit at full resolution: the fused maps, and how well each sample agrees with them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_mosaic.model.fused import Fused
from napari_mosaic.solver import passes
from napari_mosaic.solver.linearised import neighbourhood_sum
from napari_mosaic.solver.problem import Problem

_TINY = np.float32(1e-20)
_STANDS_OUT = 16
# A flat field this far below its median marks pixels that saw nothing.
_DEAD_RESPONSE = 0.02
# For grains of more than this many pixels: the width that parts coarse from fine detail, in grain
# sides, and the share of the grain by which the image step weighs what speckle is left.
_LEAST_GRAIN, _CROSSOVER, _GRAIN_LEFT = 3.0, 0.24, 0.11


class Totals(NamedTuple):
    """Sums for each shot, as `passes.inspect` describes them."""

    samples: np.ndarray
    surprise: np.ndarray
    leverage: np.ndarray
    leverage_power: np.ndarray
    weighted_surprise: np.ndarray
    wild: np.ndarray
    dark_power: np.ndarray


class Inspection(NamedTuple):
    """`repetition` is about 1 if dark residuals are noise, and more if they repeat from shot to
    shot. `stillness` is negative if some pixel has no noise.
    """

    totals: Totals
    repetition: float
    stillness: float


class Detail:
    """W and B for the problem as it stands, in the problem's unit."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.law, self.used = problem, problem.law, problem.used
        windows, law = problem.windows, problem.law
        self.factors = windows.factors(problem.domes)
        self._arguments = (windows.values, windows.boxes, *self.factors)
        # B/W, 1/W and the pilot image, which sets the weights.
        self._fields = np.zeros((3, *windows.shape), np.float32)
        self.maps = self._fuse([problem.offset, 0, 0, np.inf], 2)
        if law.photon or law.speckle or windows.saturated:
            self._fields[2] = self.steady
            del self.steady
            self.maps = self.weighted(1)

    @property
    def pilot(self) -> np.ndarray:
        return self._fields[2]

    @cached_property
    def steady(self) -> np.ndarray:
        """B/W smoothed, but for what stands far out of the noise, such as a glint."""
        weight, back = self.maps[:2]
        wide_weight, wide_back = (neighbourhood_sum(neighbourhood_sum(m)) for m in (weight, back))
        mean = wide_back / (wide_weight + _TINY)
        detail = back / (weight + _TINY) - mean
        return mean + detail * (detail * detail * weight > _STANDS_OUT * self.law.variance(mean))

    @cached_property
    def inspection(self) -> Inspection:
        return self._inspect(np.empty((0, 0, 0), np.float32))

    def surprises(self) -> np.ndarray:
        """Each sample's squared surprise, shaped like the windows; negative where it has none."""
        surprises = np.full(self.problem.windows.values.shape, -1, np.float32)
        self._inspect(surprises)
        return surprises

    def chi2(self) -> np.ndarray:
        """Each shot's χ² per degree of freedom, against what the other shots predict."""
        totals = self.inspection.totals
        with np.errstate(invalid="ignore"):
            return totals.surprise / totals.samples * (self.law.sigma / self.problem.law.sigma) ** 2

    def fused(self) -> Fused:
        """The maps in counts, for the image step."""
        problem, law = self.problem, self.problem.law
        weight, back, speckle, grain = *self.maps, None, 1.0
        if self.law.speckle and law.grain > _LEAST_GRAIN:
            weight, back, speckle, grain = self._in_two_bands(law.grain)
        if problem.least_light:
            known = weight > problem.least_light**2 * weight.max()
            weight, back = weight * known, back * known
        unit, response = np.float32(problem.sensor.unit), _response(problem)
        speckle = None if speckle is None else speckle * unit
        if response is not None:
            weight, back = weight * response**2, back * response
            speckle = None if speckle is None else speckle / np.maximum(response, _DEAD_RESPONSE)
        sigma = law.sigma * problem.sensor.unit
        return Fused(weight, back * unit, sigma, problem.acquisition.psf, speckle, grain, response)

    def weighted(self, grain: float, count: int = 2) -> np.ndarray:
        """The maps of `passes.fuse` under the noise law, with speckle counted `grain` times."""
        problem = self.problem
        ceiling = (problem.windows.saturation - problem.sensor.offset) / problem.sensor.unit
        return self._fuse([*self._terms(grain), ceiling - problem.offset], count)

    def _in_two_bands(self, grain: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """W, B, the speckle that is left, and how many times it counts in W.

        Speckle has no fine detail. So that comes from the brightest shot, as if there were no
        speckle, and the coarse detail from as many shots as can average the speckle out.
        """
        from scipy.ndimage import gaussian_filter

        (weight, back), (even, even_back, grainy) = self.weighted(0), self.weighted(grain, 3)
        image, trust = back / (weight + _TINY), np.sqrt(weight)

        def smoothed(values: np.ndarray, width: float) -> np.ndarray:
            return gaussian_filter(trust * values, width) / (gaussian_filter(trust, width) + _TINY)

        image += smoothed(even_back / (even + _TINY) - image, _CROSSOVER * grain**0.5)
        # A weight that followed single grains would favour the dark ones.
        level = np.abs(smoothed(image, grain**0.5))
        speckle = np.float32(self.law.speckle) * level * np.sqrt(grainy) / (even + _TINY)
        times = max(grain * _GRAIN_LEFT, 1.0)
        weight = weight / (1 + np.float32(times / self.law.sigma**2) * weight * speckle**2)
        return weight, weight * image, speckle, times

    def _terms(self, grain: float) -> list[float]:
        law = self.law
        return [
            self.problem.offset,
            law.photon / law.sigma**2,
            grain * (law.speckle / law.sigma) ** 2,
        ]

    def as_seen(self, image: np.ndarray) -> np.ndarray:
        """What the camera would record of `image` under even light."""
        psf, response = self.problem.acquisition.psf, _response(self.problem)
        if psf is not None:
            from napari_mosaic.model.psf import blur

            image = blur(image, psf)
        return image if response is None else image * response

    def _fuse(self, terms: list[float], count: int) -> np.ndarray:
        maps = np.zeros((count, *self.pilot.shape), np.float32)
        shots = np.flatnonzero(self.used)
        passes.fuse(*self._arguments, shots, np.array(terms, np.float32), self.pilot, maps)
        return maps

    def _inspect(self, surprises: np.ndarray) -> Inspection:
        mean, inverse = self._fields[:2]
        np.divide(1, np.add(self.maps[0], _TINY, out=inverse), out=inverse)
        np.multiply(self.maps[1], inverse, out=mean)
        terms = [*self._terms(1), self.law.sigma**-2]
        totals = np.zeros((len(self.used), len(Totals._fields)))
        maps = np.zeros((2, *mean.shape), np.float32)
        law = np.array(terms, np.float32)
        passes.inspect(*self._arguments, self.used, law, self._fields, totals, maps, surprises)
        sums = Totals(*totals.T)
        repetition = np.einsum("ij,ij->", maps[0], maps[0]) / (
            sums.dark_power[self.used].sum() + 1e-9
        )
        return Inspection(sums, float(repetition), float(maps[1].min()))


def _response(problem: Problem) -> np.ndarray | None:
    """The flat field about 1, and 0 where it is dead."""
    acquisition = problem.acquisition
    if acquisition.flat is None:
        return None
    flat = np.where(np.isfinite(acquisition.flat), acquisition.flat, 0)
    offset = problem.sensor.offset + problem.offset * problem.sensor.unit
    # With no dark frame to take off, a flat field in camera counts still holds the offset.
    if acquisition.dark is None and np.median(flat) > max(offset + 3 * problem.sensor.unit, 10):
        flat = flat - offset
    flat = flat / np.median(flat[flat > 0])
    return np.where(flat > _DEAD_RESPONSE, flat, 0).astype(np.float32)
