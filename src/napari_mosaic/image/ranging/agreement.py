"""How well one surface at each pixel explains all the gates."""

from typing import NamedTuple

import numpy as np

from napari_mosaic.model.fused import Fused
from napari_mosaic.model.pyramid import block_sums

# The sides of the blocks that are judged: small ones place a net, large ones find thin fog.
_SIDES = (8, 32)
# Standard deviations by which a χ² must pass what noise gives.
_SURE = 6.0


class Misfit(NamedTuple):
    """What is left beyond the noise, as a share of the signal.

    `coarse` is a map of what whole blocks leave. `fine` is the rms over single pixels, which gates
    that are out of register raise, and `noise` is that of the noise there.
    """

    coarse: np.ndarray
    fine: float
    noise: float

    @property
    def whole(self) -> float:
        """Both together, as an rms over the field."""
        return float(np.sqrt(self.fine**2 + np.mean(np.square(self.coarse))))


def misfit(gates: Fused, shares: np.ndarray, scene: np.ndarray) -> Misfit:
    """For the (G, h, w) `shares` of the surface that was found, and its denoised `scene`."""
    surface = gates.combined(shares)
    brightness = surface.back / (surface.weight + np.float32(1e-30))
    shape, variance = brightness.shape, gates.sigma**2
    crowding = 1 + gates.noise_area
    sums = {side: np.zeros((3, *block_sums(brightness, side).shape)) for side in _SIDES}
    fine = np.zeros(3)
    for gate, share in enumerate(shares):
        weight, model = gates.weight[gate], gates.weight[gate] * share * brightness
        residual = gates.back[gate] - model
        parts = [weight, residual, model]
        parts += [] if gates.speckle is None else [weight * gates.speckle[gate]]
        parts, before = [block_sums(part, _SIDES[0]) for part in parts], _SIDES[0]
        for side, (chi2, expected, signal) in sums.items():
            parts, before = [block_sums(part, side // before) for part in parts], side
            total, left, seen, *speckle = parts
            scale = 1 / (variance * crowding * total.astype(float) + 1e-30)
            chi2 += left**2 * scale
            expected += (total > 0) + sum(np.square(part) for part in speckle) * scale
            signal += seen**2 * scale
        # Only where the gate has a fair share is there anything to be out of register.
        telling = (share * share * weight > 0.1 * surface.weight) & (scene > surface.level)
        own, shown = weight[telling], share[telling]
        free = 1 - own * shown * shown / surface.weight[telling]
        power = free * own * np.square(shown * scene[telling])
        fine += np.sum(residual[telling] ** 2 / own), variance * free.sum(), power.sum()

    coarse = np.zeros(shape, np.float32)
    for side, (chi2, expected, signal) in sums.items():
        sure = chi2 > expected + _SURE * np.sqrt(2 * expected) + _SURE**2 / 2
        share = np.sqrt(np.clip((chi2 - expected) / (signal + 1e-30), 0, 1)) * sure
        np.maximum(
            coarse, share.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]], out=coarse
        )
    squares, noise = fine[:2] / (fine[2] + 1e-30)
    return Misfit(coarse, max(squares - noise, 0) ** 0.5, noise**0.5)
