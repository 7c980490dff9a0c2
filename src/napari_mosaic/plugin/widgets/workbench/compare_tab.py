"""Comparing the result with an earlier one, or with that of another acquisition."""

from functools import partial
from typing import Any

from napari_mosaic.analysis.comparison import Row, comparison_table, describe_difference, difference
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.layers import available
from napari_mosaic.plugin.study import Role, Study, studies_in
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.tab import Tab
from napari_mosaic.plugin.widgets.workbench.text_table import TextTable

_MODES = {
    "side": ("Side by side", "The other result on the right. Both zoom and pan together"),
    "blink": ("Blink", "The two in turn, in one place, so that what differs moves"),
    "difference": ("Difference", "This result minus the other, in units of the error"),
}
_WELCOME = (
    "Open and restore a second acquisition, and choose it above. Or keep this result, and then "
    "restore again in another way."
)


class CompareTab(Tab):
    waiting = "It can then be compared here with another result."

    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        super().__init__(panel, bench, pointer)
        self.comparer = bench.comparer
        self.other = forms.choice(
            "With", "Another open acquisition, or a kept result", self._others
        )
        self.keep = forms.button(
            "Keep this one", "Hold this result while you try others", bench.keep
        )
        choice = forms.row(self.other, self.keep, label="With")
        choice.tooltip = self.other.tooltip
        choice.native.layout().setStretch(0, 1)
        self.modes = {}
        for mode, (text, tooltip) in _MODES.items():
            self.modes[mode] = forms.button(text, tooltip, partial(self._toggle, mode))
            self.modes[mode].native.setCheckable(True)
        self.summary = forms.text(_WELCOME, "hint")
        self.table = TextTable(
            (3, 3.3, 3.3, 1.6),
            "This run's marks on both. Apart is in standard deviations",
            ruled=True,
        )
        parts = forms.Form(choice), forms.row(*self.modes.values()), self.summary, self.table
        self.lay_out(*parts, growing=self.table)
        self.other.changed.connect(self._choose)
        self.comparer.changed.connect(self._refresh_in_front)
        pointer.marker.changed.connect(self._refresh_in_front)
        pointer.layers_changed.connect(self._show_choice)
        self._shown: tuple | None = None

    def refresh(self) -> None:
        study, result = self.bench.study, self.bench.result
        assert study and result
        self._show_choice()
        other = study.kept
        for mode, button in self.modes.items():
            button.enabled = available(
                study, Role.DIFFERENCE if mode == "difference" else Role.KEPT
            )
            button.native.setChecked(mode == study.comparing)
        self.table.setVisible(other is not None)
        shown, self._shown = self._shown, (result, study.acquisition, other)
        if other is None:
            self.summary.value = _WELCOME
        if other is None or shown == self._shown:
            return
        if shown is None or shown[2] is not other:
            self.summary.value = "Comparing…"
            self.table.show_rows((), [])
        marks, name = study.marks, other.name

        def work() -> tuple[str, list[Row]]:
            own = study.run()
            try:
                summary = describe_difference(own, other, difference(own, other))
            except MosaicError as error:
                summary = f"{error}."
            return summary, comparison_table(own, other, marks)

        def show(found: tuple[str, list[Row]]) -> None:
            if self.bench.study is study and study.kept is other:
                self.summary.value = found[0]
                self.table.show_rows(("", "This one", name, "Apart"), found[1])

        self.bench.measurer.request(work, show)

    def leave(self) -> None:
        # Another tab may take the place of a job that waits.
        self._shown = None

    def _refresh_in_front(self) -> None:
        if self.in_front:
            self.update()

    def _others(self, _: Any) -> list[tuple[str, Any]]:
        own = self.bench.study
        studies = studies_in(self.panel.viewer.layers)
        others: list[Any] = [one for one in studies if one is not own and one.result]
        if own and own.kept and own.kept_from not in others:
            others.insert(0, own.kept)
        return [("nothing", ""), *forms.told_apart((one.name, one) for one in others)]

    def _show_choice(self) -> None:
        study = self.bench.study
        with self.other.changed.blocked():
            self.other.reset_choices()
            chosen = (study.kept_from, study.kept) if study else ()
            self.other.value = next((one for one in chosen if one in self.other.choices), "")

    def _choose(self, other: Any) -> None:
        if isinstance(other, Study):
            self.comparer.compare(other.run(), other, "side")
        else:
            self.comparer.compare(other or None, mode="side")

    def _toggle(self, mode: str) -> None:
        assert self.bench.study
        self.comparer.show("" if self.bench.study.comparing == mode else mode)
