"""The 2012 paper's image step (§3): exact total variation on grey levels, by minimum cuts.

The energy splits over the level sets {u ≥ μ}, each of which is a minimum cut. The dyadic scheme
settles one bit of every pixel per cut, from the highest down.
"""

import maxflow
import numpy as np

from napari_mosaic.image.primal_dual import AXIAL, DIAGONAL
from napari_mosaic.model.compiled import finite_kernel
from napari_mosaic.model.fused import Fused

# Each unordered 8-neighbour pair, as the step from its first pixel, with Boykov and Kolmogorov's
# weight.
_STEPS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
_WEIGHTS = np.array([AXIAL, AXIAL, DIAGONAL, DIAGONAL])
# Capacities are whole multiples of βσ²/_UNITS, so sums are exact and ties always fall one way.
_UNITS = 2.0**36
_SWEEPS = 60
_OVER_RELAXATION = 1.9


def denoise(fused: Fused, beta: float, bits: int, top: float) -> np.ndarray:
    """The minimiser of Σ (W u²/2 - B u)/σ² + β TV(u) over 2**bits levels from 0 to `top`.

    A cut cannot undo blur, so `fused.psf` is not used.
    """
    level = top / (2**bits - 1)
    weight, back = fused.weight.astype(float), fused.back.astype(float)
    strength = beta * fused.sigma**2
    if strength == 0:
        plain = np.divide(back, weight, out=np.zeros_like(back), where=weight > 0)
        return (level * np.rint(np.clip(plain, 0, top) / level)).astype(np.float32)
    weight *= level * _UNITS / strength
    back *= _UNITS / strength
    capacities = np.rint(_UNITS * _WEIGHTS)
    flow = _starting_flow(weight, back, capacities)

    levels = np.zeros(weight.shape, np.int32)
    nodes = np.arange(levels.size).reshape(levels.shape)
    ends = np.empty((2, len(_STEPS) * levels.size), np.int64)
    room = np.empty(ends.shape)
    graph = maxflow.GraphFloat(levels.size, ends.shape[1])
    for bit in reversed(range(bits)):
        # What each pixel pays for rising to the middle of the levels still open to it (eq. 16).
        cost = np.rint(np.clip(weight * (levels + (2**bit - 0.5)) - back, -4 * _UNITS, 4 * _UNITS))
        count = _link(levels, capacities, flow, cost, ends, room)
        graph.reset()
        graph.add_nodes(levels.size)
        graph.add_edges(*ends[:, :count], *room[:, :count])
        graph.add_grid_tedges(nodes, np.maximum(cost, 0), np.maximum(-cost, 0))
        graph.maxflow()
        levels[graph.get_grid_segments(nodes)] += 2**bit
    return (level * levels).astype(np.float32)


def choose_top(fused: Fused) -> float:
    """The highest grey level: a little above the brightest value that noise does not explain."""
    weight = fused.weight.astype(float)
    if not weight.any():
        return fused.sigma
    # Far down a dome's skirt, a small error in its place makes B/W wildly wrong.
    lit = weight >= 0.01 * (weight**2).sum() / weight.sum()
    at_least = fused.back[lit] / weight[lit] - 3 * fused.sigma / np.sqrt(weight[lit])
    return max(1.1 * float(at_least.max()), 4 * fused.sigma / float(weight.max()) ** 0.5)


def _starting_flow(weight: np.ndarray, back: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    """A flow within the capacities that is close to the maximum flow at every level at once.

    Any such flow leaves the cuts as they are. A good one leaves the max-flow little to do.
    """
    give = 1 / np.maximum(weight, 1e-4 * weight.max() or 1)
    flow = np.zeros((len(_STEPS), *weight.shape))
    _relax(back * give, give, capacities, flow, _SWEEPS)
    return np.rint(flow, out=flow)


@finite_kernel
def _relax(
    height: np.ndarray, give: np.ndarray, capacities: np.ndarray, flow: np.ndarray, sweeps: int
) -> None:
    """Let each pair of neighbours level out, as far as the capacity between them allows."""
    rows, cols = height.shape
    extra = np.empty(cols)
    for _ in range(sweeps):
        for row in range(rows):
            for pair in range(len(_STEPS)):
                down, across = _STEPS[pair]
                if row + down == rows:
                    continue
                first, last = max(0, -across), cols - max(0, across)
                here, there = height[row, first:last], height[row + down, first + across :]
                give_here, give_there = give[row, first:], give[row + down, first + across :]
                sent, capacity = flow[pair, row, first:], capacities[pair]
                # Pairs along a row share pixels, and would overshoot if they all pushed as hard.
                eagerness = _OVER_RELAXATION if down else _OVER_RELAXATION / 2
                # Three loops, because each vectorises and their union does not.
                for n in range(len(here)):
                    push = eagerness * (here[n] - there[n]) / (give_here[n] + give_there[n])
                    extra[n] = min(max(sent[n] + push, -capacity), capacity) - sent[n]
                for n in range(len(here)):
                    sent[n] += extra[n]
                    here[n] -= extra[n] * give_here[n]
                for n in range(len(here)):
                    there[n] += extra[n] * give_there[n]


@finite_kernel
def _link(
    levels: np.ndarray,
    capacities: np.ndarray,
    flow: np.ndarray,
    cost: np.ndarray,
    ends: np.ndarray,
    room: np.ndarray,
) -> int:
    """List the edges of one cut, with the room that `flow` leaves each way; update `cost`."""
    rows, cols = levels.shape
    count = 0
    for row in range(rows):
        for col in range(cols):
            for pair in range(len(_STEPS)):
                to_row, to_col = row + _STEPS[pair, 0], col + _STEPS[pair, 1]
                if to_row == rows or not 0 <= to_col < cols:
                    continue
                gap = levels[row, col] - levels[to_row, to_col]
                # A higher bit has already ordered a pair with a gap, so its edge is simply full.
                sent = np.sign(gap) * capacities[pair] if gap else flow[pair, row, col]
                cost[row, col] += sent
                cost[to_row, to_col] -= sent
                if not gap:
                    ends[0, count], ends[1, count] = row * cols + col, to_row * cols + to_col
                    room[0, count] = capacities[pair] + sent
                    room[1, count] = capacities[pair] - sent
                    count += 1
    return count
