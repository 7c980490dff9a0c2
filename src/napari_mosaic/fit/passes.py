"""The two passes over every lit pixel: fusing the shots, and binning what the fused image leaves.

Both take `shots`: the `values` and `boxes` of `Windows`, the two factors of the light on them, and
each shot's offset and exposure to daylight. `law` is (photon/σ², speckle²/σ², saturation, 1/σ).
They work on the field's rows from `first` to `last`, so that threads can share a field.
"""

import numpy as np

from napari_mosaic.model.compiled import inlined, kernel
from napari_mosaic.model.pyramid import add_runs

# Sums over a cell, with ω a sample's weight, r its residual over σ and J the derivative of its
# prediction by the scene's shift: ω, ωr, ωr², the variance expected of √ω r, ωrJ and ωJ² by axis.
WEIGHT, RESIDUAL, SQUARE, FREEDOM, PULL, SLOPE_POWER, PLANES = 0, 1, 2, 3, 4, 6, 8
# A sample with less leverage than this on its pixel shows the camera rather than the scene.
DARK_LEVERAGE = 0.05
# A pixel whose squared residuals average under the first, over as many samples as the second, has
# no noise. A missing sample counts for that many.
STUCK, LIFELESS = 0.002, 6.0


# Rows are short, so the kernels index with unsigned numbers and take no views: both would cost more
# than the arithmetic. A loop that writes more than two arrays would not be vectorised.
U, ZERO, ONE = np.uint64, np.float32(0), np.float32(1)


@inlined
def weigh_row(
    shots: tuple[np.ndarray, ...],
    shot: int,
    row: int,
    law: np.ndarray,
    pilot: np.ndarray,
    light: np.ndarray,
    value: np.ndarray,
    weight: np.ndarray,
) -> None:
    """One row of a shot's window: its light, what each sample says, and its weight σ²/variance.

    This is the noise law and the saturation rule. A saturated sample counts as the ceiling where
    the `pilot` image falls a little short of that. It is left out where the pilot is brighter, and
    where it is so dark that this is a spike.
    """
    values, boxes, down, across, offsets, _ = shots
    k, i = U(shot), U(row)
    at, left, width = U(boxes[k, 0] + row), U(boxes[k, 1]), U(boxes[k, 3])
    factor, rank = down[k, i, 0], U(down.shape[2])
    for j in range(width):
        light[j] = factor * across[k, 0, j]
    for r in range(U(1), rank, U(3)):
        # Three ranks at a time; those past the last count for nothing.
        s, t = min(r + U(1), rank - U(1)), min(r + U(2), rank - U(1))
        a, b, c = down[k, i, r], down[k, i, s] * (s > r), down[k, i, t] * (t > s)
        for j in range(width):
            light[j] += a * across[k, r, j] + b * across[k, s, j] + c * across[k, t, j]

    offset = offsets[k]
    photon, speckle, ceiling = law[0], law[1], law[2] - offset
    if photon == 0 and speckle == 0 and ceiling == np.inf:
        for j in range(width):
            sample = values[k, i, j]
            value[j] = sample - offset if sample < np.inf else ZERO
            weight[j] = ONE if sample < np.inf else ZERO
        return
    for j in range(width):
        sample, signal = values[k, i, j], max(light[j] * pilot[at, left + j], ZERO)
        short = (signal < ceiling) & (signal + signal > ceiling)
        known = (sample < np.inf) | ((sample == np.inf) & short)
        value[j] = (sample - offset if sample < np.inf else ceiling) if known else ZERO
        weight[j] = ONE / (ONE + signal * (photon + speckle * signal)) if known else ZERO


@kernel
def fuse(
    shots: tuple[np.ndarray, ...],
    used: np.ndarray,
    law: np.ndarray,
    pilot: np.ndarray,
    maps: np.ndarray,
    daylight: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Add up `maps`: W = ΣωG², B = ΣωGv and, if there is a third, Σ(ωG²)² for speckle.

    Unless it is empty, `daylight` gets ΣωdG, Σωd² and Σωdv for the exposures d.
    """
    boxes, exposures, rows = shots[1], shots[5], np.empty((3, shots[0].shape[2]), np.float32)
    light, value, weight = rows[0], rows[1], rows[2]
    for k in range(len(boxes)):
        top, left, width, exposure = boxes[k, 0], U(boxes[k, 1]), U(boxes[k, 3]), exposures[k]
        for row in range(max(top, first), min(top + boxes[k, 2], last) * used[k]):
            weigh_row(shots, k, row - top, law, pilot, light, value, weight)
            at = U(row)
            for j in range(width):
                trusted = weight[j] * light[j]
                maps[0, at, left + j] += trusted * light[j]
                maps[1, at, left + j] += trusted * value[j]
            if len(maps) > 2:
                for j in range(width):
                    maps[2, at, left + j] += np.square(weight[j] * light[j] * light[j])
            if len(daylight):
                for j in range(width):
                    daylight[0, at, left + j] += exposure * weight[j] * light[j]
                    daylight[1, at, left + j] += exposure * weight[j] * exposure
                for j in range(width):
                    daylight[2, at, left + j] += exposure * weight[j] * value[j]


@kernel
def bin_residuals(
    shots: tuple[np.ndarray, ...],
    used: np.ndarray,
    law: np.ndarray,
    pilot: np.ndarray,
    scene: np.ndarray,
    daylight: np.ndarray,
    size: int,
    cells: np.ndarray,
    pixels: np.ndarray,
    slots: np.ndarray,
    kept: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Sum each shot's residuals over `cells` of `size` pixels a side: two planes, or `PLANES`.

    `scene` holds the image, 1/W and two slopes. `daylight`, unless empty, holds the passive image,
    1/Σωd², two slopes and ΣωdG/Σωd². With all planes, `pixels` gets each pixel's sums of dark
    residuals, of their squares, and of all squares less `STUCK`; and `kept[slots[k]]` gets shot k's
    residuals in units of their noise, unless its slot is negative.
    """
    boxes, exposures, rows = shots[1], shots[5], np.empty((5, shots[0].shape[2]), np.float32)
    light, value, weight, lever, slope = rows[0], rows[1], rows[2], rows[3], rows[4]
    strips, scale = np.zeros((len(cells), cells.shape[3] * size), np.float32), law[3]
    for k in range(len(boxes)):
        top, left, width, exposure = boxes[k, 0], U(boxes[k, 1]), U(boxes[k, 3]), exposures[k]
        # A shot that is left out does not pull the image, but has its error added.
        start, sign, end = U(boxes[k, 1] % size), ONE if used[k] else -ONE, top + boxes[k, 2]
        for row in range(max(top, first), min(end, last)):
            weigh_row(shots, k, row - top, law, pilot, light, value, weight)
            at = U(row)
            if len(daylight):
                for j in range(width):
                    value[j] -= exposure * daylight[0, at, left + j]
            for j in range(width):
                value[j] = (value[j] - light[j] * scene[0, at, left + j]) * scale
            for j in range(width):
                strips[WEIGHT, start + j] += weight[j]
                strips[RESIDUAL, start + j] += weight[j] * value[j]

            if len(cells) == PLANES:
                if len(daylight):
                    for j in range(width):
                        own = light[j] - exposure * daylight[4, at, left + j]
                        alone = exposure * exposure * daylight[1, at, left + j]
                        lever[j] = weight[j] * (own * own * scene[1, at, left + j] + alone)
                else:
                    for j in range(width):
                        lever[j] = weight[j] * light[j] * light[j] * scene[1, at, left + j]
                for j in range(width):
                    free = max(ONE - sign * lever[j], ZERO) if weight[j] > 0 else ZERO
                    strips[SQUARE, start + j] += weight[j] * value[j] * value[j]
                    strips[FREEDOM, start + j] += free
                for axis in range(U(2)):
                    for j in range(width):
                        slope[j] = light[j] * scene[U(2) + axis, at, left + j] * scale
                    if len(daylight):
                        for j in range(width):
                            slope[j] += exposure * daylight[U(2) + axis, at, left + j] * scale
                    for j in range(width):
                        pull = weight[j] * slope[j]
                        strips[U(PULL) + axis, start + j] += pull * value[j]
                        strips[U(SLOPE_POWER) + axis, start + j] += pull * slope[j]
                if used[k]:
                    for j in range(width):
                        dark = (
                            weight[j] * value[j] if lever[j] < np.float32(DARK_LEVERAGE) else ZERO
                        )
                        pixels[0, at, left + j] += dark
                        pixels[1, at, left + j] += dark * dark
                    for j in range(width):
                        share = ONE - lever[j] if weight[j] > 0 else np.float32(LIFELESS)
                        life = weight[j] * value[j] * value[j] - np.float32(STUCK) * share
                        pixels[2, at, left + j] += life
                if slots[k] >= 0:
                    slot, i = U(slots[k]), U(row - top)
                    for j in range(width):
                        kept[slot, i, j] = np.sqrt(weight[j]) * value[j]

            if (row + 1) % size == 0 or row + 1 == end:
                add_runs(strips, size, cells, k, row // size - top // size)
