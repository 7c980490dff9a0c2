"""Results in plain words."""

import math

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

METHOD_LABELS = {
    "learned": "Learned denoiser",
    "tv": "Total variation",
    "paper-2012": "2012 paper",
    "paper-2014": "2014 paper",
}


def outcome(result: Restoration, seconds: float | None = None) -> str:
    """One line on whether a restoration needs a closer look."""
    flags, used = result.columns["flag"], result.columns["used"]
    flagged = int(np.count_nonzero((flags != "") & (flags != "excluded")))
    took = "" if seconds is None else f" in {seconds:.2f} s"
    count = f"{len(used):,}" if used.all() else f"{np.count_nonzero(used):,} of {len(used):,}"
    return f"Restored from {count} shots{took}; {flagged or 'none'} flagged."


def recipe(result: Restoration) -> str:
    """The method, with its smoothing if it has one."""
    label = METHOD_LABELS[result.method]
    if result.settings.steps.image_step == "learned":
        return label
    return f"{label}, β·σ = {result.smoothing:.2f}"


def describe_acquisition(acquisition: Acquisition) -> list[str]:
    frames, field = (" × ".join(map(str, s)) for s in (acquisition.frame_shape, acquisition.shape))
    kind = np.dtype(acquisition.shots.dtype).name
    if acquisition.origins is None:
        lines = [f"{len(acquisition):,} frames of {frames} px, {kind}."]
    else:
        lines = [
            f"{len(acquisition):,} thumbnails of {frames} px on a field of {field} px, {kind}."
        ]
    if acquisition.pixel_size:
        size = " × ".join(f"{side:g}" for side in acquisition.pixel_size)
        lines.append(f"A pixel is {size} {acquisition.pixel_unit}".strip() + ".")
    given = {
        "dome centres": acquisition.centers,
        "scanner positions": acquisition.commands,
        "radius": acquisition.radius,
        "pulse energies": acquisition.energies,
        "dark frame": acquisition.dark,
        "flat field": acquisition.flat,
        "blur": acquisition.psf,
        "true scene": acquisition.truth,
    }
    if names := [name for name, value in given.items() if value is not None]:
        lines.append(f"Given: {', '.join(names)}.")
    return [*lines, *acquisition.notes]


def describe_result(result: Restoration) -> list[str]:
    lines = [f"{recipe(result)}."]
    if result.settings.steps.image_step != "learned":
        lines = [f"{recipe(result)} (β = {result.beta:.3g} per count)."]
    chi2 = result.columns["chi2"][result.columns["used"].astype(bool)]
    lines.append(f"Typical χ² is {np.nanmedian(chi2):.2f}; near 1, the model explains the shots.")
    if unlit := result.lit.size - np.count_nonzero(result.lit):
        share = f"{unlit:,} pixels ({100 * unlit / result.lit.size:.2f}%)"
        lines.append(f"{share} were unlit or bad: they are filled in, and marked in purple.")
    return lines


def with_error(value: float, error: float) -> str:
    """A value and its standard error, to the error's second digit."""
    if not (math.isfinite(error) and error > 0):
        return f"{value:.2f}"
    decimals = min(max(1 - math.floor(math.log10(error)), 0), 4)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"
