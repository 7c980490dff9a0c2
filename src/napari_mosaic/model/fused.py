"""All that an image step sees of the shots."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# However noisy the shots, a pixel with this share of the typical W counts as lit.
_ALWAYS_LIT = 0.005
# In standard deviations: light that is no noise.
_SURELY_BRIGHT = 5.0


@dataclass(frozen=True, eq=False)
class Fused:
    """The shots reduced to two float32 maps, W = Σ G_k² and B = Σ G_k v_k.

    The data term is Σ (W u²/2 - B u) / σ² plus a constant, so B/W is the scene (blurred by `psf`,
    if there is one) with noise σ/√W. Pixel weights and the noise law are folded into both maps,
    and W is 0 where nothing was measured. `speckle` is the standard deviation of the speckle left
    in B/W, whose variance counts `grain` times in σ²/W. `response` is the flat field, about
    1, that has been divided out. `correlation` is that of `NoiseLaw`.

    The maps of a sweep have a leading axis of gates. `channel` and `combined` make them images.
    """

    weight: np.ndarray
    back: np.ndarray
    sigma: float
    psf: np.ndarray | None = None
    speckle: np.ndarray | None = None
    grain: float = 1.0
    response: np.ndarray | None = None
    correlation: float = 0.0

    def channel(self, gate: int) -> "Fused":
        """The maps of one gate."""
        speckle = None if self.speckle is None else self.speckle[gate]
        return replace(self, weight=self.weight[gate], back=self.back[gate], speckle=speckle)

    def combined(self, shares: np.ndarray) -> "Fused":
        """The maps of an image that each gate shows times its own (G, h, w) `shares`."""
        weight = np.einsum("gij,gij,gij->ij", self.weight, shares, shares)
        back, speckle = np.einsum("gij,gij->ij", self.back, shares), None
        if self.speckle is not None:
            parts = zip(self.weight, shares, self.speckle, strict=True)
            speckle = np.sqrt(sum(np.square(w * p * s) for w, p, s in parts)) / (weight + 1e-30)
        return replace(self, weight=weight, back=back, speckle=speckle)

    @cached_property
    def level(self) -> float:
        """The scene's typical brightness, and at least the noise of a well-lit pixel."""
        weight, back = self.sampled(self.weight), self.sampled(self.back)
        if not weight.any():
            weight, back = self.weight, self.back
        power = float(np.sum(weight * weight, dtype=float)) or 1.0
        mean = float(np.sum(weight * np.abs(back), dtype=float)) / power
        if weight.ndim == 2 and min(weight.shape) >= 3:
            # Under photon noise W is largest where the scene is black, which would speak for all.
            rows, cols = (side // 3 for side in weight.shape)
            total, light = (
                x[: 3 * rows, : 3 * cols].reshape(rows, 3, cols, 3).sum((1, 3), dtype=float)
                for x in (weight, back)
            )
            sure = light > _SURELY_BRIGHT * self.sigma * np.sqrt(np.maximum(total, 0)) + 1e-30
            mean = max(mean, float(np.sum(light[sure] / (total[sure] + 1e-30))) / total.size / 2)
        return max(mean, self.sigma * (float(weight.sum()) / power) ** 0.5) or self.sigma

    @property
    def noise_area(self) -> float:
        """The correlation area of the camera's noise, in pixels²; 0 for white noise."""
        return 4 * np.pi * self.correlation**2

    @property
    def faint_weight(self) -> float:
        """The W at which a pixel's noise is as large as the scene, so that it says little."""
        return (self.sigma / self.level) ** 2 / 4

    @cached_property
    def lit(self) -> np.ndarray:
        """Where some dome gave enough light to measure the scene."""
        weight = self.sampled(self.weight)
        typical = float(np.sum(weight * weight, dtype=float)) / (float(weight.sum()) or 1)
        return self.weight > min(self.faint_weight, _ALWAYS_LIT * typical)

    @cached_property
    def preview(self) -> np.ndarray:
        """B/W where there is light, fading into a smooth fill where there is none."""
        from napari_mosaic.model.pyramid import filled

        return filled(self.weight, self.back, self.faint_weight)

    @staticmethod
    def sampled(values: np.ndarray) -> np.ndarray:
        """A few thousand evenly spread pixels of a map, enough for its statistics."""
        stride = max(1, round(values.size**0.5 / 48))
        return (
            values[stride // 2 :: stride, stride // 2 :: stride]
            if min(values.shape) > stride
            else values
        )
