"""The noise law: read noise, photon noise and speckle, from how overlapping shots disagree."""

import numpy as np

from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.solver.cells import sampled
from napari_mosaic.solver.detail import Detail
from napari_mosaic.solver.problem import Problem

_SAMPLES = 60_000
_SIGNIFICANT = 5.0
# A term must raise the variance of the bright samples by this share to be worth weighting by.
_WORTHWHILE = 0.15
_MOST_GRAIN = 30.0


def grows_with_light(detail: Detail) -> bool:
    """Whether lit samples stray further than dark ones, beyond what the present law allows."""
    totals = detail.inspection.totals
    count, surprise, lever, power, weighted = (column[detail.used].sum() for column in totals[:5])
    if not (count and surprise):
        return False
    contrast = 2 * (power - lever**2 / count)
    return bool(weighted * count / surprise - lever > _SIGNIFICANT * np.sqrt(max(contrast, 1)))


def update_law(problem: Problem, detail: Detail) -> bool:
    """Estimate what is not held of the noise law; say whether the weights changed much."""
    old, totals = problem.law, detail.inspection.totals
    if problem.held.noise is not None or not totals.surprise[detail.used].sum():
        return False
    given = problem.sigma_given
    if old.photon or old.speckle or totals.wild[detail.used].any() or grows_with_light(detail):
        new = _fitted_law(problem, detail, given)
    elif given:
        return False
    else:
        ratio = totals.surprise[detail.used].sum() / totals.samples[detail.used].sum()
        new = NoiseLaw(max(old.sigma * float(np.sqrt(ratio)), problem.least_sigma))
    signals = np.array([0, 0.25, 0.75]) * problem.contrast
    problem.law = new
    return bool(np.abs(np.log(new.weighing(signals) / old.weighing(signals))).max() > 0.12)


def _fitted_law(problem: Problem, detail: Detail, sigma_given: bool) -> NoiseLaw:
    windows, domes = problem.windows, problem.domes
    stride = int(np.sqrt(windows.boxes[:, 2:].prod(1).sum() / _SAMPLES)) + 1
    points = sampled(windows, stride)
    gains = domes.gains.astype(np.float32)[:, None]
    light = domes.beam.sample(*points.distances(domes)).reshape(points.values.shape) * gains
    values = points.values - np.float32(problem.offset)
    present = points.count * detail.used[:, None]
    signal = np.maximum(light * points.at(detail.steady[::stride, ::stride]), 0)
    bright = np.quantile(signal[present > 0], 0.98) + 1e-6
    powers = np.stack([np.ones_like(signal), signal / bright, (signal / bright) ** 2])

    law = problem.law
    terms = np.array([law.sigma**2, law.photon * bright, (law.speckle * bright) ** 2])
    for _ in range(3):
        weight = present / np.tensordot(terms, powers, 1).astype(np.float32)
        total = points.at(points.total(weight * light * light)) + np.float32(1e-30)
        share = weight * light / total
        residual = values - light * points.at(points.total(share * values))
        leverage = share * light
        # A few glints would decide the law, and their errors are the domes'.
        keep = (present > 0) & (leverage < 0.9) & (signal < 3 * bright)
        if keep.sum() < 100:
            return law
        # What each term adds to a residual: its own noise, and the others' through the image.
        design = np.array(
            [
                (power * (1 - 2 * leverage) + light**2 * points.at(points.total(share**2 * power)))[
                    keep
                ]
                for power in powers
            ],
            float,
        )
        terms = _regress(design, residual[keep].astype(float) ** 2, terms, sigma_given)
        terms[0] = max(terms[0], min(problem.least_sigma, law.sigma) ** 2)
    speckle = float(np.sqrt(terms[2]) / bright)
    # White noise would average down by the pixels in a cell; grains do so less.
    grain = (problem.misfit / speckle * problem.cell_size) ** 2 if speckle else 1.0
    grain = float(np.clip(grain, 1, _MOST_GRAIN))
    return NoiseLaw(float(np.sqrt(terms[0])), float(terms[1] / bright), speckle, grain)


def _regress(
    design: np.ndarray, squares: np.ndarray, terms: np.ndarray, sigma_given: bool
) -> np.ndarray:
    """The simplest law that explains the squared residuals, from a start at `terms`."""
    expected = terms @ design
    ratio = squares / expected
    # Spikes are cut off, at a level that holds even if the start is far too low.
    limit = (
        25
        * max(float(np.quantile(ratio, 0.9)) / 2.7, 0.01)
        * (1 + 3 * design[2] * (not terms[1:].any()))
    )
    scaled, ratio = (design / expected)[:, ratio < limit], ratio[ratio < limit]
    normal, target = scaled @ scaled.T, scaled @ ratio
    best, least = terms, np.inf
    for optional in ([], [1], [2], [1, 2]):
        trial = np.array([terms[0] * sigma_given, 0, 0])
        free = optional if sigma_given else [0, *optional]
        if free:
            known = target[free] - normal[free] @ trial
            trial[free] = np.linalg.lstsq(normal[np.ix_(free, free)], known, rcond=None)[0]
        trial[0] = max(trial[0], 0.05 * terms[0])
        misfit = ratio - trial @ scaled
        cost = len(ratio) * np.log(misfit @ misfit + 1e-300) + _SIGNIFICANT**2 * len(optional)
        if (trial[optional] > _WORTHWHILE * trial[0]).all() and cost < least:
            best, least = trial, cost
    return best
