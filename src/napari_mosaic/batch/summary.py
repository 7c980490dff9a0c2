"""What became of one input, in a few numbers and sentences."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from napari_mosaic.analysis.units import pixel_sizes
from napari_mosaic.analysis.wording import FINE, describe_ranges
from napari_mosaic.io.errors import listed
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

_NUMBER = re.compile(r"(?<!\w)-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")
_SHOT_LIST = re.compile(r": .* \(counted from 0\)\.$")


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
    gates, median_range
        For a sweep: how many gates it has, and the median of its ranges in metres.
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
    gates: int | None = None
    median_range: float | None = None


def summarise(
    acquisition: Acquisition, result: Restoration, measured: Restoration | None = None
) -> Summary:
    """The marks are measured on `measured`, by default the result."""
    notes = [*acquisition.notes, *result.calibration.findings]
    lit = float(np.mean(result.lit))
    if lit < 1:
        unlit = int(np.count_nonzero(~result.lit))
        notes.append(f"{unlit:,} pixels ({1 - lit:.1%}) were not measured, and are only filled in.")
    sweep: dict[str, Any] = {}
    if result.ranging:
        sweep = {"gates": len(result.ranging.gates), "median_range": result.ranging.middle}
        notes.append(describe_ranges(result.ranging))
    measured = measured or result
    measurements, problems = _measured(acquisition, measured) if acquisition.marks else ({}, [])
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
        **sweep,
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
    """One summary of a recording's restored mosaics."""
    mosaics = list(numbered.values())
    totals: dict = {
        "doubts": doubts_by_mosaic({t: one.doubts for t, one in numbered.items()}),
        "notes": notes_by_mosaic({t: one.notes for t, one in numbered.items()}),
    }
    for name in ("mosaics", "shots", "flagged"):
        totals[name] = sum(getattr(mosaic, name) for mosaic in mosaics)
    for name in ("sigma", "smoothing", "chi2", "lit"):
        totals[name] = float(np.median([getattr(mosaic, name) for mosaic in mosaics]))
    measured: dict[str, list[float]] = defaultdict(list)
    for name, value in (item for mosaic in mosaics for item in mosaic.measurements.items()):
        measured[name] += [value] * bool(np.isfinite(value))
    medians = {name: float(np.median(values or np.nan)) for name, values in measured.items()}
    return replace(mosaics[0], measurements=medians, **totals)


def doubts_by_mosaic(doubts: Mapping[int, Sequence[str]]) -> tuple[str, ...]:
    """Each kind of doubt once, in the words of the first mosaic that has it, with their numbers."""
    return tuple(f"{_named(found)}: {next(iter(found.values()))}" for found in _kinds(doubts))


def notes_by_mosaic(notes: Mapping[int, Sequence[str]]) -> tuple[str, ...]:
    """Each kind of note once, with the range of its numbers, and its mosaics unless all have it."""
    lines = []
    for found in _kinds(notes):
        first, *others = dict.fromkeys(found.values())
        if others and _SHOT_LIST.search(first):
            first = _SHOT_LIST.sub(": not the same ones in each mosaic.", first)
        elif others:
            spans = map(_span, zip(*map(_NUMBER.findall, (first, *others)), strict=False))
            parts = zip_longest(_NUMBER.split(first), spans, fillvalue="")
            first = "".join(words + span for words, span in parts)
        lines.append(first if len(found) == len(notes) else f"{_named(found)}: {first}")
    return tuple(lines)


def _kinds(sentences: Mapping[int, Sequence[str]]) -> list[dict[int, str]]:
    """Sentences that differ only in their numbers, by mosaic."""
    kinds: dict[str, dict[int, str]] = defaultdict(dict)
    for number, own in sorted(sentences.items()):
        for sentence in own:
            kinds[_NUMBER.sub("", _SHOT_LIST.sub("", sentence))].setdefault(number, sentence)
    return list(kinds.values())


def _named(mosaics: Mapping[int, str]) -> str:
    return f"Mosaic{'s' * (len(mosaics) > 1)} {listed(mosaics)}"


def _span(numbers: Sequence[str]) -> str:
    low, *_, high = sorted(2 * list(numbers), key=lambda text: float(text.replace(",", "")))
    return low if low == high else f"{low} to {high}"
