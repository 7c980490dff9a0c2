"""A mosaic of a still scene, registered as a whole."""

from typing import NamedTuple

import numpy as np

from napari_mosaic.image import agreement
from napari_mosaic.image import cell_grid as grid
from napari_mosaic.image.alignment import (
    Match,
    View,
    camera_motion,
    fits_clearly_better,
    optical_flow,
)
from napari_mosaic.image.moment import Moment

# The widths in cells over which the camera's motion is even, and turbulence's.
_CAMERA_WIDTH, _WARP_WIDTH = 12.0, 1.2
# A motion with more freedom is taken if it leaves at most this share of the misfit. Fitted to
# scintillation alone, the camera's leaves over 0.99 of it, and a warp over 0.8.
_CAMERA_LEAVES, _WARP_LEAVES = 0.98, 0.7
# The drift is measured against one mosaic until it is this many pixels, so that errors do not add
# up from each mosaic to the next.
_NEW_ANCHOR = 4.0


class Registration(NamedTuple):
    """A flow, the exposure `gain`, and the flow's rms per axis beyond the camera's motion."""

    flow: np.ndarray
    gain: float
    warp: float = 0.0


def register(view: View, moment: Moment, rigid: bool) -> Registration:
    """As still, moved with the camera or, unless `rigid`, warped: the simplest that fits."""
    free = optical_flow(view, moment.view)
    affine = camera = camera_motion(view, free)
    gain = agreement.exposure(view.cells, grid.cells_along(moment.view.cells, affine))
    image = moment.view.image * gain
    for _ in range(2):
        camera = Match(view, image, camera).refined(_CAMERA_WIDTH, affine)[0]
        free = camera if rigid else Match(view, image, free).refined(_WARP_WIDTH, affine)[0]
    in_view = grid.on_cells(grid.weights_along(moment.samples.precision, camera)) > 0
    judged, still = view.landmarks[in_view.flat[view.landmarks]], np.zeros_like(free)
    if not judged.size:
        return Registration(still, gain)
    rows = [Match(view, image, x).misfit.flat[judged] for x in (still, camera)]
    misfits = np.array([*rows, rows[1] if rigid else Match(view, image, free).misfit.flat[judged]])
    # With the cap, what passes through the scene does not decide.
    at_rest, followed, warped = np.minimum(misfits, np.quantile(misfits, 0.95)).mean(1)
    if warped < _WARP_LEAVES * followed:
        beyond = (free - camera).reshape(-1, 2)[judged]
        return Registration(free, gain, float(np.sqrt(np.mean(np.square(beyond)))))
    moved = followed < _CAMERA_LEAVES * at_rest and fits_clearly_better(misfits[1], misfits[0])
    return Registration(camera if moved else still, gain)


class Drift:
    """Follows the detail of a scene through the field, from the first mosaic that it is given."""

    def __init__(self) -> None:
        self._anchor: Moment | None = None
        self._anchor_at = self._at = np.zeros(2)

    def of(self, moment: Moment) -> np.ndarray:
        """(down, across) in pixels; NaN at a cut, after which it goes on from where it was."""
        anchor = self._anchor or moment
        shift = np.zeros(2) if anchor is moment else _shift(anchor, moment)
        self._at = self._at if np.isnan(shift).any() else self._anchor_at + shift
        if anchor is moment or not np.hypot(*shift) < _NEW_ANCHOR:
            self._anchor, self._anchor_at = moment, self._at
        return self._at + 0 * shift


def _shift(anchor: Moment, moment: Moment) -> np.ndarray:
    if moment.image.shape == anchor.image.shape:
        flow, gain, _ = register(anchor.view, moment, rigid=True)
        moved = moment.samples.along(flow).scaled(np.float32(gain))
        if not agreement.is_another_scene(anchor.samples, moved, moment.noise):
            return flow.mean((0, 1), dtype=float)[::-1]
    return np.full(2, np.nan)
