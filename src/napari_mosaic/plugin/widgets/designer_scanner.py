"""The designer's link to the real instrument: a restored run in, the scanner's commands out."""

from typing import Any

import numpy as np
from napari.components import ViewerModel

from napari_mosaic.analysis.scan_table import MRAD, ORDERS, PIXELS, UNITS, VOLTS, scan_table
from napari_mosaic.analysis.scanner import ScannerMap, scanner_map
from napari_mosaic.analysis.tiling_plan import TilingPlan
from napari_mosaic.analysis.units import pixel_angle
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.study import Study, studies_in
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.memory import remember


class ScannerControls:
    """`run` goes on the main form, and the rest in `section`."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self.run = forms.choice(
            "Instrument of", "Take the beam, the noise and the scanner's map from a run", self._runs
        )
        self.order = forms.choice("Order", "A serpentine runs every other row backwards", ORDERS)
        self.unit = forms.choice("Positions in", "The unit of the exported positions", UNITS)
        self.pixel_angle = forms.number(
            "Pixel angle (µrad)", "What one pixel spans", 0, 0, 1e5, 0.001, "not known"
        )
        self.gain = forms.number(
            "Scanner gain (V/mrad)",
            "The volts that turn the beam by 1 mrad",
            0,
            0,
            1e4,
            1e-4,
            "not known",
        )
        self.origin = forms.text(style="hint")
        self._form = forms.Form(self.order, self.unit, self.pixel_angle, self.gain, self.origin)
        self.section = forms.Section("Export", "The order and the unit of the table", self._form)
        remember("designer", order=self.order)
        self.unit.changed.connect(self.follow)
        self.follow()

    @property
    def study(self) -> Study | None:
        return self.run.value or None

    def take_over(self) -> None:
        """Fill in what the chosen run knows."""
        study = self.study
        angle = pixel_angle(study.acquisition, study.result) if study else None
        self.pixel_angle.value = 0 if angle is None else 1e6 * float(np.sqrt(angle.prod()))
        self.follow()

    def follow(self) -> None:
        """Ask only for what the run's own map does not give."""
        scanner, unit = self._map(), self.unit.value
        direct = scanner is not None and unit == VOLTS and scanner.unit in ("V", "mV")
        angular = scanner is not None and scanner.pixel_angle is not None
        typed = unit in (MRAD, VOLTS) and not (direct or angular)
        self._form.show_row(self.pixel_angle, typed)
        self._form.show_row(self.gain, unit == VOLTS and not direct)
        self._form.show_row(self.origin, unit != PIXELS)
        self.origin.value = (
            "Zero is the field's centre; down and right are positive."
            if typed
            else "With the zero, signs and rotation that the run's shot table shows."
        )

    def table(self, plan: TilingPlan, pulse_rate: float) -> dict[str, np.ndarray]:
        study, scanner = self.study, self._map()
        if (
            study
            and scanner
            and self.unit.value != PIXELS
            and plan.shape != study.acquisition.shape
        ):
            raise MosaicError(f"The scanner's map is for the field of {study.name}: plan on that")
        return scan_table(
            plan,
            self.order.value,
            self.unit.value,
            pulse_rate,
            scanner=scanner,
            pixel_angle=self.pixel_angle.value * 1e-6,
            volts_per_mrad=self.gain.value,
        )

    def _map(self) -> ScannerMap | None:
        return scanner_map(self.study.acquisition, self.study.result) if self.study else None

    def _runs(self, _: Any) -> list[tuple[str, Any]]:
        studies = studies_in(self._viewer.layers)
        restored = ((study.name, study) for study in studies if study.result)
        return [("no run: a Gaussian beam", ""), *forms.told_apart(restored)]
