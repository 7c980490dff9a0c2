"""Reasons not to trust an image, from what a finished fit leaves beyond the camera's own noise.

The residuals are judged without the weights that the fit gave to its own errors. An error counts
once it is a fair part of the one that noise leaves in the image anyway.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_mosaic.fit.linearised import Linearised
from napari_mosaic.fit.state import Fit
from napari_mosaic.model.ranks import median

# A denoiser leaves about this times √(noise × the scene's spread), on the training photographs.
_LEFT_BY_NOISE = 0.3
# Overlaps show only the part of an error in which shots differ. If that is this share of what noise
# leaves, the whole costs about 1 dB.
_TOLERATED = 0.25
# Brighter parts than this many times the scene's level are glints, which count by their relative
# error.
GLINT = 4
# A share of the shots, of the field or of the noise's variance that is no longer negligible.
NOTABLE = 0.1


class Evidence(NamedTuple):
    """A finished `fit`, and what else the checks look at.

    Attributes
    ----------
    plain
        Its system under the camera's noise alone.
    tolerable
        The rms error in counts that overlaps may show without a doubt.
    variances, saturated
        The domes' (K, 4) variances, and the saturated pixels if there are any.
    """

    fit: Fit
    plain: Linearised
    tolerable: float
    variances: np.ndarray
    saturated: np.ndarray | None

    @classmethod
    def of(cls, fit: Fit, variances: np.ndarray, saturated: np.ndarray | None) -> "Evidence":
        plain = (
            fit.changed(misfit=0.0, dark_excess=1.0).linear
            if fit.misfit or fit.dark_excess > 1
            else fit.linear
        )
        lit = plain.weight >= np.nextafter(plain.weight.min(), plain.weight.max())
        noise = fit.cell_size / median(plain.weight[lit]) ** 0.5
        spread = max(
            float(np.minimum(plain.scene[lit], GLINT * plain.level).std()), NOTABLE * plain.level
        )
        left = min(noise, _LEFT_BY_NOISE * (noise * spread) ** 0.5)
        return cls(fit, plain, _TOLERATED * left, variances, saturated)

    def where(self, amounts: np.ndarray) -> str:
        """Where in the field most of a map on the cells' grid lies."""
        return where(amounts, self.fit.cell_size)


def where(amounts: np.ndarray, size: int) -> str:
    """Where in the field most of a map lies, on cells of `size` pixels."""
    total, spans = np.maximum(amounts, 0).astype(float) ** 2, []
    for axis in (1, 0):
        shares = total.sum(axis).cumsum() / total.sum()
        spans.append((np.searchsorted(shares, [NOTABLE, 1 - NOTABLE]) + np.arange(2)) * size)
    if np.prod(np.diff(spans)) > total.size * size**2 / 3:
        return "all over the field"
    (top, bottom), (left, right) = spans
    return f"mostly in rows {top} to {bottom} and columns {left} to {right}"


Doubts = Iterator[str]
