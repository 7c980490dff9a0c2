"""The regular pattern of a scan, from its spots in any order."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

from napari_mosaic.model.ranks import median

_FEWEST_SPOTS = 9
_LARGEST_SPECTRUM = 2048


@dataclass(frozen=True, eq=False)
class Lattice:
    """The sites `origin + index @ basis`, for whole-number index pairs."""

    origin: np.ndarray
    basis: np.ndarray

    def index(self, points: np.ndarray) -> np.ndarray:
        """Fractional indices; a site has whole ones."""
        return (points - self.origin) @ np.linalg.inv(self.basis)

    def site(self, index: np.ndarray) -> np.ndarray:
        return self.origin + index @ self.basis


def fit_affine(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The (3, 2) map with `[sources, 1] @ map ≈ targets`, unmoved by a few wild pairs."""
    design = np.column_stack([sources, np.ones(len(sources))])
    weights = np.ones((len(sources), 1))
    for _ in range(5):
        affine = np.linalg.lstsq(design * weights, targets * weights, rcond=None)[0]
        misses = np.linalg.norm(design @ affine - targets, axis=1)
        weights = 1 / (1 + (misses[:, None] / (3 * median(misses) + 1e-9)) ** 2)
    return affine


def find_lattice(points: np.ndarray) -> Lattice | None:
    """The square, hexagonal or skewed lattice of the points; None if they are irregular."""
    waves = _strongest_waves(points) if len(points) >= _FEWEST_SPOTS else None
    if waves is None:
        return None
    phases = np.angle(np.exp(2j * np.pi * points @ waves).sum(0)) / (2 * np.pi)
    basis = np.linalg.inv(waves)
    lattice = Lattice(phases @ basis, basis)
    for _ in range(2):
        affine = fit_affine(np.rint(lattice.index(points)), points)
        if abs(np.linalg.det(affine[:2])) < 0.5 * abs(np.linalg.det(basis)):
            return None
        lattice = Lattice(affine[2], affine[:2])
    index = lattice.index(points)
    # Random points give a coherence near 1/√K along each wave; we took the best of about K waves.
    coherence = np.cos(2 * np.pi * index).mean(0).min()
    by_chance = min(np.sqrt((np.log(len(points)) + 5) / len(points)), 0.85)
    return lattice if coherence > max(by_chance, 0.35) else None


def _strongest_waves(points: np.ndarray) -> np.ndarray | None:
    """Two independent wave vectors, as columns, at which the points' spectrum peaks."""
    extent = np.ptp(points, axis=0).max()
    # The fourth neighbour is a lattice step away even if the scan went round a few times.
    neighbours = np.median(spatial.KDTree(points).query(points, 5)[0], axis=0)
    spacing = max(neighbours[1], neighbours[4] / 3, 9 * extent / _LARGEST_SPECTRUM)
    if extent <= 0:
        return None
    pixel = spacing / 3
    side = 2 ** int(np.ceil(np.log2(3 * extent / pixel + 1)))
    rows, cols = np.rint((points - points.min(0)) / pixel).astype(int).T
    counts = np.bincount(rows * side + cols, minlength=side * side).reshape(side, side)
    spectrum = np.abs(np.fft.fft2(counts))
    peaks = spectrum == ndimage.maximum_filter(spectrum, 3, mode="wrap")
    peaks[0, 0] = False
    waves = np.fft.fftfreq(side, pixel)[np.argwhere(peaks)[np.argsort(-spectrum[peaks])[:100]]]
    # Rounding the points to pixels made false peaks, so the true heights are worked out.
    heights = np.abs(np.exp(2j * np.pi * points[:: len(points) // 5000 + 1] @ waves.T).sum(0))
    lengths = np.linalg.norm(waves, axis=1)
    # Longer waves than this describe the outline of the scan, not its pattern.
    allowed = lengths > 1.45 / extent * (1 - 1 / np.sqrt(len(points)))
    chosen = []
    for _ in range(2):
        if not allowed.any():
            return None
        # Harmonics are nearly as strong as the fundamental, which is the shortest.
        strong = np.flatnonzero(allowed & (heights >= 0.7 * heights[allowed].max()))
        best = strong[lengths[strong].argmin()]
        chosen.append(waves[best])
        allowed &= np.abs(waves @ waves[best]) < 0.9 * lengths * lengths[best]
    return np.array(chosen).T
