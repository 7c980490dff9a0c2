"""Saving the work, and handing results on."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from magicgui.widgets import LineEdit, TextEdit
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_mosaic.io.guard import unnamed
from napari_mosaic.plugin.export_jobs import export_job
from napari_mosaic.plugin.layers import available
from napari_mosaic.plugin.study import Role
from napari_mosaic.plugin.widgets import dialogs, forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.tab import Tab


class _Export(NamedTuple):
    button: str
    ending: str
    holds: str


_EXPORTS = {
    "report": _Export(
        "Write a report…",
        "-report.html",
        "One web page with the doubts, the image, the measurements, any comparison, the beam, the "
        "calibration and the flagged shots.",
    ),
    "mosaic": _Export(
        "Save everything…",
        ".mosaic",
        "One .mosaic file with the shots, the result, your edits and measurements, and any "
        "comparison. It reopens as it is now.",
    ),
    "picture": _Export(
        "Picture (PNG)…", ".png", "The estimate as you see it, with a scale bar and a colour bar"
    ),
    "image": _Export(
        "Estimate (TIFF)…", "-restored.tif", "32 bits, in the shots' counts, with its pixel size"
    ),
    "unsmoothed": _Export(
        "Unsmoothed (TIFF)…", "-unsmoothed.tif", "Unbiased and noisy: the image to measure on"
    ),
    "uncertainty": _Export(
        "Uncertainty (TIFF)…", "-uncertainty.tif", "The estimate's error at each pixel, in counts"
    ),
    "measurements": _Export(
        "Measurements (CSV)…", "-measurements.csv", "Each number and curve, with errors and units"
    ),
    "table": _Export(
        "Dome table (CSV)…", "-domes.csv", "Each shot's centre, radius, gain, χ² and flag"
    ),
    "beam": _Export("Beam (TIFF)…", "-beam.tif", "The light of one shot, as it was fitted"),
    "daylight": _Export("Daylight (TIFF)…", "-daylight.tif", "The scene without the laser"),
    "range": _Export("Range (TIFF)…", "-range.tif", "32 bits, in metres; NaN where there is none"),
    "range_uncertainty": _Export(
        "Range error (TIFF)…",
        "-range-uncertainty.tif",
        "Each range's standard deviation, in metres",
    ),
    "cloud": _Export("Point cloud (PLY)…", "-cloud.ply", "For CloudCompare or MeshLab"),
}
_KINDS_OF_FILE = {
    ".html": "Web page",
    ".mosaic": "Mosaic file",
    ".png": "PNG picture",
    ".tif": "TIFF image",
    ".csv": "CSV table",
    ".ply": "PLY point cloud",
}


class ExportTab(Tab):
    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        self.runner = bench.exporter
        self.buttons = {
            kind: forms.button(export.button, export.holds, partial(self._export, kind))
            for kind, export in _EXPORTS.items()
        }
        self.title = LineEdit(label="Title", tooltip="The heading of the report and the picture")
        self.remarks = TextEdit(label="Notes", tooltip="Your own words, under the report's heading")
        self.remarks.native.setAcceptRichText(False)
        self.remarks.native.setTabChangesFocus(True)
        self.remarks.native.setFixedHeight(4 * self.remarks.native.fontMetrics().height())
        self._report: Path | None = None
        self.open_report = forms.button("Open the report", "Show it in your browser", self._browse)
        others = QWidget()
        grid = QGridLayout(others)
        grid.setContentsMargins(0, 0, 0, 0)
        for place, button in enumerate(list(self.buttons.values())[2:]):
            grid.addWidget(button.native, *divmod(place, 2))
        self.lay_out(
            forms.Form(self.title, self.remarks),
            forms.row(self.buttons["report"], self.open_report),
            forms.text(_EXPORTS["report"].holds, "hint"),
            self.buttons["mosaic"],
            forms.text(_EXPORTS["mosaic"].holds, "hint"),
            forms.text("For other programs", "heading"),
            others,
            self.runner,
        )
        self.title.changed.connect(lambda text: self._type(title=text))
        self.remarks.native.textChanged.connect(lambda: self._type(remarks=self.remarks.value))

    def refresh(self) -> None:
        bench, study = self.bench, self.bench.study
        free = study is not None and bench.running is not study and not self.runner.busy
        for kind, button in self.buttons.items():
            button.enabled = free and (kind == "mosaic" or bench.result is not None)
        self.buttons["measurements"].enabled &= bool(study and study.marks)
        self.buttons["daylight"].enabled &= bool(study and available(study, Role.DAYLIGHT))
        for kind in ("range", "range_uncertainty", "cloud"):
            self.buttons[kind].native.setVisible(bool(study and available(study, Role.RANGE)))
        self.open_report.native.setVisible(self._report is not None)
        self.title.enabled = self.remarks.enabled = study is not None
        self.title.native.setPlaceholderText(study.name if study else "")
        title, remarks = (study.acquisition.title, study.acquisition.remarks) if study else ("", "")
        if self.title.value != title:
            self.title.value = title
        if self.remarks.value != remarks:
            self.remarks.native.setPlainText(remarks)

    def _type(self, **fields: str) -> None:
        if self.bench.study:
            self.bench.study.annotate(**fields)

    def _export(self, kind: str) -> None:
        study, export = self.bench.study, _EXPORTS[kind]
        assert study
        suffix = Path(f"x{export.ending}").suffix
        name = (study.short_name or "mosaic") + export.ending
        file_filter = f"{_KINDS_OF_FILE[suffix]} (*{suffix})"
        named = dialogs.ask_save_path(export.button.rstrip("…"), name, file_filter)
        if named is None:
            return
        # The format follows the suffix, which must therefore be the button's own.
        fits = named.suffix.lower() in (suffix, {".tif": ".tiff", ".html": ".htm"}.get(suffix))
        path = named if fits else named.with_name(named.name + suffix)
        job: Callable[[], Any] = export_job(kind, path, study, self.panel.viewer)

        def write() -> None:
            with nullcontext() if fits else unnamed(path):
                job()

        def done(_: Any) -> None:
            self.runner.say(f"Saved {path.name} in {path.parent}")
            self._report = path if kind == "report" else self._report
            self.refresh()

        self.runner.start(write, f"Writing {path.name}…", done, on_end=self.refresh)
        self.refresh()

    def _browse(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report)))
