"""Undoing the optics' blur: linear solves and a denoiser in turn, for either prior.

The data term is Σ (W (h∗u)²/2 - B h∗u) / σ². The unknown reaches past the field's edge, where
nothing was measured, so the convolution can be periodic and assumes nothing about what lies there.
"""

import numpy as np
from scipy import fft

from napari_mosaic.model.psf import as_kernel
from napari_mosaic.solver import learned
from napari_mosaic.solver.fused import Fused
from napari_mosaic.solver.network import STRIDE

_CONJUGATE_STEPS = 6
_TV_ROUNDS = 14
_TV_COUPLING = 0.15
_RELAXATION = 1.7
_TV_EXPONENT = 1.0
_LEARNED_ROUNDS = 6
_LEARNED_COUPLING = 0.23
_FIRST = 1.0
_FIRST2 = 3.0
_LAST = 1.0


class BlurredData:
    """The data term on the extended field."""

    def __init__(self, fused: Fused) -> None:
        assert fused.psf is not None
        kernel = as_kernel(fused.psf)
        margins = []
        for length, side in zip(fused.weight.shape, kernel.shape, strict=True):
            extra = (
                STRIDE * fft.next_fast_len(-((length + side - 1) // -STRIDE), real=True) - length
            )
            margins.append((extra // 2, extra - extra // 2))
        self.field = tuple(
            slice(before, before + length)
            for (before, _), length in zip(margins, fused.weight.shape, strict=True)
        )
        self.sigma = fused.sigma
        self.weight = np.pad(fused.weight, margins)
        wrapped = np.zeros(self.weight.shape, np.float32)
        wrapped[tuple(map(slice, kernel.shape))] = kernel
        self._transfer = fft.rfft2(
            np.roll(wrapped, [-(side // 2) for side in kernel.shape], (0, 1))
        )
        self._back = self._filter(np.pad(fused.back, margins), self._transfer.conj())
        self.start = np.pad(fused.preview, margins, "symmetric")
        # How firmly the shots hold each pixel; it weighs the tie between the two halves of a round.
        held = self._filter(np.pad(fused.weight, margins, "symmetric"), self._transfer.conj())
        self.metric = np.maximum(held, np.float32(max(fused.faint_weight / 16, 1e-5 * held.max())))

    def blurred(self, image: np.ndarray) -> np.ndarray:
        return self._filter(image, self._transfer)

    def nearest(self, target: np.ndarray, coupling: float, start: np.ndarray) -> np.ndarray:
        """Minimise the data term plus Σ coupling·metric·(u - target)²/2σ², from `start`."""
        tie, root = np.float32(coupling) * self.metric, np.sqrt(self.metric)
        inverse = 1 / (np.abs(self._transfer) ** 2 + np.float32(coupling))

        def curvature(u: np.ndarray) -> np.ndarray:
            return self._filter(self.weight * self.blurred(u), self._transfer.conj()) + tie * u

        image, direction, previous = start.copy(), np.zeros_like(start), 1.0
        residual = self._back + tie * target - curvature(image)
        for _ in range(_CONJUGATE_STEPS):
            descent = self._filter(residual / root, inverse) / root
            size = _dot(residual, descent)
            if size <= 0:
                break
            direction, previous = descent + size / previous * direction, size
            bent = curvature(direction)
            step = size / _dot(direction, bent)
            image += step * direction
            residual -= step * bent
        return image

    def noisy(self, image: np.ndarray, share: float) -> Fused:
        """`image` as a denoising problem, with this share of the shots' weight."""
        weight = np.float32(share) * self.metric
        return Fused(weight, weight * image, self.sigma)

    @staticmethod
    def _filter(image: np.ndarray, transfer: np.ndarray) -> np.ndarray:
        return fft.irfft2(fft.rfft2(image) * transfer, image.shape)


def deblur_tv(fused: Fused, beta: float) -> np.ndarray:
    """Minimise the data term plus β TV(u), by the alternating direction method of multipliers."""
    from napari_mosaic.solver.primal_dual import denoise

    data = BlurredData(fused)
    image = sharp = data.start
    debt = np.zeros_like(image)
    for _ in range(_TV_ROUNDS):
        sharp = data.nearest(image - debt, _TV_COUPLING, sharp)
        debt += image + _RELAXATION * (sharp - image)
        image = denoise(data.noisy(debt, _TV_COUPLING), beta)
        debt -= image
    return image[data.field].copy()


def deblur_learned(fused: Fused) -> learned.Posterior:
    """Half-quadratic splitting, in which the network removes less noise each round."""
    data, scene = BlurredData(fused), learned.contrast(fused)
    image = sharp = data.start
    first = max(_FIRST * scene.spread / scene.noise, _FIRST2)
    for strength in np.geomspace(first, _LAST, _LEARNED_ROUNDS):
        sharp = data.nearest(image, _LEARNED_COUPLING / strength**2, sharp)
        image, deviation = learned.posterior(data.noisy(sharp, strength**-2))
    return learned.Posterior(image[data.field].copy(), deviation[data.field].copy())


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("ij,ij", a, b, dtype=float))
