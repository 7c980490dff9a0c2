"""Daylight whose strength changes from shot to shot, as under clouds or mains lighting."""

import numpy as np

from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.per_shot import PerShotTerm
from napari_mosaic.model.pyramid import block_means


class Flicker(PerShotTerm):
    name = "flicker"

    def improve(self, fit: Fit) -> Fit:
        # Whatever steady light was counted into the offset flickers too.
        return fit.with_term(self.name).with_term("levels")

    def plane(self, fit: Fit) -> np.ndarray | None:
        if fit.witness is None:
            return None
        total = fit.residuals.maps.daylight[1]
        daylight = block_means(fit.residuals.daylight, total, fit.cell_size)
        return fit.linear.root * fit.cells.at(daylight)

    def values(self, fit: Fit) -> np.ndarray:
        return fit.model.background.exposures - 1

    def apply(self, fit: Fit, change: np.ndarray) -> Fit:
        return fit.with_background(exposures=fit.model.background.exposures + change)

    def findings(self, fit: Fit) -> list[str]:
        swing = self.values(fit)[fit.used].std() if self.name in fit.terms else 0
        return [f"The daylight varies by {swing:.1%} from shot to shot."] * bool(swing > 0.001)
