"""The beam's profile from a photograph of one spot on a plain target."""

import numpy as np
from numpy.typing import ArrayLike

from napari_mosaic.calibration.levels import block_means
from napari_mosaic.model.beam import Beam, nodes
from napari_mosaic.model.errors import MosaicError

# The picture keeps this many pixels to a radius, which hold a sharp rim, out to this many radii.
_PIXELS_PER_RADIUS, _MOST_RADII = 8, 6
# A spot stands this many times above the scatter of the photograph's border.
_LEAST_CONTRAST = 10


def measured_beam(image: ArrayLike) -> Beam:
    """The beam that a photograph shows, to hold as `Calibration(beam=...)`.

    Its place, size and brightness in the photograph do not matter.

    Parameters
    ----------
    image
        One whole spot on a plain target, in counts, the way up that the camera sees it. Its border
        must be dark: it gives the offset.

    Returns
    -------
    Beam
        The profile, with a peak of 1, about the centre of its nearest Gaussian.

    Raises
    ------
    MosaicError
        If the picture holds no whole spot.

    Examples
    --------
    >>> import numpy as np
    >>> rows, cols = np.ogrid[-40:41, -40:41]
    >>> beam = measured_beam(100 + 900 * np.exp(-(rows**2 + cols**2) / (2 * 8**2)))
    >>> beam.sample(np.array([0.0, 1.0]), np.array([0.0])).round(1).tolist()
    [[1.0], [0.6]]
    """
    from scipy import ndimage

    picture = np.array(image, np.float32)
    if picture.ndim != 2 or min(picture.shape) < 8 or not np.isfinite(picture).all():
        raise MosaicError("A photograph of the beam must be one grey image of finite numbers")
    border = np.concatenate([picture[[0, -1]].ravel(), picture[:, [0, -1]].ravel()])
    picture -= np.median(border)
    clean, scatter = ndimage.median_filter(picture, 3), float(np.std(border))
    if not clean.max() > _LEAST_CONTRAST * scatter:
        raise MosaicError("A photograph of the beam must show one whole spot, with a dark border")
    # Hot pixels are the camera's.
    picture = np.where(np.abs(picture - clean) > clean.max() / 2, clean, picture)
    size = max(int(_nearest_gaussian(picture)[1] / _PIXELS_PER_RADIUS), 1)
    picture = block_means(picture, size)
    center, radius = _nearest_gaussian(picture)
    # Past the last light there is only noise.
    lit = ndimage.gaussian_filter(picture, radius / 4) > max(scatter / size, 1e-3 * clean.max())
    reach = min(np.abs(np.argwhere(lit) - center).max() + radius / 2, _MOST_RADII * radius)
    places = nodes(2 * int(reach) + 1, 1.0)
    grid = np.meshgrid(places + center[0], places + center[1], indexing="ij")
    beam = Beam(image=ndimage.map_coordinates(picture, grid, float), spacing=1 / radius)
    return beam.under_peak()


def _nearest_gaussian(picture: np.ndarray) -> tuple[np.ndarray, float]:
    """Its centre and radius in pixels, by adaptive moments, as the fit defines a dome's."""
    axes = [np.arange(side) for side in picture.shape]
    bright = picture > np.quantile(picture, 0.999) / 2
    center, radius = np.argwhere(bright).mean(0), float(np.sqrt(bright.sum() / 4))
    for _ in range(40):
        down, across = (
            np.exp(-0.5 * ((x - c) / radius) ** 2) for x, c in zip(axes, center, strict=True)
        )
        margins = down * (picture @ across), across * (down @ picture)
        center = np.array([m @ x / m.sum() for m, x in zip(margins, axes, strict=True)])
        squares = sum(m @ (x - c) ** 2 for m, x, c in zip(margins, axes, center, strict=True))
        radius = float(np.sqrt(max(squares / margins[0].sum(), 1)))
    return center, radius
