"""Thumbnails that the beam fills to their edges, and that hardly overlap.

They hold no dark ground to give the offset, and too little overlap to give the beam. But each is
lit alike, while the scene in it differs. So the slope that all share at one place is the beam's.
"""

from dataclasses import replace

import numpy as np

from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.calibration.levels import Levels, block_means, signal, spread_shots
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Beam, nodes

# With each pixel in more thumbnails than this, the overlaps can give the beam.
_MOST_OVERLAP = 1.8
# A beam fills its thumbnail if the edges have this share of its peak.
_FILLED = 0.25
# Cells along a thumbnail's side; and shots, which are enough for the scene to average out.
_CELLS, _LEAST_SHOTS, _MOST_SHOTS = 24, 16, 400
# The scene's slopes follow a Cauchy law. Its scale, as a share of their median.
_SMOOTH = 0.5


def filled_thumbnails(
    acquisition: Acquisition, levels: Levels, offset: float | None
) -> tuple[Geometry, Levels] | None:
    """Their geometry, beam included, and the levels with their `offset`; None for other frames."""
    corners, sides = acquisition.corners, np.array(acquisition.frame_shape)
    overlap = len(corners) * sides.prod() / np.prod(np.ptp(corners, axis=0) + sides, dtype=float)
    if overlap > _MOST_OVERLAP or len(corners) < _LEAST_SHOTS:
        return None
    from napari_mosaic.calibration.lattice import find_lattice

    middles = corners + (sides - 1) / 2
    # At the field's edge a thumbnail may have been moved inward.
    inner = ((corners > 0) & (corners + sides < acquisition.shape)).all(1)
    inner |= inner.sum() < _LEAST_SHOTS
    shots = np.flatnonzero(inner)[spread_shots(inner.sum(), _MOST_SHOTS)]
    # Noise in the cells would pull the offset down, so it is taken from coarse ones.
    offset = None if offset is None else offset - levels.offset
    for count in (_CELLS // 3, _CELLS):
        size = int(np.clip(sides.max() / count + 0.7, 1, sides.min() // 3))
        cells = np.array([block_means(signal(acquisition, k, levels), size) for k in shots], float)
        logs, offset = _shared_light(cells, levels.sigma / size, offset)
    edges = [edge.max() for edge in (logs[0], logs[-1], logs[:, 0], logs[:, -1])]
    if not np.mean(edges) > logs.max() + np.log(_FILLED):
        return None
    if lattice := find_lattice(middles[inner]):
        middles = lattice.site(np.rint(lattice.index(middles)))
    radius = sides.max() / 2
    note = (
        "The beam fills the thumbnails, which hardly overlap, so its profile is the light that "
        "they all share. Any pattern of the scene that repeats with them went into it."
    )
    # Whole cells leave out a strip at the far edges.
    geometry = Geometry(
        middles - sides % size / 2,
        np.full(len(middles), radius),
        notes=(note,),
        beam=_as_beam(logs, size / radius),
    )
    assert offset is not None
    offset += levels.offset
    return geometry, replace(levels, offset=offset, peak=levels.peak + levels.offset - offset)


def _shared_light(cells: np.ndarray, noise: float, known: float | None) -> tuple[np.ndarray, float]:
    """The beam's logarithm, and the offset: each step between cells is slope × (level - offset)."""
    steps = [np.diff(cells, axis=axis) for axis in (1, 2)]
    levels = [(cells[:, 1:] + cells[:, :-1]) / 2, (cells[:, :, 1:] + cells[:, :, :-1]) / 2]
    darkest = float(np.quantile(cells, 0.01))
    offset, logs = darkest - float(np.median(cells) - darkest) / 2, np.zeros(cells.shape[1:])
    for _ in range(15):
        offset = offset if known is None else known
        slopes, pull, information = [], 0.0, 1e-30
        for axis, (step, level) in enumerate(zip(steps, levels, strict=True)):
            light, slope = np.maximum(level - offset, noise), np.diff(logs, axis=axis)
            misfit = step - slope * light
            # One scale for all lets the bright parts decide, which stray light spoils least.
            scale = _SMOOTH * np.median(np.abs(misfit)[light >= light.mean()])
            weight = 1 / (misfit**2 + scale**2 + 4 * noise**2)
            total = (weight * light**2).sum(0)
            slopes.append(slope + (weight * light * misfit).sum(0) / total)
            # What a change of the offset does, and no change of the slope can.
            apart = slope * (light * (weight * light).sum(0) / total - 1)
            pull += float(np.sum(weight * apart * misfit))
            information += float(np.sum(weight * apart**2))
        logs = _integrated(*slopes)
        offset = min(offset + pull / (information + (darkest - cells.mean()) ** -2), darkest)
    return logs, offset if known is None else known


def _integrated(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The surface whose steps are nearest to these."""
    from scipy import fft

    source = np.diff(down, axis=0, prepend=0, append=0) + np.diff(across, prepend=0, append=0)
    rows, cols = (2 * np.cos(np.pi * np.arange(side) / side) - 2 for side in source.shape)
    curvature = rows[:, None] + cols
    curvature[0, 0] = np.inf
    return fft.idctn(fft.dctn(source) / curvature)


def _as_beam(logs: np.ndarray, spacing: float) -> Beam:
    """A square picture that goes on past the thumbnail, and fades there so as not to ring."""
    longest = max(logs.shape)
    pads = [((longest - side + 1) // 2 + longest // 2,) * 2 for side in logs.shape]
    picture = np.exp(np.minimum(np.pad(logs, pads, "reflect", reflect_type="odd") - logs.max(), 0))
    # Sides of unlike parity would put the centres half a cell apart.
    if len(picture) != picture.shape[1]:
        longer = picture if len(picture) > picture.shape[1] else picture.T
        halfway = (longer[1:] + longer[:-1]) / 2
        picture = halfway if longer is picture else halfway.T
    fade = np.sin(np.pi / 2 * np.clip(3 - 6 * np.abs(nodes(len(picture), 1 / len(picture))), 0, 1))
    return Beam(image=picture * np.outer(fade, fade) ** 2, spacing=spacing).under_peak()
