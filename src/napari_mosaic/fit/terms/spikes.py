"""Single wild samples that come and go, such as cosmic rays."""

import numpy as np

from napari_mosaic.fit import passes
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import NOTHING, Score, threshold
from napari_mosaic.fit.state import Fit, once_per_fit
from napari_mosaic.fit.terms.noise import Noise
from napari_mosaic.fit.terms.patches import LIGHT_ERROR
from napari_mosaic.fit.terms.term import Term

# On a glint, the least error in a dome is many σ. A spike is this large beside the signal too.
_LEAST_SHARE = 0.12
# A spike has this many times the squared residual of its second highest neighbour.
_LONE = 10.0


class Spikes(Term):
    name = "spikes"
    local = True
    after = (*Noise.after, Noise.name)

    def test(self, fit: Fit) -> Score:
        sizes = _spikes(fit)[1]
        return Score(float(sizes.sum()), len(sizes)) if len(sizes) else NOTHING

    def improve(self, fit: Fit) -> Fit:
        samples = _spikes(fit)[0]
        fit = fit.changed(left_out=np.vstack([fit.left_out, samples]))
        return fit.with_term(self.name, fit.terms.get(self.name, 0) + len(samples))

    def findings(self, fit: Fit) -> list[str]:
        count = fit.terms.get(self.name, 0)
        return [f"Lone spikes, such as cosmic rays, left out: {count:,}."] * bool(count)


@once_per_fit
def _spikes(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 3) spikes as (shot, row, col) in the camera, and their squared standard scores."""
    sums, windows, law = fit.inspection.cells, fit.windows, fit.model.sensor.noise
    limit = threshold(windows.values.size) ** 2
    freedom = sums[passes.FREEDOM]
    # Laurent and Massart's bound on χ², for the worst of all cells.
    rarity = np.float32(np.log(freedom.size))
    excess = sums[passes.SQUARE] - freedom - 2 * np.sqrt(rarity * freedom) - 2 * rarity
    shots = np.flatnonzero((excess.max(1) > 0) & fit.used)
    if not len(shots):
        return np.empty((0, 3), int), np.empty(0)
    kept = fit.residuals.binned(fit.cells, 0.0, shots).kept
    # A spike in the shot that settles most of its pixel leaves a smaller residual than its own.
    slots, rows, cols = np.nonzero(np.abs(kept) > np.float32(limit**0.5 / 2))
    shots, residual = shots[slots], kept[slots, rows, cols]
    places = np.column_stack([rows, cols]) + windows.boxes[shots, :2]
    down, across = fit.residuals.shots[2:4]
    light = np.einsum("nr,nr->n", down[shots, rows], across[shots, :, cols])
    scene = np.abs(fit.residuals.image[*places.T])
    signal = light * scene
    variance = law.variance(light * fit.residuals.pilot[*places.T])
    leverage = (
        light * light * law.sigma**2 / variance / (fit.residuals.maps.weight[*places.T] + TINY)
    )
    # Few photons have a long tail, by Bernstein's inequality.
    tail = 1 + np.abs(residual) * law.photon / np.sqrt(variance) / 3
    size = residual**2 / np.maximum(1 - leverage, 0.01) / tail
    around = np.sort(
        [
            kept[slots, (rows + i) % kept.shape[1], (cols + j) % kept.shape[2]] ** 2
            for i, j in ((0, 1), (0, -1), (1, 0), (-1, 0))
        ],
        axis=0,
    )
    lone = (size > limit) & (
        residual**2 > _LONE * np.minimum(around[2], np.maximum(around[2] - 3, 0) * 2)
    )
    lone &= size * variance > (_LEAST_SHARE * signal + 3 * LIGHT_ERROR * scene) ** 2
    # A spike also upsets the other shots of its pixel, but less; and it is more likely bright.
    order = np.argsort(-size * np.where(residual > 0, 1.05, 1))
    guilty = order[np.unique(places[order] @ (windows.shape[1], 1), return_index=True)[1]]
    guilty = guilty[lone[guilty]]
    shots, places = shots[guilty], places[guilty]
    if fit.model.motion is not None:
        places = np.rint(fit.model.source(shots, places, 1)).astype(int)
    return np.column_stack([shots, places]), size[guilty]
