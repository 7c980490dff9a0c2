"""The expected error of each pixel, for the image of any method."""

import numpy as np

from napari_mosaic.image.learned import posterior
from napari_mosaic.model.fused import Fused


def expected_error(fused: Fused, image: np.ndarray) -> np.ndarray:
    """The root of the expected squared error of `image`, given the shots.

    For any estimate that is the posterior's variance plus the squared distance to its mean, and
    the network gives both.
    """
    if fused.psf is None:
        mean, deviation = posterior(fused)
    else:
        from napari_mosaic.image.deblur import deblur_learned

        mean, deviation = deblur_learned(fused)
    return np.hypot(deviation, image - mean, dtype=np.float32)
