"""The total-variation image step: accelerated, preconditioned primal-dual iterations."""

import math

import numpy as np

from napari_mosaic.model.compiled import finite_kernel
from napari_mosaic.model.fused import Fused

AXIAL = math.pi / 8
DIAGONAL = AXIAL / math.sqrt(2)
# Just over the squared norm of the differences between 8-neighbours.
_OPERATOR_NORM = 12.5
_FIRST_STEP = 0.7
_ACCELERATION = 0.35
# Iterations that sweep the rows together, so that a large field stays in the cache.
_WAVE = 12
_MOST_WAVES = 40
# The rms change over one wave, in units of each pixel's noise, at which the image is at rest.
_TOLERANCE = 0.014


def total_variation(image: np.ndarray) -> float:
    """TV over unordered pairs of 8-neighbours, with the Boykov-Kolmogorov weights."""
    u = np.asarray(image, float)
    axial = np.abs(u[1:] - u[:-1]).sum() + np.abs(u[:, 1:] - u[:, :-1]).sum()
    diagonal = np.abs(u[1:, 1:] - u[:-1, :-1]).sum() + np.abs(u[1:, :-1] - u[:-1, 1:]).sum()
    return float(AXIAL * axial + DIAGONAL * diagonal)


def denoise(fused: Fused, beta: float) -> np.ndarray:
    """The non-negative image that minimises Σ (W u²/2 - B u) / σ² + β TV(u)."""
    return PrimalDual(fused).solve(beta)


class PrimalDual:
    """The iteration for one pair of maps. Each solve starts from where the last one ended.

    The maps are laid out flat, in units of σ, with a blank after each row and a blank strip at
    each end. Blanks have no metric, which cuts every pair that crosses the field's edge.
    """

    def __init__(self, fused: Fused) -> None:
        self._sigma, self._shape = fused.sigma, fused.weight.shape
        self._pitch = self._shape[1] + 1
        self._strip = (self._pitch // 512 + 1) * 512
        length = (self._shape[0] * self._pitch // self._strip + 3) * self._strip
        # Maps a power of two apart would evict each other from the cache.
        length += 80
        maps = np.zeros((5, length), np.float32)
        self._weight, self._back, self._metric, self._image, self._ahead = maps
        self._duals = np.zeros((4, length), np.float32)
        self._weight[:] = 1
        self._field(self._weight)[:] = fused.weight
        # Steps are scaled by 1/W, down to the W at which noise is as large as the scene.
        np.maximum(fused.weight, fused.faint_weight, out=self._field(self._metric))
        np.multiply(fused.back, 1 / fused.sigma, out=self._field(self._back))
        np.multiply(fused.preview, 1 / fused.sigma, out=self._field(self._image))

    def solve(self, beta: float, waves: int = _MOST_WAVES) -> np.ndarray:
        self._ahead[:] = self._image
        offsets = np.array([1, self._pitch, self._pitch - 1, self._pitch + 1])
        bounds = np.array([AXIAL, AXIAL, DIAGONAL, DIAGONAL]) * beta * self._sigma
        watched, metric = (Fused.sampled(self._field(m)) for m in (self._image, self._metric))
        steps = [_FIRST_STEP]
        for _ in range(waves):
            del steps[:-1]
            for _ in range(_WAVE):
                steps.append(steps[-1] / math.sqrt(1 + 2 * _ACCELERATION * steps[-1]))
            before = watched.copy()
            _sweep(
                (self._weight, self._back, self._metric, self._image, self._ahead),
                self._duals,
                offsets,
                bounds.astype(np.float32),
                np.array(steps, np.float32),
                self._strip,
            )
            if np.mean((before - watched) ** 2 * metric) < _TOLERANCE**2:
                break
        # Clipping the free minimiser gives the constrained one: its level sets are independent.
        return np.maximum(self._field(self._image), 0) * np.float32(self._sigma)

    def _field(self, flat: np.ndarray) -> np.ndarray:
        height, width = self._shape
        rows = flat[self._strip : self._strip + height * self._pitch]
        return rows.reshape(height, self._pitch)[:, :width]


@finite_kernel
def _sweep(
    maps: tuple[np.ndarray, ...],
    duals: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    steps: np.ndarray,
    strip: int,
) -> None:
    """Run several iterations in one pass over the maps, each a strip behind the one before.

    `duals[d, p]` belongs to the pair of pixels p and p + `offsets[d]`.
    """
    weight, back, metric, image, ahead = maps
    strips, count = len(image) // strip - 2, len(steps) - 1
    pushed = np.empty(strip, np.float32)
    for front in range(strips + count - 1):
        for n in range(max(0, front - strips + 1), min(count, front + 1)):
            first = (front - n + 1) * strip
            step, momentum = steps[n], steps[n + 1] / steps[n]
            rate = np.float32(1 / _OPERATOR_NORM) / step
            # Loops over slices from 0 vectorise; loops over offset indices do not.
            here, scale, now = ahead[first:], metric[first:], image[first:]
            curvature, data = weight[first:], back[first:]
            for p in range(strip):
                pushed[p] = data[p] - curvature[p] * now[p]
            for d in range(4):
                offset, bound = offsets[d], bounds[d]
                there, other = here[offset:], scale[offset:]
                dual, arriving = duals[d, first:], duals[d, first - offset :]
                for p in range(strip):
                    value = dual[p] + rate * min(scale[p], other[p]) * (there[p] - here[p])
                    dual[p] = min(bound, max(-bound, value))
                for p in range(strip):
                    pushed[p] += dual[p] - arriving[p]
            for p in range(strip):
                change = step * pushed[p] / (scale[p] + step * curvature[p])
                moved = now[p] + change
                now[p] = moved
                here[p] = moved + momentum * change
