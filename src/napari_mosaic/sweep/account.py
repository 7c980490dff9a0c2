"""What was found about a sweep's gates, in words."""

import numpy as np

from napari_mosaic.image.ranging.solution import Solution
from napari_mosaic.model.acquisition import Acquisition

_LEADS = ("The sweep has ", "The gates' ", "The pulse is ", "Between the gates ", "Two gates ")


def account_of(
    acquisition: Acquisition, found: Solution, instrument: list[str], telling: list[int]
) -> list[str]:
    """The gates' findings, and then those of the `instrument`, from the `telling` gates."""
    gates, timing = acquisition.gates, found.timing
    assert gates
    named = ", ".join(map(gates.label, telling))
    sentences = [
        f"The sweep has {len(gates)} gates, from {gates.label(0)} to {gates.label(-1)}. They share "
        "one scan, beam and camera" + (f", measured at {named}." if telling else ".")
    ]
    if timing.pulse:
        how = "as given" if acquisition.pulse else f"measured to {timing.pulse_error:.1%}"
        sentences.append(f"The pulse is {timing.pulse:.3g} ns wide at half maximum ({how}).")
    elif acquisition.profiles:
        sentences.append("The gates' profiles were used as given.")
    else:
        profiles = timing.profiles
        assert profiles.errors is not None
        parts = {"a pedestal": profiles.pedestal is not None, "a passive image": profiles.passive}
        shown = " and ".join(name for name, there in parts.items() if there)
        sentences.append(
            f"The gates' profiles were fitted on {len(acquisition.known_ranges):,} points of known "
            f"range, from {profiles.ranges[0]:.5g} to {profiles.ranges[-1]:.5g} m"
            + f", with {shown}"
            * bool(shown)
            + f". Points held out of that fit were off by about {np.median(profiles.errors):.2g} m "
            "rms. The image is the brightness as it arrived, with the fall over range left in."
        )
    if found.shifts.any():
        sentences.append(
            f"Between the gates the scene moved by up to {np.hypot(*np.ptp(found.shifts, 0)):.2g} "
            "px; each was moved back."
        )
    if len(gates) == 2:
        sentences.append("Two gates always fit one surface, so fog or a net would go unnoticed.")
    return sentences + [sentence for sentence in instrument if not sentence.startswith(_LEADS)]
