"""The image steps, behind one call."""

from functools import cached_property

import numpy as np

from napari_mosaic.image.primal_dual import PrimalDual
from napari_mosaic.image.smoothing import choose_beta
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.settings import Settings


class ImageStep:
    """The step that `settings` name. β and the grey levels come from the `first` maps and stay."""

    def __init__(self, settings: Settings, first: Fused) -> None:
        self._settings, self._first = settings, first
        if settings.steps.image_step == "graph-cut" and first.psf is not None:
            raise MosaicError("The graph cut cannot undo blur: choose the method tv or learned")

    @cached_property
    def beta(self) -> float:
        if self._settings.beta is not None:
            return float(self._settings.beta)
        if self._settings.smoothing is not None:
            return self._settings.smoothing / self._first.sigma
        beta = choose_beta(self._first, self._iteration)
        if self._first.psf is None:
            return beta
        from napari_mosaic.image import deblur

        return beta * deblur.beta_share(self._first)

    @cached_property
    def top(self) -> float:
        """The highest grey level."""
        from napari_mosaic.image import graph_cut

        return graph_cut.choose_top(self._first)

    @cached_property
    def _iteration(self) -> PrimalDual:
        """Choosing β leaves this most of the way to the first image."""
        return PrimalDual(self._first)

    def __call__(self, fused: Fused) -> np.ndarray:
        name = self._settings.steps.image_step
        if name == "graph-cut":
            from napari_mosaic.image import graph_cut

            return graph_cut.denoise(fused, self.beta, self._settings.bits, self.top)
        if fused.psf is not None:
            from napari_mosaic.image import deblur

            if name == "learned":
                return deblur.deblur_learned(fused).mean
            return deblur.deblur_tv(fused, self.beta)
        if name == "learned":
            from napari_mosaic.image import learned

            return learned.denoise(fused)
        beta = self.beta
        return (self._iteration if fused is self._first else PrimalDual(fused)).solve(beta)
