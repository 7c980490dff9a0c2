"""A weak prior on the scene, for what the shots alone cannot settle.

A pattern that repeats with the tiling passes almost freely between a free beam and the image. Real
scenes hold no such pattern, so the steps between neighbouring cells of log u are asked to be small,
under a Cauchy law that lets true edges be.
"""

import numpy as np

from napari_mosaic.fit.linearised import Linearised
from napari_mosaic.fit.normal import ImagePrior
from napari_mosaic.model.pyramid import wide_mean

# Half the Cauchy law's weight: there are two steps for each cell, and they are correlated.
_WEIGHT = 1.0
# No scene is taken to be smoother than this step, nor darker than this share of its level.
_LEAST_STEP, _DARKEST = 0.01, 0.05


def scene_prior(linear: Linearised, damping: float) -> ImagePrior:
    """The penalty about the present image, which also resists any change by the share `damping`."""
    image = np.maximum(linear.raw, np.float32(_DARKEST * linear.level))
    noise = 1 / (
        np.sqrt(linear.weight) * np.maximum(linear.scene, np.float32(_DARKEST * linear.level))
    )
    weights, pulls = [], []
    for logs, errors in ((np.log(image), noise**2), (np.log(image).T, noise.T**2)):
        steps, variance = np.diff(logs, axis=0), errors[1:] + errors[:-1]
        typical = np.median(np.abs(steps)[variance <= np.median(variance)]) if steps.size else 0
        weight = _WEIGHT / (max(typical, _LEAST_STEP) ** 2 + steps**2 + variance)
        weights.append(weight.astype(np.float32))
        # Slopes across several domes are the scene's own.
        pulls.append(weight * (steps - wide_mean(steps, weight, 2 * linear.cells.patch[0] // 3)))

    def spread(down: np.ndarray, across: np.ndarray) -> np.ndarray:
        force = np.zeros_like(noise)
        for out, pull in ((force, down), (force.T, across)):
            out[1:] += pull
            out[:-1] -= pull
        return force * noise

    def force(absorbed: np.ndarray) -> np.ndarray:
        logs = absorbed * noise
        return np.float32(damping) * absorbed + spread(
            weights[0] * (logs[1:] - logs[:-1]), weights[1] * (logs.T[1:] - logs.T[:-1])
        )

    return ImagePrior(force, spread(*pulls))
