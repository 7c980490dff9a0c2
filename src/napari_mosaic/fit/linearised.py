"""The misfit of the domes on cells, with the image eliminated, and its derivatives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mosaic.fit import passes
from napari_mosaic.fit.cells import Cells
from napari_mosaic.fit.normal import System
from napari_mosaic.fit.residuals import STANDS_OUT, TINY, Residuals
from napari_mosaic.fit.significance import robust_variance
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.pyramid import block_sums, thresholded
from napari_mosaic.model.ranks import median, quantile

# An error in proportion to the signal reaches into the wings as if they held this much light: the
# first if it is speckle, and the second while it may be any fault of a rough fit.
_WINGS, _ROUGH_WINGS = 0.02, 0.2


@dataclass(frozen=True, eq=False)
class Linearised(System):
    """The system in the domes' rows, columns, radii and gains.

    Attributes
    ----------
    root
        One over the noise of each cell's mean, 0 where there is no data.
    light, response
        The light, and the change of `residual` for a change of it.
    scene, weight
        On the grid: the scene less its noise, and the inverse of the variance that it had.
    raw
        On the grid: the scene as measured.
    level
        The scene's typical brightness, in counts.
    """

    root: np.ndarray
    light: np.ndarray
    response: np.ndarray
    scene: np.ndarray
    weight: np.ndarray
    level: float
    raw: np.ndarray

    @cached_property
    def signal(self) -> np.ndarray:
        """The predicted signal over the noise."""
        return self.response * self.light

    @cached_property
    def freedom(self) -> np.ndarray:
        """`free` where there is data."""
        return self.free * (self.root > 0)

    @cached_property
    def dispersion(self) -> float:
        """The variance of the residuals where the light can be checked; 1 if the weights hold."""
        telling = self.freedom * self.signal**2
        return max(self._scatter(telling > telling.mean()), 1)

    @cached_property
    def dark_dispersion(self) -> float:
        """Their variance where the laser hardly shines."""
        return self._scatter((self.freedom > 0.5) & (np.abs(self.light) < _ROUGH_WINGS))

    def _scatter(self, chosen: np.ndarray) -> float:
        sample = np.flatnonzero(chosen)
        sample = sample[:: len(sample) // 3000 + 1]
        return robust_variance(self.residual.flat[sample] / self.free.flat[sample] ** 0.5)

    @cached_property
    def crowding(self) -> float:
        """How many times more a sum over many cells varies than if they were independent."""
        errors = self.cells.unfolded(self.residual * self.signal * self.free)
        errors = errors * np.float32(1 / (np.abs(errors).max() + TINY))
        power = float(np.vdot(errors, errors)) + 1e-30
        # What reaches as far as four cells is an effect on the whole shot, such as its gain.
        near, far = (
            np.array([np.vdot(x[:, lag:], x[:, :-lag]) for x in (errors, errors.swapaxes(1, 2))])
            for lag in (1, 4)
        )
        return float(np.prod(1 + 2 * np.maximum(near - np.maximum(far, 0), 0) / power))

    def excess(self) -> tuple[float, float]:
        """The squared relative error that residuals show beyond their weights, and its error."""
        squares = self.signal**2
        reach = np.einsum("kn,kn,kn->k", squares, squares, self.freedom).astype(float)
        excess = np.einsum("kn,kn->k", squares, self.residual**2 - self.freedom)
        if not reach.any():
            return 0.0, 0.0
        # Bright shots tell most; the median keeps a few bad ones out.
        telling = reach >= quantile(reach[reach > 0], 0.3)
        estimates = excess[telling] / reach[telling]
        middle = median(estimates)
        return middle, (np.pi / 2 * robust_variance(estimates - middle) / len(estimates)) ** 0.5


def linearise(
    residuals: Residuals, cells: Cells, sums: np.ndarray, misfit: float = 0, dark_excess: float = 1
) -> Linearised:
    """The system for the binned residuals `sums`, weighted as `Fit` describes."""
    model, law = residuals.model, residuals.model.sensor.noise
    planes = cells.light(model.on_scene)
    light = planes[:, 3] * model.domes.gains.astype(np.float32)[:, None]
    count = sums[passes.WEIGHT] * residuals.used[:, None]
    error = sums[passes.RESIDUAL] * np.float32(law.sigma) / (sums[passes.WEIGHT] + TINY)
    sigma = law.sigma * (law.crowding(cells.size) * dark_excess) ** 0.5
    plain = np.sqrt(count) / np.float32(sigma)

    weight, back = (block_sums(values, cells.size) for values in residuals.maps[:2])
    level = Fused(weight, back, sigma).level
    scene = thresholded(weight, back, (STANDS_OUT * sigma**2, 0, 0))
    wings = _WINGS if law.speckle else _ROUGH_WINGS
    root, image = plain, back / (weight + TINY)
    # The first scene follows the brightest shot's own speckle, which would bias the weights.
    for again in range(2 if misfit else 0):
        floor = np.float32(wings) * np.maximum(scene, np.float32(level))
        signal = np.maximum(light * cells.at(scene), 0) ** 2 + cells.at(floor * floor)
        root = plain / np.sqrt(1 + np.float32(misfit**2) * signal * plain * plain)
        if not again:
            trust = root * root * light * np.float32(sigma**2)
            total = cells.total(trust * light)
            even = total * image + cells.total(trust * error)
            scene = thresholded(total, even, (STANDS_OUT * sigma**2, 0, 0))

    lit, units = root * light, []
    if residuals.witness is not None:
        passive = root * model.background.exposures.astype(np.float32)[:, None]
        outside = block_sums(residuals.witness[0], cells.size) / np.float32(sigma**2)
        units = [passive * cells.at((cells.total(passive * passive) + outside + TINY) ** -0.5)]
        shared = cells.total(lit * units[0])
        total = np.maximum(cells.total(lit * lit) - shared * shared, 0)
        lit = lit - units[0] * cells.at(shared)
    else:
        total = cells.total(lit * lit)
    # Where the noise exceeds the scene, the image is only filled in, and says nothing of the domes.
    enough = np.float32(min(level**-2, total.max()) or 1)
    units.insert(0, lit * cells.at(np.maximum(total, enough) ** -0.5))
    response = root * cells.at(scene * (total >= enough))
    planes *= response[:, None]
    fields = root, light, response, scene, np.maximum(total, enough), level, image
    system = Linearised(cells, planes, tuple(units), root * error, *fields)
    system.project(system.residual)
    return system
