"""One mosaic of a sequence, once it is restored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration


@dataclass(frozen=True, eq=False)
class RestoredMosaic:
    """One mosaic of a sequence: its result, or the `error` that says why it has none.

    Attributes
    ----------
    unfused
        After fusion over time, the result of this mosaic alone, with an image by total variation
        in place of the network's.
    reload
        Reads the mosaic again, as it was before it was equipped.
    """

    index: int
    source: str
    acquisition: Acquisition | None
    result: Restoration | None
    error: str = ""
    unfused: Restoration | None = None
    reload: Callable[[], Acquisition] | None = None

    @property
    def depth(self) -> float:
        """How many mosaics' worth of light a typical pixel holds: 1 without fusion."""
        if self.result is None or self.unfused is None:
            return float(self.result is not None)
        return depth_of(self.result, self.unfused)

    def frame(self, shape: tuple[int, int]) -> np.ndarray:
        """Its frame in a movie. A failed mosaic keeps its place in time, as NaN."""
        if self.result is None:
            return np.full(shape, np.nan, np.float32)
        return self.result.image.astype(np.float32, copy=False)


def depth_of(fused: Restoration, alone: Restoration) -> float:
    """The median gain in W."""
    more, own = (one.fused.sampled(one.fused.weight) for one in (fused, alone))
    return float(np.median(more[own > 0] / own[own > 0])) if own.any() else 1.0
