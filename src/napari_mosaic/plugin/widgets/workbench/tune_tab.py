"""Tuning: the smoothing slider, a kept result to compare with, convergence and wander."""

import math
from functools import partial

from napari.layers import Layer
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QSlider

from napari_mosaic.analysis.comparison import rms_difference
from napari_mosaic.analysis.wording import recipe
from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.charts import Convergence, WanderChart
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.tab import Tab
from napari_mosaic.restoration import Restoration

# The slider is logarithmic, from a smoothing of 0.05 to one of 20.
_STEPS_A_DECADE = 50
_REACH = 65


class TuneTab(Tab):
    waiting = "Press Restore first. Convergence is drawn here as it runs, and you can then tune."

    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(-_REACH, _REACH)
        self.slider.setToolTip("The weight of total variation. The estimate follows as you drag")
        self.reading = forms.text(style="heading")
        self.automatic = forms.button(
            "Automatic", "Let the scene decide the smoothing", partial(bench.smooth, None)
        )
        self.best = forms.button(
            "Best", "Find the smoothing that is closest to the truth", bench.find_best_smoothing
        )
        self._learned = forms.text("Moving this switches to total variation.", "hint")
        self.keep = forms.button(
            "Keep for comparison", "Hold this image on the right while you try others", bench.keep
        )
        self.discard = forms.button("Discard", "Drop the kept image", partial(bench.keep, False))
        self.comparison = forms.text(style="hint")
        heading = forms.row(self.reading, self.automatic, self.best)
        heading.native.layout().setStretch(0, 1)
        self._controls = forms.column(
            heading, self.slider, self._learned, forms.row(self.keep, self.discard), self.comparison
        )
        self.convergence, self.wander = Convergence(), WanderChart()
        self._wander = forms.column(
            forms.Section("Wander", "The fitted domes' spread", self.wander.box, folded=False),
            self.wander.turbulence,
        )
        self.lay_out(
            self._controls,
            forms.Section("Convergence", "The solver's rounds", self.convergence.box, folded=False),
            self._wander,
        )
        self._lifted: Layer | None = None
        self.slider.valueChanged.connect(self._on_slider)
        self.slider.sliderPressed.connect(self._lift_rings)
        self.slider.sliderReleased.connect(self._lower_rings)
        bench.progressed.connect(lambda: bench.painter.later("plots", self._show_rounds))
        panel.listen(panel.viewer.events.theme, self._apply_theme)
        self._apply_theme()

    @property
    def ready(self) -> bool:
        return super().ready or self._running

    def refresh(self) -> None:
        study, result = self.bench.study, self.bench.result
        self._controls.enabled = result is not None and not self.bench.runner.busy
        self._wander.native.setVisible(result is not None)
        self._show_rounds()
        learned = result is not None and result.settings.steps.image_step == "learned"
        self._learned.native.setVisible(learned)
        self.reading.value = "Smoothing β·σ"
        self.comparison.native.hide()
        if not (study and result):
            return
        if not learned:
            self.reading.value += f" = {result.smoothing:.2f}"
        if not self.slider.isSliderDown():
            place = round(_STEPS_A_DECADE * math.log10(result.smoothing or 1e-9))
            with QSignalBlocker(self.slider):
                self.slider.setValue(place)
        self.best.native.setVisible(study.acquisition.truth is not None)
        self.wander.show(result)
        kept = study.kept if Role.KEPT in layers_of(self.panel.viewer.layers, study) else None
        self.discard.enabled = kept is not None
        if kept:
            apart = rms_difference(result.image, kept.image)
            self.comparison.value = (
                f"Left: {_caption(study, result)}\nRight: {_caption(study, kept)}\n"
                f"They differ by {apart:.3g} counts rms."
            )
            self.comparison.native.show()

    @property
    def _running(self) -> bool:
        return self.bench.study is not None and self.bench.running is self.bench.study

    def _on_slider(self, place: int) -> None:
        smoothing = round(10 ** (place / _STEPS_A_DECADE), 2)
        self.reading.value = f"Smoothing β·σ = {smoothing:.2f}"
        self.bench.smooth(smoothing)

    def _lift_rings(self) -> None:
        """While the handle is held, the rings would hide what is being judged."""
        rings = self.pointer.rings
        if rings is not None and rings.visible:
            self._lifted, rings.visible = rings, False

    def _lower_rings(self) -> None:
        if self._lifted is not None:
            self._lifted.visible, self._lifted = True, None

    def _show_rounds(self) -> None:
        result = self.bench.result
        if self.in_front:
            done = result.history if result else ()
            self.convergence.show(self.bench.rounds if self._running else done)

    def _apply_theme(self) -> None:
        for figure in (self.convergence.figure, self.convergence.truth_figure, self.wander.figure):
            figure.apply_theme(self.panel.viewer)


def _caption(study: Study, result: Restoration) -> str:
    if (truth := study.acquisition.truth) is None:
        return recipe(result)
    return f"{recipe(result)}; PSNR {truth.psnr(result.image):.1f} dB"
