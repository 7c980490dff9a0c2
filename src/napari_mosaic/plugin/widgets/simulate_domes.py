"""Simulate's domes: their radius and wander, typed in or worked out from the optics and the air."""

import math
from typing import Any

from napari_mosaic.model import bench
from napari_mosaic.model.turbulence import PRESETS, Optics, divergence_of, dome_statistics
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.shared_controls import controls_of, radius_box

CUSTOM = "custom"
_PRESET = "strong"
# Spin boxes cannot hold 1e-13, so Cn² is shown in this unit.
_CN2_UNIT = 1e-15


class DomeControls:
    """`radius` and `turbulence` go on the main form, and the rest in `section`."""

    def __init__(self) -> None:
        self._pixels = bench.FIELD_SIDE
        self._busy = False
        self.radius = radius_box()
        self.turbulence = forms.choice(
            "Turbulence",
            "The papers' three levels: Cn² of 1e-15, 1e-14 and 1e-13 m^(-2/3)",
            [*PRESETS, CUSTOM],
            _PRESET,
        )
        self.sigma_c = forms.number(
            "Wander σ_c (px)",
            "The standard deviation of a dome's centre, along each axis",
            bench.SIGMA_C,
            0,
            1000,
            0.01,
        )
        self.sigma_w = forms.number(
            "Radius spread σ_w (px)",
            "The standard deviation of a dome's radius",
            bench.SIGMA_W,
            0,
            1000,
            0.0001,
        )
        self.from_optics = forms.tick(
            "Work them out from the optics", "Set w, σ_c and σ_w from the instrument and the air"
        )
        self._make_optics()
        self.section = forms.Section(
            "Turbulence and optics",
            "The wander in pixels, or the instrument and the air that cause it",
            forms.Form(self.sigma_c, self.sigma_w, self.from_optics),
            self._optics_form,
        )
        self.turbulence.changed.connect(self._apply_preset)
        for control in self.controls.values():
            if control is not self.turbulence:
                control.changed.connect(self._follow)
        self._follow()

    def _make_optics(self) -> None:
        optics = Optics()

        def number(label: str, tooltip: str, value: float, step: float) -> Any:
            return forms.number(label, tooltip, value, step, 1e6, step)

        self.wavelength = number(
            "Wavelength (µm)", "The laser's wavelength", optics.wavelength * 1e6, 0.001
        )
        self.beam_by = forms.choice(
            "Beam given by", "Either fixes the other, for a Gaussian beam", ["divergence", "waist"]
        )
        self.divergence = number(
            "1/e² half-angle (mrad)",
            "The beam's far-field divergence, at 1/e² of its peak intensity",
            optics.divergence * 1e3,
            0.001,
        )
        self.waist = number(
            "1/e² waist radius (mm)", "The beam's radius at the laser", optics.waist * 1e3, 0.001
        )
        self.distance = number("Range (m)", "The distance to the scene", optics.distance, 1)
        self.field_of_view = number(
            "Field of view (mrad)",
            "The camera's full angle across the image's width",
            optics.field_of_view * 1e3,
            0.01,
        )
        self.cn2 = forms.number(
            "Cn² (1e-15 m^(-2/3))",
            "The strength of the turbulence along the path",
            PRESETS[_PRESET].cn2 / _CN2_UNIT,
            0,
            1e6,
            0.01,
        )
        self.scanner_jitter = forms.number(
            "Scanner jitter (px)", "The scanner's own pointing error, rms per axis", 0, 0, 100, 0.01
        )
        self._optics_form = forms.Form(
            self.wavelength,
            self.beam_by,
            self.divergence,
            self.waist,
            self.distance,
            self.field_of_view,
            self.cn2,
            self.scanner_jitter,
        )

    @property
    def controls(self) -> dict[str, Any]:
        return controls_of(self)

    def optics(self) -> Optics:
        wavelength = self.wavelength.value * 1e-6
        divergence = self.divergence.value * 1e-3
        if self.beam_by.value == "waist":
            divergence = divergence_of(self.waist.value * 1e-3, wavelength)
        view = self.field_of_view.value * 1e-3
        return Optics(wavelength, divergence, self.distance.value, view, self._pixels)

    def set_width(self, pixels: int) -> None:
        """Say how many pixels span the field of view."""
        self._pixels = pixels
        self._follow()

    def statistics(self) -> tuple[float, float, float]:
        """w̄, σ_c and σ_w in pixels; from the optics, they are not rounded as the boxes are."""
        if not self.from_optics.value:
            return self.radius.value, self.sigma_c.value, self.sigma_w.value
        cn2 = self.cn2.value * _CN2_UNIT
        return dome_statistics(self.optics(), cn2, self.scanner_jitter.value)

    def _apply_preset(self) -> None:
        preset = PRESETS.get(self.turbulence.value)
        if self._busy:
            return
        if preset is None:
            self.section.unfold()
            return
        self.cn2.value = preset.cn2 / _CN2_UNIT
        if not self.from_optics.value:
            self.sigma_c.value, self.sigma_w.value = preset.sigma_c, preset.sigma_w

    def _follow(self) -> None:
        """Show what the optics give, and name the preset that the values match."""
        if self._busy:
            return
        self._busy = True
        physical = self.from_optics.value
        self._optics_form.native.setVisible(physical)
        self._optics_form.show_row(self.divergence, self.beam_by.value == "divergence")
        self._optics_form.show_row(self.waist, self.beam_by.value == "waist")
        boxes = self.radius, self.sigma_c, self.sigma_w
        for box, value in zip(boxes, self.statistics(), strict=True):
            box.enabled = not physical
            box.value = min(max(value, box.min), box.max)
        matches = (
            name
            for name, preset in PRESETS.items()
            if (
                math.isclose(self.cn2.value * _CN2_UNIT, preset.cn2)
                if physical
                else (self.sigma_c.value, self.sigma_w.value) == (preset.sigma_c, preset.sigma_w)
            )
        )
        self.turbulence.value = next(matches, CUSTOM)
        self._busy = False
