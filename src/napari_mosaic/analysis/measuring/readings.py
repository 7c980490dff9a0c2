"""Marks in, named numbers out: the one table that the window, the CSV and the report show."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from napari_mosaic.analysis.measuring.bars import Bars, measure_bars
from napari_mosaic.analysis.measuring.edges import Edge, measure_edge
from napari_mosaic.analysis.measuring.profiles import Profile, measure_profile
from napari_mosaic.analysis.measuring.ranges import measure_range
from napari_mosaic.analysis.measuring.regions import measure
from napari_mosaic.analysis.units import ANGLE, PIXELS, PixelSize
from napari_mosaic.analysis.wording import with_error
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.marks import PROFILE, Mark
from napari_mosaic.restoration import Restoration


@dataclass(frozen=True)
class Reading:
    """One number. `error` is one standard deviation, and NaN for what is exact, as a length is."""

    quantity: str
    value: float
    error: float = math.nan
    unit: str = ""

    @property
    def text(self) -> str:
        return f"{with_error(self.value, self.error)} {self.unit}".strip()


@dataclass(frozen=True, eq=False)
class Curve:
    """Values with their errors along an axis. `estimate` is the restored image's, if it has one."""

    quantity: str
    axis: str
    unit: str
    at: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    estimate: np.ndarray | None = None
    ticks: tuple[float, ...] = ()

    @property
    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Two standard deviations below and above, which hold the truth 95 times in 100."""
        return self.values - 2 * self.errors, self.values + 2 * self.errors

    @property
    def legend(self) -> str:
        estimate = " Blue: the estimate." * (self.estimate is not None)
        return f"Grey: the data, ±2\u00a0σ.{estimate}{' Pink: bars and gaps.' * bool(self.ticks)}"


@dataclass(frozen=True, eq=False)
class Readout:
    """All that one mark gives. `note` qualifies the readings, or says why there are none.

    `ranges` is a profile's second curve, in a sweep.
    """

    mark: Mark
    readings: tuple[Reading, ...] = ()
    curve: Curve | None = None
    note: str = ""
    ranges: Curve | None = None

    @property
    def curves(self) -> list[Curve]:
        return [curve for curve in (self.curve, self.ranges) if curve]

    @property
    def lines(self) -> list[tuple[str, str]]:
        """Each quantity once, with its value in every unit."""
        grouped = groupby(self.readings, lambda reading: reading.quantity)
        return [(name, ", or ".join(one.text for one in same)) for name, same in grouped]


def read_marks(
    result: Restoration, marks: Sequence[Mark], sizes: Sequence[PixelSize]
) -> list[Readout]:
    """Measure every mark. `sizes` are those of `pixel_sizes`."""
    return [read_mark(result, mark, background_of(mark, marks), tuple(sizes)) for mark in marks]


def background_of(mark: Mark, marks: Sequence[Mark]) -> Mark | None:
    """What a region is compared with: the nearest background."""
    backgrounds = (one for one in marks if one.kind == "background" and mark.kind == "region")
    return min(backgrounds, key=lambda one: np.hypot(*(one.center - mark.center)), default=None)


def read_mark(
    result: Restoration, mark: Mark, background: Mark | None, sizes: tuple[PixelSize, ...]
) -> Readout:
    """Measure one mark. One that cannot be measured gives a note, and no error."""
    try:
        if mark.kind == PROFILE:
            own = _profile(mark, measure_profile(result, mark.vertices, mark.width), sizes)
            return replace(own, ranges=own.curve and _range_along(result, mark, own.curve))
        area = mark.mask(result.image.shape)
        if mark.kind == "bars":
            return _bars(mark, measure_bars(result, area), sizes)
        if mark.kind == "edge":
            return _edge(mark, measure_edge(result, area), sizes)
        return _region(result, mark, area, background)
    except MosaicError as error:
        return Readout(mark, note=f"{error}.")


def _region(result: Restoration, mark: Mark, area: np.ndarray, background: Mark | None) -> Readout:
    found, notes = partial(measure, result, area), []
    try:
        m = found(background.mask(area.shape) if background else None)
    except MosaicError as error:
        # The region's own mean may still stand.
        m, background = found(), None
        notes.append(f"{error}.")
    readings = [Reading("mean", m.mean, m.mean_error, "counts")]
    if background:
        readings += [
            Reading("contrast", m.contrast, m.contrast_error),
            Reading("contrast-to-noise", m.cnr, m.cnr_error),
        ]
        black = ", which cannot be told from black" * math.isnan(m.contrast)
        notes.append(f"Against {background.name}{black}.")
    if result.ranging:
        ranges, remarks = _range(result, area, background)
        readings, notes = readings + ranges, notes + remarks
    if m.saturated:
        notes.append(f"{m.saturated:,} pixels are saturated, and so too dark.")
    if m.skipped:
        notes.append(f"{m.skipped:,} of {m.pixels + m.skipped:,} pixels hold no data.")
    return Readout(mark, tuple(readings), None, " ".join(notes))


def _range(
    result: Restoration, area: np.ndarray, background: Mark | None
) -> tuple[list[Reading], list[str]]:
    try:
        m = measure_range(result, area)
    except MosaicError as error:
        return [], [f"{error}."]
    readings = [
        Reading("range", m.range, m.range_error, "m"),
        Reading("relief", m.relief, unit="m"),
    ]
    with suppress(MosaicError):
        if background:
            behind = measure_range(result, background.mask(area.shape) & ~area)
            both = math.hypot(m.range_error, behind.range_error)
            readings.append(Reading("nearer by", behind.range - m.range, both, "m"))
    notes = [f"{m.skipped:,} of {m.pixels + m.skipped:,} pixels have no range."] * bool(m.skipped)
    return readings, notes + ["One surface does not explain all of it."] * bool(m.unexplained)


def _range_along(result: Restoration, mark: Mark, counts: Curve) -> Curve | None:
    """The range at the pixels nearest to the points of a profile."""
    if result.ranging is None:
        return None
    vertices = np.array(mark.vertices)
    reached = np.append(0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum())
    along = counts.at / (counts.at[-1] or 1) * reached[-1]
    pixels = np.rint([np.interp(along, reached, axis) for axis in vertices.T]).astype(int)
    inside = ((pixels.T >= 0) & (result.image.shape > pixels.T)).all(1)
    ranges, errors = (
        np.where(inside, image[*pixels * inside], np.nan)
        for image in (result.ranging.range, result.ranging.uncertainty)
    )
    if np.isnan(ranges).all():
        return None
    return Curve("range (m)", counts.axis, counts.unit, counts.at, ranges, errors)


def _profile(mark: Mark, profile: Profile, sizes: tuple[PixelSize, ...]) -> Readout:
    steps = np.diff(mark.vertices, axis=0)
    lengths = tuple(Reading("length", size.length(steps), unit=size.unit) for size in sizes)
    curve = _along(profile, lengths[-1].value / lengths[0].value, sizes)
    return Readout(mark, lengths, curve, "It crosses saturated pixels." * profile.saturated)


def _bars(mark: Mark, bars: Bars, sizes: tuple[PixelSize, ...]) -> Readout:
    steps = [size.length(bars.direction) for size in sizes]
    periods = (
        Reading("period", bars.period * step, unit=size.unit)
        for size, step in zip(sizes, steps, strict=True)
    )
    return Readout(
        mark,
        (Reading("modulation", bars.modulation, bars.modulation_error), *periods),
        _along(bars.profile, steps[-1], sizes, bars.stripes),
        f"From the middles of {len(bars.stripes)} bars and gaps.",
    )


def _edge(mark: Mark, edge: Edge, sizes: tuple[PixelSize, ...]) -> Readout:
    scales = list(_frequency_scales(edge.direction, sizes))
    halves = (Reading("MTF50", edge.mtf50 * by, edge.mtf50_error * by, unit) for by, unit in scales)
    note = f"The edge is slanted by {edge.slant:.1f}°."
    if not edge.oversampled:
        note += " That is too little to sample it between pixels, so the MTF may be aliased."
    if math.isnan(edge.mtf50):
        note += " The MTF stays above a half up to the sampling limit."
    by, unit = scales[min(1, len(scales) - 1)]
    curve = Curve("MTF", "frequency", unit, edge.frequency * by, edge.mtf, edge.mtf_error)
    return Readout(mark, tuple(halves), curve, note)


def _along(
    profile: Profile, step: float, sizes: tuple[PixelSize, ...], ticks: np.ndarray | None = None
) -> Curve:
    marked = () if ticks is None else tuple((ticks * step).tolist())
    axis = "distance", sizes[-1].unit, profile.distance * step
    return Curve("counts", *axis, profile.values, profile.errors, profile.estimate, marked)


def _frequency_scales(
    direction: np.ndarray, sizes: tuple[PixelSize, ...]
) -> Iterator[tuple[float, str]]:
    """What turns cycles per pixel into each unit. Opticians count cycles per mrad."""
    for size in sizes:
        step = 1.0 if size.unit == PIXELS else size.length(direction)
        yield (
            (1000 / step, "cycles/mrad")
            if size.unit == ANGLE
            else (1 / step, f"cycles/{size.unit}")
        )
