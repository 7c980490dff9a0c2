"""The Tiling designer: plan a scan over any image, and see what it will light."""

from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import napari
from napari.layers import Shapes
from qtpy.QtCore import QTimer

from napari_mosaic.analysis.colors import DRIFT_COLOR
from napari_mosaic.analysis.coverage import noise_at_white, typical_radius
from napari_mosaic.analysis.fewest_shots import WANTED_COVERAGE, fewest_shots
from napari_mosaic.analysis.shaped_plan import ShapedPlan
from napari_mosaic.analysis.tiling_plan import (
    MAX_DOMES_A_SIDE,
    PULSE_RATE,
    TilingPlan,
    predicted_noise,
)
from napari_mosaic.model import bench
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_FIELD_SIDE
from napari_mosaic.model.marks import PROFILE
from napari_mosaic.model.tiling import TILINGS
from napari_mosaic.plugin.image_layers import field_shape, is_picture, opened_files
from napari_mosaic.plugin.mark_shapes import hairline, marks_in
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.plugin.plan_layers import MAX_RINGS, PlanLayers
from napari_mosaic.plugin.study import Role, layers_of, study_of
from napari_mosaic.plugin.widgets import dialogs, forms
from napari_mosaic.plugin.widgets.designer_scanner import ScannerControls
from napari_mosaic.plugin.widgets.memory import remember
from napari_mosaic.plugin.widgets.panel import Panel, Scroller
from napari_mosaic.plugin.widgets.shared_controls import (
    controls_of,
    radius_box,
    sigma_box,
)


class DesignerWidget(Panel):
    """`plan` is what the controls describe, or None while they describe no possible plan."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.plan: TilingPlan | None = None
        self.drawing = PlanLayers(self.viewer)
        self._make_controls()
        self._make_figures()
        self.simulate_button = forms.button(
            "Send to Simulate", "Open Simulate with this image and plan", self._send, primary=True
        )
        self.export_button = forms.button(
            "Export shot table…", "Save each shot's position and time as a CSV file", self._export
        )
        self.lay_out(
            Scroller(self._form, self._figures, self._suggestion, self.scanner.section, self._more),
            forms.row(self.simulate_button, self.export_button),
            self.runner,
        )

        # Several changes in a row, or a spin box held down, cost one drawing.
        self._timer = QTimer(self.native)
        self._timer.timeout.connect(self._update)
        self._wants_drawing = False
        controls = controls_of(self)
        del controls["image"], controls["region"]
        remember("designer", **controls)
        del controls["wanted"]
        for control in controls.values():
            control.changed.connect(lambda: self._schedule(draw=True))
        self.scanner.run.changed.connect(self._take_run)
        self.region.changed.connect(self._follow_region)
        self._region_hooks = self.on_close.enter_context(ExitStack())
        for event in self._layer_events():
            self.listen(event, self._follow_layers)
        self._tiled = self.image.value
        # A dropdown says nothing when its last choice goes.
        for event in (self.image.changed, self.viewer.layers.events.removed):
            self.listen(event, self._follow_image)
        self.listen(self.viewer.layers.events.inserted, self.drawing.give_way)
        self.on_close.callback(self._close)
        self._schedule(draw=self.image.value is not None)

    def _make_controls(self) -> None:
        def side(label: str) -> Any:
            tooltip = "The size of the camera's field, while no image gives it"
            return forms.integer(label, tooltip, bench.FIELD_SIDE, 1, MAX_FIELD_SIDE)

        def count(label: str, tooltip: str) -> Any:
            return forms.integer(label, tooltip, bench.DOMES_PER_SIDE, 1, MAX_DOMES_A_SIDE)

        self.image = self.layer_choice("Image", "The image whose field is tiled", is_picture)
        self.scanner = ScannerControls(self.viewer)
        self.region = forms.choice(
            "Region", "Tile only what a Shapes layer outlines", self._regions
        )
        self.draw_button = forms.button("Draw", "Outline the region to tile", self._draw_region)
        region = forms.row(self.region, self.draw_button, label="Region")
        region.tooltip = self.region.tooltip
        region.native.layout().setStretch(0, 1)
        self.field_height, self.field_width = side("Field height (px)"), side("Field width (px)")
        self.tiling = forms.choice(
            "Tiling", "Hexagonal shifts every other row, which holds one dome fewer", TILINGS
        )
        self.rows = count("Rows", "The number of rows of domes")
        self.columns = count("Domes in a row", "The number of domes in a full row")
        self.radius = radius_box()
        self.margin = forms.integer(
            "Margin (px)",
            "Positive: a border that is neither tiled nor judged.\n"
            "Negative: the tiling runs past the edges, which brightens them.",
            0,
            -MAX_FIELD_SIDE,
            MAX_FIELD_SIDE,
        )
        self._form = forms.Form(
            self.scanner.run,
            self.image,
            self.field_height,
            self.field_width,
            region,
            self.tiling,
            self.rows,
            self.columns,
            self.radius,
            self.margin,
        )
        self.wanted = forms.number(
            "Wanted coverage",
            "The least light that any pixel may get; the centre of one dome gives 1",
            WANTED_COVERAGE,
            0.01,
            100,
            0.01,
        )
        self.suggest_button = forms.button(
            "Find the fewest shots",
            "Set the rows and domes that reach the wanted coverage with the fewest shots,\n"
            "for this tiling, radius and margin",
            self._suggest,
        )
        self._suggestion = forms.column(
            forms.text("Suggestion", "heading"), forms.Form(self.wanted, self.suggest_button)
        )
        self.sigma = sigma_box()
        self.pulse_rate = forms.number(
            "Pulse rate (Hz)", "The shots that the laser fires in a second", PULSE_RATE, 1, 1e8, 1
        )
        self.show_coverage = forms.tick("Coverage map", "Draw the light that each pixel gets", True)
        self.show_rings = forms.tick("Rings", "Draw each dome as a ring of radius w", True)
        self._more = forms.Section(
            "Instrument and display",
            "The noise and the pulse rate behind the prediction, and what is drawn",
            forms.Form(self.sigma, self.pulse_rate),
            forms.row(self.show_coverage, self.show_rings),
        )

    def _make_figures(self) -> None:
        def figure(label: str, tooltip: str) -> Any:
            text = forms.text()
            text.label, text.tooltip = label, tooltip
            return text

        self.shots = figure("Shots", "The pulses that one mosaic takes")
        self.frame_rate = figure("Frame rate", "The pulse rate divided by the number of shots")
        self.coverage = figure("Coverage", "The light on a pixel; the centre of one dome gives 1")
        self.darkest = figure("Darkest point", "The worst lit pixel inside the margin")
        self.noise = figure("Noise", "σ divided by the coverage: the noise before any smoothing")
        self._figures = forms.column(
            forms.text("Prediction", "heading"),
            forms.Form(self.shots, self.frame_rate, self.coverage, self.darkest, self.noise),
        )

    def _follow_image(self) -> None:
        if self._tiled is not self.image.value:
            self._tiled = self.image.value
            self._schedule(draw=self._tiled is not None)

    def _follow_layers(self) -> None:
        self.scanner.run.reset_choices()
        self.region.reset_choices()
        self._form.show_row(self.scanner.run, len(self.scanner.run.choices) > 1)

    def _take_run(self) -> None:
        self.scanner.take_over()
        if (study := self.scanner.study) and (result := study.result):
            self.radius.value = max(typical_radius(result), self.radius.min)
            self.sigma.value = noise_at_white(study.acquisition, result)
            layers = layers_of(self.viewer.layers, study)
            self.image.value = layers.get(Role.ESTIMATE, layers.get(Role.SHOTS, self.image.value))
            if Role.FITS in layers:
                layers[Role.FITS].visible = False
        self._schedule(draw=True)

    def _regions(self, _: Any) -> list[tuple[str, Any]]:
        shapes = (layer for layer in self.viewer.layers if isinstance(layer, Shapes))
        return [("the whole field", ""), *forms.told_apart((one.name, one) for one in shapes)]

    def _draw_region(self) -> None:
        # The plan's own layers come first, so that they do not take the tool away.
        self._wants_drawing = True
        self._update()
        layer = self.region.value
        if not isinstance(layer, Shapes) or study_of(layer):
            style = {"face_color": "transparent", "edge_color": DRIFT_COLOR, "name": "region"}
            width = 4 * hairline(self._field())
            layer = self.viewer.add_shapes(
                ndim=2, edge_width=width, **style, **self._placement().options()
            )
            self.region.value = layer
        self.viewer.layers.selection.active = layer
        layer.mode = "add_rectangle"

    def _follow_region(self) -> None:
        self._region_hooks.close()
        if isinstance(layer := self.region.value, Shapes):
            layer.events.data.connect(self._on_region)
            self._region_hooks.callback(layer.events.data.disconnect, self._on_region)
        self._schedule(draw=self._wants_drawing)

    def _on_region(self, event: Any) -> None:
        if str(event.action) in ("added", "changed", "removed"):
            self._schedule(draw=True)

    def _field(self) -> tuple[int, int]:
        layer = self.image.value
        return (
            (self.field_height.value, self.field_width.value)
            if layer is None
            else field_shape(layer)
        )

    def _placement(self) -> Placement:
        return Placement() if self.image.value is None else Placement.of_layer(self.image.value)

    def _schedule(self, draw: bool) -> None:
        self._wants_drawing = draw
        if not self.runner.busy:
            self.runner.say("")
        self._timer.start(0)

    def _update(self) -> None:
        self._timer.stop()
        layer = self.image.value
        for control in (self.field_height, self.field_width):
            self._form.show_row(control, layer is None)
        self._form.show_row(self.image, layer is not None)
        self._follow_layers()
        try:
            self.plan = self._read_plan()
        except MosaicError as error:
            self.plan = None
            self.runner.say(str(error), "warning")
        plan = self.plan
        self._figures.native.setVisible(plan is not None)
        self.suggest_button.enabled = self.export_button.enabled = plan is not None
        self.simulate_button.enabled = plan is not None and layer is not None
        if plan:
            self._show_figures(plan)
        if plan and self._wants_drawing:
            self.drawing.draw(
                plan, self._placement(), self.show_coverage.value, self.show_rings.value
            )
        else:
            self.drawing.clear()

    def _read_plan(self) -> TilingPlan:
        controls = self.tiling, self.rows, self.columns, self.radius, self.margin
        values: list[Any] = [self._field(), *(control.value for control in controls)]
        shapes, study = self.region.value, self.scanner.study
        marks = marks_in(shapes, self.image.value) if isinstance(shapes, Shapes) else []
        region = tuple(mark for mark in marks if mark and mark.kind != PROFILE)
        beam = study.result.calibration.beam if study and study.result else None
        plan = TilingPlan(*values)
        return ShapedPlan(**asdict(plan), region=region, beam=beam) if region or beam else plan

    def _show_figures(self, plan: TilingPlan) -> None:
        (row, col), least = plan.darkest
        median = plan.median_coverage
        typical, worst = (predicted_noise(self.sigma.value, light) for light in (median, least))
        self.shots.value = f"{plan.shots:,}" + (" (too many to draw)" * (plan.shots > MAX_RINGS))
        self.frame_rate.value = f"{plan.frame_rate(self.pulse_rate.value):.4g} mosaics/s"
        self.coverage.value = f"{median:.3g} median, {least:.3g} at worst"
        self.darkest.value = f"row {row}, column {col}"
        self.noise.value = f"{typical:.3g} median, {worst:.3g} at worst"

    def _suggest(self) -> None:
        plan, wanted = self._read_plan(), self.wanted.value

        def adopt(found: TilingPlan) -> None:
            # The user may have changed the plan meanwhile.
            self._update()
            if self.plan != plan:
                return
            self.rows.value, self.columns.value = found.rows, found.columns
            self._wants_drawing = True
            self._update()
            self.runner.say(f"{found.shots:,} shots reach a coverage of {wanted:g} everywhere.")

        self.runner.start(lambda: fewest_shots(plan, wanted), "Searching…", adopt)

    def _send(self) -> None:
        _, simulate = self.viewer.window.add_plugin_dock_widget("napari-mosaic", "Simulate")
        simulate.use_plan(self._read_plan(), self.image.value, self.sigma.value)
        simulate.native.parent().show()
        simulate.native.parent().raise_()

    def _export(self) -> None:
        try:
            plan = self._read_plan()
            table = self.scanner.table(plan, self.pulse_rate.value)
        except MosaicError as error:
            self.scanner.section.unfold()
            self.runner.say(f"{error}.", "warning")
            return
        path = dialogs.ask_save_path("Export the shot table", "plan.csv", "Shot table (*.csv)")
        if path is None:
            return
        layers = list(self.viewer.layers)

        def write() -> None:
            from napari_mosaic.io.exports import write_shot_table
            from napari_mosaic.io.guard import protect_inputs

            protect_inputs(path, opened_files(layers))
            write_shot_table(path, table)

        saved = f"Saved {plan.shots:,} shots to {path.name}."
        self.runner.start(write, "Saving…", lambda _: self.runner.say(saved))

    def _close(self) -> None:
        self._timer.stop()
        self.drawing.clear()
