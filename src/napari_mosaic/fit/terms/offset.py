"""The camera's level in the dark, which is one unknown of every step unless it is held."""

import numpy as np

from napari_mosaic.fit.normal import Pull, Shared
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.term import Common, PerShot, Term


class Offset(Term):
    name = "offset"

    def unknowns(self, fit: Fit) -> list[PerShot | Common]:
        # The passive image has a constant of its own.
        if fit.task.held.offset is not None or fit.witness is not None:
            return []
        root, offset, levels = fit.linear.root, fit.model.background.offset, fit.task.levels
        shared = Shared(
            lambda change: root * np.float32(change[0]),
            lambda values: np.array([np.vdot(root, values)], float),
            np.array([np.vdot(root, fit.linear.project(root.copy()))], float),
            Pull(np.array([levels.peak**-2.0]), np.array([offset - levels.offset])),
        )
        return [Common(shared, lambda new, by: new.with_background(offset=offset + float(by[0])))]

    def findings(self, fit: Fit) -> list[str]:
        acquisition, floor = fit.task.acquisition, fit.task.levels.floor
        # Digits far below the noise mean nothing.
        digits = 2 - int(np.floor(np.log10(fit.model.sensor.noise.sigma)))
        offset = round(fit.model.background.offset, digits) + 0.0
        dark = "The dark frame and an" if acquisition.dark is not None else "An"
        how = "measured" if fit.task.held.offset is None else "as given"
        sentences = [f"{dark} offset of {offset:.6g} ({how}) came off the counts."]
        if floor is not None:
            sentences.append(
                f"The camera cuts off its dark noise at {floor.level:.6g}; samples there were read "
                f"as {floor.mean:.4g}, the mean of what they hide."
            )
        return sentences
