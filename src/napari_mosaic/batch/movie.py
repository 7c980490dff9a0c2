"""A restored recording: its frames, which may outgrow memory, and its numbers over time."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from napari_mosaic.analysis import series
from napari_mosaic.batch.restored import RestoredMosaic
from napari_mosaic.batch.spool import Spool
from napari_mosaic.batch.summary import Summary, combine, summarise
from napari_mosaic.io.reading import input_files
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

if TYPE_CHECKING:
    from napari_mosaic.image.registration import Drift

# The share of a frame's pixels, at each end, that its contrast leaves out.
_TAIL = 0.001


class Frame(NamedTuple):
    """As in `Restoration`. A mosaic that failed is NaN, and unlit."""

    image: np.ndarray
    lit: np.ndarray
    saturated: np.ndarray | None = None
    uncertainty: np.ndarray | None = None


class Movie:
    """Frames in a temporary file. One thread may put them in while others read.

    Parameters
    ----------
    folder
        Where the file lies; by default, with the system's temporary files.
    uncertainty, drift
        Whether to keep each frame's uncertainty, and to follow the scene's drift. Both take time.

    Attributes
    ----------
    first, first_result
        The first mosaic that restored, which fixes the field and the optics.
    limits
        A contrast that suits all the frames.
    errors
        Why each failed mosaic failed, by frame. Such a frame keeps its place in time.
    summaries
        Of each restored mosaic. Its marks are measured on that mosaic alone, even after fusion, so
        that the values over time are independent.
    reloads
        For each frame, what reads its mosaic again.
    inputs
        The files that the mosaics came from, which an export must not replace.
    version
        It grows with every frame that is put in.
    """

    def __init__(
        self, folder: Path | None = None, *, uncertainty: bool = False, drift: bool = False
    ) -> None:
        self.first: Acquisition | None = None
        self.first_result: Restoration | None = None
        self.limits, self.version = (np.inf, -np.inf), 0
        self.errors: dict[int, str] = {}
        self.summaries: dict[int, Summary] = {}
        self.reloads: dict[int, Callable[[], Acquisition] | None] = {}
        self.inputs: set[Path] = set()
        self._rows: dict[int, series.Row] = {}
        self._starts: dict[int, float] = {}
        self._frames: Spool[Frame | None] = Spool(folder)
        self._uncertainty = uncertainty
        self._files: tuple[Path, ...] = ()
        self._drift: Drift | None = None
        if drift:
            from napari_mosaic.image import registration

            self._drift = registration.Drift()

    def __len__(self) -> int:
        return len(self._frames)

    def close(self) -> None:
        self._frames.close()

    def put(self, mosaic: RestoredMosaic) -> None:
        """Add the next frame, or replace an earlier one."""
        index, acquisition, result = mosaic.index, mosaic.acquisition, mosaic.result
        self.reloads[index], error, frame = mosaic.reload, mosaic.error, None
        if acquisition is not None:
            # The mosaics of a recording share one list of files, which may be very long.
            if (files := input_files(acquisition)) != self._files:
                self.inputs.update(files)
                self._files = files
            if self.first and acquisition.shape != self.first.shape:
                error = f"{mosaic.source}: its field is not of the first mosaic's size"
        if acquisition is None or result is None or error:
            self.errors[index], self._rows[index] = error, {series.REMARK: error}
            self.summaries.pop(index, None)
        else:
            self.errors.pop(index, None)
            self._describe(mosaic, acquisition, result)
            errors = result.uncertainty if self._uncertainty else None
            frame = Frame(mosaic.frame(acquisition.shape), result.lit, result.saturated, errors)
        self._frames.put(index, frame)
        self.version += 1

    def frame(self, index: int) -> Frame:
        assert self.first
        if frame := self._frames[index]:
            return frame
        blank = np.full(self.first.shape, np.nan, np.float32)
        return Frame(blank, np.zeros(blank.shape, bool), None, blank)

    def times(self, frame_rate: float | None = None) -> np.ndarray:
        """Each frame's, in seconds: at `frame_rate`, or else as the shot table has them."""
        return series.clock([self._starts.get(t, np.nan) for t in range(len(self))], frame_rate)

    def frame_rate(self, given: float | None = None) -> float:
        """In mosaics a second: the one given, or else that of the `times`."""
        steps = np.diff(self.times(given))
        return given or (1 / float(np.median(steps)) if steps.size else series.FRAME_RATE)

    def series(self, frame_rate: float | None = None) -> dict[str, list]:
        """A table with a row for each mosaic."""
        rows = [self._rows[index] for index in range(len(self))]
        return series.as_columns(rows, self.times(frame_rate))

    def summary(self) -> Summary:
        """Of all the mosaics so far, of which at least one must have been restored."""
        summary, errors = combine(self.summaries.copy()), self.errors.copy()
        if not errors:
            return summary
        more = f", and so are {len(errors) - 1:,} later ones" if len(errors) > 1 else ""
        error = f"Mosaic {min(errors)} is blank (NaN){more}. {errors[min(errors)]}"
        return replace(summary, status="partial", error=error)

    def _describe(
        self, mosaic: RestoredMosaic, acquisition: Acquisition, result: Restoration
    ) -> None:
        index, alone = mosaic.index, mosaic.unfused or result
        sample = result.image[result.lit][:: result.image.size // 20_000 | 1]
        low, high = np.quantile(sample, [_TAIL, 1 - _TAIL]).tolist() if sample.size else (0, 1)
        self.limits = min(low, self.limits[0]), max(high, self.limits[1], low + result.sigma)
        summary = self.summaries[index] = summarise(acquisition, result, measured=alone)
        row = series.numbers_of(acquisition, alone)
        if index in self._rows:
            row |= {name: old for name, old in self._rows[index].items() if name in series.DRIFT}
        elif self._drift:
            from napari_mosaic.batch.fusing import moment_of

            row |= zip(series.DRIFT, self._drift.of(moment_of(alone)).tolist(), strict=True)
        if mosaic.unfused:
            row[series.DEPTH] = mosaic.depth
        self._rows[index] = row | dict(summary.measurements)
        if acquisition.times is not None:
            self._starts[index] = float(np.min(acquisition.times))
        if self.first is None:
            self.first_result, self.first = result, acquisition
