"""Opening files: one drop gives one acquisition, however many files it holds."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from napari.components import ViewerModel

from napari_mosaic.io.errors import AmbiguousArray
from napari_mosaic.io.formats.colours import COLOUR_NOTE
from napari_mosaic.io.sources import group_paths, is_table
from napari_mosaic.io.suffixes import MOSAIC_SUFFIX, SUFFIXES, TIFF_SUFFIXES
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.arrangement import apply_units
from napari_mosaic.plugin.display import LayerData, open_recorder, open_workbench
from napari_mosaic.plugin.notices import keep_status_bar_plain, show_error
from napari_mosaic.plugin.recordings import Opened, is_recorded, recorded_layer
from napari_mosaic.plugin.saved_view import reopen
from napari_mosaic.plugin.study import Study, studies_in

_NO_LAYER = [(None,)]
_PICTURES = (*TIFF_SUFFIXES, ".png", ".bmp")


def napari_get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[Any]]:
    """Once napari has chosen us there is no fallback, so every file gets layers or a reason."""
    return read_layers


def read_layers(path: str | list[str]) -> list[Any]:
    viewer, drop = _opening()
    if hasattr(viewer, "window"):
        keep_status_bar_plain()
    try:
        paths = _companions(path, drop)
        if not paths or (viewer and _already_open(viewer, drop, paths)):
            return _NO_LAYER
        study, layers = _ask_and_open(paths, can_ask=hasattr(viewer, "window"))
    except MosaicError as error:
        show_error(error)
        return _NO_LAYER
    if study is None:
        return _NO_LAYER
    study.drop = (drop, paths)
    if len(study.acquisition) > 1:
        (open_recorder if is_recorded(layers) else open_workbench)(viewer)
        if viewer:
            apply_units(viewer, study)
        return layers
    return [_as_picture(study, paths[0], layers[0])]


def open_study(paths: Sequence[Path], array: str | None = None) -> tuple[Study, list[LayerData]]:
    """An acquisition or a recording, and its layers. A .mosaic file keeps its result and view."""
    from napari_mosaic.io.mosaic_file import read_with_compared
    from napari_mosaic.io.recording import Recording, read_as_it_is

    if len(paths) == 1 and paths[0].suffix.lower() == MOSAIC_SUFFIX:
        (acquisition, result, view), kept = read_with_compared(paths[0])
        study = Study(acquisition, result, paths[0].name)
        study.kept = kept
        return study, reopen(study, view)
    found = read_as_it_is(list(paths), array)
    if isinstance(found, Recording):
        study = Study(found.first)
        return study, [recorded_layer(study, Opened(found, tuple(paths), array))]
    study = Study(found)
    return study, reopen(study, None)


def _ask_and_open(paths: Sequence[Path], can_ask: bool) -> tuple[Study | None, list[LayerData]]:
    if not can_ask:
        return open_study(paths)
    from napari_mosaic.io.reading import region_names
    from napari_mosaic.plugin.questions import ask_until_read

    def attempt(array: str | None) -> tuple[Study, list[LayerData]]:
        if array is None and paths[0].is_file() and (regions := region_names(paths[0])):
            raise AmbiguousArray(f"{paths[0]}: it has several regions", regions)
        return open_study(paths, array)

    return ask_until_read(attempt, paths[0].name) or (None, [])


def _opening() -> tuple[ViewerModel | None, Any]:
    """The viewer that is opening files, and all the files that it was given.

    napari hands a reader one file at a time and tells it nothing of the rest. They are the
    argument of the `ViewerModel.open` call that is under way.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not ViewerModel.open.__code__:
        frame = frame.f_back
    return (frame.f_locals["self"], frame.f_locals["path"]) if frame else (None, None)


def _companions(path: str | list[str], drop: Any) -> tuple[Path, ...]:
    """The files of the acquisition that `path` leads; none if another file of the drop leads it."""
    if isinstance(path, list):
        return tuple(map(Path, path))
    if not isinstance(drop, list | tuple) or len(drop) == 1:
        return (Path(path),)
    return _groups(_Same(drop)).get(Path(path), ())


class _Same:
    """A cache key that matches only the very same list: files change between drops."""

    def __init__(self, paths: Sequence[Any]) -> None:
        self.paths, self.copy = paths, tuple(paths)

    def __hash__(self) -> int:
        return id(self.paths)

    def __eq__(self, other: Any) -> bool:
        return self.paths is other.paths and self.copy == other.copy


@lru_cache(maxsize=1)
def _groups(drop: _Same) -> dict[Path, tuple[Path, ...]]:
    groups = group_paths(drop.paths)
    return {min(group, key=_lead_rank): tuple(group) for group in groups}


def _lead_rank(path: Path) -> int:
    """A table may go to another reader, and a stray file goes to none, so frames lead."""
    return 1 if is_table(path) else 0 if path.suffix.lower() in SUFFIXES or path.is_dir() else 2


def _already_open(viewer: ViewerModel, drop: Any, paths: tuple[Path, ...]) -> bool:
    """napari starts a whole drop again if one of its files needs the reader dialog."""
    studies = studies_in(viewer.layers)
    opened = [study.drop for study in studies if study.drop]
    return isinstance(drop, list) and any(drop is old and paths == files for old, files in opened)


def _as_picture(study: Study, path: Path, layer: LayerData) -> LayerData:
    """A single frame looks as napari's own reader would show it: by its name, and in colour."""
    data, options, kind = layer
    options = options | {"name": path.stem}
    if COLOUR_NOTE in study.acquisition.notes and path.suffix.lower() in _PICTURES:
        from skimage.io import imread

        picture = imread(path)
        if picture.shape[:-1] == data.shape and picture.shape[-1] in (3, 4):
            return picture, options | {"rgb": True, "contrast_limits": None}, kind
    return data, options, kind
