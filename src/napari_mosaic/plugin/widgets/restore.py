"""The Restore widget: pick an acquisition, press one button, and go through the tabs."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import napari
from napari.layers import Layer
from qtpy.QtWidgets import QTabBar, QTabWidget

from napari_mosaic.analysis.wording import NO_DOUBT
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.arrangement import bring_to_front, name_after_run
from napari_mosaic.plugin.image_layers import full_resolution
from napari_mosaic.plugin.study import (
    METADATA_KEY,
    Role,
    Study,
    Tag,
    holds_shots,
    layers_of,
    studies_in,
    study_of,
)
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer
from napari_mosaic.plugin.widgets.workbench.setup_tab import SetupTab
from napari_mosaic.plugin.widgets.workbench.tab import Tab
from napari_mosaic.restoration import Restoration

TABS = {
    "Setup": "What was opened and found, and the settings",
    "Range": "The range image, the gates, and the scene in 3-D",
    "Inspect": "Each shot against its fit; exclude or mend the bad ones",
    "Overlays": "What the viewer draws",
    "Tune": "Smoothing, convergence and wander",
    "Measure": "Contrast, profiles and resolution, with error bars",
    "Compare": "This result against another",
    "Export": "Write the report, save the work, or export images and tables",
}


class RestoreWidget(Panel):
    is_workbench = True

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.bench = Bench(self.viewer, self.runner)
        self.on_close.callback(self.bench.stop)
        self.pointer = Pointer(self, self.bench)
        self.shots = self.layer_choice(
            "Shots", "An acquisition, or any stack of grey frames", holds_shots, _describe
        )
        self.run_button = forms.button(
            "Restore", "Calibrate, fit the domes and restore the image", self.restore, primary=True
        )
        self.setup = SetupTab(
            self,
            self.bench,
            self.pointer,
            lambda: self.shots.value is not None,
            self._inspect_worst,
        )
        self._tabs: dict[str, Tab] = {"Setup": self.setup}
        self._shown_result: Restoration | None = None
        self._chosen: Layer | None = None
        self._make_pages()
        method = forms.row(self.setup.method.method, self.run_button, label="Method")
        method.tooltip = self.setup.method.method.tooltip
        method.native.layout().setStretch(0, 1)
        self.headline = forms.text()
        self.lay_out(forms.Form(self.shots, method), self.headline, self.runner, self.pages)

        self.shots.changed.connect(self._follow_choice)
        self.bench.changed.connect(self._refresh)
        self.pointer.clicked.connect(lambda: self.show_tab("Inspect"))
        self.listen(self.viewer.layers.events.removed, self._after_removal)
        self.viewer.layers.events.inserted.connect(self._after_insertion)
        self.on_close.callback(self.viewer.layers.events.inserted.disconnect, self._after_insertion)
        self._bind_keys()
        if self.shots.choices:
            self.shots.value = self.shots.choices[-1]
        self._follow_choice()
        self._show_page()

    def restore(self) -> None:
        layer = self.shots.value
        if layer is None:
            return
        try:
            study = self._adopt(layer)
            settings, inputs = self.setup.method.settings(), self.setup.inputs.inputs(study)
        except MosaicError as error:
            self.runner.fail(error)
            return
        self.bench.restore(settings, inputs)

    def show_tab(self, name: str) -> Any:
        self.pages.setCurrentIndex(list(TABS).index(name))
        return self._tabs[name]

    def undocked(self) -> None:
        self.pointer.masker.stop()
        self.bench.comparer.end()
        self.bench.drop_previews()

    def _make_pages(self) -> None:
        self.pages = QTabWidget()
        bar = QTabBar()
        self.pages.setTabBar(bar)
        self.pages.setDocumentMode(True)
        bar.setExpanding(True)
        bar.setDrawBase(False)
        forms.scroll_past(bar)
        self._holders = {name: forms.column() for name in TABS}
        for place, (name, tooltip) in enumerate(TABS.items()):
            self.pages.addTab(self._holders[name].native, name)
            self.pages.setTabToolTip(place, tooltip)
        self._holders["Setup"].append(self.setup.page)
        self.pages.currentChanged.connect(lambda _: self._show_page())

    @property
    def _page_name(self) -> str:
        return list(TABS)[self.pages.currentIndex()]

    def _show_page(self) -> None:
        name = self._page_name
        if name not in self._tabs:
            # Built on first use, with the plotting library, so that the widget opens at once.
            module = import_module(f"{__package__}.workbench.{name.lower()}_tab")
            self._tabs[name] = getattr(module, f"{name}Tab")(self, self.bench, self.pointer)
            self._holders[name].append(self._tabs[name].page)
            self._tabs[name].page.native.show()
        for other, tab in self._tabs.items():
            if tab.in_front and other != name:
                tab.leave()
            tab.in_front = other == name
        self.pointer.highlight(name == "Inspect")
        self._refresh()

    def _refresh(self) -> None:
        self.run_button.enabled = self.shots.value is not None and not self.runner.busy
        result = self.bench.result
        if not (result or self.runner.status.value):
            ready = self.shots.value is not None
            self.runner.say("Not restored yet." if ready else "Nothing is open yet.", "hint")
        study, before, self._shown_result = self.bench.study, self._shown_result, result
        if result is not before and result:
            self.setup.method.show(result.settings, result.smoothing)
        gated = bool(study and (study.acquisition.gates or study.acquisition.lacks_delays))
        self.pages.setTabVisible(list(TABS).index("Range"), gated)
        # The dock widens for a sweep's tab, and hides no other.
        self.pages.setUsesScrollButtons(not gated)
        if (
            result
            and result.ranging
            and not (before or result.doubts)
            and self._page_name == "Setup"
        ):
            self.show_tab("Range")
        self._show_headline()
        self._tabs[self._page_name].update()

    def _show_headline(self) -> None:
        """Whether the image on screen can be trusted, above every tab."""
        study, result = self.bench.study, self.bench.result
        doubts, text = result.doubts if result else (), NO_DOUBT if result else ""
        if doubts:
            # Its first sentence says what was seen, and leaves the tabs their room.
            seen, stop, rest = doubts[0].partition(". ")
            count = f" 1 of {len(doubts)}" if doubts[1:] else ""
            text = f"Doubt{count}: {seen}{stop}{' See Setup.' * bool(rest or count)}".replace(
                "  ", " "
            )
        failure = study.failure if study else ""
        if failure and result:
            text = f"The last run failed, so this is still the result before it. {text}"
        elif failure:
            previewed = Role.ESTIMATE in layers_of(self.viewer.layers, study)
            text = "The fit failed. The image is only its last preview: do not use it." * previewed
        self.headline.value = text
        self.headline.native.setVisible(bool(text))
        forms.set_style(self.headline, "warning" if doubts or failure else "")

    def _follow_choice(self) -> None:
        study, previous = study_of(self.shots.value), self.bench.study
        if study is not previous:
            if previous:
                previous.inputs = self.setup.inputs.values()
            self.setup.inputs.show_values(study.inputs if study else {})
            self.setup.method.show(None)
            bring_to_front(self.viewer, study)
            self.bench.switch(study)
            if previous and study:
                self.bench.painter.later("view", self.viewer.reset_view)
        if not (self.bench.result or self.runner.busy) and self.shots.value is not self._chosen:
            self.runner.say("")
            self.show_tab("Setup")
        self._chosen = self.shots.value
        self._refresh()

    def _adopt(self, layer: Layer) -> Study:
        """The layer's study. A stack from another reader gets one, made of its present data."""
        study = study_of(layer)
        if study is None or (study.borrowed and study.opened.shots is not full_resolution(layer)):
            stale, study = study, Study.of_stack(layer)
            study.inputs = self.setup.inputs.values()
            layer.metadata[METADATA_KEY] = Tag(study, Role.SHOTS)
            if stale:
                self.bench.painter.erase(stale, *Role)
            study.one_of_several = len(studies_in(self.viewer.layers)) > 1
            bring_to_front(self.viewer, study)
            self.bench.switch(study)
        return study

    def _after_insertion(self, event: Any) -> None:
        """Whatever was just opened is what the analyst wants to work on."""
        layer = event.value
        name_after_run(self.viewer, layer)
        if holds_shots(layer) and (study_of(layer) or layer.source.path or not self.bench.study):
            self.shots.reset_choices()
            self.shots.value = layer
            # By then this dock, if it has just opened, has taken its share of the window.
            self.bench.painter.later("view", self.viewer.reset_view)

    def _after_removal(self) -> None:
        running = self.bench.running
        if running and Role.SHOTS not in layers_of(self.viewer.layers, running):
            self.runner.cancel()
        # A dropdown that runs empty does not say that it changed.
        if self.shots.value is None:
            self._follow_choice()

    def _inspect_worst(self) -> None:
        self._step(None)

    def _step(self, by: int | None) -> None:
        if self.bench.result:
            self.bench.step(by)
            self.show_tab("Inspect")

    def _toggle_shot(self) -> None:
        # Only where the analyst sees which shot this is.
        if self._page_name == "Inspect" and self.native.isVisible():
            self.show_tab("Inspect").toggle_shots()

    def _bind_keys(self) -> None:
        actions: dict[str, Callable[[], Any]] = {
            "W": self._inspect_worst,
            "N": partial(self._step, 1),
            "Shift-N": partial(self._step, -1),
            "E": self._toggle_shot,
            "Control-Z": self.bench.undo,
            "Control-Shift-Z": partial(self.bench.undo, 1),
        }
        for key, action in actions.items():
            self.pointer.bind(key, action)


def _describe(layer: Layer) -> str:
    study = study_of(layer)
    return layer.name if study is None or study.borrowed else f"{study.name}: {layer.name}"
