"""A sequence of mosaics in one long stack."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, overload

import numpy as np

from napari_mosaic.io.errors import AmbiguousArray
from napari_mosaic.io.formats.frames import Frames
from napari_mosaic.io.numbering import counter, places
from napari_mosaic.io.reading import acquisition_of, gather_run, is_mosaic, read
from napari_mosaic.io.repeats import repeats_after, scan_length
from napari_mosaic.io.run import Run
from napari_mosaic.io.sources import PathLike, Source, as_paths
from napari_mosaic.io.stack import JoinedStack, LazyStack, PickedStack, UnreadableStack
from napari_mosaic.io.table_fields import with_table
from napari_mosaic.model.acquisition import PER_SHOT, Acquisition
from napari_mosaic.model.errors import MosaicError, refusal
from napari_mosaic.model.gates import BadDelays


@dataclass(frozen=True, eq=False)
class Recording(Sequence[Acquisition]):
    """Mosaics that are made, and read, when they are asked for.

    `shots` is the whole stack. Every mosaic is like the `first`, but for the `Acquisition` fields
    in `varying`, which have a row for each frame of the recording.
    """

    shots: Any
    first: Acquisition
    varying: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.shots.shape[0]) // len(self.first)

    @overload
    def __getitem__(self, index: int) -> Acquisition: ...
    @overload
    def __getitem__(self, index: slice) -> list[Acquisition]: ...
    def __getitem__(self, index: int | slice) -> Acquisition | list[Acquisition]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        start = range(len(self))[index] * len(self.first)
        return _cut(self.first, self.shots, self.varying, start, len(self.first))


def read_recording(
    path: Source,
    shots_per_mosaic: int | None = None,
    array: str | None = None,
    *,
    table: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
) -> Recording:
    """Read a recording: a long stack, or a folder, that holds one mosaic after another.

    Parameters
    ----------
    path, array, table, columns
        As for `read`. The shot table has a row for each frame, or for each shot of a mosaic.
    shots_per_mosaic
        Without it, a mosaic is as long as the table, if that is shorter than the stack; or else
        a 4-D array's second axis, or a file of a folder of stacks; or else as long as it takes the
        spot to come back.

    Returns
    -------
    Recording
        A sequence of acquisitions. A file that was cut short gives its whole mosaics.

    Examples
    --------
    >>> np.save("flight.npy", np.zeros((12, 8, 9)))
    >>> [len(mosaic) for mosaic in read_recording("flight.npy", shots_per_mosaic=4)]
    [4, 4, 4]
    """
    if not (shots_per_mosaic is None or isinstance(shots_per_mosaic, Integral)):
        raise MosaicError(f"shots_per_mosaic must be a whole number, not {shots_per_mosaic!r}")
    paths = as_paths(path)
    if is_mosaic(paths):
        return cut_recording(read(paths), shots_per_mosaic, table, columns)
    run = gather_run(paths, array, table, columns, recording=True)
    first = (recording := _recording_of(run, shots_per_mosaic)).first
    # Delays may follow a target, but a scan that starts again at another delay is a sweep.
    delays = run.table.fields.get("delays") if run.table else None
    if delays is not None and np.ptp(delays[: len(first)]) and scan_length(first):
        raise first.refusal(
            "each of its mosaics would be a whole sweep of range gates. Restore each sweep by "
            "itself, or all as a campaign"
        )
    return recording


def read_as_it_is(path: Source, array: str | None = None) -> Acquisition | Recording:
    """A recording if the files hold one scan after another, but no gates; else an acquisition."""
    paths = as_paths(path)
    try:
        run = gather_run(paths, array, None, None)
        whole = acquisition_of(run, run.frames.stack)
    except (AmbiguousArray, BadDelays):
        raise
    except MosaicError:
        # A table of one mosaic, or a file that was cut short, suits only a recording.
        with suppress(MosaicError):
            recording = read_recording(paths, None, array)
            if len(recording) > 1 and repeats_after(recording.shots, recording.first):
                return recording
        raise
    if whole.gates or whole.lacks_delays:
        return whole
    length = scan_length(whole, run.frames.mosaic_length)
    return cut_recording(whole, length) if length else whole


def _recording_of(run: Run, shots_per_mosaic: int | None) -> Recording:
    stack, table = run.frames.stack, run.table
    # The table of a recording that was cut short may go on past its frames.
    if table and run.frames.cut_short and table.length > len(stack):
        table = run.table = table.pick(np.arange(len(stack)))
    length = run.frames.mosaic_length if shots_per_mosaic is None else shots_per_mosaic
    if table and table.length == len(stack):
        return cut_recording(acquisition_of(run, stack, gated=False), length)
    run.frames = _with_gaps(run, shots_per_mosaic or (table.length if table else length))
    stack = run.frames.stack
    if table is None:
        return cut_recording(acquisition_of(run, stack, gated=False), length)
    if shots_per_mosaic is None and (run.frames.cut_short or len(stack) % table.length == 0):
        length = table.length
    if length != table.length or table.length > len(stack):
        mosaics = (
            f" in mosaics of {length:,}" if length else ", which is no whole number of mosaics"
        )
        raise refusal(
            str(table.path),
            f"the shot table has {table.length:,} rows, but the recording has "
            f"{len(stack):,} frames{mosaics}",
        )
    stack.files = run.files
    first = acquisition_of(run, PickedStack(stack, np.arange(table.length)), gated=False)
    names = {"shot_names": run.frames.names} if run.frames.names else {}
    return Recording(stack, _noting_rest(first, len(stack)), names)


def _with_gaps(run: Run, length: int | None) -> Frames:
    """A frame whose file is missing keeps its place, so that it spoils only its own mosaic."""
    frames, names = run.frames, run.frames.names
    if not (names and len(set(names)) == len(names) and length and length > 0):
        return frames
    slots = places([counter(Path(name).stem) for name in names], length)
    if not len(names) <= slots[-1] < 2 * len(names):
        return frames
    numbers = np.full(slots[-1] + 1, len(names))
    numbers[slots] = range(len(names))
    absent = UnreadableStack(frames.stack, f"{run.source}: the numbering skips one of its frames")
    stack = PickedStack(JoinedStack([frames.stack, absent]), numbers)
    return replace(
        frames, stack=stack, names=tuple(np.array([*names, "missing"])[numbers].tolist())
    )


def cut_recording(
    acquisition: Acquisition,
    shots_per_mosaic: int | None,
    table: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
) -> Recording:
    """A long acquisition as mosaics of `shots_per_mosaic` shots, or else as its scan repeats.

    A `table` has a row for each frame, or for each shot of a mosaic.
    """
    if table is not None:
        return _cut_with_table(acquisition, shots_per_mosaic, table, columns)
    if shots_per_mosaic is None:
        shots_per_mosaic = scan_length(acquisition)
    if shots_per_mosaic is None:
        raise acquisition.refusal("give the number of shots per mosaic: the file does not say")
    if not 1 <= shots_per_mosaic <= len(acquisition):
        raise acquisition.refusal(
            f"its {len(acquisition):,} frames make no mosaic of {shots_per_mosaic:,} shots"
        )
    values = {name: getattr(acquisition, name) for name in PER_SHOT}
    varying = {name: rows for name, rows in values.items() if np.ndim(rows) and len(rows)}
    first = _cut(acquisition, acquisition.shots, varying, 0, shots_per_mosaic)
    return Recording(acquisition.shots, _noting_rest(first, len(acquisition)), varying)


def _cut_with_table(
    acquisition: Acquisition, length: int | None, table: PathLike, columns: Mapping[str, str] | None
) -> Recording:
    with suppress(MosaicError):
        return cut_recording(with_table(acquisition, table, columns), length)
    bare = cut_recording(acquisition, length)
    first = with_table(bare.first, table, columns)
    varying = {
        name: rows
        for name, rows in bare.varying.items()
        if np.array_equal(getattr(first, name), getattr(bare.first, name))
    }
    return Recording(bare.shots, first, varying)


def _cut(
    like: Acquisition, shots: Any, varying: dict[str, Any], start: int, length: int
) -> Acquisition:
    span = slice(start, start + length)
    rows: dict[str, Any] = {name: values[span] for name, values in varying.items()}
    lazy = isinstance(shots, LazyStack)
    part = PickedStack(shots, np.arange(span.start, span.stop)) if lazy else shots[span]
    return replace(like, shots=part, truth=like.truth if length == len(like) else None, **rows)


def _noting_rest(first: Acquisition, frames: int) -> Acquisition:
    if frames % len(first) == 0:
        return first
    note = f"Left out the last {frames % len(first):,} frames, which make no whole mosaic."
    return replace(first, notes=(*first.notes, note))
