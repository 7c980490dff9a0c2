"""Gates brought into register, where the scene has moved between one scan and the next.

Neighbouring gates show some of the same surfaces, though an edge may be bright in one and dark in
the other. So they are matched by the direction of their edges, whatever the sign.
"""

from dataclasses import replace

import numpy as np
from scipy import fft, ndimage

from napari_mosaic.model.fused import Fused
from napari_mosaic.model.resampling import resample

# A match stands this many standard deviations above those at other shifts.
_CLEAR = 7.0
# As a share of the field: the largest shift between two gates.
_FARTHEST = 0.2


def gate_shifts(images: np.ndarray, noise: float) -> np.ndarray:
    """(G, 2): how far the scene lies displaced in each denoised gate, from its mean place.

    Slopes under the `noise` of those images count for less.
    """
    shifts, last = np.zeros((len(images), 2)), None
    for gate, image in enumerate(images):
        down, across = (ndimage.gaussian_filter(image, 0.8, order) for order in ((1, 0), (0, 1)))
        edges = np.square(down + 1j * across) / (down**2 + across**2 + np.float32(noise / 2) ** 2)
        spectrum = fft.fft2(edges - edges.mean())
        if last is not None:
            shifts[gate] = shifts[gate - 1] + _peak(fft.ifft2(spectrum * last.conj()).real)
        last = spectrum
    return shifts - np.average(shifts, 0, np.einsum("gij,gij->g", images, images) + 1e-30)


def _peak(match: np.ndarray) -> np.ndarray:
    """Where a circular correlation peaks, to a fraction of a pixel; 0 if nowhere clearly."""
    lags = [np.arange(-(reach := int(_FARTHEST * side) + 1), reach + 1) for side in match.shape]
    near = match[np.ix_(*lags)]
    row, col = np.add(np.unravel_index(near[1:-1, 1:-1].argmax(), np.subtract(near.shape, 2)), 1)
    if not near[row, col] > _CLEAR * match.std():
        return np.zeros(2)
    lines = np.array([near[row - 1 : row + 2, col], near[row, col - 1 : col + 2]])
    within = (lines[:, 2] - lines[:, 0]) / (4 * lines[:, 1] - 2 * lines[:, ::2].sum(1) + 1e-30)
    return np.array([lags[0][row], lags[1][col]]) + within.clip(-0.5, 0.5)


def moved_back(maps: Fused, shifts: np.ndarray) -> Fused:
    """New maps, in which each gate's shift is undone."""
    weight, back = np.empty_like(maps.weight), np.empty_like(maps.back)
    speckle = None if maps.speckle is None else np.empty_like(maps.speckle)
    for gate, shift in enumerate(shifts):
        weight[gate] = ndimage.shift(maps.weight[gate], -np.rint(shift), order=0)
        back[gate] = weight[gate] * resample(maps.channel(gate).preview, shift, 0.0, back.shape[1:])
        if speckle is not None and maps.speckle is not None:
            speckle[gate] = ndimage.shift(maps.speckle[gate], -np.rint(shift), order=0)
    return replace(maps, weight=weight, back=back, speckle=speckle)
