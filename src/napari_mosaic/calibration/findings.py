"""What calibration found and did, in plain words."""

from typing import NamedTuple

import numpy as np

from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Beam
from napari_mosaic.model.calibration import Calibration

_LISTED = 8
# Widths that labs quote, as multiples of the radius w.
_WIDTHS = {
    2**0.5: "the 1/e radius",
    2.0: "the 1/e² radius",
    2.355: "the full width at half maximum",
    4.0: "the 1/e² diameter",
}
_SHOT_FAULTS = {
    "misfire": "Misfires",
    "no light": "Shots with no spot",
    "outlier": "Shots that disagree with their neighbours",
}


class Samples(NamedTuple):
    """What was done to this run's own samples, which no other run can reuse."""

    saturated: int
    spikes: int
    floor: tuple[float, float] | None
    drift: np.ndarray


def describe(
    acquisition: Acquisition,
    found: Calibration,
    held: Calibration,
    geometry: Geometry,
    samples: Samples,
) -> tuple[str, ...]:
    """A sentence for the domes, the offset and the noise, and one for each effect that showed."""
    sentences = [
        *geometry.notes,
        *_domes(acquisition, found, held, geometry),
        *_camera(acquisition, found, held),
    ]
    saturated, spikes, floor, drift = samples
    if floor is not None:
        sentences.append(
            f"The camera cuts off its dark noise at {floor[0]:.6g}; samples there were read as "
            f"{floor[1]:.4g}, the mean of what they hide."
        )
    if drift.any():
        sentences.append(
            f"In {np.count_nonzero(drift):,} of the frames the background is up to "
            f"{np.abs(drift).max():.3g} from the offset, which came off too."
        )
    if saturated:
        sentences.append(
            f"The camera saturates at {found.saturation:.6g}: {saturated:,} samples there count "
            "only as lower bounds."
        )
    if spikes:
        sentences.append(f"Lone spikes, such as cosmic rays, left out: {spikes:,}.")
    return (*sentences, *_light(acquisition, found))


def describe_flags(flags: np.ndarray, used: np.ndarray) -> list[str]:
    sentences = []
    for flag, name in _SHOT_FAULTS.items():
        shots = np.flatnonzero((flags == flag) & ~used)
        if len(shots):
            more = f" and {len(shots) - _LISTED} more" if len(shots) > _LISTED else ""
            listed = ", ".join(map(str, shots[:_LISTED]))
            sentences.append(f"{name}, flagged and left out: {listed}{more} (counted from 0).")
    return sentences


def without_flags(findings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(line for line in findings if not line.startswith(tuple(_SHOT_FAULTS.values())))


def _how(given: object) -> str:
    return "measured" if given is None else "as given"


def _domes(
    acquisition: Acquisition, found: Calibration, held: Calibration, geometry: Geometry
) -> list[str]:
    assert found.radii is not None and found.centers is not None
    radius = float(found.radii.mean())
    sentence = f"The domes have a radius w of {radius:.3g} px, varying by {found.sigma_w:.2g} px"
    if geometry.regular:
        sentence += f", and wander by {found.sigma_c:.2g} px ({_how(held.sigma_c)})"
    sentences = [sentence + "."]
    ratio = 1.0 if acquisition.radius is None else float(np.mean(acquisition.radius)) / radius
    if abs(ratio - 1) > 0.03:
        names = [name for factor, name in _WIDTHS.items() if abs(ratio / factor - 1) < 0.06]
        guess = f", so it is probably {names[0]}" if names else ""
        sentences.append(
            f"The given radius is {ratio:.3g} times the measured one{guess}; the measured one "
            "was used."
        )
    if geometry.regular and not geometry.measured:
        moved = float(np.sqrt(np.mean(np.sum((found.centers - geometry.centers) ** 2, 1))))
        if moved > 0:
            sentences.append(
                f"The given positions are off by {moved:.2g} px rms in shift, scale or rotation, "
                "and were corrected."
            )
    return sentences


def _camera(acquisition: Acquisition, found: Calibration, held: Calibration) -> list[str]:
    assert found.noise and found.pattern is not None and found.bad_pixels is not None
    noise = found.noise
    kept = acquisition.sigma and np.isclose(acquisition.sigma, noise.sigma, rtol=1e-6, atol=0)
    given = held.noise or kept or None
    # Digits far below the noise mean nothing.
    offset = round(found.offset or 0.0, 2 - int(np.floor(np.log10(noise.sigma)))) + 0.0
    dark = "The dark frame and an" if acquisition.dark is not None else "An"
    sentences = [
        f"{dark} offset of {offset:.6g} ({_how(held.offset)}) came off the counts.",
        f"The read noise σ is {noise.sigma:.3g} ({_how(given)}).",
    ]
    if noise.photon:
        sentences.append(
            f"Photon noise, at {noise.photon:.3g} counts per photoelectron, weights the samples."
        )
    if noise.speckle:
        sentences.append(
            f"Speckle, or another error of {noise.speckle:.1%} of the signal, weights the samples."
        )
    if found.pattern.size:
        sentences.append(f"A fixed pattern of {found.pattern.std():.3g} rms came off the counts.")
    if len(found.bad_pixels):
        sentences.append(f"Hot, dead or missing pixels, filled in: {len(found.bad_pixels):,}.")
    if acquisition.flat is not None:
        sentences.append("The image was divided by the flat field.")
    return sentences


def _light(acquisition: Acquisition, found: Calibration) -> list[str]:
    sentences = []
    metered = acquisition.energies is not None and found.metered
    if metered:
        sentences.append("The measured pulse energies set the gains.")
    if found.sigma_gain:
        sentences.append(
            f"Pulse energy varies by {found.sigma_gain:.1%}{' more' if metered else ''}, so each "
            "shot has its own gain. A smooth trend in it would show as shading of the image."
        )
    if found.beam is not None and found.beam.order:
        sentences.append(_beam(found.beam))
    if found.sigma_shift:
        sentences.append(
            f"The scene shifts by {found.sigma_shift:.2g} px rms from shot to shot; each shot "
            "was moved back."
        )
    return sentences


def _beam(beam: Beam) -> str:
    terms = np.pad(beam.coefficients / beam.coefficients[0, 0], (0, 2))
    stretch = np.hypot((terms[2, 0] - terms[0, 2]) / np.sqrt(2), terms[1, 1])
    ratio = (1 + stretch) / max(1 - stretch, 0.1)
    oval = f", with axes in the ratio {ratio:.2f}" if ratio > 1.02 else ""
    return f"The beam is {beam.departure:.1%} off a round Gaussian{oval}; that profile was used."
