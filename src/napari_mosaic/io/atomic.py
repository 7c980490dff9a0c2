"""Writing a file so that it is either whole or as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_mosaic.io.errors import file_error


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
    temporary = target.with_name(f".{secrets.token_hex(8)}.part{target.suffix}")
    try:
        check_writable(path)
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
