"""What became of one input, in a few numbers and sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration


@dataclass(frozen=True)
class Summary:
    """For a recording the counts are totals, and the other numbers medians over its mosaics.

    Attributes
    ----------
    status
        "restored", "up to date" (by an earlier run), "partial" (a recording with mosaics that
        failed) or "failed". With the last two, `error` says why.
    lit
        The share of the field that the domes lit.
    notes
        What reading and calibration found, and which shots were flagged.
    """

    source: str
    status: str = "failed"
    output: str = ""
    method: str = ""
    mosaics: int | None = None
    shots: int | None = None
    flagged: int | None = None
    sigma: float | None = None
    smoothing: float | None = None
    chi2: float | None = None
    lit: float | None = None
    seconds: float | None = None
    error: str = ""
    notes: Sequence[str] = ()


def summarise(acquisition: Acquisition, result: Restoration) -> Summary:
    notes = [*acquisition.notes, *result.calibration.findings]
    lit = float(np.mean(result.lit))
    if lit < 1:
        unlit = int(np.count_nonzero(~result.lit))
        notes.append(f"{unlit:,} pixels ({1 - lit:.1%}) were not measured, and are only filled in.")
    return Summary(
        acquisition.source,
        "restored",
        method=result.method,
        mosaics=1,
        shots=len(acquisition),
        flagged=int(np.count_nonzero(np.asarray(result.columns["flag"]) != "")),
        sigma=float(result.sigma),
        smoothing=float(result.smoothing),
        chi2=float(np.nanmedian(result.columns["chi2"])),
        lit=lit,
        notes=tuple(dict.fromkeys(notes)),
    )


def combine(mosaics: Sequence[Summary]) -> Summary:
    """One summary of a recording's restored mosaics, with the notes of the first."""
    totals: dict = {}
    for name in ("mosaics", "shots", "flagged"):
        totals[name] = sum(getattr(mosaic, name) for mosaic in mosaics)
    for name in ("sigma", "smoothing", "chi2", "lit"):
        totals[name] = float(np.median([getattr(mosaic, name) for mosaic in mosaics]))
    return replace(mosaics[0], **totals)
