"""Undoing the optics' blur: linear solves and a denoiser in turn, for either prior.

The data term is Σ (W (h∗u)²/2 - B h∗u) / σ². The unknown reaches past the field's edge, where
nothing was measured, so the convolution can be periodic and assumes nothing about what lies there.
"""

import numpy as np
from scipy import fft

from napari_mosaic.image import learned
from napari_mosaic.image.network import STRIDE
from napari_mosaic.model.conjugate_gradients import conjugate_gradients
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.psf import as_kernel

# These constants were chosen on the held-out training photographs.
_CONJUGATE_STEPS = 6
_TV_ROUNDS = 14
_TV_COUPLING = 0.06
_RELAXATION = 1.7
# The best β under blur is ‖h‖ to this power, a line in log(spread/noise), times the sharp one.
_BETA_POWER = (0.48, 0.28)
_LEARNED_ROUNDS = 5
_FIRST_COUPLING = 0.5
_LAST_COUPLING = 0.3
_CORRECTION_DAMPING = 0.1
_HIDDEN_ERROR = 0.85
_DETAIL_ERROR = 0.9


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
        self.sigma, self.sharpness = fused.sigma, _sharpness(kernel)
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

    def sharpened(self, image: np.ndarray, damping: float) -> np.ndarray:
        return self._filter(image, self._inverse(damping))

    def noise_gain(self, damping: float) -> float:
        """How much `sharpened` raises the noise, near the frequencies where it raises it most."""
        return float(np.mean(np.abs(self._inverse(damping)).astype(float) ** 16) ** (1 / 16))

    def nearest(self, target: np.ndarray, coupling: float, start: np.ndarray) -> np.ndarray:
        """Minimise the data term plus Σ coupling·metric·(u - target)²/2σ², from `start`."""
        tie, root = np.float32(coupling) * self.metric, np.sqrt(self.metric)
        inverse = 1 / (np.abs(self._transfer) ** 2 + np.float32(coupling))

        def curvature(u: np.ndarray) -> np.ndarray:
            return self._filter(self.weight * self.blurred(u), self._transfer.conj()) + tie * u

        def precondition(residual: np.ndarray) -> np.ndarray:
            return self._filter(residual / root, inverse) / root

        residual = self._back + tie * target - curvature(start)
        return start + conjugate_gradients(curvature, precondition, residual, _CONJUGATE_STEPS)

    def noisy(self, image: np.ndarray, share: float) -> Fused:
        """`image` as a denoising problem, with this share of the shots' weight."""
        weight = np.float32(share) * self.metric
        return Fused(weight, weight * image, self.sigma)

    def _inverse(self, damping: float) -> np.ndarray:
        return self._transfer.conj() / (np.abs(self._transfer) ** 2 + np.float32(damping))

    @staticmethod
    def _filter(image: np.ndarray, transfer: np.ndarray) -> np.ndarray:
        return fft.irfft2(fft.rfft2(image) * transfer, image.shape)


def beta_share(fused: Fused) -> float:
    """How much of the β that suits B/W as it stands to use when its blur is undone."""
    assert fused.psf is not None
    scene = learned.contrast(fused)
    power = _BETA_POWER[0] + _BETA_POWER[1] * np.log(np.clip(scene.spread / scene.noise, 1, 200))
    return float(_sharpness(as_kernel(fused.psf)) ** power)


def deblur_tv(fused: Fused, beta: float) -> np.ndarray:
    """Minimise the data term plus β TV(u), by the alternating direction method of multipliers."""
    from napari_mosaic.image.primal_dual import denoise

    data = BlurredData(fused)
    image = sharp = data.start
    dual = np.zeros_like(image)
    for _ in range(_TV_ROUNDS):
        sharp = data.nearest(image - dual, _TV_COUPLING, sharp)
        dual += image + _RELAXATION * (sharp - image)
        image = denoise(data.noisy(dual, _TV_COUPLING), beta)
        dual -= image
    return image[data.field].copy()


def deblur_learned(fused: Fused) -> learned.Posterior:
    """Half-quadratic splitting for the fine detail; the plain image step for the rest.

    The network knows the noise of B/W exactly, and that of a sharpened image only roughly. So
    whatever the blur lets through is taken from its estimate of the blurred scene.
    """
    data, scene = BlurredData(fused), learned.contrast(fused)
    last = _LAST_COUPLING * (1.01 - data.sharpness)
    first = np.clip(
        _FIRST_COUPLING * (scene.noise / max(scene.spread, scene.noise)) ** 2, 1e-5, last / 3
    )
    image = sharp = data.start
    for coupling in np.geomspace(first, last, _LEARNED_ROUNDS):
        sharp = data.nearest(image, coupling, sharp)
        image, deviation = learned.posterior(data.noisy(sharp, data.noise_gain(coupling) ** -2))

    seen = learned.posterior(fused)
    missing = np.zeros_like(image)
    missing[data.field] = seen.mean - data.blurred(image)[data.field]
    image += data.sharpened(missing, _CORRECTION_DAMPING)

    # The blur hides more of the error the wider it is, and most where the scene has detail.
    hidden = np.minimum(_HIDDEN_ERROR * (1 / data.sharpness - 1) ** 0.75 * deviation, scene.cap)
    regained = (image - data.blurred(image)) / np.float32(scene.cap)
    detail = scene.cap * np.sqrt(np.maximum(data.blurred(regained**2), 0))
    deviation = np.hypot(seen.deviation, np.hypot(hidden, _DETAIL_ERROR * detail)[data.field])
    return learned.Posterior(np.maximum(image[data.field], 0), deviation)


def _sharpness(kernel: np.ndarray) -> float:
    """‖h‖: 1 for no blur, and about 0.28/width for a Gaussian."""
    return min(float(np.linalg.norm(kernel)), 1)
