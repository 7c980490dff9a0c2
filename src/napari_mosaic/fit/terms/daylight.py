"""Daylight: a passive image in every frame, which moves with the scene.

It is a second unknown at each pixel, eliminated like the first. Whatever the frames hold outside
the windows, frames without the laser included, is summed once and joins that elimination.
"""

from dataclasses import replace

import numpy as np

from napari_mosaic.calibration.levels import spread_shots
from napari_mosaic.fit.frames import frames
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import NOTHING, Score, agreement
from napari_mosaic.fit.state import Fit, once_per_fit
from napari_mosaic.fit.terms.pixels import with_bad_pixels, with_fixed_faults
from napari_mosaic.fit.terms.term import Term
from napari_mosaic.model.acquisition import overlap
from napari_mosaic.model.beam import Beam
from napari_mosaic.model.pyramid import block_means, block_sums, wide_mean


class Daylight(Term):
    name = "daylight"

    def test(self, fit: Fit) -> Score:
        # Under a beam that fills the frames, no sample shows daylight apart from the laser.
        if self.name in fit.terms or fit.task.geometry.beam is not None:
            return NOTHING
        linear, cells = fit.linear, fit.cells
        kept = linear.project(linear.root.copy())
        information = cells.total(kept * kept) + TINY
        shown = cells.total(linear.root * linear.residual) / np.sqrt(information)
        inside = _as_a_picture(shown * (information > 1e-3 * information.max()))
        return _outside_test(fit)[0] if inside.significant and _is_roomy(fit) else inside

    def improve(self, fit: Fit) -> Fit:
        if _is_roomy(fit) and not _outside_test(fit)[1]:
            return with_fixed_faults(fit, patterned=True)
        fit = fit.changed(witness=_witness(fit)).with_term(self.name)
        if "beam" in fit.terms and np.mean(_witness_of(fit)[0] > 0) < 0.5:
            # A beam fitted before has taken daylight for a pedestal, which no later step can undo.
            radii = np.minimum(fit.model.domes.radii, fit.task.geometry.radii)
            domes = replace(fit.model.domes, beam=Beam(), radii=radii)
            plan = fit.plan.corrected(domes.theta, fit.used)
            fit = fit.with_model(domes=domes).changed(plan=plan).without_term("beam")
        fit = with_bad_pixels(fit)
        if fit.task.held.offset is not None:
            return fit
        # Steady light cannot be told from the offset, so the darkest part is taken to have none.
        total, witness = fit.residuals.maps.daylight[1], _witness_of(fit)
        means = block_means(fit.residuals.daylight, total, fit.cell_size)
        darkest = float(np.quantile(means[block_sums(total, fit.cell_size) > 1], 0.01))
        witness = np.array([witness[0], witness[1] - np.float32(darkest) * witness[0]])
        return fit.with_background(offset=fit.model.background.offset + darkest).changed(
            witness=witness
        )

    def review(self, fit: Fit) -> Fit:
        fit = fit.changed(witness=_witness(fit))
        maps, size = fit.residuals.maps, fit.cell_size
        mixed, total = maps.daylight[:2]
        information = total * maps.weight / (maps.weight + mixed * mixed / total + TINY)
        daylight = fit.residuals.daylight
        mean = float(np.average(daylight, weights=information + TINY))
        shown = block_sums((daylight - mean) * information, size)
        if _as_a_picture(shown / np.sqrt(block_sums(information, size) + TINY)).significant:
            return fit
        offset = fit.model.background.offset + mean * (fit.task.held.offset is None)
        fit = fit.with_background(offset=offset, exposures=np.ones(len(fit.used)))
        return fit.changed(witness=None).without_term(self.name).without_term("flicker")

    def findings(self, fit: Fit) -> list[str]:
        sentences = []
        if off := len(fit.task.geometry.laser_off):
            sentences.append(f"Frames without the laser, used for the background: {off:,}.")
        if fit.witness is not None:
            mean = np.average(fit.residuals.daylight, weights=fit.residuals.maps.daylight[1])
            sentences.append(
                f"Daylight, on average {mean:.3g} above the offset, came off the counts and is "
                "kept as the passive image."
            )
        return sentences


def _as_a_picture(shown: np.ndarray) -> Score:
    """Whether cells' standard scores show a picture. A camera's pattern, of single pixels, rows and
    columns, leaves diagonal neighbours independent.
    """
    known = shown != 0
    if not agreement(shown[1:, 1:], shown[:-1, :-1]).significant:
        return NOTHING
    count = np.count_nonzero(known)
    return Score(count + float(np.vdot(shown[1:, 1:], shown[:-1, :-1])), count)


def _is_roomy(fit: Fit) -> bool:
    return bool(2 * fit.in_camera.values[0].size < np.prod(fit.task.acquisition.frame_shape))


@once_per_fit
def _outside_test(fit: Fit) -> tuple[Score, bool]:
    """Whether two sets of frames show one picture outside their windows, where no beam misleads.

    Also whether it has a scene's texture. A smooth glow is taken for the camera's own.
    """
    shots, size = np.flatnonzero(fit.used), fit.cell_size
    if fit.task.acquisition.origins is None:
        shots = shots[spread_shots(len(shots), 8)]
    means, weights = [], []
    for half in (shots[::2], shots[1::2]):
        weight, back = (block_sums(sums, size) for sums in _witness(fit, half))
        means.append(
            (back - weight * np.float32(back.sum() / (weight.sum() + TINY))) / (weight + TINY)
        )
        weights.append(weight > 0)
    first, second = means[0][1:, 1:], means[1][:-1, :-1]
    if not agreement(first, second).significant:
        return NOTHING, False
    variance = float(np.vdot(first, second)) / np.count_nonzero(weights[0] & weights[1])
    samples = len(fit.used) * np.prod(fit.task.acquisition.frame_shape)
    # By signs alone, so that a few lamps do not drown the rest. Stripes agree along one axis only.
    one, other = (np.sign(x - wide_mean(x, np.ones_like(x), 7))[3:-3, 3:-3] for x in means)
    axes = (one, other), (one.T, other.T)
    textured = all(agreement(a[1:], b[:-1]).significant for a, b in axes)
    return Score(
        first.size + samples * variance / fit.model.sensor.noise.sigma**2, first.size
    ), textured


def _witness_of(fit: Fit) -> np.ndarray:
    assert fit.witness is not None
    return fit.witness


def _witness(fit: Fit, shots: np.ndarray | None = None) -> np.ndarray:
    """Σd² and Σdv on the scene, over the samples outside the windows."""
    model, boxes, shape = fit.model, fit.in_camera.boxes, fit.windows.shape
    sums = np.zeros((2, *shape), np.float32)
    blank = np.zeros(shape, np.float32)
    blank[*model.sensor.bad_pixels.T] = np.nan
    shots = np.flatnonzero(fit.used) if shots is None else shots
    spare = boxes[:, 2:].prod(1) < np.prod(fit.task.acquisition.frame_shape)
    for k, window, counts in frames(fit, model, shots[spare[shots]]):
        origin = np.array([span.start for span in window])
        counts[overlap(boxes[k, :2] - origin, boxes[k, 2:], counts.shape)[1]] = np.nan
        counts += blank[window]
        if model.motion is not None:
            from napari_mosaic.model.resampling import resample

            first = origin - np.rint(model.motion.shifts[k]).astype(int)
            corner = model.source(k, first, 1) - origin
            inside, window = overlap(first, counts.shape, shape)
            counts = resample(counts, corner, model.motion.angles[k], counts.shape)[inside]
        known, exposure = counts == counts, np.float32(model.background.exposures[k])
        sums[0][window] += known * exposure**2
        sums[1][window] += np.where(known, counts * exposure, 0)
    return sums
