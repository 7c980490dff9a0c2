"""Results in plain words."""

import math
from collections.abc import Sequence

import numpy as np

from napari_mosaic.analysis.coverage import spots, unmeasured
from napari_mosaic.analysis.relief import range_limits
from napari_mosaic.analysis.units import PixelSize, pixel_sizes
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.ranging import Ranging
from napari_mosaic.restoration import Restoration

METHOD_LABELS = {
    "learned": "Learned denoiser",
    "tv": "Total variation",
    "paper-2012": "2012 paper",
    "paper-2014": "2014 paper",
}


# A shot at the sky returns nothing, and is none the worse for it.
FINE = ("", "no return")
NO_DOUBT = "The checks found no reason for doubt."


def is_flagged(flags: np.ndarray) -> np.ndarray:
    """The shots in which the fit found a fault."""
    return ~np.isin(flags, (*FINE, "excluded"))


def verdict(result: Restoration) -> str:
    """Whether the image may mislead, in a few words; `result.doubts` has the reasons."""
    if not (count := len(result.doubts)):
        return NO_DOUBT
    return f"This image may mislead, for {'one reason' if count == 1 else f'{count} reasons'}."


def outcome(result: Restoration, seconds: float | None = None) -> str:
    """One line on the shots that went into a restoration."""
    flags, used = result.columns["flag"], result.columns["used"]
    flagged = int(np.count_nonzero(is_flagged(flags)))
    took = "" if seconds is None else f" in {seconds:.2f} s"
    count = f"{len(used):,}" if used.all() else f"{np.count_nonzero(used):,} of {len(used):,}"
    return f"Restored from {count} shots{took}; {flagged or 'none'} flagged."


def recipe(result: Restoration) -> str:
    """The method, with its smoothing if it has one."""
    label = METHOD_LABELS[result.method]
    if result.settings.steps.image_step == "learned":
        return label
    return f"{label}, β·σ = {result.smoothing:.2f}"


def describe_acquisition(acquisition: Acquisition, result: Restoration | None) -> list[str]:
    frames, field = (" × ".join(map(str, s)) for s in (acquisition.frame_shape, acquisition.shape))
    kind = np.dtype(acquisition.shots.dtype).name
    if acquisition.origins is None:
        lines = [f"{len(acquisition):,} frames of {frames} px, {kind}."]
    else:
        lines = [
            f"{len(acquisition):,} thumbnails of {frames} px on a field of {field} px, {kind}."
        ]
    if gates := acquisition.gates:
        lines.append(f"{len(gates)} range gates, from {gates.label(0)} to {gates.label(-1)}.")
    if sizes := pixel_sizes(acquisition, result)[1:]:
        lines.append(f"A pixel is {describe_pixel(sizes)}.")
    if names := given_with(acquisition):
        lines.append(f"Given: {', '.join(names)}.")
    return [*lines, *acquisition.notes]


def given_with(acquisition: Acquisition) -> list[str]:
    """What is known beside the shots."""
    unit = f" in {acquisition.command_unit}" if acquisition.command_unit else ""
    given = {
        "dome centres": acquisition.centers,
        f"scanner positions{unit}": acquisition.commands,
        "thumbnails' corners": acquisition.origins,
        "radius": acquisition.radius,
        "pulse energies": acquisition.energies,
        "times": acquisition.times,
        "gate length": acquisition.gate,
        "pulse width": acquisition.pulse,
        "gate profiles": acquisition.profiles,
        "points of known range": acquisition.known_ranges,
        "dark frame": acquisition.dark,
        "flat field": acquisition.flat,
        "blur": acquisition.psf,
        "true scene": acquisition.truth,
    }
    return [name for name, value in given.items() if value is not None]


def describe_result(result: Restoration) -> list[str]:
    lines = [f"{recipe(result)}."]
    if result.settings.steps.image_step != "learned":
        lines = [f"{recipe(result)} (β = {result.beta:.3g} per count)."]
    lines += [describe_ranges(result.ranging)] if result.ranging else []
    if unlit := np.count_nonzero(unmeasured(result)):
        share = f"{unlit:,} pixels ({100 * unlit / result.lit.size:.2f}%)"
        lines.append(f"{share} were unlit or bad: they are filled in, and marked in purple.")
    if result.saturated is not None and (clipped := np.count_nonzero(result.saturated)):
        lines.append(f"{clipped:,} pixels saturated: they are lower bounds, and marked in red.")
    return lines


def describe_ranges(ranging: Ranging) -> str:
    """How much of the field has a range, how far away it is, and how well that is known."""
    if not (known := np.isfinite(ranging.range)).any():
        return "No pixel has a range."
    (near, far), error = range_limits(ranging), float(np.median(ranging.uncertainty[known]))
    decimals = max(-math.floor(math.log10(error or 1)), 0)
    return (
        f"{known.mean():.0%} of the field has a range, from {near:.{decimals}f} to "
        f"{far:.{decimals}f} m, with a median uncertainty of {error:.2g} m."
    )


def describe_pixel_range(result: Restoration, row: int, col: int) -> str:
    """One pixel's range and reflectance, or why it has no range."""
    ranging, where = result.ranging, f"Row {row}, column {col}"
    assert ranging
    if np.isnan(ranging.range[row, col]):
        return f"{where} has no range: nothing returns, or only one gate sees it."
    metres = with_error(float(ranging.range[row, col]), float(ranging.uncertainty[row, col]))
    mixed = " One surface does not explain it." * bool(ranging.unexplained[row, col])
    return f"{where}: {metres} m away, and {figure(result.image[row, col])} counts bright.{mixed}"


def describe_pixel(sizes: Sequence[PixelSize]) -> str:
    """A pixel's size in each of these units."""
    sides = (dict.fromkeys(f"{side:.4g}" for side in (one.height, one.width)) for one in sizes)
    return ", or ".join(
        f"{' × '.join(own)} {one.unit}" for own, one in zip(sides, sizes, strict=True)
    )


def describe_length(pixels: float, error: float, sizes: Sequence[PixelSize]) -> str:
    """A length with no direction, and its error, in each of these units."""
    texts = (f"{with_error(pixels * one.side, error * one.side)} {one.unit}" for one in sizes)
    return ", or ".join(texts)


def figure(value: float | None) -> str:
    """Three significant digits, or the whole number for counts in the thousands."""
    if value is None or not np.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def with_error(value: float, error: float) -> str:
    """A value and its standard error, to the error's second digit."""
    if not (math.isfinite(error) and error > 0):
        return figure(value)
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def pulse_jitter(result: Restoration) -> float:
    """The relative spread of the pulse energies, whether a meter or the fit found it."""
    gains = result.columns["gain"][spots(result)[1]]
    metered = float(gains.std() / gains.mean()) if result.calibration.metered else 0.0
    # Gains that are all held at 1 still differ by rounding.
    return max(round(metered, 4), result.calibration.sigma_gain or 0.0)
