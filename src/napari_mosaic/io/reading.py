"""Reading an acquisition, as every interface calls it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from napari_mosaic.io.errors import file_error
from napari_mosaic.io.formats.frames import open_frames
from napari_mosaic.io.names import Role
from napari_mosaic.io.references import noting_overhang, with_found_references
from napari_mosaic.io.run import Run, gather
from napari_mosaic.io.sources import PathLike, Source, as_paths, entries
from napari_mosaic.io.stack import LazyStack, mean_frame
from napari_mosaic.io.suffixes import MOSAIC_SUFFIX, SUFFIXES
from napari_mosaic.io.sweeps import (
    GATE_FIELDS,
    for_each_shot,
    gate_folders,
    joined_folders,
    named_gates,
)
from napari_mosaic.io.table_fields import check_columns, fields_of, with_table
from napari_mosaic.io.table_search import check_length
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError


def read(
    path: Source,
    array: str | int | None = None,
    *,
    table: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
) -> Acquisition:
    """Read the frames of a file, a folder or a list of files, with their shot table.

    Parameters
    ----------
    path
        A list may hold the shot table too, and a shot table alone finds its frames.
    array
        The variable, channel, series or sensor region, in a file that has several. For a
        headerless file, the frames' rows, columns and type, as in "480x640 uint16".
    table
        The shot table, in place of any that lies beside the frames.
    columns
        New names for the table's headers, as in ``{"Pan": "col", "Tilt": "row"}``; "" leaves a
        column out. row and col are in pixels, "scanner y" and "scanner x" in any unit.

    Returns
    -------
    Acquisition
        The shots in counts as stored, read from disk when they are needed. Its `notes` say what
        was skipped or assumed.

    Examples
    --------
    >>> np.save("run.npy", np.zeros((2, 8, 9), "uint16"))
    >>> _ = Path("log.csv").write_text("Pan,Tilt\\n1,2\\n3,4\\n")
    >>> acquisition = read("run.npy", table="log.csv", columns={"Pan": "col", "Tilt": "row"})
    >>> acquisition.frame(1).shape, acquisition.centers[1].tolist()
    ((8, 9), [4.0, 3.0])
    """
    paths = as_paths(path)
    if is_mosaic(paths):
        from napari_mosaic.io.mosaic_file import read_acquisition

        saved = read_acquisition(paths[0])
        return saved if table is None else with_table(saved, table, columns)
    run = gather_run(paths, array, table, columns)
    return acquisition_of(run, run.frames.stack)


def gather_run(
    paths: list[Path],
    array: str | int | None,
    table: PathLike | None,
    columns: Mapping[str, str] | None,
    **options: Any,
) -> Run:
    """`gather`, for arguments as a user gave them."""
    named = None if table is None else as_paths(table)[0]
    check_columns(columns, named)
    array = array if array is None else str(array)
    if sweep := gate_folders(paths, named, columns or {}):
        run = joined_folders(*sweep, lambda folder: gather([folder], array, columns=columns))
    else:
        run = gather(paths, array, table=named, columns=columns, **options)
    if columns and run.table is None:
        raise MosaicError(f"{run.source}: no table beside it has those columns: name the table")
    if run.table and not named:
        check_columns(columns, run.table.path)
    return run


def is_mosaic(paths: list[Path]) -> bool:
    return len(paths) == 1 and paths[0].suffix.lower() == MOSAIC_SUFFIX and not paths[0].is_dir()


def read_image(path: PathLike, array: str | None = None, average: bool = False) -> np.ndarray:
    """One 2-D image, with its values as stored and colour as grey.

    A stack is refused, unless `average` asks for its mean.
    """
    [file] = as_paths(path)
    stack = read(file, array).shots if file.is_dir() else open_frames(file, array).stack
    if len(stack) == 1:
        return stack[0]
    if not average:
        raise file_error(file, f"it is a stack of {len(stack):,} frames, not a single image")
    return mean_frame(stack)


def region_names(path: PathLike) -> tuple[str, ...]:
    """The values of `array` where `read` needs none: SPE regions and NDTiff channels."""
    [file] = as_paths(path)
    has_regions = file.suffix.lower() == ".spe" or "NDTiff" in file.name
    return open_frames(file).choices if has_regions else ()


def input_files(acquisition: Acquisition) -> tuple[Path, ...]:
    """Every file that an acquisition was read from: frames, shot table, dark frame, flat field."""
    if isinstance(acquisition.shots, LazyStack) and acquisition.shots.files:
        return acquisition.shots.files
    # The shots were loaded or changed since, so only the source is still known.
    source = Path(acquisition.source)
    if acquisition.source and source.is_dir():
        return tuple(path for path in entries(source) if path.suffix.lower() in SUFFIXES)
    return (source, source.with_suffix(".csv")) if source.is_file() else ()


def acquisition_of(run: Run, shots: LazyStack, gated: bool = True) -> Acquisition:
    """`shots`, which are all or some of a run's frames, with the run's table and references.

    Unless they may be `gated`, any delays are left out: in a recording they follow a target.
    """
    frames, table, names = run.frames, run.table, run.frames.names[: len(shots)]
    if table:
        table = for_each_shot(table, len(shots), names, frames.mosaic_length) if gated else table
        check_length(table, len(shots), run.source)
    shots.files, shots.mosaic_length = run.files, frames.mosaic_length
    fields, notes = fields_of(table, shots.shape[1:]) if table else {}, table.notes if table else ()
    if not gated:
        fields = {name: values for name, values in fields.items() if name not in GATE_FIELDS}
    elif not np.ptp(fields.get("delays", 0)) and (named := named_gates(names)):
        fields = named | fields
        notes += ("The gates were told apart by their names.",)
    # Some cameras declare 12 bits and shift them to the top of 16.
    declared = frames.full_scale is not None and shots[0].max() <= frames.full_scale
    acquisition = Acquisition(
        shots,
        shape=frames.field_shape if "origins" in fields else None,
        pixel_size=frames.pixel_size,
        pixel_unit=frames.pixel_unit,
        full_scale=frames.full_scale if declared else None,
        shot_names=names,
        source=str(run.source),
        notes=run.notes + frames.notes + notes,
        **fields,
    )
    found: dict[Role, LazyStack | None] = {"dark": frames.dark, "flat": frames.flat}
    inside = {kind: stack for kind, stack in found.items() if stack is not None}
    return with_found_references(noting_overhang(acquisition), inside | run.references)
