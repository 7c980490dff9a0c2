"""The three passes over every lit pixel: binning, fusing, and checking the fit.

`values` and `boxes` are those of `Windows`, and `down` and `across` its factors of the light.
A sample of predicted signal m has the weight 1 / (1 + photon·m + speckle·m²).
"""

import numpy as np

from napari_mosaic.model.compiled import finite_kernel, kernel

# The squared residual, in units of its variance, that noise gives once in 10¹⁰ samples.
WILD = 42.0
# A sample that settles more of its pixel than this leaves no residual worth reading.
MOST_LEVERAGE = 0.995
DARK_LEVERAGE = 0.01
# A pixel's squared residuals average under this only if it is stuck.
STILL = 0.002


@kernel
def bin_windows(
    values: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    domes: np.ndarray,
    size: int,
    cells: np.ndarray,
) -> None:
    """Average over cells, with the slope of each dome (row, col, radius) divided out.

    A cell then holds the dome at its centre times the scene's mean, however the scene varies
    inside it. `spans` is `boxes` in cells. `cells[:, k]` gets the means, what an offset of 1
    adds to them, and the inverse of their variance for unit noise.
    """
    tilts = np.empty((2, max(values.shape[1], values.shape[2])), np.float32)
    sums, covered = np.empty(values.shape[2], np.float32), np.empty(values.shape[2], np.float32)
    for k in range(len(values)):
        top, left, height, width = boxes[k, 0], boxes[k, 1], boxes[k, 2], boxes[k, 3]
        for axis in range(2):
            for n in range(boxes[k, 2 + axis]):
                pixel = boxes[k, axis] + n
                middle = pixel // size * size + (size - 1) / 2
                away = pixel + middle - 2 * domes[k, axis]
                tilts[axis, n] = np.exp(
                    np.float32((pixel - middle) * away / (2 * domes[k, 2] ** 2))
                )
        for i in range(spans[k, 2]):
            first = (spans[k, 0] + i) * size - top
            last = min(first + size, height)
            for j in range(width):
                sums[j] = covered[j] = 0
            row_sum = row_power = np.float32(0)
            for n in range(first, last):
                row, tilt = values[k, n], tilts[0, n]
                row_sum += tilt
                row_power += tilt * tilt
                for j in range(width):
                    known = row[j] == row[j]
                    sums[j] += tilt * row[j] if known else np.float32(0)
                    covered[j] += tilt if known else np.float32(0)
            for j in range(spans[k, 3]):
                start = (spans[k, 1] + j) * size - left
                stop = min(start + size, width)
                total = cover = col_sum = col_power = np.float32(0)
                for m in range(np.uint64(start), np.uint64(stop)):
                    total += tilts[1, m] * sums[m]
                    cover += tilts[1, m] * covered[m]
                    col_sum += tilts[1, m]
                    col_power += tilts[1, m] * tilts[1, m]
                area, share = (last - first) * (stop - start), cover / (row_sum * col_sum)
                if share > 0.5 and total < np.inf:
                    cells[0, k, i, j] = total / (share * area)
                    cells[1, k, i, j] = row_sum * col_sum / area
                    cells[2, k, i, j] = share * area * area / (row_power * col_power)


@finite_kernel
def _light_row(down: np.ndarray, across: np.ndarray, light: np.ndarray) -> None:
    for j in range(len(light)):
        light[j] = down[0] * across[0, j]
    for r in range(1, len(down)):
        for j in range(len(light)):
            light[j] += down[r] * across[r, j]


@kernel
def fuse(
    values: np.ndarray,
    boxes: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    shots: np.ndarray,
    law: np.ndarray,
    pilot: np.ndarray,
    maps: np.ndarray,
) -> None:
    """Add `shots` to `maps`: W, B and, if there is a third, Σ (weight·G²)² for speckle.

    `law` is (offset, photon, speckle, ceiling). A saturated sample counts as the ceiling where the
    `pilot` image falls a little short of that. It is left out where the pilot is brighter, and
    where the pilot is so much darker that it must be a spike.
    """
    offset, photon, speckle, ceiling = law[0], law[1], law[2], law[3]
    plain = photon == 0 and speckle == 0 and ceiling == np.inf
    zero, one = np.float32(0), np.float32(1)
    lights = np.empty(values.shape[2], np.float32)
    for k in shots:
        top, left, width = boxes[k, 0], boxes[k, 1], boxes[k, 3]
        light, beam = lights[:width], across[k]
        for i in range(boxes[k, 2]):
            _light_row(down[k, i], beam, light)
            row, weight, back = values[k, i], maps[0, top + i, left:], maps[1, top + i, left:]
            if plain:
                for j in range(width):
                    known = row[j] < np.inf
                    weight[j] += light[j] * light[j] if known else zero
                    back[j] += light[j] * (row[j] - offset) if known else zero
                continue
            scene = pilot[top + i, left:]
            for j in range(width):
                signal = max(light[j] * scene[j], zero)
                short = (signal < ceiling) & (signal + signal > ceiling)
                known = (row[j] < np.inf) | ((row[j] == np.inf) & short)
                sample = row[j] - offset if row[j] < np.inf else ceiling
                trusted = light[j] / (one + signal * (photon + speckle * signal))
                back[j] += trusted * sample if known else zero
                light[j] = trusted * light[j] if known else zero
                weight[j] += light[j]
            if len(maps) > 2:
                grainy = maps[2, top + i, left:]
                for j in range(width):
                    grainy[j] += light[j] * light[j]


@kernel
def inspect(
    values: np.ndarray,
    boxes: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    used: np.ndarray,
    law: np.ndarray,
    fields: np.ndarray,
    totals: np.ndarray,
    maps: np.ndarray,
    surprises: np.ndarray,
) -> None:
    """Compare each sample with what the other shots predict for it.

    `law` is (offset, photon, speckle, 1/σ²) and `fields` is (B/W, 1/W, pilot). With z² the squared
    surprise in units of its variance and h the sample's leverage, `totals[k]` gets the sums of 1,
    z², h, h², h·z², wild samples, and the squared residuals of dark ones. `maps` gets each
    pixel's sum of dark residuals, and of z² - STILL. `surprises`, unless empty, gets z².
    """
    offset, photon, speckle, precision = law[0], law[1], law[2], law[3]
    zero, one = np.float32(0), np.float32(1)
    rows = np.empty((4, values.shape[2]), np.float32)
    for k in range(len(values)):
        top, left, width = boxes[k, 0], boxes[k, 1], boxes[k, 3]
        light, surprise, lever, dark_residual = rows[0, :width], rows[1], rows[2], rows[3]
        beam, sign = across[k], one if used[k] else -one
        for i in range(boxes[k, 2]):
            _light_row(down[k, i], beam, light)
            row, mean = values[k, i], fields[0, top + i, left:]
            inverse, scene = fields[1, top + i, left:], fields[2, top + i, left:]
            for j in range(width):
                signal = max(light[j] * scene[j], zero)
                trust = one / (one + signal * (photon + speckle * signal))
                leverage = light[j] * light[j] * inverse[j] * trust
                free = one - sign * leverage
                residual = row[j] - offset - light[j] * mean[j]
                known = (row[j] < np.inf) & (free > np.float32(1 - MOST_LEVERAGE))
                surprise[j] = precision * residual * residual * trust / free if known else -one
                lever[j] = leverage if known else zero
                dark = known & (leverage < np.float32(DARK_LEVERAGE))
                dark_residual[j] = residual if dark else zero
            _add_up(surprise[:width], lever, dark_residual, totals[k])
            if used[k]:
                pattern, stillness = maps[0, top + i, left:], maps[1, top + i, left:]
                for j in range(width):
                    pattern[j] += dark_residual[j]
                    stillness[j] += surprise[j] - np.float32(STILL) if surprise[j] >= 0 else zero
            if len(surprises):
                for j in range(width):
                    surprises[k, i, j] = surprise[j]


@finite_kernel
def _add_up(
    surprise: np.ndarray, lever: np.ndarray, dark_residual: np.ndarray, totals: np.ndarray
) -> None:
    zero, one = np.float32(0), np.float32(1)
    count = total = levers = lever_power = weighted = wild = dark_power = zero
    for j in range(len(surprise)):
        count += one if surprise[j] >= 0 else zero
        total += max(surprise[j], zero)
        levers += lever[j]
        lever_power += lever[j] * lever[j]
        weighted += lever[j] * surprise[j]
        wild += one if surprise[j] > np.float32(WILD) else zero
        dark_power += dark_residual[j] * dark_residual[j]
    for n, value in enumerate((count, total, levers, lever_power, weighted, wild, dark_power)):
        totals[n] += value
