"""Doubts from shots that disagree where they overlap."""

from dataclasses import replace

import numpy as np

from napari_mosaic.fit import passes
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import threshold
from napari_mosaic.fit.terms.beam import shape_scores, shared_by_shots
from napari_mosaic.fit.terms.noise import lit_and_dark, sample_variances, texture
from napari_mosaic.verdict.causes import cause_of_misfit, tiling_pattern
from napari_mosaic.verdict.evidence import GLINT, NOTABLE, Doubts, Evidence

_ANOTHER_SHAPE = (
    "The residuals have the same shape in every spot, at least {:.0%} of the light, so the beam is "
    "not the one that was used, and the image is patterned all over. Let the beam be fitted, from "
    "frames that hold all of it, or give a better photograph of it."
)
_CHANGING_SHAPE = (
    "The beam's shape changes by at least {:.0%} during the mosaic, but one shape served all "
    "shots, so the image may be patterned near the start and the end of the scan. Let the laser "
    "warm up."
)


def disagreement(evidence: Evidence) -> Doubts:
    """Shots that differ over whole cells, which no denoiser can take out."""
    fit, plain = evidence.fit, evidence.plain
    if found := _disagreement(evidence):
        error, variance = found
        yield (
            f"Overlapping shots disagree by about {error / plain.level:.1%} of the scene's "
            f"brightness beyond the camera's noise, {evidence.where(variance)}. "
            f"{cause_of_misfit(fit, plain)}"
        )


def _disagreement(evidence: Evidence) -> tuple[float, np.ndarray] | None:
    """Its rms in the image and its variance on the cells, if it is sure and matters."""
    fit, plain = evidence.fit, evidence.plain
    leverage = plain.units[0] ** 2
    squares, freedom = (fit.cells.total(leverage * x) for x in (plain.residual**2, plain.freedom))
    # The variance that a unit of χ² leaves in the image; dim fringes of the field count no more.
    scale = np.minimum(GLINT * plain.level / np.maximum(plain.scene, TINY), 1) ** 2 / plain.weight
    scale = np.minimum(scale, 4 * np.median(scale[freedom >= freedom.mean()])).astype(float)
    variance = (squares - freedom) * scale
    error = (max(variance.sum(), 0) / (freedom.sum() + 1e-9)) ** 0.5
    sure = variance.sum() > threshold(1) * 2 * np.linalg.norm(freedom * scale)
    return (error, variance) if error > evidence.tolerable and sure else None


def along_edges(evidence: Evidence) -> Doubts:
    """Single samples that scatter more where the scene has detail than where it is smooth."""
    fit, linear, law = evidence.fit, evidence.fit.linear, evidence.fit.model.sensor.noise
    (bright, dark), _ = lit_and_dark(fit)
    # Under a few photons, what looks like detail is their own scatter.
    if (
        bright < dark * (1 + NOTABLE / 5) and not (law.photon or law.speckle)
    ) or law.photon > NOTABLE * linear.level:
        return
    # So it is under coarse speckle, whose own doubt names the edges if they are the cause.
    if (law.photon or law.speckle) and _disagreement(evidence):
        return
    squares, freedom = sample_variances(fit)
    slopes = fit.cells.at(np.minimum(texture(fit), (linear.level / law.sigma) ** 2))
    edges = slopes * linear.light**2 * fit.sums[passes.WEIGHT] / fit.cell_size**2
    smooth = (linear.light > 0.3) & (slopes == 0)
    usual = max(float(np.vdot(squares, smooth) / (np.vdot(freedom, smooth) + 1)), 1)
    excess, expected = (float(np.vdot(x, edges > 1)) for x in (squares - usual * freedom, freedom))
    blur = (max(excess, 0) / (float(np.vdot(freedom, edges * (edges > 1))) or 1)) ** 0.5
    # About two shots share each pixel, which halves the variance.
    error = (
        blur * law.sigma * (float(np.average(slopes, weights=linear.light**2 + TINY)) / 2) ** 0.5
    )
    if (
        excess > NOTABLE * expected + threshold(1) * (2 * expected) ** 0.5
        and error > evidence.tolerable
    ):
        yield (
            "Overlapping shots differ along the scene's edges, "
            f"{evidence.where(fit.cells.total(edges))}, as if displaced by {blur:.1f} px in ways "
            "that no shift of a whole shot undoes. Turbulence, a changing focus or a moving "
            "scene does that, and blurs or misplaces fine detail. Average several mosaics, or "
            "shoot through calmer air."
        )


def single_pixels(evidence: Evidence) -> Doubts:
    """Fine-grained errors in proportion to the signal, which the noise law has taken in."""
    fit, law, level = evidence.fit, evidence.fit.model.sensor.noise, evidence.fit.linear.level
    if not (law.photon or law.speckle):
        return
    kept = fit.inspection.kept
    core = kept[
        :, kept.shape[1] // 4 : -(kept.shape[1] // 4), kept.shape[2] // 4 : -(kept.shape[2] // 4)
    ]
    power = float(np.vdot(core, core)) + 1e-9
    down, across = (
        float(np.vdot(x[:, 1:], x[:, :-1])) / power for x in (core, core.swapaxes(1, 2))
    )
    camera = replace(law, speckle=0).variance(np.array(level))
    if abs(across - down) > NOTABLE / 2 + threshold(1) * (2 / core.size) ** 0.5:
        yield (
            f"The signal varies from {'row to row' if across > down else 'column to column'} of "
            f"the camera, which makes up {abs(across - down):.0%} of the noise in the spots, so "
            "the image may show false streaks. Check the camera's readout and its shutter."
        )
    elif (law.speckle * level) ** 2 > camera / 2 and fit.misfit < law.speckle / fit.cell_size:
        yield (
            f"Single pixels scatter by {law.speckle:.0%} of their signal from shot to shot, all "
            "over the field, which outweighs the camera's noise. That is fine speckle: more "
            "overlap, or several mosaics, would average it out."
        )


def wrong_beam(evidence: Evidence) -> Doubts:
    """A shape that all residuals share, or that changes along the scan, hides in the image."""
    fit, (scores, variances) = evidence.fit, shape_scores(evidence.fit)
    trend = scores * (12**0.5 * fit.task.times)[:, None]
    for pattern, sentence in ((scores, _ANOTHER_SHAPE), (trend, _CHANGING_SHAPE)):
        size = float(np.linalg.norm(pattern.sum(0) / (variances + 1e-30)))
        if (
            size * fit.linear.level > evidence.tolerable
            and shared_by_shots(pattern, variances).significant
        ):
            yield sentence.format(size)


def tiling(evidence: Evidence) -> Doubts:
    """An error that all overlaps share shows in none of them, but repeats with the tiling."""
    pattern = tiling_pattern(evidence.fit, evidence.plain)
    if pattern * evidence.plain.level > 2 * evidence.tolerable:
        yield (
            f"The image's brightness follows the tiling by {pattern:.1%} rms, all over the field. "
            "The beam's shape or the offset is probably not quite right: give a photograph of the "
            "beam or a dark frame, or overlap the domes more."
        )
