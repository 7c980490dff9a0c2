"""How reading a file is refused."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_mosaic.io.writers import is_being_written
from napari_mosaic.model.errors import MosaicError


class AmbiguousArray(MosaicError):
    """Several arrays, channels or series could be the shots: give one of `candidates`."""

    def __init__(self, message: str, candidates: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.candidates = tuple(candidates)


class UnknownLayout(AmbiguousArray):
    """A headerless file needs its layout as `array`, as in "480x640 uint16"."""


class NoImage(MosaicError):
    """A sound file that holds no image, such as a log beside the frames."""


class NoTable(MosaicError):
    """A file that cannot be the shot table, such as a long log or a column of bare numbers."""


def file_error(path: Path, cause: str) -> MosaicError:
    return MosaicError(f"{path}: {cause}")


def truncated(path: Path, detail: str) -> MosaicError:
    if is_being_written([path]):
        return file_error(path, "another program is still writing it: try when that has ended")
    return file_error(path, f"the file is truncated or damaged: {detail}")


def check_holds(path: Path, end: int) -> None:
    """Refuse a file that stops before byte `end`."""
    size = path.stat().st_size
    if end > size:
        raise truncated(path, f"its header needs {end:,} bytes, but it holds {size:,}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into a refusal that names the file."""
    try:
        yield
    except MosaicError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())
        if _is_in_use(error):
            cause = "another program has locked it or is still writing it: try when that has ended"
            cause += "; after a crash, run h5clear -s on it" * ("h5clear" in detail)
            raise file_error(path, cause) from error
        if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:
            raise file_error(path, f"cannot be read: {os.strerror(error.errno).lower()}") from error
        if isinstance(error, MemoryError):
            raise file_error(path, "it claims more data than fits in memory") from error
        raise truncated(path, detail[:200] or repr(error)) from error


def _is_in_use(error: Exception) -> bool:
    """HDF5 says so only in words; Windows has codes for a sharing and a lock violation."""
    return (
        isinstance(error, BlockingIOError)
        or getattr(error, "winerror", None) in (32, 33)
        or any(words in str(error) for words in ("unable to lock file", "already open for"))
    )


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more
