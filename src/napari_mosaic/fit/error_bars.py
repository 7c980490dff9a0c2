"""Posterior variances of the domes: the diagonal of the inverse Hessian.

Shots are coupled only through overlaps, so a large mosaic is inverted tile by tile, each with a
margin of neighbours, at a cost linear in the shots.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from napari_mosaic.fit.normal import System
from napari_mosaic.model.compiled import finite_kernel

_LARGEST_TILE = 100
# A tile's side and margin, in mean distances between domes.
_SIDE, _MARGIN = 4.0, 1.1
# Cells where two shots' shares of the light multiply to less than this do not couple them.
_NEGLIGIBLE = 0.002


def variances(
    fit: System,
    centers: np.ndarray,
    precision: np.ndarray,
    unknowns: int,
    enough: int | None = None,
) -> np.ndarray:
    """(K, 4) variances, with the first `unknowns` parameters of each dome free.

    Stops after about `enough` shots, and leaves the others NaN.
    """
    count = len(centers)
    found = np.full((count, 4), np.nan)
    blocks = fit.blocks + precision[:, :, None] * np.eye(4)
    units, done = np.array(fit.units), 0
    for members, inner in _tiles(centers):
        hessian = np.zeros((len(members) * unknowns,) * 2)
        _fill(fit.planes, units, fit.cells.corners, *fit.cells.patch, blocks, members, hessian)
        # Fortran's lower triangle is our upper one, and this way nothing is copied.
        factor, failed = lapack.dpotrf(hessian.T, lower=True, overwrite_a=True, clean=False)
        own = members[len(members) - inner :]
        if failed:
            found[own] = np.einsum("kaa->ka", np.linalg.inv(blocks[own]))
        else:
            # The inner shots come last, so their variances need only that corner's inverse.
            corner = factor[-inner * unknowns :, -inner * unknowns :]
            inverse = lapack.dtrtri(corner, lower=True)[0]
            found[own] = 1 / precision[own]
            found[own, :unknowns] = np.einsum("ij,ij->j", inverse, inverse).reshape(inner, -1)
        done += inner
        if enough is not None and done >= enough:
            break
    return found


def _tiles(centers: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Groups of neighbouring shots, and how many at the end of each are its own."""
    count = len(centers)
    if count <= _LARGEST_TILE:
        yield np.arange(count), count
        return
    extent = np.ptp(centers, axis=0) + 1
    spacing = max(np.sqrt(extent.prod() / count), extent.max() / count)
    places = (centers - centers.min(0)) / (spacing * _SIDE)
    across = int(places[:, 1].max()) + 3
    home = (places.astype(int) + 1) @ (across, 1)
    reach = _MARGIN / _SIDE * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
    touched = (places[:, None] + reach + 1).astype(int) @ (across, 1)
    tiles, shots = np.divmod(np.unique(touched * count + np.arange(count)[:, None]), count)
    starts = np.flatnonzero(np.diff(tiles, prepend=-1))
    for tile, members in zip(tiles[starts], np.split(shots, starts[1:]), strict=True):
        inner = home[members] == tile
        own, margin = members[inner], members[~inner][:_LARGEST_TILE]
        for first in range(0, len(own), _LARGEST_TILE):
            part = own[first : first + _LARGEST_TILE]
            yield np.concatenate([margin, part]), len(part)


@finite_kernel
def _fill(
    planes: np.ndarray,
    units: np.ndarray,
    corners: np.ndarray,
    rows: int,
    cols: int,
    blocks: np.ndarray,
    members: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """The upper triangle of the members' Hessian."""
    unknowns = len(hessian) // len(members)
    ours, theirs = np.empty((4, rows * cols), np.float32), np.empty((4, rows * cols), np.float32)
    for m in range(len(members)):
        k = members[m]
        for a in range(unknowns):
            for b in range(a, unknowns):
                hessian[m * unknowns + a, m * unknowns + b] = blocks[k, a, b]
        for n in range(m + 1, len(members)):
            other = members[n]
            down, right = corners[other, 0] - corners[k, 0], corners[other, 1] - corners[k, 1]
            shared = 0
            for i in range(max(down, 0), min(rows, rows + down)):
                for j in range(max(right, 0), min(cols, cols + right)):
                    here, there = np.uint64(i * cols + j), np.uint64((i - down) * cols + j - right)
                    overlap = units[0, k, here] * units[0, other, there]
                    if len(units) > 1:
                        overlap += units[1, k, here] * units[1, other, there]
                    if abs(overlap) > _NEGLIGIBLE:
                        for a in range(4):
                            ours[a, np.uint64(shared)] = overlap * planes[k, a, here]
                            theirs[a, np.uint64(shared)] = planes[other, a, there]
                        shared += 1
            for a in range(unknowns if shared else 0):
                for b in range(unknowns):
                    total = np.float32(0)
                    for c in range(shared):
                        total += ours[a, c] * theirs[b, c]
                    hessian[m * unknowns + a, n * unknowns + b] = -total
