"""The search for the cheapest scan that lights a field well enough."""

import math
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from napari_mosaic.analysis.shaped_plan import ShapedPlan
from napari_mosaic.analysis.tiling_plan import MAX_DOMES_A_SIDE, Axis, TilingPlan, count_shots
from napari_mosaic.model.errors import MosaicError

# The standard setting reaches 0.49 in the corners of the field.
WANTED_COVERAGE = 0.5


def fewest_shots(plan: TilingPlan, coverage: float = WANTED_COVERAGE) -> TilingPlan:
    """`plan` with the rows and columns that reach `coverage` everywhere in the fewest shots.

    The tiling, the radius and the margin are kept. Domes stand at least a pixel apart, and of
    several plans with as few shots the best lit is returned.

    One more dome can darken a pixel, so bisection would be wrong. Every pair of counts is instead
    judged at a few pixels, and those that pass are checked in full, cheapest first.
    A `ShapedPlan` is dearer to judge, so only counts near an even spacing are tried for it.
    """
    if not 0 < coverage < math.inf:
        raise MosaicError(f"The wanted coverage must be positive, not {coverage:g}")
    if isinstance(plan, ShapedPlan):
        return _near_even_spacing(plan, coverage)
    spans = [side - 2 * plan.margin for side in plan.shape]
    most = [min(int(span), MAX_DOMES_A_SIDE) for span in spans]
    # If the densest plan is too dark, say so now and spare a search through all the others.
    reachable = replace(plan, rows=most[0], columns=most[1]).darkest[1]
    if coverage > reachable:
        raise MosaicError(
            f"Domes of radius {plan.radius:g} px reach a coverage of {reachable:.3g} at most, "
            f"not {coverage:g}: widen the domes or ask for less"
        )
    # The slack covers rounding: a probe must never reject what the full check would accept.
    wanted = coverage**2 * (1 - 1e-9)

    @cache
    def probe(index: int, count: int, points: int = 2) -> np.ndarray:
        return _probe(plan.axis(index, count), points)

    def too_few(index: int, count: int) -> bool:
        """Whether a line would stay dark even if every dome along it stood on one pixel."""
        return probe(index, count).sum(1).min() * most[1 - index] < wanted

    least = [next(n for n in range(1, most[i] + 1) if not too_few(i, n)) for i in (0, 1)]
    tried, budget = 0, least[0] * least[1]
    while True:
        # A short row holds one dome fewer, hence the half.
        limits = [min(most[i], math.ceil(budget / (least[1 - i] - 0.5)) + 1) for i in (0, 1)]
        probes = [np.array([probe(i, n + 1) for n in range(limits[i])]) for i in (0, 1)]
        best = None
        for shots, rows, columns in _candidates(plan.tiling, probes, wanted, tried, budget):
            if best and shots > best.shots:
                break
            if (probe(0, rows, 32) @ probe(1, columns, 32).T).min() < wanted:
                continue
            candidate = replace(plan, rows=rows, columns=columns)
            if candidate.darkest[1] >= (best.darkest[1] if best else coverage):
                best = candidate
        if best:
            return best
        tried, budget = budget, 2 * budget


def _near_even_spacing(plan: ShapedPlan, coverage: float) -> ShapedPlan:
    spans = np.array([plan.axis(index).spacing * plan.axis(index).count for index in (0, 1)])

    def with_counts(counts: np.ndarray) -> ShapedPlan:
        rows, columns = np.clip(np.rint(counts), 1, MAX_DOMES_A_SIDE).astype(int).tolist()
        return replace(plan, rows=rows, columns=columns)

    # No beam lights the middle between domes that stand this far apart.
    pitch = 6 * plan.radius
    while (even := with_counts(spans / pitch)).darkest[1] < coverage:
        pitch *= 0.95
        if pitch < max(1, plan.radius / 20, spans.max() / MAX_DOMES_A_SIDE):
            raise MosaicError(
                f"This beam reaches a coverage of {even.darkest[1]:.3g} with {even.shots:,} shots, "
                f"not {coverage:g}: widen the domes or ask for less"
            )
    factors = product(np.linspace(0.7, 1.3, 13), repeat=2)
    nearby = {with_counts(np.multiply((even.rows, even.columns), by)) for by in factors}
    ranked = sorted(nearby | {even}, key=lambda one: (one.shots, one.rows, one.columns))
    # A copy, so that the maps of the plans that fail are not all kept.
    return next(one for one in ranked if replace(one).darkest[1] >= coverage)


def _probe(axis: Axis, points: int) -> np.ndarray:
    """The light at both edges, and at `points` places from dome to dome near the first edge."""
    first, last = axis.pixels[0], axis.pixels[-1]
    start = first + (axis.first - first) % (axis.spacing / 2)
    inner = np.rint(start + axis.spacing / points * np.arange(2 * points))
    return axis.light(np.clip([first, last, *inner], first, last))


def _candidates(
    tiling: str, probes: list[np.ndarray], wanted: float, above: int, up_to: int
) -> list[tuple[int, int, int]]:
    """(shots, rows, columns) of the plans in a range whose W is `wanted` at every probe."""
    found = []
    counts = np.arange(1, len(probes[1]) + 1)
    for rows, down in enumerate(probes[0], 1):
        shots = np.asarray(count_shots(tiling, rows, counts))
        start, stop = shots.searchsorted([above, up_to], "right")
        weights = probes[1][start:stop].reshape(-1, 2) @ down.T
        bright = start + np.flatnonzero(weights.reshape(-1, len(down) ** 2).min(1) >= wanted)
        found += [(int(shots[k]), rows, int(counts[k])) for k in bright]
    return sorted(found)
