"""All that an image step sees of the shots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# However noisy the shots, a pixel with this share of the typical W counts as lit.
_ALWAYS_LIT = 0.005


@dataclass(frozen=True, eq=False)
class Fused:
    """The shots reduced to two float32 maps, W = Σ G_k² and B = Σ G_k v_k.

    The data term is Σ (W u²/2 - B u) / σ² plus a constant, so B/W is the scene (blurred by `psf`,
    if there is one) with noise σ/√W. Pixel weights and the noise law are folded into both maps,
    and W is 0 where nothing was measured. `speckle` is the standard deviation of the speckle left
    in B/W, whose variance counts `grain` times in σ²/W. `response` is the flat field, about
    1, that has been divided out.
    """

    weight: np.ndarray
    back: np.ndarray
    sigma: float
    psf: np.ndarray | None = None
    speckle: np.ndarray | None = None
    grain: float = 1.0
    response: np.ndarray | None = None

    @cached_property
    def level(self) -> float:
        """The scene's typical brightness, and at least the noise of a well-lit pixel."""
        weight, back = self.sampled(self.weight), self.sampled(self.back)
        if not weight.any():
            weight, back = self.weight, self.back
        power = float(np.sum(weight * weight, dtype=float)) or 1.0
        mean = float(np.sum(weight * np.abs(back), dtype=float)) / power
        return max(mean, self.sigma * (float(weight.sum()) / power) ** 0.5) or self.sigma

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


def filled(weight: np.ndarray, back: np.ndarray, enough: float) -> np.ndarray:
    """B/W, with the weight that a pixel lacks of `enough` made up from ever wider averages."""
    if weight.size == 1 or weight.min() >= enough:
        return back / np.maximum(weight, np.float32(1e-30))
    height, width = weight.shape
    around = filled(_halved(weight), _halved(back), enough)
    around = around.repeat(2, 0).repeat(2, 1)[:height, :width]
    around[1:-1] = (around[:-2] + around[2:]) / 4 + around[1:-1] / 2
    around[:, 1:-1] = (around[:, :-2] + around[:, 2:]) / 4 + around[:, 1:-1] / 2
    lacking = np.maximum(np.float32(enough) - weight, 0)
    return (back + lacking * around) / (weight + lacking)


def _halved(values: np.ndarray) -> np.ndarray:
    rows = values[::2].copy()
    rows[: len(values) // 2] += values[1::2]
    blocks = rows[:, ::2].copy()
    blocks[:, : values.shape[1] // 2] += rows[:, 1::2]
    return blocks
