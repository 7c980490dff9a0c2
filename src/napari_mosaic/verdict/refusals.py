"""Fits that have explained nothing, each refused with its own cause."""

import numpy as np

from napari_mosaic.fit.residuals import Maps
from napari_mosaic.fit.start import wrong_held_radius
from napari_mosaic.fit.state import Fit
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.ranks import median, quantile
from napari_mosaic.verdict.scans import OTHER_SCANS

# Fully developed speckle leaves about this misfit. More is no mosaic.
MOST_MISFIT = 0.75
# The signal-to-noise ratio of all the light together, below which no image is worth showing.
_LEAST_STRENGTH = 15.0
# Factors by which the fitted radius may differ from the survey's, and from one that is held.
_MOST_GROWTH, _HELD_GROWTH = 2.5, 1.2
_MOSAIC = "In a mosaic, each frame holds one laser spot that moves over the same scene"


def check(fit: Fit) -> None:
    """Raise a `MosaicError` if the fit shows that the frames cannot be restored as they are."""
    task, used = fit.task, fit.used
    acquisition = task.acquisition
    if not used.any() or not holds_light(fit):
        raise acquisition.refusal(f"the frames hold only noise. {_MOSAIC}")
    radius, planned = median(fit.model.domes.radii[used]), median(task.geometry.radii)
    growth = max(radius / planned, planned / radius)
    if task.held.radii is not None and growth > _HELD_GROWTH:
        raise wrong_held_radius(acquisition, planned, radius)
    if growth > _MOST_GROWTH:
        raise acquisition.refusal(
            f"the fit took the spots from a radius of {planned:.3g} px to {radius:.3g} px, so they "
            f"are no single spots of one size. {_MOSAIC}"
        )
    if acquisition.origins is not None and _misplaced(fit):
        raise acquisition.refusal(
            "no fit makes the thumbnails agree where they overlap. Check that the top and left in "
            "the shot table are in the frames' order, and are not swapped. If they are right, the "
            "background may change from frame to frame: read larger thumbnails, which show it"
        )
    crowded = np.prod(acquisition.shape) < np.count_nonzero(fit.model.domes.gains) * radius**2
    if acquisition.origins is None and crowded and _misplaced(fit):
        raise acquisition.refusal(
            "the spot is near the same place in all frames, which show different things. If these "
            "frames are thumbnails, they need top and left in the shot table. " + OTHER_SCANS
        )
    if fit.misfit > MOST_MISFIT:
        advice = _MOSAIC
        if acquisition.origins is None and min(acquisition.frame_shape) < 10 * radius:
            advice += ". If these frames are thumbnails, they need top and left in the shot table"
        raise acquisition.refusal(
            f"the shots disagree by {fit.misfit:.0%} of their signal where they overlap. {advice}. "
            + OTHER_SCANS
        )


def holds_light(fit: Fit) -> bool:
    """Whether all the light together stands well out of the noise."""

    def strength(maps: Maps) -> float:
        weight, back = (values.sum(dtype=float) for values in maps[:2])
        return back / np.sqrt(weight + 1e-30) / sigma

    # Under strong speckle, the noise law's weights count little but the dark.
    residuals, sigma = fit.residuals, fit.model.sensor.noise.sigma
    return (
        strength(residuals.maps) > _LEAST_STRENGTH
        or strength(residuals.fused_under(NoiseLaw(sigma))) > _LEAST_STRENGTH
    )


def _misplaced(fit: Fit) -> bool:
    """Whether thumbnails show other parts of the scene than their origins say.

    A thumbnail holds its spot wherever it is put, so only the overlaps can tell. Speckle spoils
    them all alike; wrong places spoil those with edges, or those along a seam.
    """
    track = fit.terms.get("motion")
    if "unsettled" in fit.terms or (track and track.spread > max(fit.radius / 4, 3)):
        return True
    # Wild gains and radii together are the fit's attempt to make different scenes alike.
    if (fit.plan.spreads[1:] / fit.plan.scales[1:] > (0.1, 0.25)).all():
        return True
    if fit.misfit < MOST_MISFIT / 10:
        return np.mean(fit.flags == "outlier") > 0.25
    freedom = fit.linear.freedom.sum(1)
    chi2 = (np.square(fit.linear.residual).sum(1) / np.maximum(freedom, 1))[freedom > 30]
    return len(chi2) > 8 and quantile(chi2, 0.9) > 2 * max(quantile(chi2, 0.2), 0.5)
