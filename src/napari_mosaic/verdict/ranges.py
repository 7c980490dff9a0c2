"""Doubts about a range image."""

import numpy as np

from napari_mosaic.image.ranging.solution import Solution
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.verdict.evidence import NOTABLE, Doubts, where

# A second surface that returns this share of the light moves the range, or hides behind it.
UNEXPLAINED = 0.1
# The share of the field from which it is more than the mixed pixels along edges.
_LEAST_AREA = 0.01
# A pulse or a gate that is off by this share, and by this many of its errors, is contradicted.
_OTHER_TIMING, _SURELY = 0.15, 5.0


def doubts_about_ranges(acquisition: Acquisition, found: Solution) -> list[str]:
    """A sentence for each doubt: what was seen, where, how large it is, and what to try."""
    checks = _contradicted, _several_surfaces, _out_of_register, _one_gate, _unknown_pulse
    return [doubt for check in checks for doubt in check(acquisition, found)]


def _several_surfaces(acquisition: Acquisition, found: Solution) -> Doubts:
    left = found.misfit.coarse * found.surface.returns
    if (area := np.mean(left > UNEXPLAINED)) > _LEAST_AREA:
        other = "wrong delays or gate lengths" if found.timing.pulse else "profiles that do not fit"
        yield (
            f"One surface does not explain the gates in {area:.0%} of the field, "
            f"{where(left > UNEXPLAINED, 1)}: about {np.median(left[left > UNEXPLAINED]):.0%} of "
            "the signal is left over. Fog, a net, foliage or a window does that, and so do a "
            f"moving target and {other}. The range there may be that of either surface, or lie "
            "between them. Look at those pixels' response against delay."
        )


def _out_of_register(acquisition: Acquisition, found: Solution) -> Doubts:
    coarse, fine, noise = found.misfit
    # An error of the noise law alone can give half the noise's variance.
    if fine > max(UNEXPLAINED, noise / 2**0.5) and np.mean(coarse > UNEXPLAINED) < NOTABLE:
        yield (
            f"The gates differ in their fine detail by {fine:.0%} of the signal beyond the noise, "
            "and no shift of whole gates mends it. Turbulence or a moving scene does that, and "
            "turns the scene's texture into false relief. Sweep faster, or steady the platform."
        )


def _one_gate(acquisition: Acquisition, found: Solution) -> Doubts:
    seen = found.surface
    alone = seen.returns & ~seen.bracketed
    if alone.sum() > max(NOTABLE / 2 * seen.returns.sum(), _LEAST_AREA / 10 * alone.size):
        cause = "Only one gate sees" if found.timing.pulse else "The profiles give no range for"
        yield (
            f"{cause} {alone.sum() / seen.returns.sum():.0%} of what returns light, "
            f"{where(alone, 1)}. It has no range, and may be brighter than the image shows. Let "
            "the gates overlap more, and reach past the scene at both ends."
        )


def _unknown_pulse(acquisition: Acquisition, found: Solution) -> Doubts:
    timing, seen = found.timing, found.surface
    if timing.pulse_error > NOTABLE and (ranged := seen.returns & seen.bracketed).any():
        yield (
            f"These gates give the pulse's width only to within {timing.pulse_error:.0%}, so "
            "ranges are in the right order, but may be stretched or squeezed all over the field, "
            f"by about {np.median(seen.errors[ranged]):.2g} m. Give the pulse's width, or add a "
            "gate."
        )


def _contradicted(acquisition: Acquisition, found: Solution) -> Doubts:
    changes, errors = found.timing.wanted
    wrong = np.abs(changes) > np.maximum(_OTHER_TIMING, _SURELY * errors)
    if wrong[1]:
        given = float(np.median(acquisition.gate))
        yield (
            f"The gates look {'longer' if changes[1] > 0 else 'shorter'} than the {given:g} ns "
            "that were given, so every range may be off by half the difference, at 0.15 m to the "
            "nanosecond. Check the gate's length and the delays' unit, or give measured profiles."
        )
    elif wrong[0] and acquisition.pulse:
        yield (
            f"The pulse looks {'wider' if changes[0] > 0 else 'narrower'} at half maximum "
            f"than the {acquisition.pulse:g} ns that were given, so ranges between the "
            "gates may be off all over the field. Leave its width out to have it estimated."
        )
