"""The 2014 paper's Fig. 3: the dome optimisers race on the true image."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from napari_mosaic.experiments.figures import plain, plot_grid
from napari_mosaic.experiments.study import Outcome, Study, truth_of
from napari_mosaic.fit.loop import rounds
from napari_mosaic.fit.start import first_fit
from napari_mosaic.model import bench
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.settings import Settings
from napari_mosaic.papers import descent
from napari_mosaic.papers.dome_objective import DomeObjective, Samples

_STARTS = {"near": (bench.SIGMA_C, bench.SIGMA_W), "far": (4.0, 2.0)}
_TOLERANCE, _REFERENCE_TOLERANCE = 0.05, 1e-4
# F is a log-likelihood, so the data cannot tell points this close to the minimum apart.
_CLOSE = 1.0
_LOWEST_SHOWN = 1e-4


def race(study: Study) -> Outcome:
    names = study.pick("baboon", "factory")
    figure, grid = plot_grid(len(_STARTS), len(names))
    rows = []
    for axes, (start, name) in zip(grid.flat, study.steps(product(_STARTS, names)), strict=True):
        sigma_c, sigma_w = _STARTS[start]
        run = study.shoot(name, "hexagonal", sigma_c=sigma_c, sigma_w=sigma_w)
        objective, theta = held_image_objective(run, truth_of(run).scene)
        optimisers: dict[str, Callable[..., descent.Iterates]] = {
            **descent.OPTIMISERS,
            "gauss-newton": partial(descent.newton, curvature=objective.curvature),
        }
        traces = {
            label: _trace(optimiser, objective, theta, _REFERENCE_TOLERANCE)
            for label, optimiser in optimisers.items()
        }
        least = min(trace[-1, 0] for trace in traces.values())
        for label, trace in traces.items():
            shown = _trace(optimisers[label], objective, theta, _TOLERANCE)[:, 0] - least
            axes.semilogy(np.maximum(shown, _LOWEST_SHOWN), ".-", label=label)
            close = np.flatnonzero(trace[:, 0] - least < _CLOSE)
            rows.append(
                {
                    "start": start,
                    "scene": name,
                    "optimiser": label,
                    f"iterations at ε = {_TOLERANCE}": len(shown) - 1,
                    "F - F* then": shown[-1],
                    "iterations to F* + 1": close[0] if len(close) else np.nan,
                    "evaluations to F* + 1": trace[close[0], 1] if len(close) else np.nan,
                    f"F - F* at ε = {_REFERENCE_TOLERANCE}": trace[-1, 0] - least,
                }
            )
        title = f"{plain(name)}: σ_c = {sigma_c:g}, σ_w = {sigma_w:g}"
        axes.set(title=title, xlabel="iteration", ylabel="F - F*")
    grid[0, 0].legend()
    return Outcome(
        f"A hexagonal tiling, with the image held at the truth. Curves stop at ε = {_TOLERANCE}, "
        f"and F* is the least energy reached at ε = {_REFERENCE_TOLERANCE}. Gauss-Newton holds the "
        "image too, unlike the product's fast step, and computes a Hessian in each iteration.",
        pd.DataFrame(rows),
        figure,
    )


def held_image_objective(run: Acquisition, image: np.ndarray) -> tuple[DomeObjective, np.ndarray]:
    """F for that image as the papers' methods descend it, and the nominal (K, 3) domes."""
    samples = Samples(deque(rounds(first_fit(run, Settings(), Calibration())), 1).pop())
    return DomeObjective(samples, image), samples.start()


def _trace(
    optimiser: Callable[..., descent.Iterates],
    objective: descent.Objective,
    theta: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """A row for each iterate: its energy, and the evaluations of F so far."""
    evaluations = 0

    def counted(theta: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal evaluations
        evaluations += 1
        return objective(theta)

    return np.array([(energy, evaluations) for _, energy in optimiser(counted, theta, tolerance)])
