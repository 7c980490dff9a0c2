"""The image along a line."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_mosaic.analysis.error_model import error_model
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.marks import PROFILE, Mark
from napari_mosaic.restoration import Restoration

# Shading is smooth, so it is interpolated between at most this many points along the line.
_STATIONS = 24


@dataclass(frozen=True, eq=False)
class Profile:
    """Points about a pixel apart along a line. The counts are NaN where nothing was measured.

    Attributes
    ----------
    distance
        From the line's start, in pixels.
    values, errors
        The unsmoothed image and one standard deviation of its error, in counts.
    estimate
        The restored image at the same pixels, in counts.
    saturated
        Whether the camera clipped anywhere along it, where the counts are only lower bounds.
    """

    distance: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    estimate: np.ndarray
    saturated: bool


def measure_profile(result: Restoration, vertices: ArrayLike, width: float = 1) -> Profile:
    """Read `result.unsmoothed` along a line, at the nearest pixels so that nothing is blurred.

    Parameters
    ----------
    result
        A restoration.
    vertices
        The line's two ends, or the (n, 2) vertices of a path, as (row, col) in pixels.
    width
        The pixels across the line that each point averages.

    Returns
    -------
    Profile
        Distances in pixels, with the counts, their errors and the estimate.

    Raises
    ------
    MosaicError
        If the line has no length, or meets no measured pixel.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> result = nm.restore(nm.simulate(nm.sample_scene(shape=(64, 64)), radius=8, seed=0), "tv")
    >>> profile = nm.measure_profile(result, [(10, 10), (10, 50)], width=3)
    >>> len(profile.values), float(profile.distance[-1])
    (41, 40.0)
    """
    points = np.array(Mark("line", PROFILE, "path", vertices, width).vertices)
    points = points[np.r_[True, np.diff(points, axis=0).any(1)]]
    if len(points) < 2:
        raise MosaicError("The line has no length")
    steps = np.diff(points, axis=0)
    lengths = np.hypot(*steps.T)
    reached = np.r_[0, lengths.cumsum()]
    distance = np.linspace(0, reached[-1], round(reached[-1]) + 1)
    centers = np.column_stack([np.interp(distance, reached, axis) for axis in points.T])
    segment = (reached.searchsorted(distance, "right") - 1).clip(max=len(steps) - 1)
    normals = (steps[:, ::-1] * (1, -1) / lengths[:, None])[segment]
    across = np.arange(round(width)) - (round(width) - 1) / 2
    pixels = np.floor(centers[:, None] + across[:, None] * normals[:, None] + 0.5).astype(int)

    errors, shape = error_model(result), result.image.shape
    at = tuple(np.moveaxis(pixels.clip(0, np.subtract(shape, 1)), -1, 0))
    known = ((pixels >= 0) & (pixels < shape)).all(-1) & errors.measured[at]
    # On a slant, two neighbours across the line can fall on one pixel.
    known[:, 1:] &= np.diff(pixels, axis=1).any(-1)
    if not known.any():
        raise MosaicError("The line meets no measured pixel")
    weights = known / np.where(known.any(1), known.sum(1), np.nan)[:, None]
    estimate = (weights * result.image[at]).sum(1)

    seen = np.flatnonzero(known.any(1))
    count = min(len(seen) // errors.shading.size + 2, _STATIONS)
    stations = seen[np.unique(np.linspace(0, len(seen) - 1, count).astype(int))]
    shading = errors.shading.relative_variance(centers[stations]) + errors.level**2
    variance = errors.line_variance(weights, at)
    variance += np.interp(distance, distance[stations], shading) * estimate**2
    values = (weights * result.unsmoothed[at]).sum(1)
    saturated = result.saturated is not None and bool(result.saturated[at][known].any())
    return Profile(distance, values, np.sqrt(variance), estimate, saturated)
