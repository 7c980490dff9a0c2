"""Sharp range edges: each pixel takes the range of whichever neighbours its own gates agree with.

A denoiser averages across an edge, which puts pixels in mid-air between two surfaces. Here the
neighbours' ranges, carried along their slopes, are hypotheses, weighed by the pixel's likelihood,
and their median is taken.
"""

from functools import partial, reduce

import numpy as np

from napari_mosaic.model.compiled import finite_kernel
from napari_mosaic.model.cores import in_parts
from napari_mosaic.model.fused import Fused

# The weights of neighbours up to two pixels away. A pixel's own range has seen its noise already,
# so it counts less, and so does the likelihood. All were chosen on drawn reliefs.
_REACH, _WIDTH, _OWN, _TEMPER = 2, 1.5, 0.4, 0.7
_AWAY = np.arange(-_REACH, _REACH + 1)
_PRIOR = np.exp(-(_AWAY[:, None] ** 2 + _AWAY**2) / (2 * _WIDTH**2)).astype(np.float32)
_PRIOR[_REACH, _REACH] = _OWN
# One whose reflectance differs by this share of their sum counts half.
_ALIKE = np.float32(0.25)
# Halvings of the interval that holds the median.
_HALVINGS = 10


def chosen(
    gates: Fused, ranges: np.ndarray, shares: np.ndarray, pilot: np.ndarray, firmness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's range, and the spread of the others that it might have.

    `shares` are the gates' at `ranges`. The reflectance is expected near the `pilot`, with a
    precision of `firmness`, in the unit of W.
    """
    start = float(ranges.min())
    found = np.empty((2, *ranges.shape), np.float32)
    maps = gates.weight, gates.back, shares
    planes = (np.ascontiguousarray(x, np.float32) for x in (ranges - start, pilot, firmness))
    slopes = np.array(
        [_steady_slope(ranges - start), _steady_slope(ranges.T - start).T], "f4", order="C"
    )
    work = partial(
        _choose, *maps, *planes, slopes, _PRIOR, np.float32(_TEMPER / 2 / gates.sigma**2), found
    )
    in_parts(work, len(ranges), _PRIOR.size * shares.size)
    return found[0].astype(float) + start, found[1]


def _steady_slope(ranges: np.ndarray) -> np.ndarray:
    """The least of the slopes down the nine rows around each pixel, which no edge has."""
    padded = np.pad(ranges.astype(np.float32), ((4, 4), (0, 0)), "reflect", reflect_type="odd")
    steps = (padded[2:] - padded[:-2]) / 2
    near = [steps[first : first + len(ranges)] for first in (0, 2, 4, 6)]
    return np.maximum(reduce(np.minimum, near), 0) + np.minimum(reduce(np.maximum, near), 0)


@finite_kernel
def _choose(
    weight: np.ndarray,
    back: np.ndarray,
    shares: np.ndarray,
    ranges: np.ndarray,
    pilot: np.ndarray,
    firmness: np.ndarray,
    slopes: np.ndarray,
    prior: np.ndarray,
    scale: float,
    found: np.ndarray,
    first: int,
    last: int,
) -> None:
    height, width = ranges.shape
    side, zero, one = len(prior), np.float32(0), np.float32(1)
    offered, belief, nearness = np.zeros((3, side * side, width), np.float32)
    rows = np.empty((6, width), np.float32)
    power, pull, best, low, high, total = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    for i in range(first, last):
        for n in range(side * side):
            row, right = min(max(i + n // side - side // 2, 0), height - 1), n % side - side // 2
            # Pixels at the field's edge are offered their own range in place of one beyond it.
            begin, count = max(-right, 0), max(width - abs(right), 0)
            offered[n], belief[n], nearness[n] = ranges[i], zero, zero
            theirs, carried = ranges[row, begin + right :], offered[n, begin:]
            down, across = slopes[0, row, begin + right :], slopes[1, row, begin + right :]
            for j in range(count):
                carried[j] = (
                    theirs[j] - down[j] * np.float32(row - i) - across[j] * np.float32(right)
                )
            firm, expected = firmness[i, begin:], pilot[i, begin:]
            other, near = pilot[row, begin + right :], nearness[n, begin:]
            for j in range(count):
                power[j], pull[j] = firm[j], firm[j] * expected[j]
            for j in range(count):
                usual = _ALIKE * (abs(other[j]) + abs(expected[j])) + np.float32(1e-20)
                step = (other[j] - expected[j]) / usual
                near[j] = prior[n // side, n % side] / (one + step * step)
            for g in range(len(weight)):
                share, w, b = (
                    shares[g, row, begin + right :],
                    weight[g, i, begin:],
                    back[g, i, begin:],
                )
                for j in range(count):
                    power[j] += w[j] * share[j] * share[j]
                    pull[j] += b[j] * share[j]
            likelihood = belief[n, begin:]
            for j in range(count):
                likelihood[j] = scale * max(pull[j], zero) * pull[j] / power[j]

        best[:], low[:], high[:], total[:] = belief[0], offered[0], offered[0], zero
        for n in range(side * side):
            for j in range(width):
                best[j] = max(best[j], belief[n, j])
            for j in range(width):
                low[j], high[j] = min(low[j], offered[n, j]), max(high[j], offered[n, j])
        for n in range(side * side):
            for j in range(width):
                # (1 - x/16)^16 stands for exp(-x), which would not be vectorised.
                x = max(one - (best[j] - belief[n, j]) * np.float32(1 / 16), zero)
                x *= x
                x *= x
                x *= x
                belief[n, j] = nearness[n, j] * x * x
                total[j] += belief[n, j]
        for _ in range(_HALVINGS):
            for j in range(width):
                best[j], pull[j] = (low[j] + high[j]) * np.float32(0.5), zero
            for n in range(side * side):
                for j in range(width):
                    pull[j] += belief[n, j] if offered[n, j] <= best[j] else zero
            for j in range(width):
                below = pull[j] + pull[j] >= total[j]
                low[j], high[j] = (low[j], best[j]) if below else (best[j], high[j])
        power[:] = zero
        for n in range(side * side):
            for j in range(width):
                power[j] += belief[n, j] * (offered[n, j] - best[j]) ** 2
        for j in range(width):
            found[0, i, j], found[1, i, j] = best[j], np.sqrt(power[j] / total[j])
