"""The optics of one acquisition, which turn pixels into angles and metres, and wander into Cn²."""

from contextlib import suppress
from functools import partial

from napari_mosaic.analysis.turbulence import describe_turbulence
from napari_mosaic.model.optics_units import OPTICS
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.memory import recall, store
from napari_mosaic.plugin.widgets.workbench.bench import Bench

# Each field of Acquisition: its label, its tooltip and its step.
_FIELDS = {
    "pixel_angle": (
        "Pixel angle",
        "What one pixel spans: its pitch over the focal length.\n"
        "A shot table in mrad gives it too, if its angles are those of the beam",
        0.001,
    ),
    "distance": ("Range", "The distance to the scene, for lengths in metres", 0.01),
    "wavelength": ("Wavelength", "Of the laser", 0.001),
    "divergence": (
        "1/e² half-angle",
        "The beam's far-field divergence, at 1/e² of its peak intensity",
        0.001,
    ),
    "scanner_jitter": (
        "Scanner jitter",
        "The scanner's own pointing error, rms per axis. Without it, Cn² is an upper bound",
        0.01,
    ),
}
_LAST = "optics/last"


class OpticsForm:
    """Nothing is filled in by itself: the last run's optics are one click away."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.boxes = {}
        for name, (label, tooltip, step) in _FIELDS.items():
            _, unit, size, low, high = OPTICS[name]
            unset, label = 0 if low else -step, f"{label} ({unit})"
            box = forms.number(label, tooltip, unset, unset, high / size, step, "not known")
            box.native.setKeyboardTracking(False)
            box.changed.connect(partial(self._enter, name))
            self.boxes[name] = box
        self.again = forms.button(
            "Use the optics last entered", "Take them over from an earlier acquisition", self._again
        )
        self.cn2 = forms.text(style="hint")
        self.section = forms.Section(
            "Optics and range",
            "For a scale bar and lengths in µrad or metres, and for Cn²",
            forms.Form(*self.boxes.values()),
            self.again,
            self.cn2,
        )

    def refresh(self) -> None:
        study = self.bench.study
        self.section.enabled = study is not None
        self.again.native.setVisible(bool(recall(_LAST, {})))
        for name, box in self.boxes.items():
            value = getattr(study.acquisition, name) if study else None
            with box.changed.blocked():
                box.value = box.min if value is None else min(value / OPTICS[name].size, box.max)
        restored = study and study.result
        self.cn2.value = (
            describe_turbulence(study.acquisition, restored) if study and restored else ""
        )

    def _enter(self, name: str, value: float) -> None:
        *_, size, low, high = OPTICS[name]
        known = value > self.boxes[name].min
        self.bench.annotate(**{name: min(max(value * size, low), high) if known else None})
        if study := self.bench.study:
            store(_LAST, {name: getattr(study.acquisition, name) for name in _FIELDS})

    def _again(self) -> None:
        with suppress(ValueError, TypeError, AttributeError):
            last = recall(_LAST, {})
            self.bench.annotate(**{name: last.get(name) for name in _FIELDS})
