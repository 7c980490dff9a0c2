"""What the analyst knows about the bench: table, gates, dark, flat, blur and calibration."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from magicgui.widgets import LineEdit

from napari_mosaic.analysis.units import pixel_angle
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.io.calibration_file import OVERRIDES
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.study import Study
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.file_field import FileField
from napari_mosaic.plugin.widgets.memory import remember
from napari_mosaic.plugin.widgets.workbench.bench import Bench, Inputs
from napari_mosaic.plugin.widgets.workbench.gate_form import GateForm
from napari_mosaic.plugin.widgets.workbench.table_form import TableForm

_OVERRIDE_LABELS = {
    "offset": ("Offset (counts)", "What the camera reads in the dark"),
    "saturation": ("Saturation (counts)", "The level at which counts clip; inf for none"),
    "sigma": ("Read noise σ (counts)", "The noise of a dark pixel"),
    "photon": ("Photon noise (counts/e⁻)", "Counts per photoelectron; 0 for none. Give σ too"),
    "speckle": ("Speckle contrast", "Its standard deviation over its mean. Give σ too"),
    "grain": ("Speckle weight", "How many times speckle counts in the weights. Give σ too"),
    "area": ("Speckle area (px²)", "The pixels that share one speckle, for error bars. Give σ too"),
    "correlation": ("Noise blur (px)", "How far an intensifier spreads the noise. Give σ too"),
    "floor": ("Dark cut-off (counts)", "The level below which the camera gives no counts"),
    "sigma_c": ("Wander σ_c (px)", "The centres' spread about the nominal ones, per axis"),
    "sigma_w": ("Radius spread σ_w (px)", "The spread of the radii w"),
    "sigma_gain": (
        "Pulse jitter (fraction)",
        "The relative spread of energies; 0 holds them equal",
    ),
    "sigma_shift": ("Scene shift (px)", "The scene's motion between shots; 0 for a steady one"),
}


class InputForms:
    """These belong to one acquisition: a dark frame left over from another would spoil it."""

    def __init__(self, bench: Bench) -> None:
        self.table, self.gates = TableForm(bench), GateForm()
        self.files = {
            "dark": FileField("Dark frame", "A frame without laser light; a stack is averaged"),
            "flat": FileField("Flat field", "An evenly lit frame; a stack is averaged"),
            "psf": FileField("Point source", "An image of a point source, at the shots' scale"),
            "beam": FileField("Beam", "A photograph of one spot, or a restored .mosaic file"),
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
            forms.Form(self.files["reuse"].row, self.files["beam"].row, *self.overrides.values()),
        )
        self._follow_blur()

    def _make_blur(self) -> None:
        self.blur = forms.choice(
            "Blur",
            "The optics' point-spread function, which the restoration then undoes",
            ["as opened", "none", "Gaussian", "Airy", "measured"],
        )
        self.width = forms.number(
            "Blur width (px)", "The Gaussian's standard deviation", 1.2, 0.1, 30, 0.1
        )
        self.pupil = forms.number("Pupil diameter (mm)", "Of the receiver", 20, 0.1, 1e4, 0.1)
        self._blur_rows = [
            (self.width, "Gaussian"),
            (self.pupil, "Airy"),
            (self.files["psf"].row, "measured"),
        ]
        remember("blur", width=self.width, pupil=self.pupil)
        self.blur.changed.connect(self._follow_blur)

    def values(self) -> dict[str, Any]:
        typed = {name: box.value.strip() for name, box in self.overrides.items()}
        paths = {name: field.value for name, field in self.files.items()}
        return {
            "overrides": {name: text for name, text in typed.items() if text},
            "files": {name: path for name, path in paths.items() if path},
            "blur": self.blur.value,
            "gates": self.gates.values(),
        } | self.table.values()

    def show_values(self, values: dict[str, Any]) -> None:
        for name, box in self.overrides.items():
            box.value = values.get("overrides", {}).get(name, "")
        for name, field in self.files.items():
            field.path.value = values.get("files", {}).get(name, "")
        self.blur.value = values.get("blur", self.blur.choices[0])
        self.table.show_values(values)
        self.gates.show_values(values.get("gates", {}))

    def show_found(self, study: Study | None) -> None:
        """Say in the empty boxes what would be used instead."""
        self.gates.show_found(study)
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

    def recipe(self, study: Study) -> Recipe:
        """What the form says now. The study keeps it, and will not let its files be replaced."""
        study.inputs = values = self.values()
        files = {name: Path(path) for name, path in values["files"].items()}
        recipe = Recipe(
            table=Path(values["table"]) if "table" in values else None,
            columns=tuple(values.get("columns", {}).items()),
            unblurred=values["blur"] == "none",
            dark=files.get("dark"),
            flat=files.get("flat"),
            calibration_file=files.get("reuse"),
            beam=files.get("beam"),
            overrides=tuple(values["overrides"].items()),
            gates=tuple(self.gates.arguments().items()),
            **self._blur(study, files.get("psf")),
        )
        study.input_files = tuple({*study.input_files, *recipe.files})
        return recipe

    def inputs(self, study: Study) -> Inputs:
        """Read the form now; the function returned reads its files, off the UI thread."""
        recipe = self.recipe(study)

        def prepare() -> tuple[Acquisition, Calibration | None]:
            from napari_mosaic.io.table_fields import with_table

            opened, table = study.opened, recipe.table
            opened = with_table(opened, table, dict(recipe.columns)) if table else opened
            instrument = recipe.load()
            return instrument.equip(opened), instrument.calibration

        return prepare

    def _blur(self, study: Study, point_source: Path | None) -> dict[str, Any]:
        """The recipe's keyword for the chosen blur."""
        if self.blur.value == "Gaussian":
            return {"psf_width": self.width.value}
        if self.blur.value == "measured":
            if point_source is None:
                raise MosaicError("A measured blur needs an image of a point source: choose one")
            return {"psf": point_source}
        if self.blur.value == "Airy":
            wavelength = study.acquisition.wavelength
            angle = pixel_angle(study.acquisition, study.result)
            if angle is None or wavelength is None:
                raise MosaicError(
                    "An Airy blur needs the wavelength and the pixel angle: give them under "
                    "Optics and range"
                )
            return {"airy": (self.pupil.value * 1e-3, wavelength, float(angle.mean()))}
        return {}

    def _follow_blur(self) -> None:
        for control, kind in self._blur_rows:
            self._optics.show_row(control, kind == self.blur.value)
