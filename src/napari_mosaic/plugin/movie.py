"""A restored recording: its frames, which may outgrow memory, and its layer."""

import tempfile
import weakref
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from napari.utils import Colormap

from napari_mosaic.analysis.colors import UNLIT_COLOR
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.plugin.layers import display_limits
from napari_mosaic.plugin.lazy import LazyStack
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.plugin.study import AID_KEY

if TYPE_CHECKING:
    from napari_mosaic.batch.stream import RestoredMosaic

_AXES = ("mosaic", "-2", "-1")


class Movie:
    """Frames in a temporary file. One thread may append while others read.

    Attributes
    ----------
    first, limits
        The first mosaic that restored, which fixes the field, and a contrast that suits them all.
    errors
        Why each failed mosaic failed, by frame. Such a frame keeps its place in time, as NaN.
    doubts, news
        Each doubtful frame's doubts, and what a watch has told of its folder.
    inputs
        The files that the mosaics came from, which an export must not replace.
    """

    def __init__(self) -> None:
        self.first: Acquisition | None = None
        self.limits = (0.0, 1.0)
        self.errors: dict[int, str] = {}
        self.doubts: dict[int, tuple[str, ...]] = {}
        self.news: list[str] = []
        self.inputs: set[Path] = set()
        self._offsets: list[int | None] = []
        self._lock = Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the layer)
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._offsets)

    def append(self, mosaic: "RestoredMosaic") -> None:
        result, acquisition, error = mosaic.result, mosaic.acquisition, mosaic.error
        if result:
            low, high = display_limits(result.image[result.lit])
            known = self.limits if self.first else (low, high)
            self.limits = min(low, known[0]), max(high, known[1])
            self.first = self.first or acquisition
        if result and self.first and result.image.shape != self.first.shape:
            error = f"{mosaic.source}: its field is not of the first mosaic's size"
        with self._lock:
            if error or result is None:
                self.errors[len(self)] = error
                self._offsets.append(None)
                return
            if result.doubts:
                self.doubts[len(self)] = result.doubts
            offset = self._file.seek(0, 2)
            self._file.write(mosaic.frame(result.image.shape).tobytes())
            self._file.write(np.packbits(~result.lit).tobytes())
            self._offsets.append(offset)

    def frame(self, index: int, mark_unlit: bool = False) -> np.ndarray:
        """The frame as it is exported; with `mark_unlit`, NaN wherever nothing was measured."""
        assert self.first
        frame = np.full(self.first.shape, np.nan, np.float32)
        if (offset := self._offsets[index]) is not None:
            with self._lock:
                self._file.seek(offset)
                self._file.readinto(frame.data)
                bits = np.frombuffer(self._file.read((frame.size + 7) // 8), np.uint8)
            if mark_unlit:
                frame.flat[np.unpackbits(bits, count=frame.size).view(bool)] = np.nan
        return frame


class MovieLayer:
    """Shows a movie as it grows. Over a `source` layer, each frame spans its mosaic's shots."""

    def __init__(self, viewer: ViewerModel, movie: Movie, source: Image | None = None) -> None:
        self.movie = movie
        self.layer: Image | None = None
        self._viewer, self._source = viewer, source
        self._limits = movie.limits

    @property
    def shown(self) -> bool:
        return self.layer is not None and self.layer in self._viewer.layers

    @property
    def length(self) -> int:
        return len(self.layer.data) if self.layer else 0

    @property
    def index(self) -> int:
        """The frame under the time slider."""
        assert self.layer
        place = self.layer.world_to_data(self._viewer.dims.point)[0]
        return int(np.clip(np.rint(place), 0, self.length - 1))

    @index.setter
    def index(self, index: int) -> None:
        assert self.layer
        dims, layer = self._viewer.dims, self.layer
        dims.set_point(dims.ndim - layer.ndim, layer.translate[0] + index * layer.scale[0])

    def refresh(self, follow: bool) -> None:
        """Take in the new frames; with `follow`, a slider on the last frame stays on the last."""
        first, count = self.movie.first, len(self.movie)
        if first is None or count <= self.length:
            return
        if self.layer is None:
            options = self._options(first)
            self.layer = Image(self._data(first, count, len(options["scale"])), **options)
            self._limits = options["contrast_limits"]
            self._viewer.add_layer(self.layer)
            self.index = count - 1 if follow else 0
            if self._source:
                self._source.visible = False
            return
        follow = follow and self.shown and self.index == self.length - 1
        self.layer.data = self._data(first, count, self.layer.ndim)
        if follow:
            self.index = count - 1
        # The contrast follows the movie until the user sets one.
        if np.allclose(self.layer.contrast_limits, self._limits, rtol=1e-4, atol=0):
            self._limits = self.layer.contrast_limits = self.movie.limits

    def remove(self) -> None:
        if self.shown:
            self._viewer.layers.remove(self.layer)

    def _data(self, first: Acquisition, count: int, ndim: int) -> LazyStack:
        movie, shape = self.movie, (1,) * (ndim - 3) + first.shape
        return LazyStack(
            lambda t: movie.frame(t, mark_unlit=True).reshape(shape), (count, *shape), np.float32
        )

    def _options(self, first: Acquisition) -> dict[str, Any]:
        options = {
            "name": "restored recording",
            "metadata": {AID_KEY: "recording"},
            "contrast_limits": self.movie.limits,
            "colormap": Colormap(["black", "white"], name="gray, unlit", nan_color=UNLIT_COLOR),
            "rgb": False,
            "multiscale": False,
        }
        source = self._source
        if source is None:
            return options | Placement.of_acquisition(first).options(3) | {"axis_labels": _AXES}
        # How many of the source's steps one frame spans, along each slider.
        spans = np.array(source.level_shapes[0][:-2], float)
        spans[0] = len(first) / spans[1:].prod()
        place = Placement.of_layer(source).options(source.ndim)
        scale, translate = source.scale.copy(), source.translate.copy()
        translate[:-2] += scale[:-2] * (spans - 1) / 2
        scale[:-2] *= spans
        return options | place | {"scale": scale, "translate": translate, "units": source.units}
