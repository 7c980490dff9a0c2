"""The first tab: what was opened, what calibration found, and the settings, folded away."""

from collections.abc import Callable
from typing import Any

from napari_mosaic.analysis.wording import (
    describe_acquisition,
    describe_result,
)
from napari_mosaic.plugin.display import PLUGIN
from napari_mosaic.plugin.widgets import dialogs, forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.input_forms import InputForms
from napari_mosaic.plugin.widgets.workbench.method_form import MethodForm
from napari_mosaic.plugin.widgets.workbench.optics_form import OpticsForm
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.tab import Tab


class SetupTab(Tab):
    def __init__(
        self,
        panel: Panel,
        bench: Bench,
        pointer: Pointer,
        has_input: Callable[[], bool],
        inspect: Callable[[], Any],
    ) -> None:
        super().__init__(panel, bench, pointer)
        self._has_input = has_input
        self.method = MethodForm()
        self.inputs = InputForms(bench)
        self.optics = OpticsForm(bench)
        self.open_file = forms.button("Open a file…", "A stack, or a .mosaic file", self._open_file)
        self.open_folder = forms.button("Open a folder…", "A folder of frames", self._open_folder)
        self.open_sample = forms.button(
            "Try a sample",
            "A simulated acquisition with a real bench's flaws",
            lambda: panel.viewer.open_sample(PLUGIN, "bench"),
        )
        self._welcome = forms.column(
            forms.text("Drop an acquisition on the viewer", "heading"),
            forms.text(
                "A stack, a folder of frames or a .mosaic file. If napari asks which reader to "
                "use, choose napari-mosaic.",
                "hint",
            ),
            forms.row(self.open_file, self.open_folder, self.open_sample),
        )
        self.next_step = forms.text(
            "Press Restore. Offset, noise, bad pixels and the domes are found from the shots, so "
            "nothing needs to be set.",
            "hint",
        )
        self.about, self.summary, self.findings = forms.Bullets(), forms.Bullets(), forms.Bullets()
        self.doubts = forms.Bullets()
        self._doubts = forms.column(forms.text("Doubts", "heading"), self.doubts)
        self.inspect = forms.button(
            "Inspect the fits, worst first", "See each shot against its model", inspect
        )
        self._about = forms.column(forms.text("Acquisition", "heading"), self.about)
        self._result = forms.column(
            forms.text("Result", "heading"),
            self.summary,
            self.inspect,
        )
        self._findings = forms.Section(
            "What calibration found",
            "The camera, the laser and the scan",
            self.findings,
            folded=False,
        )
        self.lay_out(
            self._welcome,
            self._doubts,
            self._result,
            self._about,
            self.next_step,
            self.inputs.gates.section,
            self.inputs.table.section,
            self.optics.section,
            self._findings,
            self.method.section,
            self.inputs.optics_section,
            self.inputs.calibration_section,
        )

    def refresh(self) -> None:
        study, result = self.bench.study, self.bench.result
        self._welcome.native.setVisible(not self._has_input())
        self._about.native.setVisible(study is not None)
        self._result.native.setVisible(result is not None)
        self._findings.native.setVisible(result is not None)
        self.doubts.show_lines(result.doubts if result else ())
        self._doubts.native.setVisible(bool(self.doubts.lines))
        self.optics.refresh()
        self.inputs.show_found(study)
        asked = result or self.running or self.inputs.gates.question.value
        self.next_step.native.setVisible(self._has_input() and not asked)
        if study:
            self.about.show_lines(describe_acquisition(study.acquisition, result))
        if result:
            self.summary.show_lines(describe_result(result))
            self.findings.show_lines(result.calibration.findings or ["Nothing to correct."])

    def _open_file(self) -> None:
        if path := dialogs.ask_open_path("Open an acquisition"):
            self.panel.viewer.open(path, plugin=PLUGIN)

    def _open_folder(self) -> None:
        if path := dialogs.ask_folder("Open a folder of frames"):
            self.panel.viewer.open(path, plugin=PLUGIN)
