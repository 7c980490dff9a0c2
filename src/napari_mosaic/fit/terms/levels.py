"""A background whose level changes from frame to frame."""

import numpy as np

from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.per_shot import PerShotTerm


class FrameLevels(PerShotTerm):
    name = "levels"
    after = ("flicker",)

    def plane(self, fit: Fit) -> np.ndarray:
        return fit.linear.root

    def values(self, fit: Fit) -> np.ndarray:
        return fit.model.background.levels

    def apply(self, fit: Fit, change: np.ndarray) -> Fit:
        return fit.with_background(levels=self.values(fit) + change)

    def findings(self, fit: Fit) -> list[str]:
        largest = np.abs(self.values(fit)).max()
        if largest < 0.01 * fit.model.sensor.noise.sigma:
            return []
        return [
            f"The frames' backgrounds are up to {largest:.3g} from the offset, and came off too."
        ]
