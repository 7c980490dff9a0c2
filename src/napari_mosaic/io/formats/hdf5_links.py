"""Opening HDF5 files, and following their links without leaving the file's folder."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath
from typing import Any

import h5py

from napari_mosaic.io.errors import file_error
from napari_mosaic.io.sources import check_inside
from napari_mosaic.model.errors import MosaicError

# HDF5's own limit, which also ends links that run in a circle.
_MOST_LINKS = 16


def open_file(path: Path, swmr: bool = False) -> h5py.File:
    """Open a file to read it, with no lock: one would make a camera's next write fail."""
    try:
        return h5py.File(path, "r", locking=False, swmr=swmr)
    except OSError as error:
        if "already open for write" in str(error):
            return h5py.File(path, "r", locking=False, swmr=True)
        # HDF5 shares a file that this process has open already, and with it the lock.
        if "locking flag" in str(error):
            return h5py.File(path, "r")
        raise


class Links(ExitStack):
    """A file and those that it links to, all open. HDF5 itself would follow a link anywhere.

    `broken` holds why each link that leads nowhere does so.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path.absolute()
        self.files: dict[Path, h5py.File] = {}
        self.broken: dict[str, MosaicError] = {}

    def file(self, path: Path) -> h5py.File:
        if path not in self.files:
            self.files[path] = self.enter_context(open_file(path))
        return self.files[path]

    def neighbour(self, holder: h5py.File, name: str) -> Path:
        """The file that a link names. Data that were moved keep the paths of their old place."""
        written, folder = PureWindowsPath(name), Path(holder.filename).parent
        path = folder / (written.name if written.anchor else written.as_posix())
        if ".." in written.parts or not path.is_file():
            cause = f"its data lie in other files, and {name} is not in its folder: copy it there"
            raise file_error(self.path, cause)
        check_inside(path, self.path.parent)
        return path

    def find(self, group: h5py.Group, name: str, links: int = 0) -> Any:
        item = group.file if name.startswith("/") else group
        for step in (step for step in name.split("/") if step not in ("", ".")):
            link = item.get(step, getlink=True) if isinstance(item, h5py.Group) else None
            if link is None or links > _MOST_LINKS:
                raise file_error(self.path, f"its link to {name} leads nowhere")
            if isinstance(link, h5py.ExternalLink):
                item = self.file(self.neighbour(item.file, link.filename))
            is_own = isinstance(link, h5py.HardLink)
            item = item[step] if is_own else self.find(item, link.path, links + 1)
        return item

    def datasets(self) -> Iterator[tuple[str, h5py.Dataset]]:
        """Every dataset, once under each name that it has. A group is entered only once."""
        root = self.file(self.path)
        groups, entered = [("", root)], {root["/"]}
        for prefix, group in groups:
            for name in group:
                try:
                    item = self.find(group, name)
                except MosaicError as error:
                    self.broken[prefix + name] = error
                    continue
                if isinstance(item, h5py.Dataset):
                    yield prefix + name, item
                elif isinstance(item, h5py.Group) and item not in entered:
                    entered.add(item)
                    groups.append((f"{prefix}{name}/", item))

    def sources(self, data: h5py.Dataset, depth: int = 0) -> Iterator[h5py.Dataset]:
        """What a virtual dataset is made of. HDF5 would fill in a missing part without a word."""
        for source in data.virtual_sources() if data.is_virtual else ():
            holder = data.file
            if source.file_name != ".":
                path, named = self.neighbour(holder, source.file_name), Path(source.file_name)
                if depth > _MOST_LINKS or (
                    named.is_absolute() and named.exists() and not named.samefile(path)
                ):
                    raise file_error(self.path, f"its data lie in other files, such as {named}")
                holder = self.file(path)
            part = self.find(holder, source.dset_name)
            if depth <= _MOST_LINKS:
                yield from self.sources(part, depth + 1) if part.is_virtual else [part]
