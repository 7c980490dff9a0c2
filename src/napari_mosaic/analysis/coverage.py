"""Coverage: how much light each pixel received over a whole mosaic.

It is √W, with W = Σ G_k². The centre of one lone dome has a coverage of 1, and before any
smoothing a pixel's noise is σ divided by its coverage.
"""

import numpy as np

from napari_mosaic.restoration import Restoration


def restored_coverage(result: Restoration) -> np.ndarray:
    """The coverage that the shots in use really gave; 0 where nothing was measured."""
    return np.sqrt(result.fused.weight)
