"""The choice of method, and the advanced choice of its parts."""

from contextlib import ExitStack
from typing import Any

from napari_mosaic.analysis.wording import METHOD_LABELS
from napari_mosaic.model.settings import BITS, DOME_STEPS, IMAGE_STEPS, METHODS, Settings
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.memory import remember, restore_values

_GROUP = "restore"
_OWN = ("the method's own", "")
_STEP_LABELS = {
    "learned": "Learned denoiser",
    "primal-dual": "Total variation, primal-dual",
    "graph-cut": "Total variation, graph cut",
    "gauss-newton": "Gauss-Newton",
    "gradient": "Gradient descent",
    "nesterov": "Nesterov's descent",
    "bfgs": "BFGS",
}


class MethodForm:
    """What the user sets here comes back after a restart; what a result shows here does not."""

    def __init__(self) -> None:
        self.method = forms.choice(
            "Method",
            "Learned denoiser: the best images.\nTotal variation: the papers' model, solved "
            "fast.\n2012 and 2014 paper: the published algorithms, which take seconds.",
            [(METHOD_LABELS[name], name) for name in METHODS],
            Settings().method_name,
        )
        self.smoothing = forms.number(
            "Smoothing β·σ",
            "The weight of total variation. It has no unit, and is usually near 1",
            *(0, 0, 100, 0.01, "automatic"),
        )
        self.image_step = forms.choice(
            "Image step",
            "How the image is found while the domes are held",
            [_OWN, *((_STEP_LABELS[step], step) for step in IMAGE_STEPS)],
        )
        self.dome_step = forms.choice(
            "Dome step",
            "How the domes are fitted",
            [_OWN, *((_STEP_LABELS[step], step) for step in DOME_STEPS)],
        )
        self.bits = forms.choice("Graph cut depth (bits)", "The graph cut's grey levels", BITS)
        self._controls: dict[str, Any] = {
            name: getattr(self, name)
            for name in ("method", "smoothing", "image_step", "dome_step", "bits")
        }
        self._defaults = {name: control.value for name, control in self._controls.items()}
        self._form = forms.Form(self.smoothing, self.image_step, self.dome_step, self.bits)
        self.section = forms.Section(
            "Method details", "Any image step combines with any dome step", self._form
        )
        remember(_GROUP, **self._controls)
        # A choice from last time must not act from out of sight.
        details = [name for name in self._controls if name != "method"]
        self.section.unfold(any(self._controls[n].value != self._defaults[n] for n in details))
        self.method.changed.connect(self._on_method)
        self.image_step.changed.connect(self._follow)
        self._follow()

    def settings(self) -> Settings:
        steps = self._steps()
        weighted = steps.steps.image_step != "learned" and self.smoothing.value > 0
        smoothing = self.smoothing.value if weighted else None
        return Settings(
            steps.method, None, smoothing, steps.image_step, steps.dome_step, steps.bits
        )

    def show(self, settings: Settings | None, smoothing: float = 0.0) -> None:
        """Show how a result was made, or with None the user's own choices."""
        with ExitStack() as silence:
            for control in self._controls.values():
                silence.enter_context(control.changed.blocked())
            if settings is None:
                restore_values(_GROUP, self._controls, self._defaults)
            else:
                chosen = settings.beta is not None or settings.smoothing is not None
                self.method.value = settings.method_name
                self.smoothing.value = min(smoothing, self.smoothing.max) if chosen else 0
                self.image_step.value = settings.image_step or ""
                self.dome_step.value = settings.dome_step or ""
                self.bits.value = settings.bits
        self._follow()

    def _steps(self) -> Settings:
        return Settings(
            self.method.value,
            image_step=self.image_step.value or None,
            dome_step=self.dome_step.value or None,
            bits=self.bits.value,
        )

    def _on_method(self) -> None:
        # Steps chosen for the last method would override the new one out of sight.
        self.image_step.value = self.dome_step.value = ""
        self._follow()

    def _follow(self) -> None:
        image_step = self._steps().steps.image_step
        self.smoothing.enabled = image_step != "learned"
        self._form.show_row(self.bits, image_step == "graph-cut")
