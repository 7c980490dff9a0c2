"""The papers' composites: the maximum over all shots, and over all domes."""

import numpy as np

from napari_mosaic.model.acquisition import Acquisition, overlap
from napari_mosaic.model.beam import Domes

# Beyond this many radii a dome is too faint to show.
_REACH = 5


def maximum_of_shots(acquisition: Acquisition) -> np.ndarray:
    """Each pixel's largest count, read a frame at a time; the lowest one where none was read."""
    composite = np.full(acquisition.shape, np.nan, np.float32)
    for k, corner in enumerate(acquisition.corners):
        in_frame, in_field = overlap(corner, acquisition.frame_shape, acquisition.shape)
        np.fmax(composite[in_field], acquisition.frame(k)[in_frame], out=composite[in_field])
    seen = np.isfinite(composite)
    composite[~seen] = composite[seen].min() if seen.any() else 0
    return composite


def maximum_of_domes(domes: Domes, shape: tuple[int, int], used: np.ndarray) -> np.ndarray:
    """Each pixel's strongest light among the `used` domes."""
    composite = np.zeros(shape, np.float32)
    for k in np.flatnonzero(used).tolist():
        reach = int(np.ceil(_REACH * domes.radii[k]))
        corner = np.rint(domes.centers[k]).astype(int) - reach
        _, (rows, cols) = overlap(corner, (2 * reach + 1,) * 2, shape)
        window = composite[rows, cols]
        np.fmax(window, domes.light(k, (rows.start, cols.start), window.shape), out=window)
    return composite
