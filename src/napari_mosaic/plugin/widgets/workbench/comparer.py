"""The viewer's side of comparing: two results side by side, blinking, or as their difference."""

from typing import Any

from napari.components import ViewerModel
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_mosaic.analysis.run import Run
from napari_mosaic.plugin.display import raise_layer
from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets.workbench.painter import Painter

BLINK_MS = 600
_ROLES = {"side": Role.KEPT, "blink": Role.KEPT, "difference": Role.DIFFERENCE}


class Comparer:
    """The other result lies exactly on the estimate. Side by side is napari's grid, whose two
    cells share one camera.
    """

    changed = Signal(description="Another result to compare with, or another way to show it")

    def __init__(self, viewer: ViewerModel, painter: Painter) -> None:
        self.viewer, self._painter = viewer, painter
        self._study: Study | None = None
        self._drawn: tuple[Study | None, str] = None, ""
        self._usual_grid: dict[str, Any] | None = None
        self._timer = QTimer(painter.runner.native)
        self._timer.timeout.connect(self._blink)

    def switch(self, study: Study | None) -> None:
        """Each study keeps its own comparison, which shows while it is in front."""
        self._study = study
        origin = study.kept_from if study else None
        if study and study.kept and origin and origin.result is not study.kept.result:
            self.compare(origin.run(), origin, study.comparing)
        # A study that is just opening has not all its layers yet.
        self._painter.later("compare", self._draw)

    def compare(self, other: Run | None, origin: Study | None = None, mode: str = "") -> None:
        """Compare with `other`, or with nothing. If it has an `origin`, it follows that study."""
        if study := self._study:
            study.kept, study.kept_from = other, origin
            self._painter.erase(study, Role.KEPT, Role.DIFFERENCE)
            self.show(mode if other else "")

    def show(self, mode: str) -> None:
        """`mode` is "side", "blink", "difference", or "" for the estimate alone."""
        if self._study:
            self._study.comparing = mode
        self._draw()

    def follow_viewer(self) -> None:
        """Keep the two cells as layers come and go, and stop if the user ends the view."""
        study, grid = self._study, self.viewer.canvas.grid
        if not (study and self._usual_grid):
            return
        kept = layers_of(self.viewer.layers, study).get(Role.KEPT)
        if kept is None or not grid.enabled:
            self._painter.later("compare", lambda: self.show(""))
        elif self.viewer.layers[-1] is not kept or grid.stride != len(self.viewer.layers) - 1:
            self._painter.later("compare", self._draw)

    def end(self) -> None:
        """Leave the viewer with the estimate alone, as when the widget closes."""
        self.show("")

    def _draw(self) -> None:
        study = self._study
        mode = study.comparing if study and study.kept and study.result else ""
        layers = layers_of(self.viewer.layers, study)
        if study and mode and _ROLES[mode] not in layers:
            if mode == "difference":
                self._painter.draw(study, {Role.DIFFERENCE: True})
            else:
                self._painter.draw_now(study, Role.KEPT)
            layers = layers_of(self.viewer.layers, study)
        for role in {Role.KEPT, Role.DIFFERENCE} & layers.keys():
            layers[role].visible = role is _ROLES.get(mode)
        if study and (study, mode) != self._drawn:
            self._painter.lower(study)
            # Rings over one of the two images would make the comparison unfair.
            self._painter.lift(study, {Role.FITS} if mode else set())
        self._drawn = study, mode
        paired = mode in ("side", "blink") and Role.KEPT in layers
        for role in {Role.KEPT, Role.ESTIMATE} & layers.keys():
            layers[role].name_overlay.visible = paired
        if paired:
            raise_layer(self.viewer, layers[Role.KEPT])
            if mode == "blink" and Role.MARKS in layers:
                raise_layer(self.viewer, layers[Role.MARKS])
        self._set_grid(paired and mode == "side")
        self._timer.stop()
        if paired and mode == "blink":
            self._name_top(layers)
            self._timer.start(BLINK_MS)
        self.changed.emit()

    def _set_grid(self, split: bool) -> None:
        grid, usual = self.viewer.canvas.grid, self._usual_grid
        self._usual_grid = None
        if split:
            before = {name: getattr(grid, name) for name in ("stride", "shape", "spacing")}
            # The other result is the top layer, and all the rest share the first cell.
            grid.stride, grid.shape, grid.spacing = len(self.viewer.layers) - 1, (1, -1), 4
            grid.enabled = True
            self._usual_grid = usual or before
        elif usual:
            grid.enabled = False
            grid.update(usual)

    def _blink(self) -> None:
        layers = layers_of(self.viewer.layers, self._study)
        if Role.KEPT in layers:
            layers[Role.KEPT].visible ^= True
            self._name_top(layers)
        else:
            self.show("")

    def _name_top(self, layers: dict[Role, Any]) -> None:
        if Role.ESTIMATE in layers:
            layers[Role.ESTIMATE].name_overlay.visible = not layers[Role.KEPT].visible
