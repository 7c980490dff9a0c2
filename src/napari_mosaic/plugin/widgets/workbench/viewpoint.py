"""napari's 3-D view of a sweep: the surface stands in for the flat layers."""

from typing import Any

import numpy as np

from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench

# As (depth, row, col): from above and to the left of the camera that took the shots.
_FIRST_LOOK = (1.0, 0.45, 0.55)


class Viewpoint:
    """Follows napari's own 2-D/3-D button, which would otherwise show the shots as a volume."""

    def __init__(self, panel: Panel, bench: Bench) -> None:
        self.viewer, self.bench = panel.viewer, bench
        self._study: Study | None = None
        self._aimed = False
        event = self.viewer.dims.events.ndisplay
        event.connect(self._lift, position="first")
        panel.on_close.callback(event.disconnect, self._lift)
        panel.listen(event, lambda: bench.painter.later("viewpoint", self._follow))
        bench.changed.connect(self._follow_study)
        bench.painter.drawn.connect(self._after_drawing)

    @property
    def in_space(self) -> bool:
        """Whether a sweep is being shown in 3-D."""
        return self._study is not None

    def show(self, in_space: bool) -> None:
        """Go to the 3-D view, or back."""
        if in_space or self.in_space:
            self.viewer.dims.ndisplay = 3 if in_space else 2
            self._follow()

    def color_by_range(self, by_range: bool) -> None:
        """Colour the surface by its range, or by its reflectance."""
        if study := self.bench.study:
            study.surface_by_range = by_range
            if self.in_space:
                self.bench.painter.erase(study, Role.SURFACE)
                self.bench.painter.draw(study, {Role.SURFACE: True})

    def _lift(self, _: Any = None) -> None:
        study, result = self.bench.study, self.bench.result
        if self.viewer.dims.ndisplay == 3 and study and result and result.ranging:
            self._study, self._aimed = study, False
            self.bench.painter.lift(study, set(Role) - {Role.SURFACE})
            self.bench.painter.draw(study, {Role.SURFACE: True})

    def _follow(self) -> None:
        if self.viewer.dims.ndisplay == 2 and (study := self._study):
            self.bench.painter.erase(study, Role.SURFACE)
            self._study = None
            self.bench.painter.lower(study)
            self.bench.selected.emit()
            self.viewer.reset_view()
        self.bench.changed.emit()

    def _follow_study(self) -> None:
        if self._study and (self._study is not self.bench.study or self.bench.running):
            self.show(False)

    def _after_drawing(self, study: Study, role: Role) -> None:
        surface = layers_of(self.viewer.layers, study).get(Role.SURFACE)
        if role is Role.SURFACE and surface is not None and self.in_space and not self._aimed:
            self._aimed = True
            # napari's own reset would take in the hidden stack of shots.
            low, high = surface.extent.world
            camera = self.viewer.scene.camera
            camera.set_view_direction(_FIRST_LOOK, (0, -1, 0))
            camera.center = tuple((low + high) / 2)
            camera.zoom = 1.15 * min(self.viewer.canvas.size) / float(np.linalg.norm(high - low))
