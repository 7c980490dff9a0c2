"""The interface of an effect."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_mosaic.fit.normal import ImagePrior, Pull, Shared
from napari_mosaic.fit.significance import NOTHING, Score
from napari_mosaic.fit.state import Fit
from napari_mosaic.model.calibration import Calibration

Apply = Callable[[Fit, np.ndarray], Fit]


class PerShot(NamedTuple):
    """One more unknown for each shot: the (K, n) derivative, the prior, and how to change it."""

    plane: np.ndarray
    pull: Pull
    apply: Apply


class Common(NamedTuple):
    """Unknowns of all shots together, how to change them, and any prior on the scene they need."""

    shared: Shared
    apply: Apply
    image_prior: ImagePrior | None = None


class Term:
    """An effect that a fit may lack. It has no state: what it learns goes into the `Fit`.

    Attributes
    ----------
    name
        Its key in `Fit.terms` while it is switched on.
    after
        The terms that can imitate it, or that it would blind. If one of them is wanted too, this
        one waits.
    local
        Whether it spoils single spots of the image, so that it matters however large the field is.
    progress
        It gets another turn only once its evidence has fallen to this share.
    """

    name = ""
    after: tuple[str, ...] = ()
    local = False
    progress = 0.5

    def expect(self, fit: Fit, other: Calibration) -> Fit:
        """A first fit that starts from what another run found, and holds none of it."""
        return fit

    def test(self, fit: Fit) -> Score:
        """The score test for this effect in the residuals, or for more of it if it is on."""
        return NOTHING

    def improve(self, fit: Fit) -> Fit:
        """The fit with the effect switched on or measured again, because its test was passed."""
        return fit.with_term(self.name)

    def review(self, fit: Fit) -> Fit:
        """The fit, now at rest, once other effects have joined since this one was measured."""
        return fit

    def unknowns(self, fit: Fit) -> list[PerShot | Common]:
        """What the effect adds to the Gauss-Newton step while it is on."""
        return []

    def step(self, fit: Fit, stepped: Fit) -> tuple[Fit, float]:
        """`stepped` after any step of its own from `fit`, and by how much that lowers χ²."""
        return stepped, 0.0

    def findings(self, fit: Fit) -> list[str]:
        """What was found and done, in plain sentences."""
        return []
