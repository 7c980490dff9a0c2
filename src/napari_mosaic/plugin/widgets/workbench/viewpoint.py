"""napari's 3-D view of a sweep: the surface stands in for the flat layers."""

from functools import partial

import numpy as np

from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench

# As (depth, row, col): from above and to the left of the camera that took the shots.
_FIRST_LOOK = (-1.0, 0.4, 0.5)


class Viewpoint:
    """It follows napari's own 2-D/3-D button too."""

    def __init__(self, panel: Panel, bench: Bench) -> None:
        self.viewer, self.bench = panel.viewer, bench
        self._study: Study | None = None
        self._aimed, self._flat_unit = False, ""
        # napari cannot take a change of the layers while it changes the view.
        follow = partial(bench.painter.later, "viewpoint", self._follow)
        panel.listen(self.viewer.dims.events.ndisplay, follow)
        bench.changed.connect(self._follow_study)
        bench.painter.drawn.connect(self._after_drawing)

    @property
    def in_space(self) -> bool:
        """Whether a sweep is being shown in 3-D."""
        return self._study is not None

    def show(self, in_space: bool) -> None:
        """Go to the 3-D view, or back."""
        if in_space:
            # napari's own callbacks come first, and would read every shot.
            self._enter()
        if self.in_space:
            self.viewer.dims.ndisplay = 3 if in_space else 2
            self._follow()

    def color_by_range(self, by_range: bool) -> None:
        """Colour the surface by its range, or by its reflectance."""
        if study := self.bench.study:
            study.surface_by_range = by_range
            if self.in_space:
                self.bench.painter.erase(study, Role.SURFACE)
                self.bench.painter.draw(study, {Role.SURFACE: True})

    def _enter(self) -> None:
        study, result = self.bench.study, self.bench.result
        if study and result and result.ranging and not self.in_space:
            self._study, self._aimed, self._flat_unit = study, False, study.shot_axis.unit
            self.bench.painter.erase(study, Role.GATES)
            self.bench.painter.lift(study, set(Role) - {Role.SURFACE})
            self._give_depth(study, study.placement.units[-1])
            self.bench.painter.draw(study, {Role.SURFACE: True})

    def _give_depth(self, study: Study, unit: str) -> None:
        """The shots' axis serves as depth, and napari wants one kind of unit on all three."""
        if unit != study.shot_axis.unit:
            study.shot_axis = study.shot_axis._replace(unit=unit)
            for layer in self.viewer.layers:
                if layer.ndim > 2:
                    layer.units = (*layer.units[:-3], unit, *layer.units[-2:])

    def _follow(self) -> None:
        if self.viewer.dims.ndisplay == 3:
            self._enter()
        elif study := self._study:
            self.bench.painter.erase(study, Role.SURFACE)
            self._study = None
            self._give_depth(study, self._flat_unit)
            self.bench.painter.lower(study)
            self.bench.selected.emit()
            self.viewer.reset_view()
        self.bench.changed.emit()

    def _follow_study(self) -> None:
        if self._study and (self._study is not self.bench.study or self.bench.running):
            self.show(False)

    def _after_drawing(self, study: Study, role: Role) -> None:
        surface = layers_of(self.viewer.layers, study).get(Role.SURFACE)
        if role is not Role.SURFACE or surface is None or not self.in_space:
            return
        self.viewer.layers.selection.active = surface
        if not self._aimed:
            self._aimed = True
            # napari's own reset would take in the hidden stack of shots.
            low, high = surface.extent.world
            camera = self.viewer.scene.camera
            camera.set_view_direction(_FIRST_LOOK, (0, -1, 0))
            camera.center = tuple((low + high) / 2)
            camera.zoom = 1.3 * min(self.viewer.canvas.size) / float(np.linalg.norm(high - low))
