"""What a fit is given, and what it has found so far. Both are immutable."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from operator import is_
from typing import Any, TypeVar

import numpy as np

from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.calibration.levels import Levels, spread_shots
from napari_mosaic.fit import error_bars
from napari_mosaic.fit.cells import Cells
from napari_mosaic.fit.linearised import Linearised, linearise
from napari_mosaic.fit.priors import GAIN, Plan
from napari_mosaic.fit.residuals import Inspection, Residuals
from napari_mosaic.fit.windows import Windows, cut, registered
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.forward import Model
from napari_mosaic.model.ranks import median
from napari_mosaic.model.settings import Settings

# Tests that need single samples take about this many, from at least this many shots.
_PROBE_SAMPLES, _PROBE_SHOTS = 120_000, 8

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Task:
    """What no step changes. `held` is what the user fixed; nothing that is found enters it.

    `masked` lists, as (shot, row, col), the samples that the user or a marker rules out.
    """

    acquisition: Acquisition
    held: Calibration
    settings: Settings
    levels: Levels
    geometry: Geometry
    masked: np.ndarray

    @property
    def contrast(self) -> float:
        """The brightest spot over the noise."""
        return self.levels.peak / self.levels.sigma

    @property
    def sigma_given(self) -> bool:
        """Whether σ is known. One far below what dark pixels show is in some other unit."""
        return (self.acquisition.sigma or 0) > self.levels.sigma / 1.6

    @property
    def beam(self) -> Beam | None:
        """The beam, if it is not for the fit to change."""
        return self.held.beam or self.geometry.beam

    @property
    def times(self) -> np.ndarray:
        """Each shot's time, from -½ to ½. Without a clock, their order stands for it."""
        times = self.acquisition.times
        times = np.arange(len(self.acquisition)) if times is None else times
        return (times - times.min()) / (np.ptp(times) or 1) - 0.5

    @property
    def metered(self) -> bool:
        """Whether measured pulse energies set the nominal gains."""
        wanted = self.held.metered is not False and not self.geometry.reordered
        return wanted and self.acquisition.energies is not None

    @property
    def pattern(self) -> np.ndarray | None:
        """The fixed pattern that is held, if there is one."""
        pattern = self.held.pattern
        return pattern.astype(np.float32) if pattern is not None and pattern.size else None


@dataclass(frozen=True, eq=False)
class Fit:
    """A model and all that goes with it. A step returns a new one, through `changed`.

    Attributes
    ----------
    flags, kept
        What is wrong with each shot, and whether it still counts.
    cut_for, reach
        The windows are read around these domes, to this many pixels for one of the usual radius.
    cell_size
        The side of the cells, in pixels.
    terms
        The effects that are switched on, each with whatever it remembers between steps.
    left_out
        (n, 3) samples, as (shot, row, col), that the other shots contradict.
    misfit
        The relative error that cells show beyond the noise. It weighs them, whatever its cause.
    dark_excess
        Likewise, how many times the noise's variance the dark cells show.
    witness
        That of `Residuals`.
    slope_blur
        The blur, in pixels, of the scene's slopes in `inspection`.
    thorough
        Whether `inspection` will be asked for, so that one pass can serve it and `linear`.
    """

    task: Task
    model: Model
    plan: Plan
    flags: np.ndarray
    kept: np.ndarray
    cut_for: Domes
    reach: float
    cell_size: int
    terms: Mapping[str, Any] = field(default_factory=dict)
    left_out: np.ndarray = field(default_factory=lambda: np.empty((0, 3), int))
    misfit: float = 0.0
    dark_excess: float = 1.0
    witness: np.ndarray | None = None
    slope_blur: float = 0.0
    thorough: bool = False

    def changed(self, **changes: Any) -> "Fit":
        """A fit with other fields, which keeps whatever was computed and still holds."""
        new = replace(self, **changes)
        for inputs, names in _STAGES:
            if not all(map(is_, inputs(self), inputs(new))):
                break
            vars(new).update({name: vars(self)[name] for name in names if name in vars(self)})
        return new

    def with_model(self, **parts: Any) -> "Fit":
        """A fit with other `domes`, `motion`, `background` or `sensor`."""
        return self.changed(model=replace(self.model, **parts))

    def with_background(self, **parts: Any) -> "Fit":
        """A fit with other fields of the model's background."""
        return self.with_model(background=replace(self.model.background, **parts))

    def with_sensor(self, **parts: Any) -> "Fit":
        """A fit with other fields of the model's sensor."""
        return self.with_model(sensor=replace(self.model.sensor, **parts))

    def with_term(self, name: str, memory: Any = None) -> "Fit":
        """A fit in which that effect is on."""
        return self.changed(terms={**self.terms, name: memory})

    def without_term(self, name: str) -> "Fit":
        """A fit in which that effect is off."""
        return self.changed(terms={key: self.terms[key] for key in self.terms.keys() - {name}})

    @cached_property
    def used(self) -> np.ndarray:
        """Which shots are in the image."""
        used, settings = self.kept.copy(), self.task.settings
        used[list(settings.include)] = True
        used[list(settings.exclude)] = False
        return used

    @cached_property
    def radius(self) -> float:
        """The usual w, in pixels."""
        return median(self.model.domes.radii)

    @cached_property
    def in_camera(self) -> Windows:
        """The windows as the camera read them."""
        task, model = self.task, replace(self.model, domes=self.cut_for)
        left_out = np.vstack([task.masked, self.left_out])
        return cut(task.acquisition, task.levels, model, self.reach, left_out, task.held.saturation)

    @cached_property
    def windows(self) -> Windows:
        """The windows on the scene."""
        return registered(self.in_camera, self.model)

    @cached_property
    def cells(self) -> Cells:
        """The grid of the dome step."""
        return Cells.under(self.windows, self.cell_size)

    @cached_property
    def residuals(self) -> Residuals:
        """The fit pixel by pixel."""
        return Residuals(self.windows, self.model, self.used, self.witness)

    @cached_property
    def probed(self) -> np.ndarray:
        """The shots whose samples `inspection` keeps: an even choice from the brighter half."""
        shots = np.flatnonzero(self.used & (self.model.domes.gains > 0))
        places = np.clip(self.model.on_scene.centers[shots], 0, np.subtract(self.windows.shape, 1))
        brightness = self.residuals.pilot[*places.astype(int).T]
        shots = shots[brightness >= median(brightness)] if len(shots) > 2 * _PROBE_SHOTS else shots
        count = max(_PROBE_SAMPLES // self.windows.values[0].size, _PROBE_SHOTS)
        return shots[spread_shots(len(shots), count)]

    @cached_property
    def inspection(self) -> Inspection:
        """All the sums of the residuals that tests for effects read."""
        return self.residuals.binned(self.cells, self.slope_blur, self.probed)

    @cached_property
    def sums(self) -> np.ndarray:
        """The sums of the residuals that the dome step reads."""
        thorough = self.thorough or self.model.motion is not None
        return (self.inspection if thorough else self.residuals.binned(self.cells)).cells

    @cached_property
    def linear(self) -> Linearised:
        """The Gauss-Newton system."""
        return linearise(self.residuals, self.cells, self.sums, self.misfit, self.dark_excess)

    def variances(self, enough: int | None = None) -> np.ndarray:
        """(K, 4) variances of the domes about the plan; of only about `enough`, if given."""
        unknowns = 3 + bool(self.plan.spreads[GAIN] or self.plan.exceptions[:, 3].any())
        centers, precision = self.model.domes.centers, self.plan.own_precision
        return error_bars.variances(self.linear, centers, precision, unknowns, enough)

    def variances_with_plan(self) -> np.ndarray:
        """The same for all, with the uncertainty of the plan itself."""
        own, plan = self.variances(), self.plan
        reliance = np.minimum(own / plan.variances, 1)
        return own + plan.layout**2 @ plan.errors(self.linear) * reliance**2


def once_per_fit(function: Callable[[Fit], Result]) -> Callable[[Fit], Result]:
    """Remember a function's result with the fit, which cannot change."""

    @wraps(function)
    def remembered(fit: Fit) -> Result:
        if function.__qualname__ not in vars(fit):
            vars(fit)[function.__qualname__] = function(fit)
        return vars(fit)[function.__qualname__]

    return remembered


def _read_from(fit: Fit) -> tuple:
    back, bad_pixels = fit.model.background, fit.model.sensor.bad_pixels
    return fit.cut_for, fit.reach, fit.left_out, back.pattern, back.rows, back.columns, bad_pixels


# In order: what each stage of the computation depends on beyond the one before, and what it gives.
_STAGES: list[tuple[Callable[[Fit], tuple], tuple[str, ...]]] = [
    (_read_from, ("in_camera",)),
    (lambda fit: (fit.model.motion,), ("windows",)),
    (lambda fit: (fit.cell_size,), ("cells",)),
    (lambda fit: (fit.model, fit.kept, fit.witness), ("residuals", "probed")),
    (lambda fit: (fit.slope_blur,), ("inspection", "sums")),
    (lambda fit: (fit.misfit, fit.dark_excess), ("linear",)),
]
