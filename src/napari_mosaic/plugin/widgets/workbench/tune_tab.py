"""Tuning: the smoothing slider, a kept result to compare with, convergence and wander."""

import math
from functools import partial

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QSlider

from napari_mosaic.analysis.wording import recipe
from napari_mosaic.plugin.study import Role, Study
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import KEPT, Bench
from napari_mosaic.plugin.widgets.workbench.charts import Convergence, WanderChart
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.tab import Tab
from napari_mosaic.restoration import Restoration

# The slider is logarithmic, from a smoothing of 0.05 to one of 20.
_STEPS_A_DECADE = 50
_REACH = 65


class TuneTab(Tab):
    waiting = "Convergence is drawn here as it runs, and you can then tune."

    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(-_REACH, _REACH)
        self.slider.setToolTip(
            "β·σ, the weight of total variation. The estimate follows as you drag"
        )
        forms.scroll_past(self.slider)
        self.reading = forms.text(style="heading")
        self.automatic = forms.button(
            "Automatic", "Let the scene decide the smoothing", partial(bench.smooth, None)
        )
        self.best = forms.button(
            "Best", "Find the smoothing that is closest to the truth", bench.find_best_smoothing
        )
        self.denoise = forms.button("Learned", "Go back to the learned denoiser", bench.denoise)
        self._learned = forms.text("Moving this switches to total variation.", "hint")
        self.keep = forms.button(
            "Keep for comparison", "Hold this image on the right while you try others", bench.keep
        )
        self.discard = forms.button("Discard", "Drop the kept image", partial(bench.keep, False))
        self.comparison = forms.text(style="hint")
        heading = forms.row(self.reading, self.automatic, self.best, self.denoise)
        heading.native.layout().setStretch(0, 1)
        self._controls = forms.column(
            heading, self.slider, self._learned, forms.row(self.keep, self.discard), self.comparison
        )
        self.convergence, self.wander = Convergence(), WanderChart()
        self._wander = forms.Section("Wander", "The domes' spread", self.wander.box, folded=False)
        self.lay_out(
            self._controls,
            forms.Section("Convergence", "The solver's rounds", self.convergence.box, folded=False),
            self._wander,
        )
        self.slider.valueChanged.connect(self._on_slider)
        self.slider.sliderPressed.connect(partial(self._hold, True))
        self.slider.sliderReleased.connect(partial(self._hold, False))
        bench.progressed.connect(lambda: bench.painter.later("plots", self._show_rounds))
        panel.listen(panel.viewer.events.theme, self._apply_theme)
        self._apply_theme()

    @property
    def ready(self) -> bool:
        return super().ready or self.running

    def refresh(self) -> None:
        study, result = self.bench.study, self.bench.result
        self._controls.enabled = result is not None and not self.bench.runner.busy
        self._wander.native.setVisible(result is not None)
        self._show_rounds()
        learned = result is not None and result.settings.steps.image_step == "learned"
        self._learned.native.setVisible(learned)
        self.denoise.enabled = not learned
        self.reading.value = "Smoothing"
        self.comparison.native.hide()
        if not (study and result):
            return
        if not learned:
            self.reading.value += f" {result.smoothing:.2f}"
        if not self.slider.isSliderDown():
            place = round(_STEPS_A_DECADE * math.log10(result.smoothing or 1e-9))
            with QSignalBlocker(self.slider):
                self.slider.setValue(place)
        self.best.native.setVisible(study.acquisition.truth is not None)
        self.wander.show(study.acquisition, result)
        self.discard.enabled = study.kept is not None
        if study.kept and study.comparing == "side":
            left, right = (_caption(study, one) for one in (result, study.kept.result))
            right = right if study.kept.name.startswith(KEPT) else study.kept.name
            self.comparison.value = f"Left: {left}\nRight: {right}"
            self.comparison.native.show()

    def _on_slider(self, place: int) -> None:
        smoothing = round(10 ** (place / _STEPS_A_DECADE), 2)
        self.reading.value = f"Smoothing {smoothing:.2f}"
        self.bench.smooth(smoothing)

    def _hold(self, held: bool) -> None:
        """While the handle is held, the rings would hide what is being judged."""
        study, painter = self.bench.study, self.bench.painter
        if study and not study.comparing:
            painter.lift(study, {Role.FITS}) if held else painter.lower(study)

    def _show_rounds(self) -> None:
        result = self.bench.result
        if self.in_front:
            done = result.history if result else ()
            self.convergence.show(self.bench.rounds if self.running else done)

    def _apply_theme(self) -> None:
        for figure in (self.convergence.figure, self.convergence.truth_figure, self.wander.figure):
            figure.apply_theme(self.panel.viewer)


def _caption(study: Study, result: Restoration) -> str:
    truth = study.acquisition.truth
    if truth is None or truth.scene.shape != result.image.shape:
        return recipe(result)
    return f"{recipe(result)}; PSNR {truth.psnr(result.image):.1f} dB"
