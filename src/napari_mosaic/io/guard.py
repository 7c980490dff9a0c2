"""No output replaces an input, or a file that nobody named and that is not ours as we left it."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_mosaic.io.errors import file_error


def same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Whether two paths lead to one existing file, by any spelling or link."""
    try:
        return Path(first).expanduser().samefile(Path(second).expanduser())
    except OSError:
        return False


def protect_inputs(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse to write `path` if it is one of `inputs`."""
    if same_file(path, path) and any(same_file(path, used) for used in inputs):
        raise file_error(Path(path), "it is an input, and is never replaced: choose another name")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _seal(path: Path) -> int:
    """The nanoseconds that we give a file's modification time, in NTFS's steps of 100.

    They follow from its content, so they show that it is ours and unchanged, in any format and
    with no record beside it. Where a disk or a copy loses them, the file counts as a stranger's.
    """
    return 100 * (1 + int(digest(path), 16) % (10**7 - 1))


def check_unnamed(path: Path) -> None:
    """Refuse to write a file that nobody named, unless `unnamed` wrote what it holds now."""
    with suppress(OSError):
        if not os.path.lexists(path) or path.lstat().st_mtime_ns % 10**9 == _seal(path):
            return
    raise file_error(
        path,
        "the output would replace it, and it is not as napari-mosaic wrote it: "
        "move it away, or choose another name",
    )


@contextmanager
def unnamed(path: Path) -> Iterator[None]:
    """Guard a block that writes a file that the user did not name, such as an image's mask."""
    check_unnamed(path)
    yield
    with suppress(OSError):
        status = path.stat()
        last_second = (status.st_mtime_ns // 10**9 - 1) * 10**9
        os.utime(path, ns=(status.st_atime_ns, last_second + _seal(path)))
