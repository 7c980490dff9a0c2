"""Doubts about the camera: noise with structure, and counts that are not linear in the light."""

import numpy as np

from napari_mosaic.fit.significance import Score, threshold
from napari_mosaic.fit.terms.correlation import dark_noise
from napari_mosaic.fit.terms.noise import lit_and_dark
from napari_mosaic.verdict.evidence import GLINT, NOTABLE, Doubts, Evidence


def interference(evidence: Evidence) -> Doubts:
    """A wave across the frames, which passes for read noise but is left whole by a denoiser."""
    samples = evidence.fit.inspection.kept[:2, :128, :128].clip(-threshold(1), threshold(1))
    power = np.square(np.abs(np.fft.rfft2(samples))).mean(0)
    row, col = np.unravel_index(power.argmax(), power.shape)
    frequency = np.hypot(np.fft.fftfreq(len(power))[row], col / samples.shape[2])
    # Against a ring of its own surroundings, so that correlated noise is no wave.
    around, peak = (
        np.roll(power, n - row, 0)[: 2 * n + 1, max(col - n, 0) : col + n + 1] for n in (6, 1)
    )
    sharp = power.max() > threshold(power.size) ** 2 * np.median(around)
    if (
        sharp
        and peak.sum() > NOTABLE * power.sum()
        and frequency * min(evidence.fit.radius, len(power) / 6) > 0.5
    ):
        yield (
            f"A wave with a period of {1 / frequency:.3g} px runs across the frames and makes up "
            f"{peak.sum() / power.sum():.0%} of their noise, so the image may show false stripes. "
            "Look for electrical interference at the camera."
        )


def coarse_noise(evidence: Evidence) -> Doubts:
    """Noise in blotches, which look like features of the scene."""
    dark = dark_noise(evidence.fit)
    # Ground where hardly a photon falls has next to no noise, however much of that is shared.
    if (share := dark.far * min(dark.variance, 1)) > NOTABLE:
        yield (
            f"The background is mottled anew in each frame, all over the field: {share:.0%} of its "
            "noise is shared by pixels four apart. Such blotches pass into the image as false "
            "features. Look for stray light or backscatter, or a noise filter in the camera."
        )


def nonlinearity(evidence: Evidence) -> Doubts:
    """A pixel's faint and bright shots must be in the ratio of their light."""
    fit, linear = evidence.fit, evidence.fit.linear
    (bright, dark), counts = lit_and_dark(fit)
    advice = "The image's contrasts are then wrong. Switch off any gamma or tone curve."
    if (
        bright / dark < 1 - 2 * NOTABLE
        and np.log(bright / dark) ** 2 * min(counts) / 2 > threshold(1) ** 2
    ):
        yield (
            f"The noise is {1 - (bright / dark) ** 0.5:.0%} weaker in the spots than in the dark, "
            f"which no linear camera gives. {advice}"
        )
        return
    # Only what goes with the scene counts: the rest is the same as another beam.
    scene = np.minimum(linear.scene / np.float32(linear.level), GLINT)
    varied = scene - np.float32(np.average(scene, weights=scene * scene + 1e-9))
    bend = linear.project(linear.signal * linear.light * fit.cells.at(varied))
    power = float(np.vdot(bend, bend)) + 1e-9
    share = float(np.vdot(bend, linear.residual)) / power
    error = abs(share) * linear.level * float(np.std(scene * varied))
    variance = linear.crowding * linear.dispersion / power if error > evidence.tolerable else np.inf
    if Score(share**2 / variance, 1).significant:
        yield (
            "Where the scene is bright, the counts rise "
            f"{'faster' if share > 0 else 'more slowly'} than the light, by at least "
            f"{abs(share):.0%}, so the camera is not linear. {advice}"
        )
