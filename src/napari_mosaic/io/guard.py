"""No output replaces an input."""

import os
from collections.abc import Iterable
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
