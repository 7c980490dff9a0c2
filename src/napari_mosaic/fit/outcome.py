"""What a finished fit reports about the instrument: its calibration, in numbers and in words."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_mosaic.calibration.flat import holds_offset
from napari_mosaic.fit.frames import found_model
from napari_mosaic.fit.priors import CENTER, GAIN, RADIUS
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms import TERMS
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration, NoiseLaw

# A sentence names this many shots.
_LISTED = 8
# Widths that labs quote, as multiples of the radius w.
_WIDTHS = {
    2**0.5: "the 1/e radius",
    2.0: "the 1/e² radius",
    (8 * np.log(2)) ** 0.5: "the full width at half maximum",
    4.0: "the 1/e² diameter",
}
# A given radius that is off by less than this share is not worth a word.
_SAME_WIDTH = 0.04
_FLAG_SENTENCES = {
    ("misfire", False): "Misfires, flagged and left out",
    ("no light", False): "Shots with no spot, flagged and left out",
    ("outlier", False): "Shots that disagree with their neighbours, flagged and left out",
    ("outlier", True): "Shots that disagree with their neighbours in a part, which was left out",
    ("no return", False): "Shots with no return, which therefore could not be placed",
    ("no return", True): "Shots with no return, where the scene is dark or out of the gate",
}


def under_own_peak(fit: Fit) -> Fit:
    """The fit with a beam that it has fitted scaled to peak at 1, which sets the image's level."""
    domes = fit.model.domes
    if domes.beam.image is None or fit.task.held.beam is not None:
        return fit
    return fit.with_model(domes=replace(domes, beam=domes.beam.under_peak()))


def calibration_of(fit: Fit, law: NoiseLaw, rerun: bool) -> Calibration:
    """What the fit found. A `rerun` of the same shots keeps the account of its first run."""
    model, plan, task = fit.model, fit.plan, fit.task
    nominal = plan.as_measured(fit.linear, given=not task.geometry.measured)
    pattern, track = model.background.pattern, fit.terms.get("motion")
    clips = fit.windows.saturated or task.held.saturation is not None
    found = Calibration(
        offset=model.background.offset,
        pattern=np.empty((0, 0)) if pattern is None else pattern,
        bad_pixels=model.sensor.bad_pixels,
        saturation=fit.windows.saturation if clips else np.inf,
        noise=law,
        beam=model.domes.beam,
        centers=(nominal[:, :2] if task.geometry.regular else model.domes.centers).copy(),
        radii=nominal[:, 2].copy(),
        sigma_c=float(plan.spreads[CENTER]),
        sigma_w=float(plan.spreads[RADIUS]),
        sigma_gain=float(plan.spreads[GAIN]),
        sigma_shift=task.held.sigma_shift or (track.spread if track else 0.0),
        metered=task.held.metered is not False and not task.geometry.reordered,
        floor=model.sensor.floor,
    )
    if rerun and task.held.findings:
        account = without_flags(task.held.findings)
    else:
        final = fit.with_sensor(noise=law) if fit.witness is None else fit
        account = [
            *task.geometry.notes,
            *_domes(fit, found),
            *(sentence for term in TERMS for sentence in term.findings(final)),
            *_camera(fit),
        ]
    return replace(
        found, findings=(*account, *flag_sentences(task.acquisition, fit.flags, fit.used, fit.kept))
    )


def maps_of(fit: Fit) -> dict[str, Any]:
    """What else a `Restoration` needs to predict its shots, and to show what was left out."""
    background = found_model(fit).background
    return {
        "daylight": background.daylight,
        "row_levels": background.rows,
        "column_levels": background.columns,
        "left_out": fit.left_out if len(fit.left_out) else None,
    }


def listed(acquisition: Acquisition, shots: np.ndarray) -> str:
    """The first of these shots by name, and how many more there are."""
    names = ", ".join(map(acquisition.shot_label, shots[:_LISTED].tolist()))
    return names + (f" and {len(shots) - _LISTED:,} more" if len(shots) > _LISTED else "")


def flag_sentences(
    acquisition: Acquisition, flags: np.ndarray, used: np.ndarray, kept: np.ndarray
) -> list[str]:
    """The shots with each flag, by name."""
    groups = {
        words: np.flatnonzero((flags == flag) & (used == counts) & (kept == counts))
        for (flag, counts), words in _FLAG_SENTENCES.items()
    }
    return [
        f"{words}: {listed(acquisition, shots)} (counted from 0)."
        for words, shots in groups.items()
        if len(shots)
    ]


def without_flags(findings: tuple[str, ...]) -> list[str]:
    """The findings less those of `flag_sentences`."""
    return [found for found in findings if not found.startswith(tuple(_FLAG_SENTENCES.values()))]


def _domes(fit: Fit, found: Calibration) -> list[str]:
    assert found.radii is not None and found.centers is not None
    geometry, given, radius = fit.task.geometry, fit.task.acquisition.radius, found.radii.mean()
    sentence = f"The domes have a radius w of {radius:.3g} px, varying by {found.sigma_w:.2g} px"
    if geometry.regular:
        how = "measured" if fit.task.held.sigma_c is None else "as given"
        sentence += f", and wander by {found.sigma_c:.2g} px ({how})"
    sentences = [sentence + "."]
    ratio = 1.0 if given is None else float(np.mean(given) / radius)
    if abs(ratio - 1) > _SAME_WIDTH and fit.task.held.radii is None:
        names = [name for factor, name in _WIDTHS.items() if abs(ratio / factor - 1) < _SAME_WIDTH]
        guess = f", so it is probably {names[0]}" if names else ""
        sentences.append(
            f"The given radius is {ratio:.3g} times the measured one{guess}; the measured one "
            "was used."
        )
    moved = float(np.sqrt(np.mean(np.sum((found.centers - geometry.centers) ** 2, 1))))
    if geometry.regular and not geometry.measured and moved > 0.01:
        sentences.append(
            f"The given positions are off by {moved:.2g} px rms in shift, scale or rotation, and "
            "were corrected."
        )
    return sentences


def _camera(fit: Fit) -> list[str]:
    acquisition, windows, sentences = fit.task.acquisition, fit.windows, []
    if windows.saturated:
        sentences.append(
            f"The camera saturates at {windows.saturation:.6g}: {windows.saturated:,} samples "
            "there count only as lower bounds."
        )
    if acquisition.flat is not None:
        raw = holds_offset(acquisition, fit.task.levels.offset, fit.task.levels.sigma)
        how = "less the offset, since it is in raw counts" if raw else "taken to hold no offset"
        sentences.append(f"The image was divided by the flat field, {how}.")
    return sentences
