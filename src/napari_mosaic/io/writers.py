"""Whether another program is writing a file."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def is_being_written(files: Iterable[Path]) -> bool:
    """Whether a program on this computer has one of the files open to write. Only Linux tells."""
    if sys.platform != "linux":
        return False
    names = {os.path.realpath(path) for path in files}
    # psutil's open_files would also stat every file of every process, on mounts that may hang.
    for process in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError), os.scandir(f"/proc/{process}/fd") as descriptors:
            for link in descriptors:
                # The link's own permissions show the mode in which the file was opened.
                with suppress(OSError):
                    if os.readlink(link) in names and os.lstat(link).st_mode & 0o200:  # noqa: PTH115
                        return True
    return False
