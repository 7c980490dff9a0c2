"""The shading that errors of the fitted domes and gains leave in the unsmoothed image.

A dome that is fitted 1% too bright darkens all its pixels by 1%, however many are averaged. The
domes' errors are strongly correlated, since overlaps fix only their ratios, so the table's error
bars are not enough. Their covariance is the inverse of the Gauss-Newton Hessian with the image
eliminated, in its sandwich form since the fit counts speckle less often than it recurs. All of it
is smooth, and is worked out on cells of half a radius.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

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
        self.shape = count.shape
        # In a sweep each gate has cells of its own, and makes up a portion of the image.
        power, portions = np.array(
            [self._of_gate(result, *part) for part in _gates(result)]
        ).swapaxes(0, 1)
        level = np.sqrt(power / np.maximum(count, 1)).ravel()
        self._portions = (portions / (portions.sum(0) + 1e-100)).reshape(len(power), -1)

        cells, inside, light, slopes = self._sample_domes(result, used)
        inside = inside * count.ravel()[cells]
        if result.ranging:
            cells = cells + count.size * result.ranging.gates.of_shot[used, None]
        law = result.calibration.noise or NoiseLaw(result.sigma)
        signal = level[cells] * np.abs(light)
        camera = replace(law, speckle=0).variance(signal) * law.crowding(self.size)
        weighed, true = (
            camera + n * (law.speckle * signal) ** 2 for n in (law.grain, speckle_area)
        )
        unknowns = np.arange(4 * len(used)).reshape(-1, 1, 4)
        places = tuple(part.ravel() for part in np.broadcast_arrays(cells[..., None], unknowns))
        order = np.arange(len(used) + 1)

        def normal_equations(weight: np.ndarray) -> tuple[Any, Any, np.ndarray]:
            """Their blocks for dome and dome, for cell and dome, and for cell and cell."""
            own = np.einsum("kn,kna,knb->kab", weight, slopes, slopes, optimize=True)
            mixed = ((weight * light)[..., None] * slopes).ravel()
            return (
                sparse.bsr_array((own, order[:-1], order)).tocsr(),
                sparse.csr_array((mixed, places), (level.size, unknowns.size)),
                np.bincount(cells.ravel(), (weight * light**2).ravel(), level.size),
            )

        # Each sample's weight in the fit, as information about its own light.
        weight = inside * level[cells] ** 2 / weighed
        own, mixed, total = normal_equations(weight)
        self._inverse_total = 1 / (total + 1e-100)
        self._sensitivity = sparse.diags_array(self._inverse_total) @ mixed
        hessian = own - mixed.T @ self._sensitivity
        self._excess = normal_equations(weight * (true / weighed - 1))
        shares = weight * light**2 * self._inverse_total[cells]
        squares = np.square(shares * self._portions.flat[cells])
        self._dilution = np.bincount(cells.ravel() % count.size, squares.ravel(), count.size) ** 0.5
        self._field = result.lit.shape

        shared, precision = _priors(result, used)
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
        on_cells = np.zeros((len(sums), *self.shape))
        on_cells[:, rows, cols] = sums
        return np.array([self._spread(one.ravel()) for one in on_cells])

    def relative_variance(self, points: np.ndarray) -> np.ndarray:
        """Of the image at (n, 2) pixels, as a share of its square."""
        cells = np.ravel_multi_index(tuple(points.T.astype(int) // self.size), self.shape, "clip")
        every = np.arange(len(self._dilution))
        return np.array([self._spread(1.0 * (every == cell)) for cell in cells])

    def _of_gate(self, result: Restoration, share: Any, weight: Any) -> list[np.ndarray]:
        """On the cells: the power of the scene through a gate, and its weight in the image."""
        shown = np.square(share * result.lit, dtype=float)
        return [self.cell_sums(shown * factor) for factor in (np.square(result.image), weight)]

    def _spread(self, weights: np.ndarray) -> float:
        """Of one weighted sum of the cells. SuperLU is ten times slower for several at once."""
        weights = (weights * self._portions).ravel()
        gradient = weights @ self._sensitivity
        move = self._factors.solve(gradient)
        # What holds a gain in place is also how far the sum moves if that gain is wrong.
        missed = np.sum(np.square(self._missed * move[3::4]))
        move += np.einsum("s,si->i", np.einsum("si,i->s", self._shared, gradient), self._shared)
        # The sandwich's filling, for the speckle that the weights undercount; and its covariance
        # with the same speckle in the sum itself.
        own, mixed, total = self._excess
        in_cells, pulled = self._sensitivity @ move, mixed @ move
        filling = np.sum(move * (own @ move)) + np.sum(in_cells * (total * in_cells - 2 * pulled))
        shared = np.sum(weights * self._inverse_total * (pulled - total * in_cells))
        return max(float(np.sum(gradient * move) + missed + filling - 2 * shared), 0.0)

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


def _gates(result: Restoration) -> Iterator[tuple[Any, Any]]:
    """Each gate's share of the scene, and its W. A plain mosaic has one gate, which shows all."""
    if (ranging := result.ranging) is None:
        yield 1.0, 1.0
        return
    profiles = ranging.profiles
    ranges = np.nan_to_num(ranging.range, nan=ranging.middle or profiles.middles.mean())
    for shares, weight in zip(profiles.shares, ranging.maps.weight, strict=True):
        yield np.interp(ranges, profiles.ranges, shares), weight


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
