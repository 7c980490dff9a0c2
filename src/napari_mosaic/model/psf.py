"""The optics' point-spread function: kernels that are odd-sized, centred and sum to one."""

import math

import numpy as np

from napari_mosaic.model.bench import check_positive
from napari_mosaic.model.errors import MosaicError

MAX_PSF_SIDE = 257
# The Airy pattern's rings fade slowly: this many λ/D from the centre hold 97% of its light.
_AIRY_REACH = 6
_GAUSSIAN_REACH = 4
_CLEAR_OF_NOISE = 3


def gaussian_psf(width: float) -> np.ndarray:
    """A Gaussian blur, integrated over each pixel.

    Parameters
    ----------
    width
        Its standard deviation, in pixels.

    Returns
    -------
    numpy.ndarray
        An odd-sized, centred kernel that sums to one.

    Examples
    --------
    >>> gaussian_psf(1.2).shape
    (11, 11)
    """
    check_positive("The blur's width", width)
    half = _half_side(_GAUSSIAN_REACH * width)
    edges = (np.arange(-half, half + 2) - 0.5) / (width * math.sqrt(2))
    profile = np.diff([math.erf(edge) for edge in edges])
    return _normalised(np.outer(profile, profile))


def airy_psf(diameter: float, wavelength: float, pixel_angle: float) -> np.ndarray:
    """The Airy pattern of a round pupil, integrated over each pixel.

    Parameters
    ----------
    diameter, wavelength
        The pupil's diameter and the wavelength, in one unit of length.
    pixel_angle
        The angle that one pixel subtends, in radians.

    Returns
    -------
    numpy.ndarray
        An odd-sized, centred kernel that sums to one.

    Examples
    --------
    >>> airy_psf(0.05, 1.55e-6, 33e-6).shape
    (13, 13)
    """
    from scipy.special import j1

    check_positive("The pupil diameter", diameter)
    check_positive("The wavelength", wavelength)
    check_positive("The pixel's angle", pixel_angle)
    scale = wavelength / diameter / pixel_angle
    half = _half_side(_AIRY_REACH * scale)
    side = 2 * half + 1
    # An even number of samples a pixel never lands on the centre, where J1(x)/x is 0/0.
    samples = 2 * math.ceil(min(max(4 / scale, 2), 64))
    axis = (np.arange(side * samples) + 0.5) / samples - side / 2
    x = np.pi * np.hypot(axis[:, None], axis) / max(scale, 1 / 64)
    return _normalised(((j1(x) / x) ** 2).reshape(side, samples, side, samples).sum((1, 3)))


def measured_psf(image: np.ndarray) -> np.ndarray:
    """The blur that an image of one point source shows.

    Parameters
    ----------
    image
        An unsaturated frame in counts, taken with the acquisition's pixels.

    Returns
    -------
    numpy.ndarray
        The spot less its background, cut out, centred on its centroid and summing to one.

    Examples
    --------
    >>> round(float(measured_psf(100 + 900 * np.pad(gaussian_psf(1), 8)).sum()), 6)
    1.0
    """
    from scipy import ndimage

    values = np.squeeze(np.asarray(image))
    if values.ndim != 2 or values.dtype.kind not in "buif" or not values.size:
        raise MosaicError("A measured point-spread function must be one grey 2-D image")
    values = values.astype(float)
    if not np.isfinite(values).all():
        raise MosaicError("The measured point-spread function holds a missing or infinite value")
    background, noise = _background(values)
    values -= background
    regions, count = ndimage.label(values > _CLEAR_OF_NOISE * noise, np.ones((3, 3)))
    if not count or values.max() < 2 * _CLEAR_OF_NOISE * noise:
        raise MosaicError("The measured point-spread function shows no spot above its background")
    # The spot is the region with the most light, which a hot pixel is not.
    spot = regions == np.bincount(regions.ravel(), values.ravel())[1:].argmax() + 1
    spot = ndimage.binary_dilation(spot, np.ones((3, 3)))
    values = np.where(spot, np.maximum(values, 0), 0)
    center = np.array(ndimage.center_of_mass(values))
    half = _half_side(np.abs(np.argwhere(values) - center).max().round(6))
    grid = np.mgrid[-half : half + 1, -half : half + 1] + center[:, None, None]
    return _normalised(np.maximum(ndimage.map_coordinates(values, grid, mode="grid-constant"), 0))


def as_kernel(psf: np.ndarray) -> np.ndarray:
    """`psf` scaled to sum to one; along an even side it is resampled so that it has a centre."""
    kernel = np.asarray(psf, float)
    for _ in range(2):
        if len(kernel) % 2 == 0:
            padded = np.pad(kernel, ((1, 1), (0, 0)))
            kernel = padded[1:] + padded[:-1]
        kernel = kernel.T
    _half_side(max(kernel.shape) // 2)
    return _normalised(kernel)


def blur(images: np.ndarray, psf: np.ndarray) -> np.ndarray:
    """Convolve the last two axes with `psf`. Past the edge, the scene is taken to be mirrored."""
    from scipy.signal import fftconvolve

    images = np.asarray(images)
    dtype = np.result_type(images.dtype, np.float32)
    kernel = as_kernel(psf).astype(dtype)
    margins = [(0, 0)] * (images.ndim - 2) + [(side // 2, side // 2) for side in kernel.shape]
    padded = np.pad(images.astype(dtype, copy=False), margins, mode="symmetric")
    return fftconvolve(padded, kernel[(None,) * (images.ndim - 2)], "valid", axes=(-2, -1))


def _background(values: np.ndarray) -> tuple[float, float]:
    """The level and the noise of the image's rim; none if the spot fills the image."""
    rim = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    if min(values.shape) < 7:
        return 0.0, 0.0
    level = float(np.median(rim))
    return level, 1.4826 * float(np.median(np.abs(rim - level)))


def _half_side(reach: float) -> int:
    if 2 * reach + 1 > MAX_PSF_SIDE:
        raise MosaicError(
            f"The point-spread function spans {2 * reach + 1:,.0f} pixels, more than the limit of "
            f"{MAX_PSF_SIDE}: check its units"
        )
    return max(math.ceil(reach), 1)


def _normalised(kernel: np.ndarray) -> np.ndarray:
    return kernel / kernel.sum()
