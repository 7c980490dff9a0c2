"""A shift of the scene in each shot, from how the overlaps are out of register."""

from copy import copy

import numpy as np

from napari_mosaic.solver import normal, primal_dual
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.fused import Fused
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.problem import Problem

_SIGNIFICANT = 2.5
_SMOOTHING = 0.5
_MOST_STEPS = 8
_SETTLED = 0.03
_LARGEST_STEP = 1.5


def update_shifts(problem: Problem, detail: Detail) -> bool:
    """Register the shots to the image, if they are out of register; say whether they moved."""
    before, held = problem.shifts, problem.held.sigma_shift
    for _ in range(_MOST_STEPS):
        fit = _linearised(problem, detail)
        used = problem.used
        information = np.einsum("kaa->ka", fit.blocks)[used, :2] + 1e-9
        squares = np.minimum(fit.score[used, :2] ** 2 / information, 25)
        if not problem.sigma_shift:
            if squares.mean() < _SIGNIFICANT + 5 * np.sqrt(2 / squares.size):
                return False
            problem.sigma_shift = 1.0
        precision = np.full((len(used), 4), problem.sigma_shift**-2)
        distance = np.pad(problem.shifts, ((0, 0), (0, 2))) * used[:, None]
        nothing = normal.Pull(np.empty(0), np.empty(0))
        step = normal.solve(
            fit,
            normal.Pull(precision, distance),
            nothing,
            np.empty((len(used), 4, 0)),
            nothing,
            np.empty((0, *fit.unit.shape), np.float32),
            tolerance=0.01,
        ).own[:, :2]
        step = np.clip(step, -_LARGEST_STEP, _LARGEST_STEP)
        problem.shifts = problem.shifts + step
        # The spot stays where it is in the frame, so in the image it moves the other way.
        problem.theta[:, :2] -= step
        if not held:
            doubt = 1 / (information + precision[used, :2])
            problem.sigma_shift = float(np.sqrt(np.mean(problem.shifts[used] ** 2 + doubt)))
        problem.recut()
        if np.sqrt(np.mean(step[used] ** 2)) < _SETTLED:
            break
        detail = Detail(problem)
    problem.prior.displace(problem.shifts)
    return bool(np.sqrt(np.mean((problem.shifts - before) ** 2)) > 2 * _SETTLED)


def _linearised(problem: Problem, detail: Detail) -> Linearised:
    """The misfit's gradient by each shift, from pixels; its Hessian, from cells."""
    windows, law = problem.windows, problem.law
    weight, back = detail.maps[:2]
    fused = Fused(weight, back, law.sigma)
    image = primal_dual.denoise(fused, _SMOOTHING / law.sigma)
    slopes = -np.array(np.gradient(image)) * fused.lit
    mean, (down, across) = fused.preview, detail.factors
    score = np.zeros((len(down), 4))
    for k in np.flatnonzero(detail.used):
        window, shot = windows.field_slices(k), windows.shot(k)
        light = down[k, : len(shot)] @ across[k, :, : shot.shape[1]]
        pull = (shot - np.float32(problem.offset) - light * mean[window]) * light
        pull /= law.weighing(light * detail.pilot[window])
        score[k, :2] = np.einsum(
            "aij,ij->a", slopes[:, *window], np.where(np.isfinite(pull), pull, 0)
        )

    fit = copy(problem.linearised())
    cells, size = fit.cells, problem.cell_size
    starts = [np.arange(0, side, size) for side in windows.shape]
    power = np.add.reduceat(np.add.reduceat(slopes**2, starts[0], 1), starts[1], 2)
    trust = (cells.count > 0) * detail.used[:, None] / law.weighing(fit.light * fit.scene)
    lit = np.sqrt(trust, dtype=np.float32) * fit.light
    fit.unit = lit / np.sqrt(cells.at(cells.total(lit * lit)) + np.float32(1e-20))
    fit.planes = np.zeros_like(fit.planes)
    for axis in (0, 1):
        fit.planes[:, axis] = lit * cells.at(np.sqrt(power[axis]))
    fit.score = score
    return fit
