"""One mosaic in the form in which it is fused with others."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from napari_mosaic.image import cell_grid as grid
from napari_mosaic.image.agreement import Noise
from napari_mosaic.image.alignment import View, optical_flow
from napari_mosaic.image.samples import TINY, Samples
from napari_mosaic.model.fused import Fused

# A view keeps this share of what denoising removed, and is then smoothed over this many pixels:
# denoising flattens the faint texture by which a plain surface can still be followed.
_RAW_SHARE, VIEW_WIDTH = 0.5, 0.7
# Motion is judged over about this many pixels, in which speckle averages out less than white noise.
_PATCH_AREA = 100


@dataclass(frozen=True, eq=False)
class Moment:
    """A mosaic's maps, with an `image` of them that any method has denoised.

    `speckle_area` is that of `NoiseLaw`, and `saturated` that of `Restoration`.
    """

    fused: Fused
    image: np.ndarray
    speckle_area: float = 0.0
    saturated: np.ndarray | None = None

    @property
    def unit(self) -> float:
        """In counts. It keeps float32 in range, whatever the units of the shots."""
        return self.fused.level

    @cached_property
    def measured(self) -> np.ndarray:
        lit = self.fused.lit
        return lit if self.saturated is None else lit & ~self.saturated

    @cached_property
    def samples(self) -> Samples:
        fused = self.fused
        values = np.divide(fused.back, fused.weight, self.image.copy(), where=fused.lit)
        precision = fused.weight * self.measured * (self.unit / fused.sigma) ** 2
        grainy = None
        if fused.speckle is not None:
            grainy = grid.padded(fused.grain * np.square(fused.speckle / self.unit) * precision)
        return Samples(grid.padded(values / self.unit), grid.padded(precision, blank=True), grainy)

    @cached_property
    def view(self) -> View:
        own, image = self.samples, grid.padded(self.image / self.unit)
        image += _RAW_SHARE * (own.values - image)
        crowding = self.noise.left(_PATCH_AREA, cells=False) * _PATCH_AREA
        return View(grid.smoothed(image, VIEW_WIDTH), own.precision / np.float32(crowding))

    @cached_property
    def noise(self) -> Noise:
        fused, grainy = self.fused, self.samples.grainy
        white_area = fused.noise_area
        if grainy is None:
            return Noise(white_area)
        return Noise(white_area, max(self.speckle_area, fused.grain), fused.grain, grainy)

    @cached_property
    def _flows(self) -> "WeakKeyDictionary[Moment, np.ndarray]":
        return WeakKeyDictionary()

    def flow_to(self, other: "Moment") -> np.ndarray:
        """Found once, since every frame nearby needs it."""
        if other not in self._flows:
            self._flows[other] = optical_flow(self.view, other.view)
        return self._flows[other]

    def flow_back_from(self, other: "Moment") -> np.ndarray:
        """As `flow_to`, by inverting the flow from `other`: each pair then needs only one."""
        there = other.flow_to(self)
        back = -there
        for _ in range(2):
            back = -grid.cells_along(there, back)
        return back

    def cropped(self, padded: np.ndarray) -> np.ndarray:
        """The field's part of an image of whole cells."""
        return padded[tuple(map(slice, self.image.shape))]

    def maps_of(self, samples: Samples, where: np.ndarray) -> Fused:
        """This mosaic's maps, with `samples` in their place `where` that is True."""
        fused, precision = self.fused, self.cropped(samples.precision)
        weight = precision * np.float32((fused.sigma / self.unit) ** 2)
        back, speckle = weight * self.cropped(samples.values) * np.float32(self.unit), fused.speckle
        if samples.grainy is not None:
            left = self.unit * np.sqrt(
                self.cropped(samples.grainy) / (fused.grain * precision + TINY)
            )
            speckle = np.where(where, left, 0 if speckle is None else speckle).astype(np.float32)
        weight, back = np.where(where, weight, fused.weight), np.where(where, back, fused.back)
        return replace(fused, weight=weight, back=back, speckle=speckle)
