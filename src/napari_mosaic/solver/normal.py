"""The Gauss-Newton system with the image eliminated, solved in time linear in the cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mosaic.model.compiled import finite_kernel

_MOST_ITERATIONS = 200


class System:
    """Least squares in four unknowns a shot, with an image of `size` cells eliminated.

    Arrays are (K, n) and divided by the noise. `planes` (K, 4, n) are the model's derivatives,
    `index` gives each sample's cell, and `unit` is the direction, across the shots of a cell,
    that the image absorbs.
    """

    def __init__(
        self,
        planes: np.ndarray,
        unit: np.ndarray,
        index: np.ndarray,
        size: int,
        residual: np.ndarray | None = None,
    ) -> None:
        self.planes, self.unit, self.index, self.size = planes, unit, index, size
        self.residual = np.zeros_like(unit) if residual is None else residual

    @cached_property
    def score(self) -> np.ndarray:
        """(K, 4): minus the gradient of the misfit."""
        return (self.planes @ self.residual[:, :, None])[:, :, 0].astype(float)

    @cached_property
    def blocks(self) -> np.ndarray:
        """(K, 4, 4): the Hessian of each shot on its own."""
        blocks = np.empty((len(self.planes), 4, 4))
        _own_blocks(self.planes, self.unit, blocks)
        return blocks


@dataclass(frozen=True, eq=False)
class Pull:
    """A Gaussian prior on some unknowns: its precisions, and how far they now are from its mean.

    Each row t of `trends` adds (t · distance)² to the penalty.
    """

    precision: np.ndarray
    distance: np.ndarray
    trends: np.ndarray | None = None

    def force(self, distance: np.ndarray) -> np.ndarray:
        """The gradient of half the penalty, at a flat `distance`."""
        force = self.precision.ravel() * distance
        return force if self.trends is None else force + self.trends @ distance @ self.trends


@dataclass(frozen=True, eq=False)
class Step:
    """Changes to each dome, to the plan, and to the shared unknowns; and χ²'s expected fall."""

    own: np.ndarray
    plan: np.ndarray
    shared: np.ndarray
    gain: float


def solve(
    fit: System,
    own: Pull,
    plan: Pull,
    layout: np.ndarray,
    shared: Pull,
    columns: np.ndarray,
    tolerance: float,
) -> Step:
    """One step, by preconditioned conjugate gradients.

    Dome k moves by `own[k] + layout[k] @ plan`. The shared unknowns change the model by `columns`,
    (M, K, n) and divided by the noise.
    """
    count, size = len(layout), fit.size
    layout, flat = layout.reshape(4 * count, -1), columns.reshape(len(columns), fit.unit.size)
    shared_score = flat @ fit.residual.ravel() - shared.precision * shared.distance
    cross, corner = np.empty((len(columns), 4 * count)), np.diag(shared.precision)
    for m, column in enumerate(columns):
        kept = column.copy()
        project(kept, fit.unit, fit.index, size)
        cross[m] = (fit.planes @ kept[:, :, None]).ravel()
        corner[m] += flat @ kept.ravel()
    corner = (corner + corner.T) / 2

    ends = 4 * count, 4 * count + layout.shape[1]
    inverses = np.linalg.inv(fit.blocks + own.precision[:, :, None] * np.eye(4))
    rest: np.ndarray = np.zeros((len(plan.precision) + len(columns),) * 2)
    split = len(plan.precision)
    rest[:split, :split] = plan_hessian(fit, layout.reshape(count, 4, -1), plan.precision)
    rest[split:, split:] = corner
    rest = np.linalg.inv(rest)

    def product(x: np.ndarray) -> np.ndarray:
        mine, planned, common = x[: ends[0]], x[ends[0] : ends[1]], x[ends[1] :]
        moves = mine + layout @ planned
        force = common @ cross
        _add_product(fit.planes, fit.unit, fit.index, size, moves, force)
        return np.concatenate(
            [
                force + own.force(mine),
                force @ layout + plan.precision * planned,
                cross @ moves + corner @ common,
            ]
        )

    def precondition(x: np.ndarray) -> np.ndarray:
        mine = np.einsum("kab,kb->ka", inverses, x[: ends[0]].reshape(count, 4))
        return np.concatenate([mine.ravel(), rest @ x[ends[0] :]])

    score = fit.score.ravel()
    target = np.concatenate(
        [
            score - own.force(own.distance.ravel()),
            score @ layout - plan.precision * plan.distance,
            shared_score,
        ]
    )
    x, left = np.zeros_like(target), target.copy()
    direction = precondition(left)
    size_left = left @ direction
    # Far below the noise, more accuracy is of no use.
    enough = max(tolerance**2 * size_left, tolerance * count)
    for _ in range(_MOST_ITERATIONS):
        pushed = product(direction)
        curvature = direction @ pushed
        if not curvature > 0:
            break
        x += size_left / curvature * direction
        left -= size_left / curvature * pushed
        eased = precondition(left)
        size_before, size_left = size_left, left @ eased
        if size_left < enough:
            break
        direction = eased + size_left / size_before * direction
    return Step(
        x[: ends[0]].reshape(count, 4), x[ends[0] : ends[1]], x[ends[1] :], float(x @ target)
    )


def plan_hessian(fit: System, layout: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The Hessian of the plan's unknowns, without the coupling between shots."""
    rows = 4 * len(layout)
    return layout.reshape(rows, -1).T @ (fit.blocks @ layout).reshape(rows, -1) + np.diag(precision)


@finite_kernel
def project(values: np.ndarray, unit: np.ndarray, index: np.ndarray, size: int) -> None:
    """Take from `values` the part that a change of the image would explain."""
    absorbed = np.zeros(size, np.float32)
    for k in range(len(values)):
        for n in range(values.shape[1]):
            absorbed[np.uint64(index[k, n])] += unit[k, n] * values[k, n]
    for k in range(len(values)):
        for n in range(values.shape[1]):
            values[k, n] -= unit[k, n] * absorbed[np.uint64(index[k, n])]


@finite_kernel
def _add_product(
    planes: np.ndarray,
    unit: np.ndarray,
    index: np.ndarray,
    size: int,
    moves: np.ndarray,
    force: np.ndarray,
) -> None:
    change = np.zeros(unit.shape, np.float32)
    for k in range(len(planes)):
        for a in range(4):
            move = np.float32(moves[4 * k + a])
            for n in range(unit.shape[1]):
                change[k, n] += move * planes[k, a, n]
    project(change, unit, index, size)
    for k in range(len(planes)):
        for a in range(4):
            total = np.float32(0)
            for n in range(unit.shape[1]):
                total += planes[k, a, n] * change[k, n]
            force[4 * k + a] += total


@finite_kernel
def _own_blocks(planes: np.ndarray, unit: np.ndarray, blocks: np.ndarray) -> None:
    for k in range(len(planes)):
        for a in range(4):
            for b in range(a + 1):
                total = np.float32(0)
                for n in range(unit.shape[1]):
                    free = np.float32(1) - unit[k, n] * unit[k, n]
                    total += planes[k, a, n] * planes[k, b, n] * max(free, np.float32(0))
                blocks[k, a, b] = blocks[k, b, a] = total
