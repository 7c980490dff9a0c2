"""A shift of the scene in each shot, from how the overlaps are out of register."""

import numpy as np

from napari_mosaic.image import primal_dual
from napari_mosaic.model.fused import Fused
from napari_mosaic.solver import normal
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.problem import Problem

_SIGNIFICANT = 2.5
_SMOOTHING = 0.5
_MOST_STEPS = 8
_FIRST_STIFFNESS = 1.7
# The mean squared step, in units of each shift's own variance, that ends the search.
_SETTLED = 0.1
_LARGEST_STEP = 1.5


def update_shifts(problem: Problem, detail: Detail) -> bool:
    """Register the shots to the image, if they are out of register; say whether they are."""
    used = problem.used
    # A blurred image understates how sharply the misfit turns; each step shows by how much.
    stiffness, step, last_score = _FIRST_STIFFNESS, None, None
    for _ in range(_MOST_STEPS):
        system = _system(problem, detail)
        information = np.einsum("kaa->ka", system.blocks)[:, :2] + 1e-9
        if not problem.sigma_shift:
            squares = np.minimum(system.score[:, :2] ** 2 / information, 25)[used]
            if squares.mean() < _SIGNIFICANT + 5 * np.sqrt(2 / squares.size):
                return False
            problem.sigma_shift = 1.0
        if step is not None:
            overshoot = 1 - np.sum(step * system.score[:, :2]) / np.sum(step * last_score)
            stiffness = max(stiffness * float(np.clip(overshoot, 0.6, 2)), 1.0)
        step = np.clip(_solve(problem, system, stiffness), -_LARGEST_STEP, _LARGEST_STEP)
        last_score = system.score[:, :2] - problem.shifts / problem.sigma_shift**2
        problem.shifts = problem.shifts + step
        # The spot stays where it is in the frame, so in the image it moves the other way.
        problem.theta[:, :2] -= step
        if problem.held.sigma_shift is None:
            doubt = 1 / (information + problem.sigma_shift**-2)
            problem.sigma_shift = float(np.sqrt(np.mean((problem.shifts**2 + doubt)[used])))
        problem.recut()
        if np.mean((step**2 * information)[used]) < _SETTLED:
            break
        detail = Detail(problem)
    problem.prior.displace(problem.shifts)
    return True


def _solve(problem: Problem, system: normal.System, stiffness: float) -> np.ndarray:
    count = len(problem.shifts)
    precision = np.full((count, 4), problem.sigma_shift**-2 / stiffness)
    distance = np.pad(problem.shifts, ((0, 0), (0, 2))) * problem.used[:, None] * stiffness
    nothing = normal.Pull(np.empty(0), np.empty(0))
    no_layout, no_columns = np.empty((count, 4, 0)), np.empty((0, *system.unit.shape), np.float32)
    own = normal.Pull(precision, distance)
    return (
        normal.solve(system, own, nothing, no_layout, nothing, no_columns, 0.01).own[:, :2]
        / stiffness
    )


def _system(problem: Problem, detail: Detail) -> normal.System:
    """The misfit's gradient by each shift, from pixels; its Hessian, from cells."""
    windows, cells, law = problem.windows, problem.cells, detail.law
    weight, back = detail.weighted(law.grain)
    fused = Fused(weight, back, law.sigma)
    image = primal_dual.PrimalDual(fused).solve(_SMOOTHING / law.sigma, waves=2)
    slopes = -np.array(np.gradient(image)) * fused.lit
    down, across = detail.factors
    score = np.zeros((len(down), 4))
    for k in np.flatnonzero(detail.used).tolist():
        window, shot = windows.field_slices(k), windows.shot(k)
        light = down[k, : len(shot)] @ across[k, :, : shot.shape[1]]
        residual = shot - np.float32(problem.offset) - light * fused.preview[window]
        pull = np.where(np.isfinite(shot), residual, 0) * light
        pull /= law.weighing(light * detail.pilot[window])
        score[k, :2] = np.einsum("aij,ij->a", slopes[:, *window], pull)

    # A cell's 2×2 sum of slope products is L Lᵀ, so it acts as two samples with L's columns.
    starts = [np.arange(0, side, problem.cell_size) for side in windows.shape]
    products = np.array([slopes[0] ** 2, slopes[0] * slopes[1], slopes[1] ** 2])
    by_row, mixed, by_col = np.add.reduceat(np.add.reduceat(products, starts[0], 1), starts[1], 2)
    first = np.sqrt(by_row) + np.float32(1e-10)
    second = np.sqrt(np.maximum(by_col - (mixed / first) ** 2, 0))
    fit = problem.linearised()
    trust = (cells.count > 0) * detail.used[:, None] / law.weighing(fit.light * fit.scene)
    lit = np.sqrt(trust, dtype=np.float32) * fit.light
    unit = lit / np.sqrt(cells.at(cells.total(lit * lit)) + np.float32(1e-20))
    planes = np.zeros((len(lit), 4, 2, lit.shape[1]), np.float32)
    for axis, sample, factor in ((0, 0, first), (1, 0, mixed / first), (1, 1, second)):
        planes[:, axis, sample] = lit * cells.at(factor)
    index = np.hstack([cells.index, cells.index + first.size])
    system = normal.System(
        planes.reshape(len(lit), 4, -1), np.hstack([unit, unit]), index, 2 * first.size
    )
    system.score = score
    return system
