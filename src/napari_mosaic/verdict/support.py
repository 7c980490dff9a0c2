"""Doubts about parts of the image that rest on too little, or on a guess."""

import numpy as np

from napari_mosaic.fit.outcome import listed
from napari_mosaic.fit.priors import GAIN
from napari_mosaic.fit.significance import threshold
from napari_mosaic.fit.terms.motion import zoom
from napari_mosaic.fit.terms.patches import unresolved
from napari_mosaic.model.ranks import median
from napari_mosaic.verdict.evidence import NOTABLE, Doubts, Evidence

# In pixels: a distortion of the image that matters beside its own resolution.
_DISTORTION = 0.3


def saturation(evidence: Evidence) -> Doubts:
    """Pixels whose best samples were clipped."""
    saturated = evidence.saturated
    if saturated is not None and saturated.mean() > NOTABLE / 5:
        yield (
            f"{saturated.mean():.0%} of the field saturates the camera, so the image there rests "
            "on the domes' faint wings, or is only a lower bound. Lower the pulse energy or the "
            "camera's gain."
        )


def changed_scene(evidence: Evidence) -> Doubts:
    """One spoiled shot is outvoted by its neighbours. Among several, who is right is a guess."""
    fit = evidence.fit
    spoiled = np.union1d(np.flatnonzero(fit.flags == "outlier"), unresolved(fit))
    centers = fit.model.on_scene.centers[spoiled[:1000]]
    near = (np.linalg.norm(centers[:, None] - centers, axis=2) < 4 * fit.radius).sum(1) > 1
    if near.any() or len(spoiled) > max(NOTABLE / 4 * len(fit.flags), 2):
        (top, left), (bottom, right) = np.quantile(
            centers[near | ~near.any()], [0, 1], axis=0
        ).astype(int)
        names = listed(fit.task.acquisition, spoiled)
        yield (
            f"{len(spoiled):,} shots disagree with their neighbours ({names}), "
            f"around rows {top} to {bottom} and columns {left} to {right}. The scene probably "
            "changed there during the mosaic, and the image may mix its states. Look at those "
            "shots."
        )


def wild_motion(evidence: Evidence) -> Doubts:
    """Overlaps show only how neighbours moved against each other, so slow motion adds up unseen."""
    fit, track = evidence.fit, evidence.fit.terms.get("motion")
    if track is None:
        return
    if abs(outward := zoom(fit)) > 3 * _DISTORTION:
        yield (
            f"The scene {'grows' if outward > 0 else 'shrinks'} during the mosaic, by at least "
            f"{abs(outward):.1f} px at the field's edge, as when the range changes. That was not "
            "undone, so the image is distorted. Shoot faster, or keep the range fixed."
        )
    shake = track.shake[fit.used][np.argsort(fit.task.times[fit.used])]
    slow = (max(float(np.vdot(shake[1:], shake[:-1])), 0) / shake.size) ** 0.5
    if track.spread > fit.radius / 5 or (slow > _DISTORTION and 2 * slow**2 > np.mean(shake**2)):
        yield (
            f"The scene moves by {np.sqrt(np.mean(shake**2)):.2g} px rms beyond a steady drift, "
            "further or more slowly than the overlaps can follow, so the image may be distorted by "
            "as much anywhere. Steady the platform."
        )


def shading(evidence: Evidence) -> Doubts:
    """Pulse jitter is new in each shot. Gains that vary smoothly may be the image's shading."""
    fit = evidence.fit
    if not fit.plan.spreads[GAIN]:
        return
    from scipy.spatial import KDTree

    sound = fit.used & (fit.flags == "") & (fit.plan.nominal[:, 3] > 0)
    centers, gains = (
        fit.model.domes.centers[sound],
        (fit.model.domes.gains - fit.plan.nominal[:, 3])[sound],
    )
    if len(gains) < 9:
        return
    around = gains[KDTree(centers).query(centers, 5)[1][:, 1:]].mean(1)
    smooth = max(float(np.mean(gains * around)), 0) ** 0.5
    if smooth > NOTABLE / 2 and np.corrcoef(gains, around)[0, 1] > max(
        0.5, threshold(1) / len(gains) ** 0.5
    ):
        yield (
            f"The fitted pulse energies vary smoothly across the field, by {smooth:.0%} rms. The "
            "shots can hardly tell that from shading of the scene, so the image may be shaded by "
            "as much. Give the measured energies in the shot table."
        )


def lost_shots(evidence: Evidence) -> Doubts:
    """Many holes in the scan."""
    fit = evidence.fit
    lost = np.flatnonzero(np.isin(fit.flags, ["misfire", "no light", "outlier"]) & ~fit.used)
    if len(lost) > max(NOTABLE * len(fit.flags), 3):
        names = listed(fit.task.acquisition, lost)
        yield (
            f"{len(lost):,} of the {len(fit.flags):,} shots were left out ({names}), "
            "so the image is much noisier, or only filled in, where their domes should be. Check "
            "the laser and its trigger."
        )


def unchecked_domes(evidence: Evidence) -> Doubts:
    """Domes that the overlaps do not pin down, so that their errors pass into the image."""
    fit, plain, variances = evidence.fit, evidence.plain, evidence.variances
    used = fit.used & (fit.flags != "no return")
    # A dome that is off by δ changes its light by about δ/w.
    relative = variances[:, :3].sum(1) / fit.model.domes.radii**2 / 2
    error = median(relative[used]) ** 0.5 if used.any() else 0
    leverage = plain.units[0] ** 2 * np.abs(plain.light)
    shared = float(np.vdot(leverage, plain.free) / (leverage.sum() + 1))
    if shared < NOTABLE / 3 and error * plain.level > 2 * evidence.tolerable:
        yield (
            "The domes hardly overlap, so the shots cannot check each other, and the light is "
            f"known only to about {error:.0%}; between the domes the image may be far off. Place "
            "the domes at most two radii apart."
        )


def unknown_offset(evidence: Evidence) -> Doubts:
    """Without dark ground, only overlaps tell the offset from the scene and the domes' width."""
    fit, plain, acquisition = evidence.fit, evidence.plain, evidence.fit.task.acquisition
    known = fit.task.held.offset is not None or acquisition.dark is not None
    if known or plain.light[plain.root > 0].min() < NOTABLE / 5:
        return
    level, width = (plain.project(x.copy()).ravel() for x in (plain.root, plain.planes[:, 2]))
    information = float(level @ level) - float(level @ width) ** 2 / (float(width @ width) + 1e-30)
    error = min((plain.dispersion / max(information, 1e-30)) ** 0.5, plain.level)
    if fit.task.geometry.beam is not None:
        # A beam that is the thumbnails' shared light follows any error of the offset.
        error = max(error, NOTABLE * plain.level, 2 * evidence.tolerable)
    if error > evidence.tolerable:
        yield (
            "The frames hold no dark ground and hardly overlap, so they give the camera's offset "
            f"only to about {error / plain.level:.0%} of the scene's brightness. The image's level "
            "and contrasts may be off by as much, all over the field, in the pattern of the "
            "tiling. Give a dark frame or the offset, or read larger thumbnails."
        )


def unsettled(evidence: Evidence) -> Doubts:
    """A fit that was still moving when it had to stop."""
    if "unsettled" in evidence.fit.terms:
        yield (
            "The fit did not come to rest in the steps that it is allowed, so the "
            "domes may be wrong anywhere. Look at the shots with the largest χ², and exclude any "
            "that are spoiled."
        )
