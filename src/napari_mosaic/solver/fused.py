"""All that an image step sees of the shots."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Fused:
    """The shots reduced to two float32 maps, W = Σ G_k² and B = Σ G_k v_k.

    The data term is Σ (W u²/2 - B u) / σ² plus a constant, so B/W is the scene (blurred by `psf`,
    if there is one) with noise σ/√W. Pixel weights and the noise law are folded into both maps,
    and W is 0 where nothing was measured.
    """

    weight: np.ndarray
    back: np.ndarray
    sigma: float
    psf: np.ndarray | None = None
