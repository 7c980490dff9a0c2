"""Painting out part of the selected shot, with napari's own brush."""

from typing import Any

import numpy as np
from napari.layers import Labels

from napari_mosaic.analysis.coverage import typical_radius
from napari_mosaic.analysis.masks import mask_of, runs_of
from napari_mosaic.plugin.display import raise_layer
from napari_mosaic.plugin.study import COVERING, Role, Study, layers_of
from napari_mosaic.plugin.widgets.workbench.bench import Bench


class Masker:
    """While it is on, the shot lies bare under its mask, and each stroke restores again."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.viewer = bench, bench.viewer
        self._study: Study | None = None
        bench.selected.connect(self._follow)
        bench.changed.connect(self._follow)

    @property
    def layer(self) -> Labels | None:
        return layers_of(self.viewer.layers, self._study).get(Role.MASK)

    def start(self) -> None:
        study = self._study = self.bench.study
        assert study and study.result
        self.bench.comparer.show("")
        self.bench.painter.draw_now(study, Role.MASK)
        layers = layers_of(self.viewer.layers, study)
        self.bench.painter.lift(study, COVERING)
        layer = layers[Role.MASK]
        layers[Role.SHOTS].visible = True
        raise_layer(self.viewer, layer)
        self.viewer.layers.selection.active = layer
        layer.brush_size = max(2, round(typical_radius(study.result)))
        layer.mode = "paint"
        # This brings the shot into view.
        self.bench.selected.emit()
        layer.events.paint.connect(self._on_stroke)
        # The layer's own history knows nothing of the restorations.
        layer.bind_key("Control-Z", lambda _: self.bench.undo())
        layer.bind_key("Control-Shift-Z", lambda _: self.bench.undo(1))

    def stop(self) -> None:
        study, self._study = self._study, None
        if study:
            self.bench.painter.erase(study, Role.MASK)
            self.bench.painter.lower(study)

    def _on_stroke(self, event: Any) -> None:
        study = self._study
        assert study
        shot, painted = study.shot, event.source
        # napari reports a fill before it makes it.
        self.bench.painter.later("mask", lambda: self._mend(shot, painted.data))

    def _mend(self, shot: int, mask: np.ndarray) -> None:
        self.bench.mend(lambda edits: edits.masking(shot, runs_of(mask, shot)))
        self._follow()

    def _follow(self) -> None:
        study, layer = self._study, self.layer
        if study is not self.bench.study or layer is None:
            self.stop()
        elif study:
            edits = study.history.now.edits
            shown = study.shot, edits.masked
            # A run that ends in the middle of the next stroke must not wipe it.
            if layer.metadata.get("shown") != shown or not self.bench.can_mend:
                layer.metadata["shown"] = shown
                layer.data = mask_of(edits.masked, study.shot, study.acquisition.shape).view(
                    np.uint8
                )
