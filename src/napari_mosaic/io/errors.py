"""How reading a file is refused."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_mosaic.model.errors import MosaicError


class AmbiguousArray(MosaicError):
    """A file holds several arrays that could be the shots. Pass one of `candidates` as `array`."""

    def __init__(self, message: str, candidates: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.candidates = tuple(candidates)


class NoImage(MosaicError):
    """A sound file that holds no image, such as a log beside the frames."""


def file_error(path: Path, cause: str) -> MosaicError:
    return MosaicError(f"{path}: {cause}")


def truncated(path: Path, detail: str) -> MosaicError:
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
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise file_error(path, f"cannot be read: {error.strerror.lower()}") from error
        if isinstance(error, MemoryError):
            raise file_error(path, "it claims more data than fits in memory") from error
        raise truncated(path, " ".join(str(error).split())[:200] or repr(error)) from error


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more
