"""The noise law: read noise, photon noise and speckle, from how overlapping shots scatter.

It is the last explanation tried, since it can soak up any other. It is measured where the scene is
smooth, so that scatter along edges, which no noise gives, stays out of it.
"""

from dataclasses import replace

import numpy as np

from napari_mosaic.fit import passes
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import NOTHING, Score, threshold
from napari_mosaic.fit.state import Fit, once_per_fit
from napari_mosaic.fit.terms.term import Term
from napari_mosaic.model.calibration import Calibration, NoiseLaw
from napari_mosaic.model.pyramid import block_sums

# A variance that is off by less than this share makes no difference to the weights.
_WORTHWHILE = 0.12
# Weights that count the speckle more often than this gain nothing more.
_MOST_GRAIN = 30.0
# This many cells settle the law to a percent.
_ENOUGH_CELLS = 20_000
# A photon counter has no read noise. This share of one photon keeps its weights finite.
_LEAST_PHOTON_SIGMA = 0.1


class Noise(Term):
    name = "noise"
    after = (
        "pixels",
        "banding",
        "daylight",
        "flicker",
        "levels",
        "correlation",
        "jitter",
        "beam",
        "motion",
        "reflections",
    )

    def expect(self, fit: Fit, other: Calibration) -> Fit:
        law, own, levels = other.noise, fit.model.sensor.noise, fit.task.levels
        if law is None and levels.counts_photons and not fit.task.sigma_given:
            count = 12**0.5 * levels.least_sigma
            law = NoiseLaw(_LEAST_PHOTON_SIGMA * count, count)
        if fit.task.held.noise is not None or law is None or not (law.photon or law.speckle):
            return fit
        law = replace(law, sigma=own.sigma if fit.task.sigma_given else law.sigma, correlation=0)
        return fit.with_sensor(noise=replace(law, grain=1, area=0)).with_term(self.name)

    def test(self, fit: Fit) -> Score:
        if fit.task.held.noise is not None:
            return NOTHING
        ratios, counts = lit_and_dark(fit)
        bright, dark = np.log(ratios)
        dark *= not (fit.task.sigma_given or fit.task.levels.counts_photons)
        off = abs(bright - dark) > _WORTHWHILE / 2 or abs(dark) > _WORTHWHILE
        chi2 = off * float(counts @ [bright**2, dark**2]) / 2
        # Faint speckle shows only once a cell has averaged the other noise down.
        law, signal = fit.model.sensor.noise, fit.linear.level / fit.model.sensor.noise.sigma
        unnamed = not law.speckle and fit.misfit * signal * fit.cell_size > 1.5
        return Score(chi2 + unnamed * counts[0] / fit.cell_size**2, 2)

    def improve(self, fit: Fit) -> Fit:
        return fit.with_sensor(noise=measured_law(fit)).with_term(self.name)

    def review(self, fit: Fit) -> Fit:
        new, signals = self.improve(fit), np.array([0, 0.5, 2]) * fit.linear.level
        ratios = new.model.sensor.noise.variance(signals) / fit.model.sensor.noise.variance(signals)
        return new if np.abs(np.log(ratios)).max() > _WORTHWHILE else fit

    def findings(self, fit: Fit) -> list[str]:
        law, task = fit.model.sensor.noise, fit.task
        how = "as given" if task.held.noise or task.sigma_given else "measured"
        sentences = [f"The read noise σ is {law.sigma:.3g} ({how})."]
        if law.photon:
            sentences.append(
                f"Photon noise, at {law.photon:.3g} counts per photoelectron, weights the samples."
            )
        if law.speckle:
            sentences.append(
                f"Speckle, or another error of {law.speckle:.1%} of the signal, weights the "
                "samples."
            )
        return sentences


def final_law(fit: Fit) -> NoiseLaw:
    """The law with σ to its last digits, and with the size of the speckle's grains."""
    law, task, size = fit.model.sensor.noise, fit.task, fit.cell_size
    if task.held.noise is not None:
        return law
    if not (task.sigma_given or law.photon or law.speckle):
        squares, freedom = (float(x.sum(dtype=float)) + 1 for x in sample_variances(fit))
        law = replace(
            law, sigma=max(law.sigma * (squares / freedom) ** 0.5, task.levels.least_sigma)
        )
    if not fit.misfit or Noise.name not in fit.terms:
        return law
    # Grains are taken to be Gaussian, of the width that makes neighbouring cells as alike as seen.
    linear, cells = fit.linear, fit.cells
    errors, reach = (
        cells.unfolded(linear.residual * linear.signal),
        cells.unfolded(linear.signal**2 * linear.free**0.5),
    )
    shared = sum(float(np.vdot(e[:, 1:], e[:, :-1])) for e in (errors, errors.swapaxes(1, 2)))
    shared /= (
        sum(float(np.vdot(r[:, 1:], r[:, :-1])) for r in (reach, reach.swapaxes(1, 2))) + 1e-30
    )
    contrast = fit.misfit**2 + (law.speckle / size) ** 2
    grains = [NoiseLaw(1, correlation=width) for width in np.linspace(0, fit.radius / 3, 65)]
    alike = []
    for grain in grains:
        own, pair = (grain.crowding(n) / size**2 for n in (size, 2 * size))
        # A dome's gain and centre take up this share of the speckle, all of it smooth.
        taken = min(3 * (grain.correlation / fit.radius) ** 2, own / 2)
        alike.append(((own * pair) ** 0.5 - own - taken) / (own - taken))
    grain = grains[int(np.argmin(np.abs(np.subtract(alike, shared / contrast))))]
    speckle = size * (contrast / grain.crowding(size)) ** 0.5
    if grain.correlation > 1 and (law.photon or speckle < 0.8 * law.speckle):
        # Coarse grains tell speckle from photon noise better than the growth of the variance does.
        rest = law.photon + (law.speckle**2 - speckle**2) * linear.level
        law = replace(law, photon=max(rest, 0), speckle=speckle if rest > 0 else law.speckle)
    speckle = law.speckle or speckle
    times = float(np.clip(contrast * (size / speckle) ** 2, 1, _MOST_GRAIN))
    return replace(
        law, speckle=speckle, grain=times, area=max(4 * np.pi * grain.correlation**2, times)
    )


def sample_variances(fit: Fit, all_shots: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the sum of its squared residuals over their noise, and what that should be."""
    sums, motion = fit.inspection.cells, fit.model.motion
    counted = (fit.used | all_shots).astype(np.float32)[:, None]
    squares, freedom = sums[passes.SQUARE] * counted, sums[passes.FREEDOM] * counted
    if fit.task.levels.floor is not None:
        # What the floor hides lies in the dark cells.
        dark = sums[passes.WEIGHT] * counted * (fit.linear.light < 0.1)
        hidden = fit.windows.hidden / fit.model.sensor.noise.sigma**2 / (dark.sum(1) + 1)
        squares += dark * hidden.astype(np.float32)[:, None]
    if motion is not None and not fit.model.sensor.noise.correlation:
        from napari_mosaic.model.resampling import noise_gain

        freedom *= noise_gain(motion.shifts)[:, None]
    return squares, freedom


@once_per_fit
def lit_and_dark(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The samples' variance over the law's, in the spots and outside them; and their counts."""
    squares, freedom = sample_variances(fit)
    lit = (fit.linear.light * fit.cells.at(fit.linear.scene) > 0.3 * fit.linear.level).astype("f4")
    sums = np.array([[np.vdot(x, lit), x.sum(dtype=float)] for x in (squares, freedom)])
    sums[:, 1] -= sums[:, 0]
    squares, counts = np.maximum(sums, 0) + 1
    return squares / counts, counts


@once_per_fit
def texture(fit: Fit) -> np.ndarray:
    """On the grid: the mean of |∇u|²/σ² where it stands out of the image's noise, and else 0."""
    image, weight = (
        fit.residuals.image / np.float32(fit.model.sensor.noise.sigma),
        fit.residuals.maps.weight,
    )
    squares, trust = np.zeros((2, *image.shape), np.float32)
    for values, weights, square, total in (
        (image, weight, squares, trust),
        (image.T, weight.T, squares.T, trust.T),
    ):
        pair = weights[1:] * weights[:-1] / (weights[1:] + weights[:-1] + TINY)
        square[1:] += pair * np.square(values[1:] - values[:-1]) - (pair > 0)
        total[1:] += pair / 2
    excess = block_sums(squares, fit.cell_size)
    # The sum of 2n² correlated χ² scatters by about 2.5 n.
    return excess * (excess > 5 * fit.cell_size) / (block_sums(trust, fit.cell_size) + TINY)


def measured_law(fit: Fit) -> NoiseLaw:
    """The simplest law that explains the squared residuals on the scene's smoother parts."""
    law, cells, task = fit.model.sensor.noise, fit.cells, fit.task
    squares, freedom = sample_variances(fit)
    pilot = np.maximum(fit.residuals.pilot, 0) / np.float32(law.sigma)
    area = block_sums(np.ones_like(pilot), cells.size)
    light = np.maximum(fit.linear.light, 0)
    mean, square = (block_sums(pilot**n, cells.size) / area for n in (1, 2))
    signal, power = light * cells.at(mean), light * light * cells.at(square)
    # Each term as a share of the variance that the samples were weighted by.
    trust = 1 / (
        1 + np.float32(law.photon / law.sigma) * signal + np.float32(law.speckle**2) * power
    )
    # The pilot has lost some contrast, which would bend the law.
    raw = np.maximum(fit.linear.raw, 0) / np.float32(law.sigma)
    signal, power = light * cells.at(raw), light * light * cells.at(square - mean**2 + raw**2)
    leverage = fit.sums[passes.WEIGHT] * fit.used[:, None] * light * light
    leverage /= cells.at(cells.total(leverage)) + TINY
    detail, level = texture(fit), fit.linear.level
    smooth = detail <= np.median(detail[fit.linear.scene >= min(level / 4, fit.linear.scene.max())])
    # A few glints would decide the law, and their errors are the domes'.
    chosen = (
        (freedom > 0.1 * cells.size**2)
        & (cells.at(smooth) > 0)
        & (power < (5 * level / law.sigma) ** 2)
    )
    counts_photons = task.levels.counts_photons
    if counts_photons:
        chosen &= signal * law.sigma > task.levels.least_sigma
    chosen = np.flatnonzero(chosen & (leverage < 0.9))
    chosen = chosen[:: len(chosen) // _ENOUGH_CELLS + 1]
    if len(chosen) < 30:
        return law
    # A residual holds its own sample's noise, and the others' through the image.
    design = [
        (term * (1 - 2 * leverage) + leverage * cells.at(cells.total(leverage * term))).flat[chosen]
        for term in (trust, signal * trust, power * trust)
    ]
    free = freedom.flat[chosen].astype(float)
    # The squares of a few whole counts scatter far more than those of normal noise.
    count = max(law.photon, 12**0.5 * task.levels.least_sigma) / law.sigma
    read, photon, speckle = _regress(
        np.array(design, float) / (1 - leverage.flat[chosen]),
        squares.flat[chosen] / free,
        free / (1 + count**2 * trust.flat[chosen] / 2),
        np.array([1, law.photon / law.sigma, law.speckle**2]),
        task.sigma_given or counts_photons,
    ).tolist()
    least = min(task.levels.least_sigma, _LEAST_PHOTON_SIGMA * photon * law.sigma or np.inf)
    sigma = (
        law.sigma if task.sigma_given else max(law.sigma * read**0.5 * (not counts_photons), least)
    )
    return replace(law, sigma=sigma, photon=photon * law.sigma, speckle=speckle**0.5)


def _regress(
    design: np.ndarray, ratio: np.ndarray, free: np.ndarray, terms: np.ndarray, sigma_known: bool
) -> np.ndarray:
    """Fit `ratio` ≈ terms @ design, for χ² of `free` degrees over that number, from a start."""
    bright = np.quantile(design / design[0], 0.95, axis=1)
    for turn in range(3):
        scaled, excess = design / (terms @ design), ratio / (terms @ design)
        # A spoiled cell is left out, at a level that holds even if the start is far too low.
        sound = excess < max(np.quantile(excess, 0.98), 1) * (2 + threshold(len(free)) ** 2 / free)
        weighted = scaled * free * sound / 2
        normal, target = weighted @ scaled.T, weighted @ excess
        dispersion = max(np.average((excess - 1) ** 2 * free / 2, weights=sound), 1)
        costs = {}
        for optional in ([], [1], [2], [1, 2]):
            trial, unknown = (
                np.array([sigma_known, 0, 0], float),
                [0] * (not sigma_known) + optional,
            )
            known = target[unknown] - normal[unknown] @ trial
            trial[unknown] = np.linalg.lstsq(normal[np.ix_(unknown, unknown)], known)[0]
            trial[0] = max(trial[0], 0.01)
            if ((trial * bright)[optional] > _WORTHWHILE * (trial @ bright)).all():
                misfit = (trial @ normal @ trial - 2 * trial @ target) / dispersion
                costs[misfit + (turn == 2) * 2 * threshold(1) ** 2 * len(optional)] = trial
        terms = costs[min(costs)]
    return terms
