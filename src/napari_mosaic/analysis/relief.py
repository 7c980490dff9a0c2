"""A range image as a thing in space, and one pixel's response to the gates."""

from dataclasses import dataclass

import numpy as np

from napari_mosaic.analysis.units import pixel_angle
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.gates import passed
from napari_mosaic.model.ranging import Ranging
from napari_mosaic.restoration import Restoration

_CURVE_POINTS = 200
# Neighbours that lie this share of the scene's depth apart are on two surfaces.
_EDGE = 0.04


def range_limits(ranging: Ranging) -> tuple[float, float]:
    """In metres: the nearest and the farthest of the scene, less a few stray pixels."""
    known = ranging.range[np.isfinite(ranging.range)]
    values = known if known.size else ranging.profiles.ranges
    low, high = np.percentile(values[:: len(values) // 100_000 | 1], [0.2, 99.8]).tolist()
    return low, high if high > low else low + 1


def round_range_limits(ranging: Ranging) -> tuple[float, float]:
    """The same out to round numbers, so that a colour bar has labels at its ends."""
    from matplotlib.ticker import MaxNLocator

    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*range_limits(ranging))
    return float(ticks[0]), float(ticks[-1])


def pixel_pitch(acquisition: Acquisition, result: Restoration) -> tuple[np.ndarray, bool]:
    """A pixel's height and width in metres at the scene, and whether those are true.

    Without a pixel angle they only make the field as wide as the sweep is deep.
    """
    assert result.ranging
    if (angle := pixel_angle(acquisition, result)) is not None:
        return angle * np.mean(range_limits(result.ranging)), True
    if acquisition.pixel_size and acquisition.pixel_unit == "m":
        return np.array(acquisition.pixel_size), True
    profiles = result.ranging.profiles
    depth = np.ptp(profiles.middles) or np.ptp(profiles.ranges)
    return np.full(2, depth / max(acquisition.shape)), False


def points_in_space(acquisition: Acquisition, result: Restoration) -> np.ndarray:
    """(h, w, 3): metres to the right, down and ahead of the camera; NaN without a range."""
    assert result.ranging
    ranges, angle = result.ranging.range, pixel_angle(acquisition, result)
    away = np.moveaxis(np.indices(ranges.shape), 0, -1) - (np.array(ranges.shape) - 1) / 2
    if angle is None:
        return np.dstack([(away * pixel_pitch(acquisition, result)[0])[..., ::-1], ranges])
    rays = np.dstack([(away * angle)[..., ::-1], np.ones(ranges.shape)])
    return rays * (ranges / np.linalg.norm(rays, axis=2))[..., None]


def triangles(ranges: np.ndarray, errors: np.ndarray, depth: float) -> np.ndarray:
    """(n, 3) flat indices of the pixels that a mesh joins. It is open at the edges of things.

    `depth` is that of the whole scene, in metres like the `ranges` and their `errors`.
    """
    index = np.arange(ranges.size).reshape(ranges.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    faces = np.stack([a, c, b, b, c, d], -1).reshape(-1, 3)
    rise = np.ptp(ranges.flat[faces], axis=1)
    return faces[rise < np.maximum(_EDGE * depth, 2 * errors.flat[faces].min(1))]


@dataclass(frozen=True, eq=False)
class Response:
    """The counts of some pixels against the gate's delay, in nanoseconds.

    Attributes
    ----------
    delays, values, errors
        Each gate's unsmoothed mean and its standard deviation; NaN where it measured nothing.
    fitted
        (2, n) delays and counts of the one surface that was fitted; None if it has no range.
    """

    delays: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    fitted: np.ndarray | None


def response_at(result: Restoration, row: int, col: int, reach: int = 0) -> Response:
    """That of one pixel, or of the square that extends `reach` pixels to each side of it."""
    ranging = result.ranging
    assert ranging
    gates, maps, profiles = ranging.gates, ranging.maps, ranging.profiles
    window = tuple(slice(max(at - reach, 0), at + reach + 1) for at in (row, col))
    weight, back = (x[:, *window].reshape(len(gates), -1) for x in (maps.weight, maps.back))
    total = np.where(weight.any(1), weight.sum(1, dtype=float), np.nan)
    values, errors = back.sum(1) / total, maps.sigma / np.sqrt(total)
    ranges = ranging.range[window].ravel()
    if not (known := np.isfinite(ranges)).any():
        return Response(gates.delays, values, errors, None)
    if ranging.pulse and gates.lengths is not None and not np.ptp(gates.lengths):
        margin = gates.lengths[0] / 4
        delays = np.linspace(gates.delays[0] - margin, gates.delays[-1] + margin, _CURVE_POINTS)
        shares = passed(ranges[known], delays, gates.lengths[0], ranging.pulse)
    else:
        delays, shares = gates.delays, profiles.at(ranges[known])
    counts = shares @ result.image[window].ravel()[known] / len(ranges)
    counts += 0 if profiles.pedestal is None else profiles.pedestal
    counts += np.nanmean(values - counts) if profiles.passive else 0
    return Response(gates.delays, values, errors, np.array([delays, counts]))
