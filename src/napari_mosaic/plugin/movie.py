"""A restored recording as a layer."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils import Colormap

from napari_mosaic.analysis.colors import UNLIT_COLOR
from napari_mosaic.plugin.arrangement import apply_units, bring_to_front
from napari_mosaic.plugin.lazy import LazyStack
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.plugin.recordings import over_time
from napari_mosaic.plugin.study import Role, Study, study_of

if TYPE_CHECKING:
    from napari_mosaic.batch.movie import Movie

# A frame is one step of this size along the slider of the shots, so it shows wherever that stands.
_ALL_SHOTS = 1e7


class MovieLayer:
    """Shows a movie as it grows, in place of the `source` layer and of any other acquisition."""

    def __init__(
        self, viewer: ViewerModel, movie: "Movie", name: str = "", source: Image | None = None
    ) -> None:
        self.movie = movie
        self.layer: Image | None = None
        self.study: Study | None = None
        self._viewer, self._name, self._source = viewer, name, source
        self._limits, self._version, self._physical = movie.limits, 0, False

    @property
    def shown(self) -> bool:
        return self.layer is not None and self.layer in self._viewer.layers

    @property
    def length(self) -> int:
        return len(self.layer.data) if self.layer else 0

    @property
    def index(self) -> int:
        """The frame under the time slider."""
        return int(np.clip(np.rint(self._viewer.dims.point[-4]), 0, self.length - 1))

    @index.setter
    def index(self, index: int) -> None:
        self._viewer.dims.set_point(self._viewer.dims.ndim - 4, index)

    def refresh(self, follow: bool) -> None:
        """Take in what is new; with `follow`, a slider on the last frame stays on the last."""
        version, count = self.movie.version, len(self.movie)
        if self.movie.first is None or version == self._version:
            return
        self._version = version
        if self.layer is None:
            self._add(count)
            self.index = count - 1 if follow else 0
            return
        follow = follow and self.shown and self.index == self.length - 1
        self.layer.data = self._data(count)
        if follow:
            self.index = count - 1
        # The contrast follows the movie until the user sets one.
        if np.allclose(self.layer.contrast_limits, self._limits, rtol=1e-4, atol=0):
            self._limits = self.layer.contrast_limits = self.movie.limits

    def to_front(self) -> None:
        if self.shown and self.study and self.study.parked is not None:
            bring_to_front(self._viewer, self.study)
            self._viewer.layers.selection.active = self.layer

    def annotate(self, **optics: Any) -> None:
        """Change the optics, and with them the units of the layer and of what is exported."""
        if self.study and self.movie.first:
            self.study.annotate(**optics)
            self.movie.first = replace(self.movie.first, **optics)
            if self.shown and self.study.parked is None:
                apply_units(self._viewer, self.study)
                self._show_scale_bar()

    def remove(self) -> None:
        if self.shown:
            self._viewer.layers.remove(self.layer)

    def _add(self, count: int) -> None:
        assert self.movie.first
        source, foreign = self._source, self._source and not study_of(self._source)
        place = Placement.of_layer(source) if foreign else None
        study = self.study = Study(self.movie.first, self.movie.first_result, self._name, place)
        study.input_files = tuple(self.movie.inputs.copy())
        if source and foreign:
            source.visible = False
        bring_to_front(self._viewer, study)
        self._limits = self.movie.limits
        self.layer = Layer.create(
            *over_time(
                study,
                Role.MOVIE,
                self._data(count),
                scale=(1, _ALL_SHOTS, *study.placement.scale),
                contrast_limits=self._limits,
                colormap=Colormap(["black", "white"], name="gray, unlit", nan_color=UNLIT_COLOR),
            )
        )
        self._viewer.add_layer(self.layer)
        self._show_scale_bar()

    def _show_scale_bar(self) -> None:
        physical = self.study is not None and self.study.placement.units[-1] != "pixel"
        if physical != self._physical:
            self._viewer.canvas.overlays.scale_bar.visible = self._physical = physical

    def _data(self, count: int) -> LazyStack:
        assert self.movie.first
        movie = self.movie

        def frame(index: int) -> np.ndarray:
            image, lit, *_ = movie.frame(index)
            return np.where(lit, image, np.float32(np.nan))[None]

        return LazyStack(frame, (count, 1, *self.movie.first.shape), np.float32)
