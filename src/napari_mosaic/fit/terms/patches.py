"""Parts of a shot that the other shots contradict, as under a stray reflection or a vehicle.

A fault in one shot spoils the image, and so its neighbours' residuals too. But leaving out the
guilty shot lowers the misfit more than leaving out any of them. It is then compared with the image
of the others, and only the part that differs is left out.
"""

import numpy as np

from napari_mosaic.fit import passes
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import NOTHING, Score, threshold
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.noise import Noise
from napari_mosaic.fit.terms.term import Term
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.pyramid import block_sums
from napari_mosaic.model.ranks import quantile

# The light is known to this share of its peak, which on a glint is many σ.
LIGHT_ERROR = 0.01
# A patch is this many times worse than the worst cell of a usual shot, since an error that all
# shots have is no patch.
_WORSE = 4.0
# A dome that a fault may have dragged gives its light only to this share.
_DRAGGED = 0.1
# A shot that has lost this share of its light to patches is left out whole.
_MOST_LOST = 0.6


class Patches(Term):
    name = "patches"
    after = (*Noise.after, Noise.name, "spikes")
    local = True
    # A turn takes one shot from each neighbourhood, and a vehicle may be in many.
    progress = 0.9

    def test(self, fit: Fit) -> Score:
        surprises, limit = _surprises(fit)
        beyond = surprises[surprises > limit]
        return Score(float(beyond.sum()), len(beyond)) if len(beyond) else NOTHING

    def improve(self, fit: Fit) -> Fit:
        from scipy.spatial import KDTree

        surprises, limit = _surprises(fit)
        suspects = np.flatnonzero(surprises.max(1) > limit)
        # Stray light is more common than a shadow, which settles a tie between two shots.
        relief = surprises[suspects] * np.where(fit.linear.residual[suspects] > 0, 1.1, 1)
        relief = np.where(relief > limit / 4, relief, 0).sum(1)
        centers = fit.model.on_scene.centers[suspects]
        near = KDTree(centers).query_ball_point(centers, 4 * fit.radius)
        guilty = [relief[n] == relief[others].max() for n, others in enumerate(near)]
        return _without_patches(fit, suspects[guilty]).with_term(self.name)


class Reflections(Term):
    """A patch so bright that the fit has taken it for the dome. It misleads every other test."""

    name = "reflections"
    local = True

    def test(self, fit: Fit) -> Score:
        shots = _dragged(fit)
        signal = fit.linear.signal[shots]
        return Score(float(np.vdot(signal, signal)), len(shots)) if len(shots) else NOTHING

    def improve(self, fit: Fit) -> Fit:
        shots, theta = _dragged(fit), fit.model.domes.theta
        theta[shots] = fit.plan.nominal[shots]
        fit = fit.with_model(domes=Domes.of(theta, fit.model.domes.beam))
        return _without_patches(fit, shots).with_term(self.name)


def unresolved(fit: Fit) -> np.ndarray:
    """The shots that still hold a patch, since leaving out parts has stopped helping."""
    if not fit.terms.keys() & {Patches.name, Reflections.name}:
        return np.empty(0, int)
    surprises, limit = _surprises(fit)
    return np.flatnonzero(surprises.max(1) > _WORSE * limit)


def _dragged(fit: Fit) -> np.ndarray:
    """The shots whose domes are far brighter than the rest, and of another size."""
    plan = fit.plan
    radii, gains = (fit.model.domes.theta[:, 2:] / np.maximum(plan.nominal[:, 2:], 1e-3)).T
    odd = (
        (np.abs(radii - 1) > _DRAGGED) & (gains > 1 + 3 * _DRAGGED) & plan.exceptions[:, 2:].all(1)
    )
    odd[list(fit.task.settings.include)] = False
    return np.flatnonzero(odd & fit.used & (plan.nominal[:, 3] > 0))


def _surprises(fit: Fit) -> tuple[np.ndarray, float]:
    """How much χ² would fall without each cell of each shot, and the fall that marks a patch."""
    linear, law = fit.linear, fit.model.sensor.noise
    free = np.maximum(linear.free, np.float32(LIGHT_ERROR))
    # Speckle and few photons both have a long bright tail.
    tail = np.float32(fit.misfit**2) * np.abs(linear.signal)
    tail += np.float32(law.photon / (3 * fit.cell_size**2)) * linear.root
    # A glint that saturates has little weight in its cell, but shows every error of the wings.
    plain = block_sums(fit.residuals.pilot, fit.cell_size) / np.float32(fit.cell_size**2)
    response = np.maximum(linear.response, linear.root * fit.cells.at(plain))
    variance = free * (1 + np.square(np.float32(LIGHT_ERROR) * response))
    surprises = linear.residual**2 / (variance + tail * np.abs(linear.residual))
    for k in fit.task.settings.include:
        # The neighbours of a shot that the user keeps whole are not to blame for its fault.
        if fit.flags[k]:
            surprises[
                np.isin(fit.cells.index, fit.cells.index[k][np.abs(linear.light[k]) > _DRAGGED**2])
            ] = 0
    worst = surprises.max(1)[fit.used]
    return surprises, max(threshold(surprises.size) ** 2, _WORSE * quantile(worst, 0.7))


def _without_patches(fit: Fit, shots: np.ndarray) -> Fit:
    """The fit with these shots flagged, less whatever in them the other shots contradict."""
    from scipy.ndimage import binary_dilation, binary_propagation

    flags, kept, samples = fit.flags.copy(), fit.kept.copy(), [fit.left_out]
    flags[shots] = "outlier"
    shots = np.setdiff1d(shots, fit.task.settings.include)
    others = fit.changed(kept=kept & ~np.isin(np.arange(len(kept)), shots), thorough=False)
    cells, linear, sigma = others.cells, others.linear, fit.model.sensor.noise.sigma
    for k in shots.tolist():
        count, light, index = others.sums[passes.WEIGHT, k], linear.light[k], cells.index[k]
        error = others.sums[passes.RESIDUAL, k] / (count + TINY)
        signal = light * linear.scene.flat[index] / sigma
        variance = 1 / (count + TINY) + light**2 / linear.weight.flat[index] / sigma**2
        chi2 = error**2 / (variance + (fit.misfit**2 + _DRAGGED**2) * signal**2)
        chi2 = chi2.reshape(cells.patch)
        seeds = chi2 >= min(threshold(chi2.size) ** 2, chi2.max())
        spoiled = binary_dilation(
            binary_propagation(seeds, mask=seeds | (chi2 > 4)), np.ones((3, 3))
        )
        places = np.argwhere(spoiled.repeat(cells.size, 0).repeat(cells.size, 1))
        places += cells.corners[k] * cells.size
        if fit.model.motion is not None:
            places = np.rint(fit.model.source(k, places, 1)).astype(int)
        whole = light**2 * _inside(fit, k)
        kept[k] = whole @ (~spoiled.ravel() & (count > 0)) > (1 - _MOST_LOST) * whole.sum()
        samples += [np.column_stack([np.full(len(places), k), places])] * bool(kept[k])
    return fit.changed(flags=flags, kept=kept, left_out=np.vstack(samples))


def _inside(fit: Fit, k: int) -> np.ndarray:
    """Which of shot k's cells lie in its window."""
    rows, cols = (
        (places[k] >= span.start) & (places[k] < span.stop)
        for places, span in zip(fit.cells.places, fit.windows.window(k), strict=True)
    )
    return np.outer(rows, cols).ravel()
