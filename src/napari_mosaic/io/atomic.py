"""Writing a file so that it is either whole or as it was."""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_mosaic.io.errors import file_error

_COMPUTER = f"{zlib.crc32(platform.node().encode()):08x}"
_PARTIAL = re.compile(r"\.(?:([0-9a-f]{8})-(\d+)-)?[0-9a-f]{16}\.part(\.\w+)?")
# Whether a process on another computer lives cannot be asked, so its files get this long.
_ABANDONED_SECONDS = 7 * 24 * 3600


def partial_name(suffix: str = "") -> str:
    """A hidden name for work in progress, which says whose it is."""
    return f".{_COMPUTER}-{os.getpid()}-{secrets.token_hex(8)}.part{suffix}"


def clear_leftovers(folder: Path) -> None:
    """Remove what runs that were killed left half-written."""
    with suppress(OSError):
        for match in filter(None, map(_PARTIAL.fullmatch, os.listdir(folder))):  # noqa: PTH208
            path = folder / match[0]
            old = time.time() - path.lstat().st_mtime > _ABANDONED_SECONDS
            if _has_ended(int(match[2])) if match[1] == _COMPUTER else old:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _has_ended(process: int) -> bool:
    import psutil

    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def check_writable(path: Path) -> None:
    """Refuse a destination that is no place for a file."""
    if not path.parent.is_dir():
        raise file_error(path, f"cannot be written: the folder {path.parent} does not exist")
    if path.exists() and not path.is_file():
        raise file_error(path, "cannot be written: it is a folder, or no ordinary file")
    # Renaming would succeed over a file that its owner made read-only.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise file_error(path, "cannot be written: the file is read-only")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a hidden file to write, which takes the place of `path` if the block succeeds."""
    path = Path(path).expanduser()
    target = Path(os.path.realpath(path))
    temporary = target.with_name(partial_name(target.suffix))
    try:
        check_writable(path)
        clear_leftovers(target.parent)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else str(error)
        raise file_error(path, f"cannot be written: {cause}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
