"""The one laser spot in a single frame."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize

from napari_mosaic.calibration.clipping import clipping_level
from napari_mosaic.calibration.levels import block_means
from napari_mosaic.calibration.survey import SURE
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.ranks import quantile

# The fit's window, in radii each way.
_REACH = 5


@dataclass(frozen=True)
class Spot:
    """An axis-aligned Gaussian on a constant. Radii are standard deviations, in pixels."""

    row: float
    col: float
    radius_row: float
    radius_col: float
    amplitude: float
    background: float

    @property
    def radius(self) -> float:
        return float(np.sqrt(self.radius_row * self.radius_col))


def fit_spot(frame: np.ndarray) -> Spot:
    """Fit the most significant spot of any size by least squares.

    Parameters
    ----------
    frame
        One 2-D frame in counts. Clipped pixels and lone hot ones are left out.

    Returns
    -------
    Spot
        Its `row`, `col` and radii in pixels, and its `amplitude` and `background` in counts.

    Raises
    ------
    MosaicError
        If no spot stands out of the noise.

    Examples
    --------
    >>> rows, cols = np.indices((64, 64))
    >>> spot = fit_spot(100 * np.exp(-((rows - 20) ** 2 + (cols - 30) ** 2) / 50))
    >>> round(spot.row), round(spot.col), round(spot.radius)
    (20, 30, 5)
    """
    image = np.array(frame, float)
    known = np.isfinite(image)
    if image.ndim != 2 or min(image.shape) < 3 or not known.any() or not np.ptp(image[known]):
        raise MosaicError("A spot needs a 2-D frame, at least 3 pixels a side, that holds light")
    if not known.all():
        image[~known] = np.median(image[known])
    # The median step between neighbours is 0.954 σ.
    noise = float(np.median(np.abs(np.diff(image)))) / 0.954
    # A pixel far above both its neighbours, down and across, is narrower than any spot.
    padded = np.pad(image, 1, "reflect")
    around = np.maximum.reduce(
        [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]
    )
    hot = image - around > 2 * np.abs(around - np.median(image[::4, ::4])) + SURE * noise
    image[hot] = around[hot]
    spot = _most_significant(image)
    image[hot | (image >= clipping_level(image))] = np.nan
    # The second fit has a window that suits the first one's size.
    spot = _refit(image, _refit(image, spot))
    if not spot.amplitude * spot.radius * np.pi**0.5 > SURE * noise or spot.amplitude < 0.1 * noise:
        raise MosaicError("No spot stands out of this frame's noise")
    return spot


def _most_significant(image: np.ndarray) -> Spot:
    spots, size = [], 1
    while min(image.shape) >= 3:
        smooth = ndimage.gaussian_filter(image, 0.9, truncate=2.5)
        row, col = np.array(np.unravel_index(smooth.argmax(), smooth.shape)) * size + (size - 1) / 2
        stride = max(1, min(image.shape) // 24)
        background = quantile(smooth[::stride, ::stride].ravel(), 0.3)
        spots.append(Spot(row, col, size, size, 2 * (smooth.max() - background), background))
        image, size = block_means(image, 2), 2 * size
    return max(spots, key=lambda spot: spot.amplitude * spot.radius)


def _refit(image: np.ndarray, spot: Spot) -> Spot:
    size = max(1, int(min(spot.radius_row, spot.radius_col, min(image.shape) / 3) / 2.5))
    center, radii = np.array([spot.row, spot.col]), np.array([spot.radius_row, spot.radius_col])
    first = np.maximum(center - _REACH * radii - 1, 0).astype(int)
    last = (center + _REACH * radii + 3).astype(int)
    cells = block_means(image[first[0] : last[0], first[1] : last[1]], size)
    known = np.isfinite(cells)
    if known.sum() < 9 or spot.amplitude <= 0:
        return spot
    values = (cells[known] - spot.background) / spot.amplitude
    places = (np.argwhere(known) * size + first + (size - 1) / 2 - center) / radii

    def misfit(x: np.ndarray) -> np.ndarray:
        return x[4] * np.exp(-0.5 * (((places - x[:2]) / x[2:4]) ** 2).sum(1)) + x[5] - values

    def jacobian(x: np.ndarray) -> np.ndarray:
        away = (places - x[:2]) / x[2:4]
        shape = np.exp(-0.5 * (away**2).sum(1, keepdims=True))
        slope = x[4] * shape * away / x[2:4]
        return np.hstack([slope, slope * away, shape, np.ones_like(shape)])

    x = optimize.least_squares(
        misfit, [0.0, 0, 1, 1, 1, 0], jacobian, method="lm", ftol=1e-4, max_nfev=40
    ).x
    center, fitted = center + x[:2] * radii, np.abs(x[2:4]) * radii
    inside = ((center > -fitted) & (center < image.shape + fitted)).all()
    if not (inside and x[4] > 0 and fitted.min() > 0.3 and fitted.max() < 2 * max(image.shape)):
        return spot
    # Averaging over a block widens the spot a little.
    radius_row, radius_col = np.sqrt(np.maximum(fitted**2 - (size**2 - 1) / 12, fitted**2 / 4))
    level = spot.background + x[5] * spot.amplitude
    return Spot(*map(float, (*center, radius_row, radius_col, x[4] * spot.amplitude, level)))
