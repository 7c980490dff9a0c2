"""Whether two aligned images show the same thing, at what exposure, and where they do not.

The constants were chosen on moving scenes made from the training photographs.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from napari_mosaic.image import cell_grid as grid
from napari_mosaic.image.alignment import View
from napari_mosaic.image.cell_grid import CELL, smoothed
from napari_mosaic.image.samples import TINY, Samples

# In pixels: the side of the square in which a spot is looked for; and the Gaussian widths of the
# patches in which another brightness is, and another texture.
_SPOT, _PATCHES, _TEXTURE = 3, (2.2, 6.0), 2.8
# An error that pixels share survives denoising, where noise does not. So its square counts this
# many times: for a spot, for each patch, for a texture, and along edges.
_SPOT_COST, _PATCH_COSTS, _TEXTURE_COST, _EDGES_COST = 12, (10, 20), 8, 25
# Edges are pooled over this many cells. A plain part counts as one with this squared slope.
_EDGES_WIDTH, _PLAIN = 5, 0.03
# The cost of a flow's squared derivatives, and the value at which they only mean that it is torn.
_STRAIN_COST, _TORN = 50, 4
# Tones are matched over this many cells, if they differ by more than this χ², where noise gives 1.
_TONE_WIDTH, _TONE_CHI2 = 5, 4.0
# The width in cells over which a mosaic's shading is even: that of two or three domes.
_SHADING_WIDTH = 10
# The width in cells of the detail by which two scenes are told apart.
_DETAIL_WIDTH = 3
# Once aligned, the detail of one moving scene correlates by 0.65 or more, and that of two scenes by
# 0.4 at most. Below this mean square, in units of the noise's, a difference is too small to judge.
_SAME_SCENE, _MERE_NOISE = 0.5, 1.4


class Limits(NamedTuple):
    """The differences that count as noise, in its standard deviations, for each kind of test."""

    spot: float
    patches: tuple[float, float]
    texture: float


class Noise(NamedTuple):
    """How a mosaic's noise averages out.

    The areas are those of correlation, in pixels². `grainy` is that of `Samples`, in which speckle
    counts `grain` times.
    """

    white_area: float = 0.0
    speckle_area: float = 0.0
    grain: float = 1.0
    grainy: np.ndarray | None = None

    def left(self, area: float, cells: bool) -> np.ndarray | float:
        """The share of 1/precision that is left in a mean over `area` pixels."""
        white = max(self.white_area, 1) / max(self.white_area + area, 1)
        if self.grainy is None:
            return white
        speckle = self.speckle_area / (self.speckle_area + area) / self.grain
        return white + (speckle - white) * (grid.on_cells(self.grainy) if cells else self.grainy)

    def scatter(self, area: float) -> np.ndarray | float:
        """The standard deviation of a mean of squares over `area` pixels."""
        return (2 * self.left(0, cells=True) * self.left(area, cells=True)) ** 0.5


def _area(width: float) -> float:
    """How many pixels a Gaussian mean of this width averages, with the cells' own mean."""
    return 4 * np.pi * width**2 + CELL**2 / 2


class Difference:
    """Of two aligned images. Each bias is a squared difference beyond the noise, times its cost."""

    def __init__(self, one: Samples, other: Samples, noise: Noise, limits: Limits) -> None:
        self._noise, self._limits = noise, limits
        precision = _of_difference(one.precision, other.precision)
        self._variance = 1 / (precision + np.float32(1e-12))
        self._scores = (other.values - one.values) * np.sqrt(precision)
        self._chance = noise.left(_SPOT**2, cells=False)
        self._squares = np.square(cv2.blur(self._scores, (_SPOT, _SPOT)))
        self._spots = np.maximum(self._squares - limits.spot**2 * self._chance, 0, dtype=np.float32)

    def spot_bias(self) -> np.ndarray:
        # A spot stands out only at its middle, and its rim must go with it.
        return (
            _SPOT_COST * cv2.dilate(self._spots, np.ones((_SPOT, _SPOT), np.uint8)) * self._variance
        )

    def patch_bias(self, detail: np.ndarray | None = None) -> np.ndarray:
        """Of another brightness, or another texture.

        With a view's `detail`, that includes an error along all the edges of a neighbourhood, such
        as a slight misalignment, that is too small to show at any one of them.
        """
        noise, limits, means = self._noise, self._limits, grid.on_cells(self._scores)
        chance = noise.left(0, cells=True) + limits.texture * noise.scatter(_area(_TEXTURE))
        energy = smoothed(grid.on_cells(np.square(self._scores)), _TEXTURE / CELL)
        excess = _TEXTURE_COST * np.maximum(energy - chance, 0)
        for width, limit, cost in zip(_PATCHES, limits.patches, _PATCH_COSTS, strict=True):
            chance = limit**2 * noise.left(_area(width), cells=True)
            excess += cost * np.maximum(np.square(smoothed(means, width / CELL)) - chance, 0)
        if detail is not None:
            excess += self._along_edges(detail + _PLAIN, excess)
        return grid.on_pixels(excess) * self._variance

    def _along_edges(self, edges: np.ndarray, excess: np.ndarray) -> np.ndarray:
        faint = grid.on_cells(self._squares - self._spots - self._chance)
        # What is left out anyway must not count against the edges around it.
        kept = edges / (1 + excess + _SPOT_COST * grid.on_cells(self._spots))
        shared, power = (smoothed(kept * values, _EDGES_WIDTH) for values in (faint, edges))
        spots_pooled = _area(_EDGES_WIDTH * CELL) / _SPOT**2
        scatter = float(np.mean(self._chance)) * np.sqrt(power / spots_pooled)
        return _EDGES_COST * edges * np.maximum(shared - scatter, 0) / power


def strain_bias(view: View, flow: np.ndarray) -> np.ndarray:
    """As those of a `Difference`, where the flow stretches or tears the scene, and is unsure."""
    slopes = (cv2.Sobel(flow, -1, *order, ksize=1, scale=0.5 / CELL) for order in ((1, 0), (0, 1)))
    across, down = cv2.split(np.add(*map(np.square, slopes)))
    excess = _STRAIN_COST * np.minimum(across + down, _TORN) * view.detail
    return grid.on_pixels(excess) / (view.precision + np.float32(1e-12))


def _of_difference(precision: np.ndarray, other: np.ndarray) -> np.ndarray:
    return precision * (other / (precision + other + TINY))


def in_the_tones_of(own: Samples, other: Samples, noise: Noise) -> Samples:
    """`other` with the local brightness and contrast of `own`, as far as those stand out of noise.

    Things grow brighter or darker as they move, too slowly for any one pixel to show it. This is
    the guided filter (He et al., 2010) of their difference, with its coefficients shrunk.
    """
    precision = _of_difference(own.precision, other.precision)
    weight = grid.on_cells(precision) + np.float32(1e-12)
    difference = grid.on_cells((own.values - other.values) * precision) / weight
    total, tone = smoothed(weight, _TONE_WIDTH), grid.on_cells(other.values)
    certainty = total / noise.left(_area(_TONE_WIDTH * CELL), cells=True)

    def mean(values: np.ndarray) -> np.ndarray:
        return smoothed(weight * values, _TONE_WIDTH) / total

    def shrunk(values: np.ndarray, leverage: np.ndarray | float) -> np.ndarray:
        chi2 = smoothed(np.square(values) * leverage * certainty, _TONE_WIDTH)
        return values * (1 - _TONE_CHI2 / np.maximum(chi2, _TONE_CHI2))

    middle, level = mean(tone), mean(difference)
    # The noise of `other` is in the tone and in the difference, and would pass for a loss of
    # contrast. Nor can a contrast be matched that is no greater than the noise.
    left = noise.left(CELL**2, cells=True)
    shared = mean(left / (grid.on_cells(other.precision) + np.float32(1e-12)))
    spread = np.maximum(mean(tone * tone) - middle * middle, 0) + left / total
    slope = shrunk((mean(tone * difference) - middle * level + shared) / spread, spread)
    terms = slope, shrunk(level, 1) - slope * middle
    gain, offset = (grid.on_pixels(smoothed(term, _TONE_WIDTH)) for term in terms)
    return replace(other, values=other.values + gain * other.values + offset)


def exposure(cells: np.ndarray, other: np.ndarray) -> float:
    """What brings `other` to the exposure of `cells`: their median ratio, weighted by the light."""
    ours, theirs = (np.maximum(values[::2, ::2], 1e-6).ravel() for values in (cells, other))
    order = np.argsort(ratios := ours / theirs)
    light = np.cumsum(np.minimum(ours, theirs)[order])
    return float(ratios[order[np.searchsorted(light, light[-1] / 2)]])


def shading(cells: np.ndarray, other: Samples, gain: float) -> np.ndarray:
    """The exposure `gain` for each pixel: every mosaic's fit leaves a smooth shading of its own."""
    theirs = gain * grid.on_cells(other.values)
    misfit = cells - theirs
    usual = 3 * np.median(np.abs(misfit[::2, ::2])) + np.float32(1e-6)
    weighted = theirs * grid.on_cells(other.precision) / np.square(1 + np.square(misfit / usual))
    change, power = (smoothed(weighted * values, _SHADING_WIDTH) for values in (misfit, theirs))
    # Shading is a matter of a few per cent; more is a change in the scene.
    return grid.on_pixels(gain * (1 + np.clip(change / (power + 0.01), -0.1, 0.1)))


def is_another_scene(own: Samples, other: Samples, noise: Noise) -> bool:
    """Whether the detail of an aligned, equally exposed image is unrelated, and no mere noise."""
    precision = _of_difference(grid.on_cells(own.precision), grid.on_cells(other.precision))
    if not (seen := precision > 0).any():
        return True
    scale = np.sqrt(precision / noise.left(CELL**2, cells=True))
    ours, theirs = (
        (scale * (cells - smoothed(cells, _DETAIL_WIDTH)))[seen]
        for cells in (grid.on_cells(own.values), grid.on_cells(other.values))
    )
    # The cap and the roots keep glints from speaking for the whole scene.
    if np.minimum(np.square(ours - theirs), 9).mean() < _MERE_NOISE:
        return False
    ours, theirs = (np.sign(detail) * np.sqrt(np.abs(detail)) for detail in (ours, theirs))
    return bool(ours @ theirs < _SAME_SCENE * np.linalg.norm(ours) * np.linalg.norm(theirs))
