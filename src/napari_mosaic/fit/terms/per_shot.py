"""What the effects with one unknown for each shot have in common."""

from abc import ABC, abstractmethod

import numpy as np

from napari_mosaic.fit.normal import Pull
from napari_mosaic.fit.significance import (
    NOTHING,
    Score,
    prior_variance,
    sparse_variances,
    strongest,
)
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.term import Common, PerShot, Term


class PerShotTerm(Term, ABC):
    """An effect with one unknown for each shot, which scatters about 0 or is rare but large."""

    @abstractmethod
    def plane(self, fit: Fit) -> np.ndarray | None:
        """The (K, n) derivative of the cells' means over their noise; None if there is none."""

    @abstractmethod
    def values(self, fit: Fit) -> np.ndarray:
        """The unknowns as they stand."""

    @abstractmethod
    def apply(self, fit: Fit, change: np.ndarray) -> Fit:
        """The fit after a change of them."""

    def test(self, fit: Fit) -> Score:
        plane = None if self.name in fit.terms else self.plane(fit)
        if plane is None:
            return NOTHING
        values, errors = self._measured(fit, plane)
        squares = (values**2 / errors)[fit.used]
        # Significance is judged against the residuals' own scatter, which these unknowns may cause.
        calibrated = squares / max(fit.linear.dark_dispersion, 1)
        if not strongest(
            Score(calibrated.sum(), len(squares)), Score.largest(calibrated)
        ).significant:
            return NOTHING
        return Score(squares.sum(), len(squares))

    def unknowns(self, fit: Fit) -> list[PerShot | Common]:
        plane, now = self.plane(fit), self.values(fit)
        if plane is None:
            return []
        change, errors = self._measured(fit, plane)
        usual = prior_variance((now + change)[fit.used], errors[fit.used])
        variances = sparse_variances(now + change, errors, usual)
        precision = 1 / np.maximum(variances, 1e-6 * errors.min())
        return [PerShot(plane, Pull(precision, now * fit.used), self.apply)]

    def _measured(self, fit: Fit, plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each shot alone would change, and the variance of that."""
        linear = fit.linear
        information = np.einsum("kn,kn,kn->k", plane, plane, linear.free).astype(float)
        information += 1e-12 * information.max() + 1e-300
        change = np.einsum("kn,kn->k", plane, linear.residual) / information
        return change, 1 / information
