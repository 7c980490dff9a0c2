"""What the analyst knows about the bench: dark frame, flat field, blur, and calibration values."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit

from napari_mosaic.io.calibration_file import OVERRIDES, override, read_calibration
from napari_mosaic.model import psf
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.turbulence import Optics
from napari_mosaic.plugin.study import Study
from napari_mosaic.plugin.widgets import dialogs, forms
from napari_mosaic.plugin.widgets.memory import remember
from napari_mosaic.plugin.widgets.workbench.bench import Inputs

_OVERRIDE_LABELS = {
    "offset": ("Offset (counts)", "What the camera reads in the dark"),
    "saturation": ("Saturation (counts)", "The level at which counts clip; inf for none"),
    "sigma": ("Read noise σ (counts)", "The noise of a dark pixel"),
    "photon": ("Photon noise (counts/e⁻)", "Counts per photoelectron; 0 for none. Give σ too"),
    "speckle": ("Speckle contrast", "Its standard deviation over its mean. Give σ too"),
    "grain": ("Speckle grain (px²)", "How many pixels share one speckle. Give σ too"),
    "sigma_c": ("Wander σ_c (px)", "The centres' spread about the nominal ones, per axis"),
    "sigma_w": ("Radius spread σ_w (px)", "The spread of the radii w"),
    "sigma_gain": (
        "Pulse jitter (fraction)",
        "The relative spread of energies; 0 holds them equal",
    ),
    "sigma_shift": ("Scene shift (px)", "The scene's motion between shots; 0 for a steady one"),
}


class FileField:
    """A path, typed or chosen. Empty means none."""

    def __init__(self, label: str, tooltip: str, file_filter: str = "") -> None:
        self.path = LineEdit(tooltip=tooltip)
        self.path.native.setClearButtonEnabled(True)
        self.browse = forms.button("…", "Choose the file", partial(self._ask, label, file_filter))
        self.browse.native.setFixedWidth(28)
        self.row = forms.row(self.path, self.browse, label=label)
        self.row.tooltip = tooltip

    def _ask(self, title: str, file_filter: str) -> None:
        if path := dialogs.ask_open_path(title, file_filter):
            self.path.value = str(path)


class InputForms:
    """These belong to one acquisition: a dark frame left over from another would spoil it."""

    def __init__(self) -> None:
        self.files = {
            "dark": FileField("Dark frame", "A frame without laser light; a stack is averaged"),
            "flat": FileField("Flat field", "An evenly lit frame; a stack is averaged"),
            "psf": FileField("Point source", "An image of a point source, at the shots' scale"),
            "reuse": FileField(
                "Reuse from", "A restored .mosaic file of the same scan", "Mosaic file (*.mosaic)"
            ),
        }
        self._make_blur()
        self._optics = forms.Form(
            self.files["dark"].row,
            self.files["flat"].row,
            self.blur,
            *(row for row, _ in self._blur_rows),
        )
        self.optics_section = forms.Section(
            "Dark frame, flat field and blur", "What you know about the camera", self._optics
        )
        self.overrides = {}
        for name in sorted(OVERRIDES, key=[*_OVERRIDE_LABELS, *OVERRIDES].index):
            label, tooltip = _OVERRIDE_LABELS.get(name, (name, name))
            self.overrides[name] = LineEdit(label=label, tooltip=f"{tooltip}. Empty: found for you")
        self.calibration_section = forms.Section(
            "Override or reuse the calibration",
            "Hold any value instead of finding it from the shots",
            forms.Form(self.files["reuse"].row, *self.overrides.values()),
        )
        self._follow_blur()

    def _make_blur(self) -> None:
        optics = Optics()
        self.blur = forms.choice(
            "Blur",
            "The optics' point-spread function, which the restoration then undoes",
            ["as opened", "none", "Gaussian", "Airy", "measured"],
        )
        self.width = forms.number(
            "Blur width (px)", "The Gaussian's standard deviation", 1.2, 0.1, 30, 0.1
        )
        self.pupil = forms.number("Pupil diameter (mm)", "Of the receiver", 20, 0.1, 1e4, 0.1)
        self.wavelength = forms.number(
            "Wavelength (µm)", "Of the laser", optics.wavelength * 1e6, 0.1, 100, 0.001
        )
        self.pixel = forms.number(
            "Pixel angle (µrad)", "What one pixel spans", optics.pixel_angle * 1e6, 0.01, 1e5, 0.01
        )
        self._blur_rows = [
            (self.width, "Gaussian"),
            *((box, "Airy") for box in (self.pupil, self.wavelength, self.pixel)),
            (self.files["psf"].row, "measured"),
        ]
        remember(
            "blur", width=self.width, pupil=self.pupil, wavelength=self.wavelength, pixel=self.pixel
        )
        self.blur.changed.connect(self._follow_blur)

    def values(self) -> dict[str, Any]:
        typed = {name: box.value.strip() for name, box in self.overrides.items()}
        paths = {name: field.path.value.strip() for name, field in self.files.items()}
        return {
            "overrides": {name: text for name, text in typed.items() if text},
            "files": {name: path for name, path in paths.items() if path},
            "blur": self.blur.value,
        }

    def show_values(self, values: dict[str, Any]) -> None:
        for name, box in self.overrides.items():
            box.value = values.get("overrides", {}).get(name, "")
        for name, field in self.files.items():
            field.path.value = values.get("files", {}).get(name, "")
        self.blur.value = values.get("blur", self.blur.choices[0])

    def show_found(self, study: Study | None) -> None:
        """Say in the empty boxes what would be used instead."""
        found: dict[str, Any] = {}
        if study and study.result:
            calibration = study.result.calibration
            found = vars(calibration) | (asdict(calibration.noise) if calibration.noise else {})
        for name, box in self.overrides.items():
            value = found.get(name)
            box.native.setPlaceholderText("automatic" if value is None else f"last: {value:.4g}")
        for name, field in self.files.items():
            held = study and getattr(study.opened, name, None) is not None
            field.path.native.setPlaceholderText("the acquisition's own" if held else "none")

    def inputs(self, study: Study) -> Inputs:
        """Read the form now; the function returned reads its files, off the UI thread."""
        study.inputs = values = self.values()
        files = {name: Path(path) for name, path in values["files"].items()}
        study.input_files = tuple({*study.input_files, *files.values()})
        kernel = self._kernel(study.opened, files.get("psf"))

        def prepare() -> tuple[Acquisition, Calibration | None]:
            from napari_mosaic.io.reading import read_image
            from napari_mosaic.io.references import with_references

            maps: dict[str, Any] = {
                name: read_image(files[name], average=True)
                for name in files.keys() & {"dark", "flat"}
            }
            acquisition = replace(with_references(study.opened, **maps), psf=kernel())
            calibration = read_calibration(files["reuse"]) if "reuse" in files else None
            if values["overrides"]:
                calibration = override(calibration, values["overrides"])
            return acquisition, calibration

        return prepare

    def _kernel(self, opened: Acquisition, path: Path | None) -> Callable[[], np.ndarray | None]:
        def measured() -> np.ndarray:
            from napari_mosaic.io.reading import read_image

            if path is None:
                raise MosaicError("A measured blur needs an image of a point source: choose one")
            return psf.measured_psf(read_image(path, average=True))

        airy = self.pupil.value * 1e-3, self.wavelength.value * 1e-6, self.pixel.value * 1e-6
        kernels: dict[str, Callable[[], np.ndarray | None]] = {
            "as opened": lambda: opened.psf,
            "none": lambda: None,
            "Gaussian": partial(psf.gaussian_psf, self.width.value),
            "Airy": partial(psf.airy_psf, *airy),
            "measured": measured,
        }
        return kernels[self.blur.value]

    def _follow_blur(self) -> None:
        for control, kind in self._blur_rows:
            self._optics.show_row(control, kind == self.blur.value)
