"""What became of one input, in a few numbers and sentences."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from napari_mosaic.analysis.units import pixel_sizes
from napari_mosaic.analysis.wording import FINE
from napari_mosaic.io.errors import listed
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
    doubts
        Why the image may mislead; for a recording, those of every mosaic.
    kept
        Which earlier files were kept, or renamed, to make room for the output.
    lit
        The share of the field that the domes lit.
    notes
        What reading and calibration found, and which shots were flagged.
    measurements
        Each mark's numbers and their errors, by their headings in the summary table.
    """

    source: str
    status: str = "failed"
    doubts: Sequence[str] = ()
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
    kept: str = ""
    notes: Sequence[str] = ()
    measurements: Mapping[str, float] = field(default_factory=dict)


def summarise(acquisition: Acquisition, result: Restoration) -> Summary:
    notes = [*acquisition.notes, *result.calibration.findings]
    lit = float(np.mean(result.lit))
    if lit < 1:
        unlit = int(np.count_nonzero(~result.lit))
        notes.append(f"{unlit:,} pixels ({1 - lit:.1%}) were not measured, and are only filled in.")
    measurements, problems = _measured(acquisition, result) if acquisition.marks else ({}, [])
    return Summary(
        acquisition.source,
        "restored",
        doubts=tuple(result.doubts),
        method=result.method,
        mosaics=1,
        shots=len(acquisition),
        flagged=int(np.count_nonzero(~np.isin(result.columns["flag"], FINE))),
        sigma=float(result.sigma),
        smoothing=float(result.smoothing),
        chi2=float(np.nanmedian(result.columns["chi2"])),
        lit=lit,
        notes=tuple(dict.fromkeys(notes + problems)),
        measurements=measurements,
    )


def _measured(acquisition: Acquisition, result: Restoration) -> tuple[dict[str, float], list[str]]:
    """The marks' numbers, and why any mark gave none."""
    from napari_mosaic.analysis.measuring.readings import read_marks

    numbers, problems = {}, []
    for readout in read_marks(result, acquisition.marks, pixel_sizes(acquisition, result)):
        name = readout.mark.name
        problems += [] if readout.readings else [f"{name} was not measured. {readout.note}"]
        for reading in readout.readings:
            heading, unit = f"{name}: {reading.quantity}", reading.unit and f" ({reading.unit})"
            numbers[heading + unit] = float(reading.value)
            if np.isfinite(reading.error):
                numbers[f"{heading} error{unit}"] = float(reading.error)
    return numbers, problems


def combine(numbered: Mapping[int, Summary]) -> Summary:
    """One summary of a recording's restored mosaics, with the notes of the first."""
    mosaics = list(numbered.values())
    totals: dict = {"doubts": doubts_by_mosaic({t: one.doubts for t, one in numbered.items()})}
    for name in ("mosaics", "shots", "flagged"):
        totals[name] = sum(getattr(mosaic, name) for mosaic in mosaics)
    for name in ("sigma", "smoothing", "chi2", "lit"):
        totals[name] = float(np.median([getattr(mosaic, name) for mosaic in mosaics]))
    return replace(mosaics[0], **totals)


def doubts_by_mosaic(doubts: Mapping[int, Sequence[str]]) -> tuple[str, ...]:
    """Each kind of doubt once, in the words of the first mosaic that has it, with their numbers."""
    kinds: dict[str, dict[int, str]] = defaultdict(dict)
    for number, sentences in doubts.items():
        for sentence in sentences:
            kinds[re.sub(r"[\d.,]+", "", sentence)].setdefault(number, sentence)
    return tuple(
        f"Mosaic{'s' * (len(found) > 1)} {listed(found)}: {next(iter(found.values()))}"
        for found in kinds.values()
    )
