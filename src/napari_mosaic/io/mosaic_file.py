"""The .mosaic file. docs/mosaic-format.md describes it."""

import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from napari_mosaic.analysis.run import Run
from napari_mosaic.io import checksums, records
from napari_mosaic.io.acquisition_schema import ACQUISITION
from napari_mosaic.io.atomic import atomic_write
from napari_mosaic.io.errors import file_error, reading
from napari_mosaic.io.file_stacks import stamp_of
from napari_mosaic.io.formats.frames import check_file
from napari_mosaic.io.formats.hdf5 import dataset_stack
from napari_mosaic.io.formats.hdf5_links import open_file
from napari_mosaic.io.guard import same_file
from napari_mosaic.io.raw_frames import may_replace, origin
from napari_mosaic.io.result_schema import RESULT
from napari_mosaic.io.run_schema import RUN
from napari_mosaic.io.sources import PathLike, as_paths
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.io.suffixes import FORMATS
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.blocks import blocks
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration

FORMAT = "napari-mosaic"
# A release that knows only version 1 would take a sweep's gates for one mosaic, so a file with
# gates is in version 2. All others stay in version 1, which that release opens.
VERSION, _WITHOUT_GATES = 2, 1


class MosaicFile(NamedTuple):
    acquisition: Acquisition
    result: Restoration | None
    view: dict[str, Any] | None


def read_mosaic(path: PathLike) -> MosaicFile:
    """Read everything in a .mosaic file, and verify its checksums.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    acquisition : Acquisition
        Its shots stay on disk, and are verified, when they are needed.
    result : Restoration or None
    view : dict or None
        The viewer's state.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> nm.write("run.mosaic", nm.Acquisition(np.ones((2, 8, 9))))
    >>> acquisition, result, view = read_mosaic("run.mosaic")
    >>> len(acquisition), result
    (2, None)
    """
    [path] = as_paths(path)
    with opened(path) as file:
        return MosaicFile(_acquisition(path, file), *_result_and_view(path, file))


def read_with_compared(path: PathLike) -> tuple[MosaicFile, Run | None]:
    """As `read_mosaic`, and any second result that the file keeps for comparison."""
    [path] = as_paths(path)
    with opened(path) as file:
        saved = MosaicFile(_acquisition(path, file), *_result_and_view(path, file))
        return saved, _compared(path, file)


def _compared(path: Path, file: h5py.File) -> Run | None:
    group = records.member(path, file, "compared")
    return None if group is None else records.load(path, group, RUN)


def read_acquisition(path: Path) -> Acquisition:
    with opened(path) as file:
        return _acquisition(path, file)


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """A .mosaic file of a version that this release knows."""
    check_file(path)
    with reading(path):
        if not h5py.is_hdf5(path):
            raise file_error(path, "not a .mosaic file, or a damaged one")
        with open_file(path) as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise file_error(path, "an HDF5 file, but no .mosaic file: name it .h5 to read it")
            if file.attrs["version"] > VERSION:
                raise file_error(
                    path,
                    f"it is in version {file.attrs['version']} of the format, and this release "
                    f"reads up to version {VERSION}: update napari-mosaic",
                )
            checksums.verify(path, file)
            yield file


def _acquisition(path: Path, file: h5py.File) -> Acquisition:
    group = records.required(path, file, "acquisition")
    shots = _SavedShots(path, group)
    return records.load(path, group, ACQUISITION, shots=shots, source=str(path))


def _result_and_view(path: Path, file: h5py.File) -> tuple[Restoration | None, Any]:
    group = records.member(path, file, "result")
    result = None if group is None else records.load(path, group, RESULT)
    return result, json.loads(file.attrs.get("view", "null"))


class _SavedShots(LazyStack):
    """The shots in a .mosaic file, which stay readable when the file is saved again."""

    def __init__(self, path: Path, group: h5py.Group) -> None:
        data = records.required(path, group, "shots")
        self.path, self.checksum = path.absolute(), data.attrs.get("crc32")
        self.first_source = json.loads(group.attrs.get("source", '""'))
        self.current = stamp_of(path.stat()), dataset_stack(self.path, data)
        super().__init__(data.shape, data.dtype)
        self.files = (self.path,)
        sums = records.member(path, group, "shots_crc32")
        self.frame_sums = None if sums is None else records.values_of(path, sums)
        self.unverified = self.frame_sums is None and self.checksum is not None

    def stack(self) -> LazyStack:
        with reading(self.path):
            if stamp_of(self.path.stat()) != self.current[0]:
                with opened(self.path) as file:
                    now = _SavedShots(self.path, records.member(self.path, file, "acquisition"))
                if (now.checksum, now.shape, now.dtype) != (self.checksum, self.shape, self.dtype):
                    raise file_error(self.path, "it now holds other shots: open it again")
                self.current = now.current
        return self.current[1]

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        # The first release wrote one checksum for all the shots.
        if self.unverified and _checksum(self.stack()) != self.checksum:
            raise checksums.damaged(self.path, "the stack of shots")
        self.unverified = False
        self._read(indices, out)
        if self.frame_sums is not None:
            for index, frame in zip(indices, out, strict=True):
                if zlib.crc32(frame.data) != self.frame_sums[index]:
                    raise checksums.damaged(self.path, f"shot {index}")

    def _read(self, indices: np.ndarray, out: np.ndarray) -> None:
        # If the file is saved during the read, the frames may have moved: read them again.
        while True:
            stack = self.stack()
            try:
                stack.fill(indices, out)
            except MosaicError:
                if self.stack() is stack:
                    raise
            else:
                if self.stack() is stack:
                    return


def _checksum(shots: Any) -> int:
    return reduce(lambda crc, block: zlib.crc32(block.data, crc), blocks(shots), 0)


def protect_only_copy(path: Path, acquisition: Acquisition | None) -> None:
    """Refuse to replace a .mosaic file whose shots are neither `acquisition`'s nor elsewhere."""
    from napari_mosaic.io.reading import read

    if not h5py.is_hdf5(path) or (acquisition is not None and is_saved_in(acquisition, path)):
        return
    with suppress(MosaicError):
        old = read_acquisition(path)
        source = old.shots.first_source
        if may_replace(origin(source, old.truth is not None), old.shots, acquisition):
            return
        if source and not same_file(source, path) and may_replace("", old.shots, read(source)):
            return
    cause = "it may hold the only copy of other raw frames, and is never replaced"
    raise file_error(path, f"{cause}: choose another name")


def is_saved_in(acquisition: Acquisition, path: Path) -> bool:
    """Whether an acquisition's shots are all those of this .mosaic file."""
    return isinstance(acquisition.shots, _SavedShots) and same_file(acquisition.shots.path, path)


def original_files(acquisition: Acquisition) -> list[Path]:
    """Where the camera's own file may still lie, for a reopened .mosaic file."""
    shots = acquisition.shots
    if not (isinstance(shots, _SavedShots) and Path(shots.first_source).suffix.lower() in FORMATS):
        return []
    return [Path(shots.first_source), shots.path.with_name(Path(shots.first_source).name)]


def write_mosaic(
    path: Path,
    acquisition: Acquisition,
    result: Restoration | None,
    view: dict[str, Any] | None,
    compared: Run | None = None,
) -> None:
    """Saved onto its own file, an acquisition keeps the result and view that are not given.

    With no view given, it keeps its compared result too.
    """
    if is_saved_in(acquisition, path) and (result is None or view is None):
        with opened(path) as file:
            if view is None:
                compared = compared or _compared(path, file)
            saved_result, saved_view = _result_and_view(path, file)
        # A view describes its result, so it goes when another result comes.
        if result is None:
            result, view = saved_result, saved_view if view is None else view
        elif saved_result is not None and np.array_equal(saved_result.image, result.image):
            view = saved_view
    values = ACQUISITION.dump(acquisition)
    shots = acquisition.shots
    if isinstance(shots, _SavedShots):
        values["source"] = shots.first_source
    with (
        atomic_write(path) as temporary,
        _Sink(temporary, "w+") as sink,
        h5py.File(sink, "w", libver=("v108", "v110")) as file,
    ):
        gated = acquisition.gates or acquisition.lacks_delays
        needed = VERSION if gated else _WITHOUT_GATES
        file.attrs.update(format=FORMAT, version=needed, writer=version("napari-mosaic"))
        if view is not None:
            file.attrs["view"] = records.to_json(view)
        records.store(file, {"acquisition": values, "result": RESULT.dump(result)})
        records.store(file, {"compared": RUN.dump(compared)})
        sink.check()
        checksums.add_checksums(file)
        native = np.dtype(shots.dtype).newbyteorder("=")
        data = file.create_dataset("acquisition/shots", shots.shape, native)
        start = checksum = 0
        frame_sums: list[int] = []
        for block in blocks(shots):
            data[start : start + len(block)] = block
            start, checksum = start + len(block), zlib.crc32(block.data, checksum)
            frame_sums += (zlib.crc32(frame.data) for frame in block)
            sink.check()
        data.attrs["crc32"] = checksum
        file["acquisition/shots_crc32"] = np.array(frame_sums, np.uint32)


class _Sink(io.FileIO):
    """A file that hides its errors until it is checked: on a full disk, HDF5 would crash."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0

    def check(self) -> None:
        if self.error:
            raise self.error

    def __exit__(self, *details: Any) -> None:
        self.close()
        self.check()
