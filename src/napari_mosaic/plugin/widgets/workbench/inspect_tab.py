"""The dome inspector: find the worst fit, see why it is bad, and mend it."""

from functools import partial

from napari_mosaic.analysis.masks import left_out_of
from napari_mosaic.analysis.shots import compare_shot, verdict
from napari_mosaic.analysis.wording import FINE, with_error
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.shot_table import ShotTable
from napari_mosaic.plugin.widgets.workbench.shot_view import ShotView
from napari_mosaic.plugin.widgets.workbench.tab import Tab


class InspectTab(Tab):
    waiting = "Each shot is then shown here against its fit, worst first."

    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        self.table = ShotTable()
        self.view = ShotView()
        self.title = forms.text(style="heading")
        self.verdict = forms.text()
        # Room for two lines, so that the buttons above stay put from shot to shot.
        self.verdict.native.setMinimumHeight(2 * self.verdict.native.fontMetrics().height() + 6)
        self.numbers = forms.text()
        self.numbers.tooltip = "Fitted values ± one standard error. w is the Gaussian's σ"
        self.worst = forms.button("Worst", "Go to the worst shot (W)", partial(bench.step, None))
        self.back = forms.button("‹", "The next worse shot (Shift+N)", partial(bench.step, -1))
        self.next = forms.button("›", "The next better shot (N)", partial(bench.step, 1))
        self.toggle = forms.button(
            "Exclude", "Leave the selected shots out, or use them again (E)", self.toggle_shots
        )
        self.move = forms.button(
            "Drag rings",
            "While this is on, drag a ring onto its spot to fit it again from there",
            lambda: pointer.set_moving(not pointer.moving),
        )
        self.move.native.setCheckable(True)
        self.paint = forms.button(
            "Paint mask",
            "While this is on, paint over the part of this shot that should be left out",
            self._toggle_brush,
        )
        self.paint.native.setCheckable(True)
        self.whole = forms.button("Keep whole", "Use the part that disagrees too", self._keep_whole)
        self.undo = forms.button("Undo", "Take back the last edit (Ctrl+Z)", bench.undo)
        self.redo = forms.button("Redo", "Make it again (Ctrl+Shift+Z)", partial(bench.undo, 1))
        for arrow in (self.back, self.next):
            arrow.native.setFixedWidth(34)
        heading = forms.row(self.title, self.worst, self.back, self.next)
        heading.native.layout().setStretch(0, 1)
        finding = forms.row(self.verdict, self.whole)
        finding.native.layout().setStretch(0, 1)
        mending = forms.row(self.toggle, self.move, self.paint, self.undo, self.redo)
        parts = self.table, heading, finding, self.view.box, self.numbers
        self.lay_out(*parts, growing=self.table, pinned=[mending])
        self.table.picked.connect(bench.select)
        self.table.regrouped.connect(self._show_toggle)
        bench.selected.connect(self._show_shot)
        pointer.layers_changed.connect(self._show_tool)
        panel.listen(panel.viewer.events.theme, lambda: self.view.apply_theme(panel.viewer))
        self.view.apply_theme(panel.viewer)

    def refresh(self) -> None:
        bench = self.bench
        assert bench.study
        self.table.show_names(bench.study.acquisition.shot_names)
        self.table.show_result(bench.result)
        self.toggle.enabled = bench.can_mend
        self.undo.enabled = bench.can_mend and bench.study.history.can_go(-1)
        self.redo.enabled = bench.can_mend and bench.study.history.can_go(1)
        self._show_tool()
        self._show_shot()

    def leave(self) -> None:
        self.pointer.masker.stop()

    def toggle_shots(self) -> None:
        self.bench.toggle_shot(*self.table.shots)

    def _keep_whole(self) -> None:
        assert self.bench.study
        shot = self.bench.study.shot
        self.bench.mend(lambda edits: edits.including(shot))

    def _toggle_brush(self) -> None:
        masker = self.pointer.masker
        masker.start() if masker.layer is None else masker.stop()

    def _show_toggle(self) -> None:
        if self.bench.study and self.bench.result:
            shots = self.table.shots or [self.bench.study.shot]
            count = len(self.bench.study.acquisition)
            used = any(self.bench.is_used(shot) for shot in shots if shot < count)
            self.toggle.text = ("Exclude" if used else "Include") + f" {len(shots)}" * (
                len(shots) > 1
            )

    def _show_tool(self) -> None:
        self.paint.native.setChecked(self.pointer.masker.layer is not None)
        self.move.enabled = self.pointer.rings is not None
        self.move.native.setChecked(self.pointer.moving)

    def _show_shot(self) -> None:
        study, result = self.bench.study, self.bench.result
        if not (self.in_front and study and result):
            return
        k = study.shot
        value = {name: column[k] for name, column in result.columns.items()}
        self.table.show_shot(k)
        self.title.value = f"Shot {study.acquisition.shot_label(k)}"
        masked = sum(past - first for shot, _, first, past in result.settings.masked if shot == k)
        painted = f" You masked {masked:,} of its pixels." if masked else ""
        self.verdict.value = f"χ² = {value['chi2']:.2f}. {verdict(result, k)}{painted}"
        forms.set_style(self.verdict, "hint" if value["flag"] in FINE else "warning")
        row, col, radius, gain = (
            with_error(value[name], value[f"{name}_error"])
            for name in ("row", "col", "radius", "gain")
        )
        self.numbers.value = f"Row {row}, column {col} px\nw: {radius} px.  Gain: {gain}"
        self._show_toggle()
        self.whole.native.setVisible(
            value["flag"] == "outlier" and bool(value["used"]) and k not in result.settings.include
        )
        try:
            shot = compare_shot(study.acquisition, result, k, close_up=True)
        except MosaicError as error:
            # The file of a lazy stack may have gone since it was restored.
            self.verdict.value = str(error)
            forms.set_style(self.verdict, "warning")
            self.view.box.native.hide()
        else:
            self.view.box.native.show()
            self.view.show(shot, left_out_of(result, k))
