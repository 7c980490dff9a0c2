"""The two passes over every lit pixel: fusing the shots, and binning what the fused image leaves.

Both take `shots`: the `values` and `boxes` of `Windows`, the two factors of the light on them, and
each shot's offset and exposure to daylight. `law` is (photon/σ², speckle²/σ², saturation, 1/σ).
They work on the field's rows from `first` to `last`, so that threads can share a field.
"""

import numpy as np

from napari_mosaic.model.compiled import finite_kernel, kernel
from napari_mosaic.model.pyramid import add_runs

# Sums over a cell, with ω a sample's weight, r its residual over σ and J the derivative of its
# prediction by the scene's shift: ω, ωr, ωr², the variance expected of √ω r, ωrJ and ωJ² by axis.
WEIGHT, RESIDUAL, SQUARE, FREEDOM, PULL, SLOPE_POWER, PLANES = 0, 1, 2, 3, 4, 6, 8
# A sample with less leverage than this on its pixel shows the camera rather than the scene.
DARK_LEVERAGE = 0.05
# A pixel whose squared residuals average under the first, over as many samples as the second, has
# no noise. A missing sample counts for that many.
STUCK, LIFELESS = 0.002, 6.0


@finite_kernel
def light_row(down: np.ndarray, across: np.ndarray, light: np.ndarray) -> None:
    """One row of a dome, from its factors."""
    for j in range(len(light)):
        light[j] = down[0] * across[0, j]
    for r in range(1, len(down)):
        for j in range(len(light)):
            light[j] += down[r] * across[r, j]


@kernel
def weigh_row(
    row: np.ndarray,
    light: np.ndarray,
    pilot: np.ndarray,
    offset: float,
    law: np.ndarray,
    value: np.ndarray,
    weight: np.ndarray,
) -> None:
    """What each sample says, and its weight σ²/variance: the noise law and the saturation rule.

    A saturated sample counts as the ceiling where the `pilot` image falls a little short of that.
    It is left out where the pilot is brighter, and where it is so dark that this is a spike.
    """
    photon, speckle, ceiling = law[0], law[1], law[2] - offset
    zero, one = np.float32(0), np.float32(1)
    if photon == 0 and speckle == 0 and ceiling == np.inf:
        for j in range(len(light)):
            value[j] = row[j] - offset if row[j] < np.inf else zero
            weight[j] = one if row[j] < np.inf else zero
        return
    for j in range(len(light)):
        signal = max(light[j] * pilot[j], zero)
        short = (signal < ceiling) & (signal + signal > ceiling)
        known = (row[j] < np.inf) | ((row[j] == np.inf) & short)
        value[j] = (row[j] - offset if row[j] < np.inf else ceiling) if known else zero
        weight[j] = one / (one + signal * (photon + speckle * signal)) if known else zero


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
    values, boxes, down, across, offsets, exposures = shots
    value, weight, lights = np.empty((3, values.shape[2]), np.float32)
    for k in np.flatnonzero(used):
        top, left, height, width = boxes[k]
        light, beam, exposure = lights[:width], across[k], exposures[k]
        for at in range(max(top, first), min(top + height, last)):
            light_row(down[k, at - top], beam, light)
            weigh_row(values[k, at - top], light, pilot[at, left:], offsets[k], law, value, weight)
            total, back = maps[0, at, left:], maps[1, at, left:]
            for j in range(width):
                total[j] += weight[j] * light[j] * light[j]
                back[j] += weight[j] * light[j] * value[j]
            if len(maps) > 2:
                grainy = maps[2, at, left:]
                for j in range(width):
                    grainy[j] += (weight[j] * light[j] * light[j]) ** 2
            if len(daylight):
                mixed, total, back = daylight[:, at, left:]
                for j in range(width):
                    mixed[j] += exposure * weight[j] * light[j]
                    total[j] += exposure * weight[j] * exposure
                    back[j] += exposure * weight[j] * value[j]


@kernel
def bin_residuals(
    shots: tuple[np.ndarray, ...],
    used: np.ndarray,
    law: np.ndarray,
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

    `scene` holds the image, 1/W, the pilot and its two slopes. `daylight`, unless empty, holds the
    passive image, ΣωdG/Σωd², 1/Σωd² and two slopes. With all planes, `pixels` gets each pixel's
    sums of dark residuals, of their squares, and of all squares less `STUCK`; and `kept[slots[k]]`
    gets shot k's residuals in units of their noise, unless its slot is negative.
    """
    values, boxes, down, across, offsets, exposures = shots
    planes, scale, zero, one = len(cells), law[3], np.float32(0), np.float32(1)
    value, weight, lights, own, lever, slope = np.empty((6, values.shape[2]), np.float32)
    strips = np.zeros((planes, cells.shape[3] * size), np.float32)
    for k in range(len(values)):
        top, left, height, width = boxes[k]
        light, beam, exposure, start = lights[:width], across[k], exposures[k], left % size
        for at in range(max(top, first), min(top + height, last)):
            light_row(down[k, at - top], beam, light)
            row, image = values[k, at - top], scene[0, at, left:]
            weigh_row(row, light, scene[2, at, left:], offsets[k], law, value, weight)
            if len(daylight):
                passive = daylight[0, at, left:]
                for j in range(width):
                    value[j] -= exposure * passive[j]
            count, total = strips[WEIGHT, start:], strips[RESIDUAL, start:]
            for j in range(width):
                value[j] = (value[j] - light[j] * image[j]) * scale
                count[j] += weight[j]
                total[j] += weight[j] * value[j]

            if planes == PLANES:
                inverse = scene[1, at, left:]
                if len(daylight):
                    shared, alone = daylight[1, at, left:], daylight[2, at, left:]
                    for j in range(width):
                        own[j] = light[j] - exposure * shared[j]
                        lever[j] = own[j] * own[j] * inverse[j] + exposure * exposure * alone[j]
                else:
                    for j in range(width):
                        lever[j] = light[j] * light[j] * inverse[j]
                # A shot that is left out does not pull the image, but has its error added.
                sign = one if used[k] else -one
                square, freedom = strips[SQUARE, start:], strips[FREEDOM, start:]
                for j in range(width):
                    own[j] = weight[j] * value[j] * value[j]
                    square[j] += own[j]
                    freedom[j] += max(one - sign * weight[j] * lever[j], zero) * (weight[j] > 0)
                for axis in range(2):
                    rise = scene[3 + axis, at, left:]
                    for j in range(width):
                        slope[j] = light[j] * rise[j] * scale
                    if len(daylight):
                        rise = daylight[3 + axis, at, left:]
                        for j in range(width):
                            slope[j] += exposure * rise[j] * scale
                    pull, power = strips[PULL + axis, start:], strips[SLOPE_POWER + axis, start:]
                    for j in range(width):
                        pull[j] += weight[j] * slope[j] * value[j]
                        power[j] += weight[j] * slope[j] * slope[j]
                if used[k]:
                    _add_to_pixels(value, own[:width], weight, lever, pixels, at, left)
                if slots[k] >= 0:
                    out = kept[slots[k], at - top]
                    for j in range(width):
                        out[j] = np.sqrt(weight[j]) * value[j]

            if (at + 1) % size == 0 or at + 1 == top + height:
                for plane in range(planes):
                    add_runs(strips[plane], size, cells[plane, k, at // size - top // size])


@finite_kernel
def _add_to_pixels(
    residual: np.ndarray,
    square: np.ndarray,
    weight: np.ndarray,
    lever: np.ndarray,
    pixels: np.ndarray,
    at: int,
    left: int,
) -> None:
    total, power, life = pixels[0, at, left:], pixels[1, at, left:], pixels[2, at, left:]
    for j in range(len(square)):
        dark = weight[j] * residual[j] * (weight[j] * lever[j] < np.float32(DARK_LEVERAGE))
        total[j] += dark
        power[j] += dark * dark
    for j in range(len(square)):
        share = np.float32(1) - weight[j] * lever[j] if weight[j] > 0 else np.float32(LIFELESS)
        life[j] += square[j] - np.float32(STUCK) * share
