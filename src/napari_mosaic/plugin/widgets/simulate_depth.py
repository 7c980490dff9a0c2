"""The Simulate widget's controls for a scene with depth."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import ComboBox
from napari.layers import Image

from napari_mosaic.model import bench
from napari_mosaic.model.bench import Gating
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_GATES
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.shared_controls import controls_of
from napari_mosaic.simulation.relief import depth_as_ranges


class DepthControls:
    """With a depth layer, the scan is repeated at each of several range gates."""

    def __init__(self, depth_layer: ComboBox) -> None:
        self.gated = forms.tick("Sweep range gates", "Repeat the scan at several delays")
        self.depth_layer = depth_layer
        self.nearest = forms.number(
            "Nearest (m)", "The range of the layer's lowest value", bench.NEAREST, 1, 1e6, 1
        )
        self.relief = forms.number(
            "Depth (m)", "How much farther its highest value lies", bench.RELIEF, 0.1, 1e5, 0.1
        )
        self.gate_count = forms.integer(
            "Gates", "They step from the nearest point to the farthest", Gating.count, 2, MAX_GATES
        )
        self.gate = forms.number("Gate (ns)", "How long each is open", Gating.gate, 0.1, 1e6, 0.1)
        self.pulse = forms.number(
            "Pulse (ns)", "Its full width at half maximum", Gating.pulse, 0.1, 1e6, 0.1
        )
        self.section = forms.Section(
            "Depth and range gates",
            "Shoot a scene with depth, for a range image",
            forms.Form(*controls_of(self).values()),
        )

    def avoid(self, scene: Image | None) -> None:
        """The scene is seldom its own depth, so offer the newest other layer."""
        others = [layer for layer in self.depth_layer.choices if layer is not scene]
        if others and self.depth_layer.value is scene:
            self.depth_layer.value = others[-1]

    def keywords(self, plane: Callable[[Image], Any]) -> Callable[[], dict[str, Any]]:
        """Read the controls now; the function returned gives the keywords of `simulate`."""
        if not self.gated.value:
            return dict
        if self.depth_layer.value is None:
            raise MosaicError("Range gates need a depth layer: open one, or the sample with depth")
        depth, span = plane(self.depth_layer.value), (self.nearest.value, self.relief.value)
        gating = Gating(int(self.gate_count.value), self.gate.value, self.pulse.value)
        return lambda: {"ranges": depth_as_ranges(depth, *span), "gating": gating}
