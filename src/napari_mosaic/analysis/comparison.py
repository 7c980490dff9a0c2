"""Two results against each other, of one acquisition or of two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_mosaic.analysis.coverage import typical_radius
from napari_mosaic.analysis.error_model import error_model
from napari_mosaic.analysis.measuring.readings import Readout, read_marks
from napari_mosaic.analysis.run import Run
from napari_mosaic.analysis.units import angular
from napari_mosaic.analysis.wander import describe_wander
from napari_mosaic.analysis.wording import figure, pulse_jitter, recipe
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.marks import Mark

SIGNIFICANT = 3.0  # standard deviations


class Row(NamedTuple):
    """A line of the comparison. `apart` is the difference in standard deviations, if it has one."""

    label: str
    first: str
    second: str
    apart: str = ""


def rms_difference(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(first - second), dtype=float)))


def difference(first: Run, second: Run) -> np.ndarray:
    """The first minus the second, pixel by pixel, in units of that difference's error.

    Two acquisitions are compared on their unsmoothed images, so that noise alone gives a standard
    deviation of 1. Two results of the same shots share that noise: their estimates are compared,
    against the smaller of the two uncertainties. It is 0 where either has no data.
    """
    a, b = first.result, second.result
    if a.image.shape != b.image.shape:
        fields = " and ".join("×".join(map(str, one.image.shape)) for one in (a, b))
        raise MosaicError(f"Fields of {fields} px cannot be subtracted")
    if first.fingerprint == second.fingerprint:
        change, error = a.image - b.image, np.minimum(a.uncertainty, b.uncertainty)
    else:
        change = a.unsmoothed - b.unsmoothed
        error = np.sqrt(error_model(a).pixel_variance() + error_model(b).pixel_variance())
    known = a.lit & b.lit & (error > 0)
    return np.divide(change, error, np.zeros(change.shape, np.float32), where=known)


def describe_difference(first: Run, second: Run, apart: np.ndarray) -> str:
    both = first.result.lit & second.result.lit
    share = np.sum(np.abs(apart) > SIGNIFICANT) / (both.sum() or 1)
    if first.fingerprint != second.fingerprint:
        return (
            f"The unsmoothed images differ by over {SIGNIFICANT:g} σ in {share:.1%} of the pixels; "
            "noise alone gives 0.3%."
        )
    rms = rms_difference(first.result.image, second.result.image)
    return (
        f"The same shots: the estimates differ by {figure(rms)} counts rms, and by over "
        f"{SIGNIFICANT:g} times their uncertainty in {share:.1%} of the pixels."
    )


def comparison_table(first: Run, second: Run, marks: Sequence[Mark] = ()) -> list[Row]:
    """The doubts of both runs, the same marks measured on both, and what calibration found."""
    runs = first, second
    rows = [
        Row(
            "Doubts",
            *(f"{n}, below" if (n := len(run.result.doubts)) else "none found" for run in runs),
        )
    ]
    for own, other in zip(*(read_marks(run.result, marks, run.sizes) for run in runs), strict=True):
        rows += _reading_rows(own, other, first.fingerprint != second.fingerprint)
    ours, others = map(_findings, runs)
    return rows + [Row(label, ours[label], others[label]) for label in ours]


def _reading_rows(first: Readout, second: Readout, independent: bool) -> list[Row]:
    """Each quantity once, in the last unit that both runs know."""
    name = first.mark.name
    mine, theirs = ({(r.quantity, r.unit): r for r in one.readings} for one in (first, second))
    shared = {quantity: unit for quantity, unit in mine if (quantity, unit) in theirs}
    rows = [] if mine or theirs else [Row(name, first.note, second.note)]
    for key in (dict(list(mine | theirs)) | shared).items():
        a, b, apart = mine.get(key), theirs.get(key), ""
        if a and b and independent:
            score = (a.value - b.value) / (np.hypot(a.error, b.error) or np.nan)
            apart = f"{score:+.1f} σ" if np.isfinite(score) else ""
        texts = a.text if a else first.note, b.text if b else second.note
        rows.append(Row(f"{name}: {key[0]}", *texts, apart))
    return rows


def _findings(run: Run) -> dict[str, str]:
    result, found = run.result, run.result.calibration
    used, noise = result.columns["used"].astype(bool), found.noise or NoiseLaw(result.sigma)
    radius, size = typical_radius(result), angular(run.sizes)[:2][-1]
    return {
        "Method": recipe(result),
        "Shots used": f"{used.sum():,} of {len(used):,}",
        "Read noise σ": f"{figure(result.sigma)} counts",
        "Speckle contrast": figure(noise.speckle) if noise.speckle else "none",
        "Pulse energy jitter": f"{jitter:.1%}" if (jitter := pulse_jitter(result)) else "none",
        "Radius w": f"{figure(radius * size.side)} {size.unit}",
        "Wander σ_c": describe_wander(result, [size]),
        "Reasons for doubt": "\n".join(result.doubts) or "none found",
        "Findings": "\n".join(found.findings),
    }
