"""The learned image step: B/W and its noise map, in the form that the network was trained on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from napari_mosaic.image.network import STRIDE, run_network, tiles
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.pyramid import filled

# A pixel is partly a gap once its noise exceeds both of these: the scene's spread, the usual noise.
_GAP_SPREADS = 1.5
_GAP_NOISES = 3
# A pixel this many of its own noises above the scene is a glint, however noisy, and is no gap.
_GLINT_NOISES = 8
# Light further than this above the scene, in usual noises, goes round the network.
_HIGHLIGHT_NOISES = 60
# No measured pixel is moved further than this many of its noises.
_LARGEST_CHANGE = 5
# The network errs in proportion to contrast. By a window's side: the range, in noises, it can take.
_CONTRAST_LIMITS = {5: 45, 25: 200}
# On scenes that it has not seen, the network's deviation needs this to cover 95% of the pixels.
_CAUTION = 1.05
_SAMPLES = 20_000
# Light of this many noises, on more than this share of the field, is neither noise nor a glint.
_LIT_NOISES, _LEAST_SCENE = 2.5, 0.02
# Under correlated noise, as shares of its spectrum's peak: the noise that the network is told of in
# each of its two runs, and the error that the first leaves. Chosen on the training photographs.
_NOISE_SHARES, _FIRST_ERROR = (1.2, 0.05), 0.2
# The white part of such noise, as a share of its variance; and how much of the first run's
# deviation the second leaves.
_WHITE_SHARE, _COARSE_DEVIATION = 0.02, 0.55


class Posterior(NamedTuple):
    """The scene's expected value and standard deviation at each pixel, given the shots."""

    mean: np.ndarray
    deviation: np.ndarray


class Contrast(NamedTuple):
    """The well-lit part of a scene: its usual noise, its spread, and its brightest bar glints."""

    noise: float
    spread: float
    top: float

    @property
    def cap(self) -> float:
        return max(_GAP_SPREADS * self.spread, _GAP_NOISES * self.noise)


def denoise(fused: Fused) -> np.ndarray:
    """The scene of least expected squared error, as the optics blurred it."""
    return posterior(fused).mean


def posterior(fused: Fused) -> Posterior:
    """Run the network on B/W. `fused.psf` is left to the caller."""
    if not fused.weight.any():
        nothing = np.zeros_like(fused.weight, np.float32)
        return Posterior(nothing, nothing + np.float32(fused.level))
    if fused.correlation:
        return _under_correlated_noise(fused)
    image, white = _measured(fused)
    scene = contrast(fused)
    trust = np.square(scene.cap / np.maximum(white, np.float32(scene.cap)))
    trust[image - scene.top > _GLINT_NOISES * white] = 1
    ceiling = np.float32(scene.top + 2 * scene.spread + _HIGHLIGHT_NOISES * scene.noise)
    excess = np.where(trust == 1, np.maximum(image - ceiling, 0), 0)
    image = filled(trust, trust * (image - excess), 1)
    white[trust < 1] = scene.cap
    speckle = (
        np.broadcast_to(np.float32(0), image.shape) if fused.speckle is None else fused.speckle
    )

    mean, deviation = image + excess, np.zeros_like(image)
    for window, kept in tiles(image.shape):
        if trust[window][kept].max() > _GAP_NOISES**-6:
            change, spread = _denoise_tile(
                image[window], white[window], speckle[window], trust[window], scene.cap
            )
            mean[window][kept] += change[kept]
            deviation[window][kept] = spread[kept]
    highlights = excess > 0
    deviation[highlights] = np.hypot(white[highlights], speckle[highlights])
    if trust.min() < 1:
        unknown = max(scene.spread, fused.level / 4)
        np.maximum(deviation, unknown * _remoteness(trust), out=deviation)
    return Posterior(np.maximum(mean, 0, out=mean), deviation)


def _under_correlated_noise(fused: Fused) -> Posterior:
    """The network knows white noise, but here coarse detail is noisier and fine detail cleaner.

    So it is told of the coarse noise. Then each frequency is taken back from B/W as far as its
    noise is below the network's error, and the network runs again on that, with the noise that is
    left.
    """
    frequencies = (np.pi * np.arange(side) / side for side in fused.weight.shape)
    down, across = (np.exp(-((fused.correlation * f) ** 2)).astype("f4") for f in frequencies)
    # The noise's spectrum, which averages 1. The read noise behind the intensifier is white.
    power = np.outer(down / down.mean(), across / across.mean()) + np.float32(_WHITE_SHARE)
    peak, image = float(power.max()), fused.preview

    def denoised(values: np.ndarray, variance: float) -> Posterior:
        sigma = fused.sigma * variance**0.5
        return posterior(replace(fused, back=fused.weight * values, sigma=sigma, correlation=0))

    def mended(mean: np.ndarray, error: float) -> np.ndarray:
        rest = scipy.fft.dctn(image - mean) * (error / (error + power))
        return mean + scipy.fft.idctn(rest)

    first = denoised(image, _NOISE_SHARES[0] * peak)
    mean, deviation = denoised(mended(first.mean, _FIRST_ERROR * peak), _NOISE_SHARES[1] * peak)
    return Posterior(
        np.maximum(mended(mean, _WHITE_SHARE), 0),
        np.maximum(deviation, first.deviation * _COARSE_DEVIATION),
    )


def contrast(fused: Fused) -> Contrast:
    """Measure the scene on an even sample of its well-lit pixels."""
    weight, back = fused.weight.ravel(), fused.back.ravel()
    lit = np.flatnonzero(weight > 1e-4 * weight.max())
    lit = lit[:: len(lit) // _SAMPLES | 1]
    speckle = None if fused.speckle is None else fused.speckle.ravel()[lit]
    image, white = _measured(Fused(weight[lit], back[lit], fused.sigma, None, speckle, fused.grain))
    precision = (white.min() / white) ** 2
    usual = float(np.sum(precision**2) / precision.sum())
    # Under photon noise the best-measured pixels are the black ones, which are not the scene.
    if (bright := image > np.maximum(_LIT_NOISES * white, fused.level)).mean() > _LEAST_SCENE:
        usual = min(usual, 4 * float(np.median(precision[bright])))
    low, top = np.quantile(image[precision >= usual / 8], [0.01, 0.99])
    return Contrast(float(white.min()) / usual**0.5, float(top - low) / 4, float(top))


def _measured(fused: Fused) -> tuple[np.ndarray, np.ndarray]:
    """B/W and its white noise, which is infinite where nothing was measured."""
    measured = fused.weight > 1e-30 * fused.weight.max()
    weight = np.where(measured, fused.weight, 1).astype(np.float32, copy=False)
    white = np.float32(fused.sigma) / np.sqrt(weight)
    if fused.speckle is not None:
        white *= np.sqrt(np.maximum(1 - fused.grain * (fused.speckle / white) ** 2, 1e-4))
    white[~measured] = np.inf
    return np.where(measured, fused.back / weight, 0).astype(np.float32, copy=False), white


def _denoise_tile(
    image: np.ndarray, white: np.ndarray, speckle: np.ndarray, trust: np.ndarray, cap: float
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to `image`, and the deviation that remains."""
    height, width = image.shape
    unit = np.float32(cap)
    planes = np.stack([image / unit, white / unit, np.minimum(speckle / unit, 1), 1 - trust])
    if height % STRIDE or width % STRIDE:
        # To the network, the padding is one more gap.
        margins = ((0, -height % STRIDE), (0, -width % STRIDE))
        inside = np.pad(np.ones_like(image), margins)
        planes = np.pad(planes, ((0, 0), *margins))
        planes[0] = filled(inside, planes[0], 1)
        planes[1::2] += 1 - inside
    noise = planes[1] + planes[2]
    mean, deviation = run_network(planes)
    reach = _LARGEST_CHANGE * noise + 1e3 * planes[3]
    share = _share(planes[0], noise)
    change = share * np.clip(mean - planes[0], -reach, reach)
    deviation = share * np.minimum(_CAUTION * deviation, reach) + (1 - share) * noise
    return unit * change[:height, :width], unit * deviation[:height, :width]


def _share(image: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """How much of the network's change to keep: none where its own error would exceed the noise."""
    strain = np.zeros_like(image)
    for side, limit in _CONTRAST_LIMITS.items():
        if np.ptp(image) > limit / 2 * noise.min():
            local = scipy.ndimage.morphological_gradient(image, side)
            strain += np.square(np.square(np.minimum(local / (limit * noise), 1e4)))
    return 1 / (1 + strain)


def _remoteness(trust: np.ndarray) -> np.ndarray:
    """0 near measured pixels, rising to 1 out of the network's sight of them."""
    seen = scipy.ndimage.uniform_filter(
        scipy.ndimage.uniform_filter(trust, 2 * STRIDE + 1), 2 * STRIDE + 1
    )
    return (1 - trust) * np.clip(1 - 2 * seen, 0, 1)
