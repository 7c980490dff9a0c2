"""Pulses of unequal energy."""

import numpy as np

from napari_mosaic.fit.priors import GAIN
from napari_mosaic.fit.significance import NOTHING, Score, threshold
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.term import Term
from napari_mosaic.model.calibration import Calibration


class Jitter(Term):
    name = "jitter"
    # Radii imitate most of it, so it shades the image far more than it shows in χ².
    local = True

    def expect(self, fit: Fit, other: Calibration) -> Fit:
        return self.improve(fit) if other.sigma_gain and fit.task.held.sigma_gain is None else fit

    def test(self, fit: Fit) -> Score:
        plan, linear = fit.plan, fit.linear
        if fit.task.held.sigma_gain is not None or plan.spreads[GAIN]:
            return NOTHING
        # A dome's other unknowns can imitate part of a gain, so only the rest is information.
        blocks = linear.blocks + plan.own_precision[:, :, None] * np.diag([1, 1, 1, 0])
        score = linear.score - plan.own_precision * (fit.model.domes.theta - plan.nominal) * (
            1,
            1,
            1,
            0,
        )
        share = np.linalg.solve(blocks[:, :3, :3], blocks[:, :3, 3:])[:, :, 0]
        information = blocks[:, 3, 3] - (share * blocks[:, :3, 3]).sum(1)
        telling = fit.used & (plan.exceptions[:, 3] == 0) & (information > 1)
        squares = (score[:, 3] - (share * score[:, :3]).sum(1))[telling] ** 2 / information[telling]
        squares /= linear.dispersion * (linear.crowding if fit.misfit else 1)
        if fit.task.geometry.beam is not None:
            # Scant overlaps show the errors of that beam as much as those of the gains.
            squares /= 2
        # One spoiled shot is no jitter.
        limit = threshold(1) ** 2 * max(np.median(squares), 1) if len(squares) else 0
        return Score(np.minimum(squares, limit).sum(), len(squares))

    def improve(self, fit: Fit) -> Fit:
        return fit.changed(plan=fit.plan.with_jitter()).with_term(self.name)

    def findings(self, fit: Fit) -> list[str]:
        metered, spread = fit.task.metered, fit.plan.spreads[GAIN]
        sentences = ["The measured pulse energies set the gains."] * metered
        if spread:
            sentences.append(
                f"Pulse energy varies by {spread:.1%}{' more' * metered}, so each shot has its own "
                "gain. A smooth trend in it would show as shading of the image."
            )
        return sentences
