"""The Tune tab's two charts: how the solver converged, and how the domes wander."""

from collections.abc import Sequence

import numpy as np

from napari_mosaic.analysis.wander import wander
from napari_mosaic.model.turbulence import Optics, implied_cn2
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.memory import remember
from napari_mosaic.plugin.widgets.workbench.plots import (
    DATA_COLOR,
    MODEL_COLOR,
    Figure,
    dots,
    line,
)
from napari_mosaic.restoration import Progress, Restoration

# More dots than this hide each other, and only slow the plot.
_MOST_DOTS = 3000
# These fall by orders of magnitude, so their axes are logarithmic.
_FALLING = ("energy", "movement")


class Convergence:
    """A curve for each number that a round reports."""

    def __init__(self) -> None:
        self.figure = Figure(108, "After each round of the solver. Flat curves have converged")
        self.truth_figure = Figure(108, "After each round, against the simulation's truth")
        self.caption = forms.text(style="hint")
        self.box = forms.column(self.figure, self.truth_figure, self.caption)
        self.curves = {}
        for figure, titles in (
            (self.figure, {"energy": "Energy above its least", "movement": "Dome movement (px)"}),
            (self.truth_figure, {"dome_error": "‖θ − θ*‖ (px)", "psnr": "PSNR (dB)"}),
        ):
            for column, (name, title) in enumerate(titles.items()):
                plot = figure.add_plot(column, title, whole_steps=True, decades=name in _FALLING)
                self.curves[name] = (line(plot), dots(plot, MODEL_COLOR, 4))

    def show(self, rounds: Sequence[Progress]) -> None:
        self.truth_figure.setVisible(any(state.psnr is not None for state in rounds))
        self.caption.value = f"By round. Energy: {rounds[-1].energy_name}." if rounds else ""
        for name, items in self.curves.items():
            values = np.array([getattr(state, name) for state in rounds], float)
            if name == "energy":
                # Its changes are tiny beside its size.
                values -= np.min(values, initial=np.inf, where=np.isfinite(values))
            if name in _FALLING:
                values = np.log10(np.where(values > 0, values, np.nan))
            known = np.flatnonzero(np.isfinite(values))
            for item in items:
                item.setData(known, values[known])


class WanderChart:
    """The fitted domes about the nominal ones, and the turbulence that would explain them."""

    def __init__(self) -> None:
        self._result: Restoration | None = None
        self.figure = Figure(
            150, "Left: fitted minus nominal centres, with a circle at 2 σ_c. Right: fitted radii"
        )
        self._scatter = self.figure.add_plot(0, "Drift, row by column (px)")
        self._scatter.setAspectLocked()
        self._scatter.invertY()
        self.drift, self._circle = (
            dots(self._scatter, MODEL_COLOR, 4),
            line(self._scatter, DATA_COLOR),
        )
        self.radii = dots(self.figure.add_plot(1, "Radius w (px) by shot"), MODEL_COLOR, 4)
        self.spreads, self.cn2 = forms.text(), forms.text()
        optics = Optics()

        def number(label: str, tooltip: str, value: float, step: float) -> forms.FloatSpinBox:
            return forms.number(label, tooltip, value, step, 1e6, step)

        self.optics = {
            "wavelength": number("Wavelength (µm)", "Of the laser", optics.wavelength * 1e6, 0.001),
            "divergence": number(
                "1/e² half-angle (mrad)", "The beam's divergence", optics.divergence * 1e3, 0.001
            ),
            "distance": number("Range (m)", "The distance to the scene", optics.distance, 1),
            "view": number(
                "Field of view (mrad)", "Across the field's width", optics.field_of_view * 1e3, 0.01
            ),
            "jitter": forms.number(
                "Scanner jitter (px)",
                "The scanner's own pointing error, rms per axis",
                *(0, 0, 100, 0.01, "not known"),
            ),
        }
        remember("optics", **self.optics)
        for control in self.optics.values():
            control.changed.connect(self._show_cn2)
        self.turbulence = forms.Section(
            "Turbulence that explains the wander",
            "Give your optics to turn σ_c into Cn²",
            forms.Form(*self.optics.values()),
            self.cn2,
        )
        self.box = forms.column(self.figure, self.spreads)

    def show(self, result: Restoration) -> None:
        self._result, spread = result, wander(result)
        shots = np.flatnonzero(spread.used)
        shots = shots[:: len(shots) // _MOST_DOTS + 1]
        self.drift.setData(spread.drift[shots, 1], spread.drift[shots, 0])
        self.radii.setData(shots, result.columns["radius"][shots])
        circle = 2 * spread.sigma_c * np.exp(2j * np.linspace(0, np.pi, 65))
        self._circle.setData(circle.real, circle.imag)
        self.spreads.value = (
            f"σ_c = {spread.sigma_c:.3g} px per axis.  σ_w = {spread.sigma_w:.3g} px."
        )
        self._show_cn2()

    def _show_cn2(self) -> None:
        if self._result is None:
            return
        wavelength, divergence, distance, view, jitter = (box.value for box in self.optics.values())
        pixels = self._result.image.shape[1]
        optics = Optics(wavelength * 1e-6, divergence * 1e-3, distance, view * 1e-3, pixels)
        cn2 = f"{implied_cn2(optics, wander(self._result).sigma_c, jitter):.1e} m^(-2/3)"
        bound = "An upper bound: the scanner's own jitter is counted as turbulence."
        self.cn2.value = f"Cn² = {cn2} with these optics." if jitter else f"Cn² ≤ {cn2}. {bound}"
