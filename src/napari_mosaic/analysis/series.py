"""What changes over a recording: a row of numbers for each mosaic."""

from collections.abc import Mapping, Sequence

import numpy as np

from napari_mosaic.analysis.wander import wander_spread
from napari_mosaic.analysis.wording import is_flagged
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

FRAME_RATE = 10.0  # Hz, the papers' instrument

WANDER, ENERGY, LEVEL = "wander (px)", "pulse energy (metered)", "mean return (counts)"
DRIFT = "drift down (px)", "drift across (px)"
FLAGGED, DOUBTS, DEPTH = "flagged shots", "doubts", "mosaics fused"
# Why a frame is doubted, or has failed: the only column of text.
REMARK = "remark"

Row = dict[str, float | str]


def numbers_of(acquisition: Acquisition, result: Restoration) -> Row:
    """Those that one mosaic gives by itself."""
    spread, error = wander_spread(result)
    fused = result.fused
    light = np.sum(fused.weight, dtype=float)
    row: Row = {
        WANDER: spread,
        error_of(WANDER): error,
        LEVEL: float(np.sum(fused.back, dtype=float) / light) if light else np.nan,
        "pulse jitter (fraction)": result.calibration.sigma_gain or 0.0,
        "radius w (px)": float(np.median(result.columns["radius"])),
        "offset (counts)": result.calibration.offset or 0.0,
        "read noise (counts)": result.sigma,
        FLAGGED: int(np.count_nonzero(is_flagged(result.columns["flag"]))),
        DOUBTS: len(result.doubts),
        REMARK: " ".join(result.doubts),
    }
    if acquisition.energies is not None:
        row[ENERGY] = float(np.nanmean(acquisition.energies))
    return row


def error_of(heading: str) -> str:
    """The heading of the column with another's errors, which comes before the unit."""
    name, bracket, unit = heading.rpartition(" (")
    is_unit = bracket and unit.endswith(")") and ": " not in unit
    return f"{name} error ({unit}" if is_unit else f"{heading} error"


def clock(starts: Sequence[float], frame_rate: float | None) -> np.ndarray:
    """Each mosaic's time in seconds, from the first one's.

    Without a `frame_rate` it comes from the mosaics' own `starts`, if the shot table gives times
    that go on from mosaic to mosaic. A start is NaN where it is unknown.
    """
    numbers, known = np.arange(len(starts)), np.flatnonzero(np.isfinite(starts))
    times = np.asarray(starts, float)[known]
    if frame_rate or len(known) < 2 or (np.diff(times) <= 0).any():
        return numbers / (frame_rate or FRAME_RATE)
    beyond = numbers - np.clip(numbers, known[0], known[-1])
    filled = np.interp(numbers, known, times) + beyond * np.median(np.diff(times) / np.diff(known))
    return filled - filled[0]


def as_columns(rows: Sequence[Mapping[str, float | str]], times: np.ndarray) -> dict[str, list]:
    """The rows as a table, with NaN where a mosaic has no value."""
    names = dict.fromkeys(name for row in rows for name in row if name != REMARK)
    return {
        "mosaic": list(range(len(rows))),
        "time (s)": times[: len(rows)].tolist(),
        **{name: [row.get(name, np.nan) for row in rows] for name in names},
        REMARK: [row.get(REMARK, "") for row in rows],
    }
