"""A list that lives in a temporary file."""

import pickle
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

_Item = TypeVar("_Item")


class Spool(Sequence[_Item]):
    """One thread may write while others read. The file has no name, and ends with the spool."""

    def __init__(self, folder: Path | None = None) -> None:
        self._offsets: list[int] = []
        self._lock = Lock()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: Any) -> Any:
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.load(self._file)

    def put(self, index: int, item: _Item) -> None:
        """Replace an item, or add one at the end."""
        with self._lock:
            offset = self._file.seek(0, 2)
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._offsets[index : index + 1] = [offset]
