"""Saving the work, and handing results on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import Widget
from napari.components import ViewerModel
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from napari_mosaic.plugin.study import Study
from napari_mosaic.plugin.widgets import dialogs, forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.runner import Runner
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.tab import Tab
from napari_mosaic.plugin.writer import other_inputs, saver

# Each export's button, the end of its suggested name, its kind of file, and what it holds.
_EXPORTS = {
    "mosaic": (
        "Save everything…",
        ".mosaic",
        "Mosaic file",
        "One .mosaic file with the shots, calibration, result and your edits. It reopens as it is "
        "now.",
    ),
    "image": (
        "Export the image…",
        "-restored.tif",
        "TIFF image",
        "The estimate as a 32-bit TIFF, in the shots' own counts, with its pixel size.",
    ),
    "table": (
        "Export the dome table…",
        "-domes.csv",
        "CSV table",
        "A row per shot: centre, radius and gain with their errors, χ² and flag.",
    ),
    "report": (
        "Write a report…",
        "-report.html",
        "Web page",
        "One self-contained web page: estimate, coverage, dome map, flagged shots, calibration "
        "and settings.",
    ),
}


class ExportTab(Tab):
    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        # A file is written whole or not at all, so there is nothing to cancel.
        self.runner = Runner(can_cancel=False)
        panel.on_close.callback(self.runner.abandon)
        self.buttons = {}
        parts: list[Widget] = []
        for kind, (text, _, _, holds) in _EXPORTS.items():
            self.buttons[kind] = forms.button(text, holds, partial(self._export, kind))
            hint = forms.text(holds, "hint")
            hint.native.setContentsMargins(0, 0, 0, 8)
            parts += [self.buttons[kind], hint]
        self._report: Path | None = None
        self.open_report = forms.button("Open the report", "Show it in your browser", self._browse)
        self.lay_out(*parts, self.runner, self.open_report)

    def refresh(self) -> None:
        bench = self.bench
        free = bench.study is not None and bench.running is not bench.study and not self.runner.busy
        for kind, button in self.buttons.items():
            button.enabled = free and (kind == "mosaic" or bench.result is not None)
        self.open_report.native.setVisible(self._report is not None)

    def _export(self, kind: str) -> None:
        study = self.bench.study
        assert study
        text, ending, described, _ = _EXPORTS[kind]
        suffix = Path(f"x{ending}").suffix
        name = (Path(study.name).stem or "mosaic") + ending
        path = dialogs.ask_save_path(text.rstrip("…"), name, f"{described} (*{suffix})")
        if path is None:
            return
        # The format follows the suffix, which must therefore be the button's own.
        if not path.suffix.lower().startswith(suffix):
            path = path.with_name(path.name + suffix)
        job = (_reporter if kind == "report" else saver)(path, study, self.panel.viewer)

        def done(_: Any) -> None:
            self.runner.say(f"Saved {path.name} in {path.parent}")
            self._report = path if kind == "report" else self._report
            self.refresh()

        self.runner.start(job, f"Writing {path.name}…", done, on_end=self.refresh)
        self.refresh()

    def _browse(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report)))


def _reporter(path: Path, study: Study, viewer: ViewerModel | None) -> Callable[[], Any]:
    acquisition, result, inputs = study.acquisition, study.result, other_inputs(study, viewer)

    def write() -> None:
        from napari_mosaic.io.guard import protect_inputs
        from napari_mosaic.io.report import write_report

        assert result
        protect_inputs(path, inputs)
        write_report(path, acquisition, result)

    return write
