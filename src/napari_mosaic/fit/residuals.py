"""The fit at full resolution: the fused maps, and how each sample departs from them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from napari_mosaic.fit import passes
from napari_mosaic.fit.cells import Cells
from napari_mosaic.fit.windows import Windows
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.cores import in_parts
from napari_mosaic.model.forward import Model
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.pyramid import thresholded

TINY = np.float32(1e-20)
# The pilot image keeps the detail whose square exceeds its variance this many times: 3σ.
STANDS_OUT = 9.0
_NONE = np.empty((0, 0, 0), np.float32)


class Maps(NamedTuple):
    """W and B with any daylight eliminated, Σ(ωG²)² if asked for, and `passes.fuse`'s daylight."""

    weight: np.ndarray
    back: np.ndarray
    grainy: np.ndarray
    daylight: np.ndarray


class Inspection(NamedTuple):
    """The `cells` (planes, K, n), `pixels` and `kept` of `passes.bin_residuals`."""

    cells: np.ndarray
    pixels: np.ndarray
    kept: np.ndarray


@dataclass(frozen=True, eq=False)
class Residuals:
    """The `used` shots fused under a model. All is computed on first use.

    `witness` is None without daylight. With it, it holds Σd² and Σdv over the samples outside the
    windows, which show the passive image alone.
    """

    windows: Windows
    model: Model
    used: np.ndarray
    witness: np.ndarray | None

    @cached_property
    def maps(self) -> Maps:
        """The sums under the noise law."""
        return self.fused_under(self.model.sensor.noise) if self._is_weighted else self._plain

    @cached_property
    def image(self) -> np.ndarray:
        """The scene that fits best. Where noise exceeds the scene, it cannot be just anything."""
        return self._fused.preview

    @cached_property
    def pilot(self) -> np.ndarray:
        """The scene less its noise, for weights and derivatives."""
        law, maps = self.model.sensor.noise, self._plain
        # A few photons have a long tail.
        limit = STANDS_OUT * np.array([law.sigma**2 + law.photon**2, law.photon, law.speckle**2])
        return thresholded(maps.weight, maps.back, tuple(limit))

    @cached_property
    def daylight(self) -> np.ndarray:
        """The passive image that fits best."""
        mixed, total, back = self.maps.daylight
        return (back - mixed * self.image) / total

    def fused_under(
        self, law: NoiseLaw, grainy: bool = False, pilot: np.ndarray | None = None
    ) -> Maps:
        """The sums with the weights of another law, or of another `pilot` image."""
        return self._fuse(self.terms(law), self.pilot if pilot is None else pilot, grainy)

    def terms(self, law: NoiseLaw) -> np.ndarray:
        """The law as the kernels take it."""
        ceiling = self.windows.saturation - self.windows.offset
        terms = [law.photon / law.sigma**2, (law.speckle / law.sigma) ** 2, ceiling, 1 / law.sigma]
        return np.array(terms, np.float32)

    @cached_property
    def shots(self) -> tuple[np.ndarray, ...]:
        """The shots as the kernels take them."""
        windows, background = self.windows, self.model.background
        offsets = background.levels + (background.offset - windows.offset)
        by_shot = (values.astype(np.float32) for values in (offsets, background.exposures))
        return windows.values, windows.boxes, *windows.factors(self.model.on_scene), *by_shot

    def binned(
        self, cells: Cells, blur: float | None = None, keep: np.ndarray | None = None
    ) -> Inspection:
        """The residuals on `cells`; in full with a `blur`, the width in pixels for the slopes.

        Those of the shots listed in `keep` are kept sample by sample too.
        """
        windows, maps, law = self.windows, self.maps, self.model.sensor.noise
        pilot = self.pilot if self._is_weighted else self.image
        scene, daylight = self.image[None], _NONE if self.witness is None else self.daylight[None]
        pixels = np.zeros((3 * (blur is not None), *windows.shape), np.float32)
        if blur is not None:
            scene = np.empty((4, *windows.shape), np.float32)
            scene[0] = self.image
            np.divide(1, np.maximum(maps.weight, self._fused.faint_weight), out=scene[1])
            _slopes(self.pilot, maps.weight, blur, scene[2:])
        if blur is not None and len(daylight):
            mixed, total, _ = maps.daylight
            daylight = np.empty((5, *windows.shape), np.float32)
            daylight[0], daylight[1], daylight[4] = self.daylight, 1 / total, mixed / total
            limit = (STANDS_OUT * law.sigma**2, 0, 0)
            _slopes(thresholded(total, total * self.daylight, limit), total, blur, daylight[2:4])

        keep = np.empty(0, int) if keep is None else keep
        slots = np.full(len(self.used), -1)
        slots[keep] = np.arange(len(keep))
        kept = np.zeros((len(keep), *windows.values.shape[1:]), np.float32)
        sums = np.zeros((2 if blur is None else passes.PLANES, len(slots), *cells.patch), "f4")
        given = self.shots, self.used, self.terms(law), pilot, scene, daylight, cells.size

        def work(first: int, last: int) -> None:
            rows = first * cells.size, last * cells.size
            passes.bin_residuals(*given, sums, pixels, slots, kept, *rows)

        in_parts(work, cells.shape[0], windows.values.size)
        return Inspection(sums.reshape(*sums.shape[:2], -1), pixels, kept)

    @property
    def _is_weighted(self) -> bool:
        law = self.model.sensor.noise
        return bool(law.photon or law.speckle or np.isfinite(self.windows.saturation))

    @cached_property
    def _fused(self) -> Fused:
        return Fused(self.maps.weight, self.maps.back, self.model.sensor.noise.sigma)

    @cached_property
    def _plain(self) -> Maps:
        unread = np.empty(self.windows.shape, np.float32)
        return self._fuse(np.array([0, 0, np.inf, 1], np.float32), unread, False)

    def _fuse(self, terms: np.ndarray, pilot: np.ndarray, grainy: bool) -> Maps:
        shape = self.windows.shape
        maps = np.zeros((2 + grainy, *shape), np.float32)
        daylight = np.zeros((3 * (self.witness is not None), *shape), np.float32)
        work = partial(passes.fuse, self.shots, self.used, terms, pilot, maps, daylight)
        in_parts(work, shape[0], self.windows.values.size)
        if self.witness is not None:
            mixed, total, back = daylight
            total += self.witness[0] + TINY
            back += self.witness[1]
            # Rounding would leave some weight where only one shot saw the pixel.
            np.maximum(maps[0] * np.float32(1 - 1e-5) - mixed * mixed / total, 0, out=maps[0])
            maps[1] = (maps[1] - mixed * back / total) * (maps[0] > 0)
        return Maps(maps[0], maps[1], maps[2:], daylight)

    def at_saturation(self) -> "Residuals":
        """The same with every saturated sample read as the ceiling."""
        values = np.minimum(self.windows.values, self.windows.saturation - self.windows.offset)
        return replace(self, windows=replace(self.windows, values=values, saturated=0))


def _slopes(image: np.ndarray, weight: np.ndarray, blur: float, out: np.ndarray) -> None:
    """Central differences down and across, after a blur that measured pixels alone take part in."""
    if blur:
        from scipy.ndimage import gaussian_filter

        trust = np.sqrt(weight) + TINY
        image = gaussian_filter(trust * image, blur) / gaussian_filter(trust, blur)
    out[0, [0, -1]], out[1][:, [0, -1]] = 0, 0
    np.subtract(image[2:], image[:-2], out=out[0, 1:-1])
    np.subtract(image[:, 2:], image[:, :-2], out=out[1, :, 1:-1])
    out *= np.float32(0.5)
