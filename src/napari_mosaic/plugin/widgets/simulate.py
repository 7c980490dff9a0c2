"""The Simulate widget: shoot any image layer as the instrument would."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import napari
from napari.layers import Image, Layer

from napari_mosaic.analysis.scans import scan_centers
from napari_mosaic.analysis.shaped_plan import ShapedPlan
from napari_mosaic.analysis.tiling_plan import MAX_DOMES_A_SIDE, TilingPlan
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.tiling import TILINGS
from napari_mosaic.plugin.image_layers import field_shape, full_resolution, is_picture, shown_index
from napari_mosaic.plugin.layers import show_acquisition
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.plugin.study import Study, study_of
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.memory import remember
from napari_mosaic.plugin.widgets.metered import Meter, MeteredRunner
from napari_mosaic.plugin.widgets.panel import Panel, Scroller
from napari_mosaic.plugin.widgets.shared_controls import controls_of, sigma_box
from napari_mosaic.plugin.widgets.simulate_depth import DepthControls
from napari_mosaic.plugin.widgets.simulate_domes import DomeControls
from napari_mosaic.plugin.widgets.simulate_effects import (
    CameraControls,
    LaserControls,
    PathControls,
    StorageControls,
)
from napari_mosaic.simulation.relief import sample_relief
from napari_mosaic.simulation.scenes import DEFAULT_SCENE, sample_scene, unit_scene
from napari_mosaic.simulation.simulator import simulate

PLANNED = "planned"


class SimulateWidget(Panel):
    runner: MeteredRunner

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.runner = MeteredRunner()
        self.on_close.callback(self.runner.abandon)
        self.study: Study | None = None
        self._plan: TilingPlan | None = None
        self._make_controls()
        self._groups: list[Any] = [
            self.domes,
            self.depth,
            self.laser,
            self.path,
            self.camera,
            self.storage,
        ]
        self._form = forms.Form(
            self.scene,
            self.tiling,
            self.count_box,
            self.domes.radius,
            self.domes.turbulence,
            self.sigma,
        )
        self._no_scene = forms.column(
            forms.text("Open any image as the scene, or start from a sample.", "hint"),
            forms.row(self.sample_button, self.relief_button),
        )
        self.lay_out(
            Scroller(self._no_scene, self._form, *(group.section for group in self._groups)),
            forms.row(self.run_button, self.reset_button),
            self.runner,
        )

        self._controls = {
            name: control
            for owner in (self, *self._groups)
            for name, control in controls_of(owner).items()
            if control
            not in (self.scene, self.path.psf_layer, self.depth.depth_layer, self.domes.turbulence)
        }
        self._defaults = {name: control.value for name, control in self._controls.items()}
        self._titles = [group.section.toggle.text() for group in self._groups]
        # A depth layer does not come back after a restart, so neither does the sweep.
        remember(
            "simulate", **{n: x for n, x in self._controls.items() if x is not self.depth.gated}
        )
        for control in (self.scene, *self._controls.values()):
            control.changed.connect(self._follow)
        self.depth.gated.changed.connect(lambda: self.depth.avoid(self.scene.value))
        self.listen(self.viewer.layers.events.removed, self._follow)
        self._follow()

    def _make_controls(self) -> None:
        self.scene = self.layer_choice(
            "Scene", "The image to shoot; of a stack, the plane on show", self._is_scene
        )
        self.tiling = forms.choice("Tiling", "Where the scanner aims", self._tilings)
        self.count_box = forms.integer(
            "Domes a side",
            "The number of rows, and of domes in a row.\n"
            "Automatic covers the scene as densely as the papers do.",
            0,
            0,
            MAX_DOMES_A_SIDE,
            "automatic",
        )
        self.sigma = sigma_box()
        self.domes = DomeControls()
        self.depth = DepthControls(
            self.layer_choice(
                "Depth layer",
                "A grey image of the scene's size, higher where farther, and NaN for sky",
                lambda layer: self._is_scene(layer) and not layer.rgb,
            )
        )
        self.laser = LaserControls()
        self.path = PathControls(
            self.layer_choice(
                "Point source",
                "A grey image of one point source, taken with the same pixels",
                lambda layer: self._is_scene(layer) and not layer.rgb,
            )
        )
        self.camera = CameraControls()
        self.storage = StorageControls()
        self.sample_button = forms.button(
            "Open a sample scene", "Add a photograph to simulate from", self._open_sample
        )
        self.relief_button = forms.button(
            "Open one with depth", "Add a drawn yard, and its ranges", self._open_relief
        )
        self.run_button = forms.button("Simulate", "Shoot the scene", self._run, primary=True)
        self.reset_button = forms.button(
            "Reset", "Return to the papers' standard setting, with every effect off", self._reset
        )

    def use_plan(self, plan: TilingPlan, scene: Image, sigma: float) -> None:
        """Take over the Tiling designer's plan."""
        self._plan = plan
        self.tiling.reset_choices()
        self.tiling.value = PLANNED
        self.domes.from_optics.value = False
        self.domes.radius.value, self.sigma.value = plan.radius, sigma
        if scene in self.scene.choices:
            self.scene.value = scene

    def _tilings(self, _: Any) -> list[tuple[str, str]]:
        choices = [(name, name) for name in TILINGS]
        if plan := self._plan:
            choices.append((f"planned: {plan.shots:,} shots, {plan.tiling}", PLANNED))
        return choices

    def _is_scene(self, layer: Layer) -> bool:
        # The last simulation's own layers are about to be replaced.
        return is_picture(layer) and (self.study is None or study_of(layer) is not self.study)

    def _follow(self) -> None:
        scene = self.scene.value
        self.run_button.enabled = scene is not None
        self._no_scene.native.setVisible(scene is None)
        self._form.show_row(self.count_box, self.tiling.value != PLANNED)
        if scene is not None:
            self.domes.set_width(field_shape(scene)[1])
        # Values return after a restart, so a folded section must say that it holds some.
        for group, title in zip(self._groups[1:], self._titles[1:], strict=True):
            changed = sum(
                control.value != self._defaults[name]
                for name, control in controls_of(group).items()
                if name in self._defaults
            )
            group.section.toggle.setText(f"{title} ({changed} set)" if changed else title)

    def _reset(self) -> None:
        self.domes.from_optics.value = False
        for name, control in self._controls.items():
            control.value = self._defaults[name]

    def _open_sample(self) -> None:
        self.runner.start(
            sample_scene, "Opening…", lambda scene: self.viewer.add_image(scene, name=DEFAULT_SCENE)
        )

    def _open_relief(self) -> None:
        def show(drawn: tuple[Any, ...]) -> None:
            depth = self.viewer.add_image(drawn[1], name="yard depth (m)", visible=False)
            self.scene.value = self.viewer.add_image(drawn[0], name="yard")
            self.depth.depth_layer.value, self.depth.gated.value = depth, True
            self.depth.section.unfold()

        self.runner.start(sample_relief, "Drawing…", show)

    def _plane(self, layer: Image) -> Any:
        return full_resolution(layer)[shown_index(self.viewer, layer) or ...]

    def _run(self) -> None:
        layer = self.scene.value
        try:
            shoot = self._prepare(layer)
        except MosaicError as error:
            self.runner.fail(error)
            return
        show = partial(self._show, f"{layer.name} (simulated)", Placement.of_layer(layer))
        self.runner.start_metered(shoot, "Simulating…", show)

    def _prepare(self, layer: Image) -> Callable[[Meter], Acquisition]:
        """Read every control now, on the UI thread, and return the work."""
        shape, name, plane = field_shape(layer), layer.name, self._plane(layer)
        tiling, count = self.tiling.value, int(self.count_box.value) or None
        plan = self._plan if tiling == PLANNED else None
        if plan and plan.shape != shape:
            raise MosaicError(
                f"The plan is for {plan.shape[0]}×{plan.shape[1]} pixels, but {name} has "
                f"{shape[0]}×{shape[1]}: plan again, or choose another tiling"
            )
        radius, sigma_c, sigma_w = self.domes.statistics()
        path = self.path.path(self.domes.optics(), self._plane)
        depth = self.depth.keywords(self._plane)
        options: dict[str, Any] = self.storage.keywords() | {
            "radius": radius,
            "sigma": self.sigma.value,
            "sigma_c": sigma_c,
            "sigma_w": sigma_w,
            "laser": self.laser.laser(),
            "camera": self.camera.camera(),
        }
        if isinstance(plan, ShapedPlan) and plan.beam:
            options["laser"] = replace(options["laser"], beam=plan.beam)

        def shoot(meter: Meter) -> Acquisition:
            centers = plan.centers if plan else scan_centers(shape, tiling, radius, count)
            scene = unit_scene(plane, name)
            return simulate(
                scene, centers, path=path(), progress=meter.report, **options, **depth()
            )

        return shoot

    def _show(self, name: str, placement: Placement, acquisition: Acquisition) -> None:
        self.study = show_acquisition(
            self.viewer, acquisition, name=name, placement=placement, replace=self.study
        )
        self.scene.reset_choices()
        self.path.psf_layer.reset_choices()
        self.depth.depth_layer.reset_choices()
        height, width = acquisition.frame_shape
        self.runner.say(f"Simulated {len(acquisition):,} shots of {height}×{width} px.")
