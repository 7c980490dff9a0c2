"""Scenes with depth: a drawn yard, any depth map as ranges, and the gates that sweep them."""

from typing import Any

import numpy as np

from napari_mosaic.model.bench import FIELD_SIDE, NEAREST, RELIEF, Gating
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.gate_units import METRES_PER_NS
from napari_mosaic.model.limits import check_field
from napari_mosaic.simulation.exposure import smooth_noise

# The row of the horizon, as a share of the height. The ground runs from there to the bottom row.
_HORIZON = 0.58


def sample_relief(shape: tuple[int, int] = (FIELD_SIDE, FIELD_SIDE)) -> tuple[np.ndarray, ...]:
    """A drawn yard under an empty sky: a hall, a tank, a tree, a lorry, a mast and a test board.

    Parameters
    ----------
    shape
        The rows and columns, in pixels.

    Returns
    -------
    scene : numpy.ndarray
        The reflectance, in [0, 1].
    ranges : numpy.ndarray
        In metres; NaN in the sky.

    Examples
    --------
    >>> scene, ranges = sample_relief((64, 80))
    >>> bool(np.isnan(ranges[0, 0])), round(float(np.nanmin(ranges)))
    (True, 1000)
    """
    check_field(*shape)
    rng = np.random.default_rng(0)
    y, x = np.meshgrid(*(np.linspace(0, 1, side) for side in shape), indexing="ij")
    fine, coarse = (smooth_noise(shape, max(shape) / n, rng) for n in (200, 40))
    depth = np.where(y > _HORIZON, (1 - y) / (1 - _HORIZON), np.inf)
    scene = 0.4 + 0.05 * fine + 0.05 * coarse + 0.35 * (np.abs(x - 0.55 - 0.9 * (y - 1)) < 0.008)

    def box(top: float, bottom: float, left: float, right: float) -> np.ndarray:
        return (y > top) & (y < bottom) & (x > left) & (x < right)

    def stand(outline: np.ndarray, foot: float, shade: Any, relief: Any = 0.0) -> None:
        """Put a thing on the ground at the row `foot`, behind whatever is nearer."""
        own = np.broadcast_to((1 - foot) / (1 - _HORIZON) + relief, shape)
        seen = outline & (own < depth)
        depth[seen], scene[seen] = own[seen], np.broadcast_to(shade, shape)[seen]

    windows = (x * 14 % 1 < 0.55) & (y * 9 % 1 > 0.5) & (y > 0.3) & (y < 0.56)
    hall = box(0, 0.7, 0.03, 0.5) & (y > 0.17 + 0.5 * np.abs(x - 0.2))
    stand(hall, 0.66, 0.65 + 0.04 * fine - 0.4 * windows, 0.45 * np.abs(x - 0.2))
    bulge = np.sqrt(np.maximum(1 - ((x - 0.66) / 0.11) ** 2, 0))
    tank = (bulge > 0) & (y > 0.36 - 0.05 * bulge) & (y < 0.72)
    stand(tank, 0.65, 0.3 + 0.55 * bulge - 0.15 * (y * 16 % 1 < 0.15), -0.14 * bulge)
    crown = 1 - ((x - 0.87) / 0.11) ** 2 - ((y - 0.36) / 0.17) ** 2 + 0.15 * (coarse + fine)
    stand(box(0.4, 0.76, 0.858, 0.882), 0.76, 0.35 + 0.05 * fine)
    stand(crown > 0.1, 0.76, 0.42 + 0.1 * fine, 0.012 * coarse - 0.08 * np.sqrt(crown.clip(0)))
    side = 0.15 * (x - 0.1)
    stand(box(0.62, 0.79, 0.1, 0.37), 0.85, 0.85 - 0.45 * box(0.68, 0.71, 0.13, 0.34), side)
    stand(box(0.67, 0.79, 0.375, 0.46), 0.85, 0.55 - 0.35 * box(0.685, 0.73, 0.41, 0.46), side)
    for axle in (0.16, 0.42):
        rim = np.hypot(y - 0.8, x - axle)
        stand(rim < 0.036, 0.855, 0.2 + 0.5 * (rim < 0.016), side)
    stand(box(0.08, 0.8, 0.525, 0.537) | box(0.12, 0.13, 0.49, 0.57), 0.8, 0.75)
    bars = box(0.78, 0.87, 0.71, 0.86) & ((x - 0.71) * 33 % 2 < 1)
    stand(box(0.76, 0.89, 0.69, 0.88), 0.94, 0.25 + 0.65 * bars)
    stand(box(0.89, 0.94, 0.71, 0.725) | box(0.89, 0.94, 0.845, 0.86), 0.94, 0.6)
    sky = np.isinf(depth)
    ranges = np.where(sky, np.nan, NEAREST + RELIEF * depth)
    return np.where(sky, 0, scene.clip(0, 1)).astype(np.float32), ranges


def depth_as_ranges(depth: Any, nearest: float = NEAREST, relief: float = RELIEF) -> np.ndarray:
    """A `depth` map in any unit, stretched to run from `nearest` metres to `relief` farther."""
    depth = np.array(depth, float)
    depth[np.isinf(depth)] = np.nan
    if depth.ndim != 2 or np.isnan(depth).all():
        raise MosaicError("A depth map is one grey image with some finite values")
    low, high = np.nanmin(depth), np.nanmax(depth)
    return nearest + relief * (depth - low) / ((high - low) or 1)


def checked_ranges(ranges: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The ranges of a scene of `shape` as floats, with NaN where nothing returns."""
    ranges = np.array(ranges, float)
    if ranges.shape != shape:
        raise MosaicError(f"The ranges have shape {ranges.shape}, but the scene has {shape}")
    ranges[np.isinf(ranges)] = np.nan
    if not (ranges > 0).any() or (ranges < 0).any():
        raise MosaicError("The ranges must be metres above zero, or NaN where nothing returns")
    return ranges


def gate_delays(gating: Gating, ranges: np.ndarray) -> np.ndarray:
    """The delays in ns of gates whose middles step from the nearest range to the farthest."""
    near, far = np.nanmin(ranges) / METRES_PER_NS, np.nanmax(ranges) / METRES_PER_NS
    # A scene with little depth still needs gates on its flanks.
    spare = max(gating.gate - (far - near), 0) / 2
    return np.linspace(near - spare, far + spare, gating.count) - gating.gate / 2
