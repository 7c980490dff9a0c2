"""A level of its own in each row or column of each frame: banding, and frame-transfer smear."""

from dataclasses import replace

import numpy as np

from napari_mosaic.fit.frames import dark_part, found_model, frames
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import (
    NOTHING,
    Score,
    agreement,
    prior_variance,
    strongest,
    threshold,
)
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.term import Term


class Banding(Term):
    name = "banding"

    def test(self, fit: Fit) -> Score:
        return strongest(_line_test(fit, 0), _line_test(fit, 1), _smear_test(fit))

    def improve(self, fit: Fit) -> Fit:
        tests = _line_test(fit, 0), _line_test(fit, 1), _smear_test(fit)
        before = fit.terms.get(self.name, (0, 0, 0))
        wanted = [bool(size) or test.significant for size, test in zip(before, tests, strict=True)]
        model, acquisition = found_model(fit), fit.task.acquisition
        model = replace(model, background=replace(model.background, rows=None, columns=None))
        sigma, count = model.sensor.noise.sigma, len(acquisition)
        height, width = acquisition.frame_shape
        rows, columns = np.zeros((2, count, height), "f4"), np.zeros((3, count, width), "f4")
        bad = np.zeros(acquisition.shape, bool)
        bad[*model.sensor.bad_pixels.T] = True
        for frame in frames(fit, model, np.arange(count)):
            k, (residual, weight, signal) = frame.k, dark_part(fit, frame)
            down, across = acquisition.overlap(k)[0]
            limit = np.float32(threshold(residual.size)) * max(sigma, residual[::8, ::8].std())
            weight[bad[frame.window]] = 0
            weighted = weight * residual.clip(-limit, limit)
            rows[:, k, down] = weighted.sum(1), weight.sum(1)
            columns[:, k, across] = weighted.sum(0), weight.sum(0), signal.sum(0)
        # Smear gives each pixel a share of all the light in its column.
        light = columns[2] - _level(columns[2] * columns[1], columns[1])
        smear = float(np.vdot(light, columns[0]) / (np.vdot(light, light * columns[1]) + TINY))
        smear *= (
            wanted[2]
            and smear > 0
            and Score(smear * np.vdot(light, columns[0]) / sigma**2, 1).significant
        )
        by_row = _shrunk(rows[0], rows[1], sigma) * wanted[0]
        rest = columns[0] - np.float32(smear) * columns[2] * columns[1]
        by_column = (
            _shrunk(rest - _level(rest, columns[1]) * columns[1], columns[1], sigma) * wanted[1]
        )
        if fit.witness is not None:
            # What all frames share is the daylight's.
            by_row, by_column = by_row - by_row.mean(0), by_column - by_column.mean(0)
        sizes = by_row.std(), by_column.std(), smear
        by_column += np.float32(smear) * columns[2]
        found = {
            "rows": by_row if by_row.any() else None,
            "columns": by_column if by_column.any() else None,
        }
        return fit.with_background(**found).with_term(self.name, sizes)

    def review(self, fit: Fit) -> Fit:
        return self.improve(fit)

    def findings(self, fit: Fit) -> list[str]:
        by_row, by_column, smear = fit.terms.get(self.name, (0, 0, 0))
        sentences = [
            f"Each frame's {lines} have levels of their own, {size:.3g} rms, which came off."
            for lines, size in (("rows", by_row), ("columns", by_column))
            if size
        ]
        if smear:
            sentences.append(
                f"Frame-transfer smear of {smear:.2g} of each column's light came off."
            )
        return sentences


def _line_test(fit: Fit, axis: int) -> Score:
    """Only a line's two dark ends agree under banding and under nothing else.

    Differences between neighbouring lines leave out whatever is smooth.
    """
    samples = fit.inspection.kept.swapaxes(1, 1 + axis)
    length = max(samples.shape[2] // 4, 1)
    ends = [
        np.diff(part.sum(2), axis=1) for part in (samples[..., :length], samples[..., -length:])
    ]
    if not agreement(*ends).significant:
        return NOTHING
    variance = float(np.mean(ends[0] * ends[1])) / (2 * length**2)
    count = len(fit.used) * samples.shape[1]
    return Score(count + variance * fit.windows.values.size, count)


def _level(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return sums.sum(1, keepdims=True) / (weights.sum(1, keepdims=True) + TINY)


def _shrunk(sums: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    """The lines' means about the mean of all, shrunk by their noise."""
    means, errors = (
        sums / (weights + TINY) - sums.sum() / (weights.sum() + TINY),
        sigma**2 / (weights + 1e-6),
    )
    variance = prior_variance((means - means.mean(0)).ravel(), errors.ravel())
    return (means * (variance / (variance + errors))).astype(np.float32)


def _smear_test(fit: Fit) -> Score:
    """Whether the dark cells above and below a spot are brighter than those beside it."""
    linear, cells = fit.linear, fit.cells
    light = cells.unfolded(linear.light * cells.at(linear.scene) * (linear.root > 0))
    dark = cells.unfolded(linear.root * (linear.light < 0.05))
    streak = dark * (light.sum(1, keepdims=True) - light.sum(2, keepdims=True))
    scores = np.einsum("kij,kij->k", streak, cells.unfolded(linear.residual)).astype(float)
    if not agreement(scores, np.ones_like(scores)).significant:
        return NOTHING
    return Score(scores.sum() ** 2 / float(np.vdot(streak, streak)), 1)
