"""Noise that neighbouring pixels share, as behind an image intensifier."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mosaic.fit.significance import NOTHING, Score, agreement
from napari_mosaic.fit.state import Fit, once_per_fit
from napari_mosaic.fit.terms.term import Term

# A smaller correlation between diagonal neighbours raises a wide area's variance by under half.
_LEAST = 0.025


class Correlation(Term):
    name = "correlation"
    after = ("daylight", "banding", "beam", "motion")

    def test(self, fit: Fit) -> Score:
        law = fit.model.sensor.noise
        if fit.task.held.noise is not None or law.correlation or fit.task.levels.counts_photons:
            return NOTHING
        _, count, near, far = dark_noise(fit)
        count *= len(fit.used) // len(fit.probed)
        return Score(near**2 * count, 1) if near > _LEAST + far else NOTHING

    def improve(self, fit: Fit) -> Fit:
        (variance, _, near, _), law = dark_noise(fit), fit.model.sensor.noise
        # A Gaussian of width s leaves exp(-d²/4s²) between pixels d apart.
        width = float(np.sqrt(-0.5 / np.log(min(near, 0.95)))) if near > _LEAST else 0.0
        sigma = law.sigma if fit.task.sigma_given else law.sigma * variance**0.5
        law = replace(law, sigma=sigma, correlation=width)
        return fit.with_sensor(noise=law).with_term(self.name)

    def review(self, fit: Fit) -> Fit:
        return fit if dark_noise(fit).near > _LEAST else self.improve(fit).without_term(self.name)

    def findings(self, fit: Fit) -> list[str]:
        width = fit.model.sensor.noise.correlation
        return [f"The noise is smoothed over {width:.2g} px, as by an intensifier."] * bool(width)


class DarkNoise(NamedTuple):
    """In the windows' dark corners: the `variance` in σ² of so many `samples`, and their
    correlation along the diagonal at one pixel and at three, if it is no chance.
    """

    variance: float = 1.0
    samples: int = 0
    near: float = 0.0
    far: float = 0.0


@once_per_fit
def dark_noise(fit: Fit) -> DarkNoise:
    """Measure the noise where no dome can disturb it. Frames that the beam fills have no such
    place.
    """
    if fit.task.geometry.beam is not None:
        return DarkNoise()
    kept = fit.inspection.kept
    height, width = (max(side // 5, 7) for side in kept.shape[1:])
    turned = (kept[:, ::down, ::across] for down in (1, -1) for across in (1, -1))
    corners = np.concatenate([samples[:, :height, :width] for samples in turned])
    if (count := int(np.count_nonzero(corners))) < 1000 or min(kept.shape[1:]) < 14:
        return DarkNoise()
    # Hot pixels must not count for more than a few.
    corners = corners.clip(-(limit := 10 * np.abs(corners).sum() / count), limit)
    pairs = [(corners[:, lag:, lag:], corners[:, :-lag, :-lag]) for lag in (1, 3)]
    power = float(np.mean(corners**2))
    near, far = (float(np.mean(a * b)) / power * agreement(a, b).significant for a, b in pairs)
    return DarkNoise(power * corners.size / count, count, near, far)
