"""The Gauss-Newton system with the image eliminated, solved in time linear in the cells.

Arrays over the samples are (K, n), as in `Cells`, and divided by the noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from napari_mosaic.fit.cells import Cells
from napari_mosaic.model.compiled import finite_kernel
from napari_mosaic.model.conjugate_gradients import Operator, conjugate_gradients

# Conjugate gradients stop here; the next step carries on with whatever is left.
_MOST_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class System:
    """Least squares in some unknowns of each shot, with one or more images eliminated.

    `planes` (K, A, n) are the model's derivatives. Each of `units` is a direction, across the shots
    of a cell, that an image absorbs; the scene's comes first. `residual` has no part along them.
    """

    cells: Cells
    planes: np.ndarray
    units: tuple[np.ndarray, ...]
    residual: np.ndarray

    @cached_property
    def free(self) -> np.ndarray:
        """The variance of each residual: 1 less the sample's leverage on the images."""
        return np.maximum(1 - sum(unit * unit for unit in self.units), np.float32(0))

    @cached_property
    def score(self) -> np.ndarray:
        """(K, A): minus half the gradient of χ²."""
        return (self.planes @ self.residual[:, :, None])[:, :, 0].astype(float)

    @cached_property
    def blocks(self) -> np.ndarray:
        """(K, A, A): half the Hessian of χ² for each shot on its own."""
        blocks = np.empty((*self.planes.shape[:2], self.planes.shape[1]))
        _own_blocks(self.planes, self.free, blocks)
        return blocks

    def project(self, values: np.ndarray, image_prior: Operator | None = None) -> np.ndarray:
        """Take from `values`, in place, what a change of the images would explain.

        `image_prior` gives the force with which the scene resists such a change.
        """
        for unit in self.units:
            absorbed = np.zeros(self.cells.shape, np.float32)
            _absorb(values, unit, self.cells.index, absorbed.reshape(-1))
            if image_prior and unit is self.units[0]:
                absorbed -= image_prior(absorbed)
            _release(values, unit, self.cells.index, absorbed.reshape(-1))
        return values


class Pull(NamedTuple):
    """A Gaussian prior on some unknowns: its precisions, and how far they now are from its mean.

    Each row t of `trends` adds (t · distance)² to the penalty. If there is an `allowed`, the
    unknowns change only by that projection of a step.
    """

    precision: np.ndarray
    distance: np.ndarray
    trends: np.ndarray | None = None
    allowed: Operator | None = None

    def force(self, step: np.ndarray | None = None) -> np.ndarray:
        """Half the penalty's gradient; or what a flat `step` would add to that."""
        allowed = self.allowed or np.asarray
        distance = self.distance.ravel() if step is None else allowed(step)
        force = self.precision.ravel() * distance
        return allowed(
            force if self.trends is None else force + self.trends @ distance @ self.trends
        )

    def joined(self, others: "list[Pull]") -> "Pull":
        """This prior on (K, A) unknowns, with one more for each shot from each of `others`."""
        precision = np.column_stack([pull.precision for pull in (self, *others)])
        distance = np.column_stack([pull.distance for pull in (self, *others)])
        if self.trends is None:
            return Pull(precision, distance)
        trends = self.trends.reshape(-1, *self.precision.shape)
        trends = np.pad(trends, ((0, 0), (0, 0), (0, len(others))))
        return Pull(precision, distance, trends.reshape(len(trends), -1))


_NO_PULL = Pull(np.empty(0), np.empty(0))


class Shared(NamedTuple):
    """Unknowns that all shots share.

    `forward` takes their change to the model's, `backward` is its transpose, and `information` is
    roughly their own diagonal of the Hessian.
    """

    forward: Operator
    backward: Operator
    information: np.ndarray
    pull: Pull


class ImagePrior(NamedTuple):
    """A quadratic penalty on the scene, in the unit of `System.project`: its Hessian, and half its
    gradient now."""

    force: Operator
    gradient: np.ndarray


class Step(NamedTuple):
    """Changes to each shot's (K, A) unknowns, to the plan and to each `Shared`; and χ²'s fall."""

    own: np.ndarray
    plan: np.ndarray
    shared: list[np.ndarray]
    gain: float


def solve(
    system: System,
    own: Pull,
    plan: Pull = _NO_PULL,
    layout: np.ndarray | None = None,
    shared: Sequence[Shared] = (),
    image_prior: ImagePrior | None = None,
    tolerance: float = 0.03,
) -> Step:
    """One step, in which shot k's unknowns move by `own[k] + layout[k] @ plan`."""
    count, unknowns = own.precision.shape
    layout = np.empty((count, unknowns, 0)) if layout is None else layout
    planes, flat = system.planes, layout.reshape(count * unknowns, layout.shape[2])
    pulls = [own, plan, *(part.pull for part in shared)]
    cuts = np.cumsum([0, *(pull.precision.size for pull in pulls)])
    parts = [slice(*span) for span in pairwise(cuts)]

    def backward(values: np.ndarray) -> np.ndarray:
        force = (planes @ values[:, :, None]).ravel()
        return np.concatenate([force, force @ flat, *(part.backward(values) for part in shared)])

    def product(x: np.ndarray) -> np.ndarray:
        moves = (x[parts[0]] + flat @ x[parts[1]]).astype(np.float32)
        change = (moves.reshape(count, 1, unknowns) @ planes)[:, 0]
        for part, at in zip(shared, parts[2:], strict=True):
            change += part.forward(x[at])
        priors = np.concatenate([pull.force(x[at]) for pull, at in zip(pulls, parts, strict=True)])
        return backward(system.project(change, image_prior and image_prior.force)) + priors

    inverses = np.linalg.inv(system.blocks + own.precision[:, :, None] * np.eye(unknowns))
    hessian = flat.T @ (system.blocks @ layout).reshape(flat.shape) + np.diag(plan.precision)
    by_plan = np.linalg.inv(hessian)
    diagonal = np.concatenate([[], *(part.information + part.pull.precision for part in shared)])

    def precondition(x: np.ndarray) -> np.ndarray:
        mine = np.einsum("kab,kb->ka", inverses, x[parts[0]].reshape(count, unknowns))
        return np.concatenate([mine.ravel(), by_plan @ x[parts[1]], x[cuts[2] :] / diagonal])

    residual = system.residual
    if image_prior:
        residual = residual + system.units[0] * system.cells.at(image_prior.gradient)
    target = backward(residual) - np.concatenate([pull.force() for pull in pulls])
    # Far below the noise, more accuracy is of no use.
    enough = tolerance * count
    x = conjugate_gradients(product, precondition, target, _MOST_ITERATIONS, enough)
    mine, planned, *common = (x[at] for at in parts)
    return Step(mine.reshape(count, unknowns), planned, common, float(x @ target))


@finite_kernel
def _absorb(values: np.ndarray, unit: np.ndarray, index: np.ndarray, absorbed: np.ndarray) -> None:
    for k in range(len(values)):
        for n in range(values.shape[1]):
            absorbed[index[k, n]] += unit[k, n] * values[k, n]


@finite_kernel
def _release(values: np.ndarray, unit: np.ndarray, index: np.ndarray, absorbed: np.ndarray) -> None:
    for k in range(len(values)):
        for n in range(values.shape[1]):
            values[k, n] -= unit[k, n] * absorbed[index[k, n]]


@finite_kernel
def _own_blocks(planes: np.ndarray, free: np.ndarray, blocks: np.ndarray) -> None:
    for k in range(len(planes)):
        for a in range(planes.shape[1]):
            for b in range(a + 1):
                total = np.float32(0)
                for n in range(free.shape[1]):
                    total += planes[k, a, n] * planes[k, b, n] * free[k, n]
                blocks[k, a, b] = blocks[k, b, a] = total
