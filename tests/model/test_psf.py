import numpy as np
import pytest
from scipy import ndimage

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.psf import airy_psf, as_kernel, blur, gaussian_psf, measured_psf


def moments(kernel):
    """The centroid from the middle, and the variance, along rows."""
    offsets = np.arange(len(kernel)) - (len(kernel) - 1) / 2
    return offsets @ kernel.sum(1), offsets**2 @ kernel.sum(1)


@pytest.mark.parametrize("width", [0.8, 1.2, 5])
def test_a_pixel_adds_a_twelfth_to_the_gaussians_variance(width):
    assert moments(gaussian_psf(width)) == pytest.approx((0, width**2 + 1 / 12), rel=2e-3)


def test_the_airy_pattern_is_the_pupils_fourier_transform():
    axis = np.fft.fftfreq(1024)
    # 7 samples a pixel, and λ/D = 3 pixels.
    pupil = np.hypot(axis[:, None], axis) < 1 / (2 * 21)
    fine = np.fft.fftshift(np.abs(np.fft.fft2(pupil)) ** 2)
    kernel = airy_psf(diameter=0.05, wavelength=1.5e-6, pixel_angle=1e-5)
    side = len(kernel)
    window = slice(512 - 7 * side // 2, 513 + 7 * side // 2)
    expected = fine[window, window].reshape(side, 7, side, 7).sum((1, 3))
    np.testing.assert_allclose(kernel, expected / expected.sum(), atol=0.01 * kernel.max())


def test_optics_far_sharper_than_a_pixel_do_not_blur():
    assert airy_psf(1, 1e-6, 1e-3).max() > 0.99
    assert gaussian_psf(1e-3).max() == pytest.approx(1)


def test_a_measured_spot_is_freed_of_its_background_offset_and_hot_pixel():
    rows, cols = np.indices((64, 80))
    spot = 3000 * np.exp(-((rows - 20.4) ** 2 + (cols - 51.7) ** 2) / (2 * 1.5**2))
    frame = np.random.default_rng(0).normal(700 + spot, 3).astype("u2")
    frame[50, 7] = 4095
    kernel = measured_psf(frame)
    assert kernel.sum() == pytest.approx(1)
    for view in (kernel, kernel.T):
        assert moments(view) == pytest.approx((0, 1.5**2), abs=0.05)


@pytest.mark.parametrize("kernel", [gaussian_psf(1.2), np.outer([1, 2, 1], [1, 2, 1]) / 16])
def test_a_clean_kernel_is_measured_as_itself(kernel):
    assert moments(measured_psf(kernel)) == pytest.approx(moments(kernel), abs=0.01)


def test_an_even_kernel_stays_centred():
    kernel = as_kernel(np.ones((2, 3)))
    assert kernel.shape == (3, 3)
    assert moments(kernel)[0] == pytest.approx(0)


def test_blur_is_a_convolution_with_mirrored_edges():
    rng = np.random.default_rng(0)
    images, kernel = rng.random((2, 12, 17)), rng.random((3, 5))
    expected = ndimage.convolve(images, kernel[None] / kernel.sum(), mode="reflect")
    np.testing.assert_allclose(blur(images, kernel), expected)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gaussian_psf(-1), "width must be positive"),
        (lambda: gaussian_psf(1e9), "limit"),
        (lambda: airy_psf(0.05, 1550, 3e-5), "check its units"),
        (lambda: airy_psf(0.05, 1.55e-6, np.nan), "angle must be positive"),
        (lambda: measured_psf(np.ones((4, 9, 9))), "2-D"),
        (lambda: measured_psf(np.full((9, 9), np.nan)), "missing"),
        (lambda: measured_psf(np.full((9, 9), 700)), "no spot"),
        (lambda: measured_psf(np.random.default_rng(0).normal(700, 5, (64, 64))), "no spot"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(MosaicError, match=cause):
        make()
