"""The Tune tab's two charts: how the solver converged, and how the domes wander."""

from collections.abc import Sequence

import numpy as np

from napari_mosaic.analysis.colors import DATA_COLOR, MODEL_COLOR
from napari_mosaic.analysis.turbulence import describe_turbulence
from napari_mosaic.analysis.units import angular, pixel_sizes
from napari_mosaic.analysis.wander import describe_wander, wander
from napari_mosaic.analysis.wording import describe_length
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.workbench.plots import Figure, dots, line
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
            (self.figure, {"energy": "Misfit still to lose", "movement": "Dome movement (px)"}),
            (self.truth_figure, {"dome_error": "Error of the domes (px)", "psnr": "PSNR (dB)"}),
        ):
            for column, (name, title) in enumerate(titles.items()):
                plot = figure.add_plot(column, title, whole_steps=True, decades=name in _FALLING)
                self.curves[name] = (line(plot), dots(plot, MODEL_COLOR, 4))

    def show(self, rounds: Sequence[Progress]) -> None:
        self.truth_figure.setVisible(any(state.psnr is not None for state in rounds))
        self.caption.value = "By round of the fit. It has settled when both fall." if rounds else ""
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
        self.figure = Figure(
            150, "Left: fitted minus nominal centres, with a circle at 2 σ_c. Right: fitted radii"
        )
        self._scatter = self.figure.add_plot(0, "")
        self._scatter.setAspectLocked()
        self._scatter.invertY()
        self.drift, self._circle = (
            dots(self._scatter, MODEL_COLOR, 4),
            line(self._scatter, DATA_COLOR),
        )
        self._radii = self.figure.add_plot(1, "")
        self.radii = dots(self._radii, MODEL_COLOR, 4)
        self.spreads, self.cn2 = forms.text(), forms.text(style="hint")
        self.box = forms.column(self.figure, self.spreads, self.cn2)

    def show(self, acquisition: Acquisition, result: Restoration) -> None:
        spread, sizes = wander(result), angular(pixel_sizes(acquisition, result))
        shots, size = np.flatnonzero(spread.used), sizes[:2][-1]
        shots = shots[:: len(shots) // _MOST_DOTS + 1]
        drift = spread.drift[shots] * (size.height, size.width)
        self.figure.set_title(self._scatter, f"Off the aim, down by across ({size.unit})")
        self.figure.set_title(self._radii, f"Radius w ({size.unit}) by shot")
        self.drift.setData(drift[:, 1], drift[:, 0])
        self.radii.setData(shots, result.columns["radius"][shots] * size.side)
        circle = 2 * spread.sigma_c * size.side * np.exp(2j * np.linspace(0, np.pi, 65))
        self._circle.setData(circle.real, circle.imag)
        self.spreads.value = (
            f"Wander σ_c per axis: {describe_wander(result, sizes)}.\n"
            f"Spread of the radii σ_w: {describe_length(spread.sigma_w, np.nan, sizes)}."
        )
        self.cn2.value = describe_turbulence(acquisition, result)
