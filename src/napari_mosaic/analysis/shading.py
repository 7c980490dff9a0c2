"""The shading that errors of the fitted domes and gains leave in the unsmoothed image.

A dome that is fitted 1% too bright darkens all its pixels by 1%, however many are averaged. The
domes' errors are strongly correlated, since overlaps fix only their ratios, so the table's error
bars are not enough. Their covariance is the inverse of the Gauss-Newton Hessian with the image
eliminated. All of it is smooth, and is worked out on cells of half a radius.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from napari_mosaic.analysis.coverage import typical_radius
from napari_mosaic.model.bench import RADIUS, SIGMA_W
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration

_REACH = 3.0  # radii, where a Gaussian's share of W has fallen to 1e-4
_PARAMETERS = ("row", "col", "radius", "gain")
_MOST_SHOTS = 20_000  # the factors take about 1 GB for each 10,000
# In radii. There a radius that is 1% too large gives as much light as a gain 2.7% too high.
_OVERLAP_DISTANCE = 1.65
_HELD = 1e-5  # the spread that stands for "known exactly"


class Shading:
    """The covariance of the image's relative error, between cells of `size` pixels a side."""

    def __init__(self, result: Restoration, speckle_area: float) -> None:
        used = np.flatnonzero(result.columns["used"])
        if len(used) > _MOST_SHOTS:
            raise MosaicError(f"Error bars can be worked out for up to {_MOST_SHOTS:,} shots")
        self.size = max(1, round(typical_radius(result) / 2))
        count = self.cell_sums(result.lit.astype(np.float32))
        power = self.cell_sums(np.square(result.image * result.lit, dtype=float))
        self.shape = count.shape
        level = np.sqrt(power / np.maximum(count, 1)).ravel()

        cells, inside, light, slopes = self._sample_domes(result, used)
        law = result.calibration.noise or NoiseLaw(result.sigma)
        signal = level[cells] * np.abs(light)
        camera = replace(law, speckle=0).variance(signal) * law.crowding(self.size)
        variance = camera + speckle_area * (law.speckle * signal) ** 2
        # Each sample's information about its own light.
        weight = inside * count.ravel()[cells] * level[cells] ** 2 / variance
        total = np.bincount(cells.ravel(), (weight * light**2).ravel(), level.size) + 1e-300
        own_share = weight * light**2 / total[cells]
        self._dilution = np.bincount(cells.ravel(), np.square(own_share).ravel(), level.size) ** 0.5
        self._field = result.lit.shape
        unknowns = np.arange(4 * len(used)).reshape(-1, 1, 4)
        places = (part.ravel() for part in np.broadcast_arrays(cells[..., None], unknowns))
        shares = (weight * light / total[cells])[..., None] * slopes
        sensitivity = sparse.csr_array((shares.ravel(), tuple(places)), (level.size, unknowns.size))
        own = np.einsum("kn,kna,knb->kab", weight, slopes, slopes, optimize=True)
        order = np.arange(len(used) + 1)
        hessian = sparse.bsr_array((own, order[:-1], order)).tocsr()
        hessian -= sensitivity.T @ sparse.diags_array(total) @ sensitivity

        shared, precision = _priors(result, used)
        self._sensitivity = sensitivity
        self._missed = _missed_jitter(result) * precision[3::4]
        self._factors = splu(
            (hessian + sparse.diags_array(precision)).tocsc(),
            "MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )
        # The shared unknowns would fill the factors, so they are eliminated apart (Woodbury).
        pull = precision[:, None] * shared
        moves = self._factors.solve(pull)
        information = moves.T @ (hessian @ shared) + np.eye(7) / typical_radius(result) ** 2
        self._shared = np.linalg.solve(np.linalg.cholesky(information), moves.T)

    def cell_sums(self, values: np.ndarray, origin: tuple[int, int] = (0, 0)) -> np.ndarray:
        """Sum the last two axes over the cells that a window at `origin` touches."""
        for axis, first in zip((-2, -1), origin, strict=True):
            starts = np.arange(-(first % self.size), values.shape[axis], self.size)
            values = np.add.reduceat(values, starts.clip(0), axis)
        return values

    def dilution(self) -> np.ndarray:
        """At each pixel, the share of one shot's speckle that is left among those that overlap."""
        rows, cols = (np.arange(side) // self.size for side in self._field)
        return self._dilution.reshape(self.shape).astype(np.float32)[rows][:, cols]

    def variance(self, weighted: np.ndarray, origin: tuple[int, int]) -> np.ndarray:
        """Of n weighted sums, given as (n, h, w) weights times the image, in a window."""
        sums = self.cell_sums(weighted, origin)
        rows, cols = np.indices(sums.shape[1:]) + np.array(origin)[:, None, None] // self.size
        part = self._sensitivity[(rows * self.shape[1] + cols).ravel()]
        return self._spread(part.T @ sums.reshape(len(sums), -1).T)

    def relative_variance(self, points: np.ndarray) -> np.ndarray:
        """Of the image at (n, 2) pixels, as a share of its square."""
        cells = np.ravel_multi_index(tuple(points.T.astype(int) // self.size), self.shape, "clip")
        return self._spread(self._sensitivity[cells].T.toarray())

    def _spread(self, gradients: np.ndarray) -> np.ndarray:
        # One at a time: for several, SuperLU wakes BLAS's threads, which takes ten times as long.
        moves = np.column_stack([self._factors.solve(one) for one in gradients.T])
        # What holds a gain in place is also how far the sum moves if that gain is wrong.
        missed = np.square(self._missed[:, None] * moves[3::4]).sum(0)
        own = (gradients * moves).sum(0).clip(0) + missed
        return own + np.square(np.einsum("si,in->sn", self._shared, gradients)).sum(0)

    def _sample_domes(self, result: Restoration, used: np.ndarray) -> tuple[np.ndarray, ...]:
        """For (K, n) cells about each dome: their numbers, whether they are in the field, the
        light, and its (K, n, 4) derivatives by row, column, radius and gain.
        """
        domes = result.fitted
        centers, radii, gains = domes.centers[used], domes.radii[used], domes.gains[used]
        reach = round(_REACH * float(np.median(radii)) / self.size)
        lines = (centers // self.size).astype(int)[..., None] + np.arange(-reach, reach + 1)
        away = ((lines + 0.5) * self.size - 0.5 - centers[..., None]) / radii[:, None, None]
        rows, cols = np.broadcast_arrays(lines[:, 0, :, None], lines[:, 1, None, :])
        inside = (rows >= 0) & (rows < self.shape[0]) & (cols >= 0) & (cols < self.shape[1])

        def beam(down: float = 0, across: float = 0) -> np.ndarray:
            return domes.beam.sample(away[:, 0] + down, away[:, 1] + across)

        # Differences across a whole cell, so that a sharp rim is never stepped over.
        half = self.size / float(np.median(radii)) / 2
        scale = (gains / radii)[:, None, None] / (2 * half)
        by_row = scale * (beam(down=-half) - beam(down=half))
        by_col = scale * (beam(across=-half) - beam(across=half))
        by_radius = by_row * away[:, 0, :, None] + by_col * away[:, 1, None, :]
        profile = beam()
        slopes = np.stack([by_row, by_col, by_radius, profile], -1)
        cells = np.ravel_multi_index((rows, cols), self.shape, "clip")
        parts = cells, inside, profile * gains[:, None, None], slopes
        return tuple(part.reshape(len(used), -1, *part.shape[3:]) for part in parts)


def _missed_jitter(result: Restoration) -> float:
    """The spread of the pulse energies that a fit with equal gains may have overlooked.

    Radii imitate gains, so the sign of it is a spread of the radii beyond strong turbulence's.
    """
    found = result.calibration
    excess = ((found.sigma_w or 0) / typical_radius(result)) ** 2 - (SIGMA_W / RADIUS) ** 2
    return 0.0 if found.sigma_gain else _OVERLAP_DISTANCE**2 * max(excess, 0) ** 0.5


def _priors(result: Restoration, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How seven shared unknowns move the domes' 4K parameters, and those parameters' precisions.

    The seven are an affine map of the centres and the mean radius, which the fit finds too.
    """
    found, columns = result.calibration, result.columns
    spreads = [found.sigma_c, found.sigma_c, found.sigma_w, found.sigma_gain]
    errors = np.column_stack([columns[f"{name}_error"][used] for name in _PARAMETERS])
    # A dome that the fit let go of, as after a drag, is known no better than its error bar says.
    own = np.fmax(errors, [spread or _HELD for spread in spreads])
    centers = result.fitted.centers[used]
    affine = np.column_stack(
        [np.ones(len(used)), (centers - centers.mean(0)) / max(result.lit.shape)]
    )
    shared = np.zeros((len(used), 4, 7))
    shared[:, 0, :3] = shared[:, 1, 3:6] = affine
    shared[:, 2, 6] = 1
    return shared.reshape(-1, 7), own.ravel() ** -2.0
