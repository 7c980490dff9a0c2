"""The one route from data to layers: names, colours and transforms are decided here.

`layer_data` touches no viewer, so that the slow overlays can be made off the UI thread.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.utils.colormaps import DirectLabelColormap

from napari_mosaic.analysis.colors import (
    BEAM_COLORMAP,
    COVERAGE_COLORMAP,
    DRIFT_COLOR,
    FLAGGED_COLOR,
    RESIDUAL_COLORMAP,
    RESIDUAL_LIMIT,
    RING_COLOR,
    SATURATED_COLOR,
    TILING_COLOR,
    UNEXPLAINED_COLOR,
    UNLIT_COLOR,
)
from napari_mosaic.analysis.composites import maximum_of_domes, maximum_of_shots
from napari_mosaic.analysis.coverage import (
    beam_image,
    beam_outline,
    brightest_shot,
    left_out_counts,
    restored_coverage,
    unmeasured,
)
from napari_mosaic.analysis.masks import mask_of
from napari_mosaic.analysis.shots import on_field, residual_on_field
from napari_mosaic.analysis.wander import drift_magnification, wander
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Domes
from napari_mosaic.plugin.arrangement import apply_units
from napari_mosaic.plugin.display import LayerData, open_workbench, put, remove
from napari_mosaic.plugin.lazy import LazyStack
from napari_mosaic.plugin.mark_shapes import shapes_options
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.plugin.range_layers import across_shots, gates_layer, range_layer, surface_layer
from napari_mosaic.plugin.rings import (
    RING_WIDTH,
    color_rings,
    has_outlines,
    ring_borders,
    ring_features,
)
from napari_mosaic.plugin.study import METADATA_KEY, OVER_TIME, Role, Study, Tag
from napari_mosaic.restoration import Restoration, Round

# The layers that every restoration gets, the ones that it shows, and those that need none.
WHERE_NEEDED = (Role.UNLIT, Role.SATURATED, Role.UNEXPLAINED, Role.OUTLINES)
STANDARD = (
    Role.SHOTS,
    Role.ESTIMATE,
    Role.RANGE,
    *WHERE_NEEDED,
    Role.DOMES,
    Role.TILING,
    Role.FITS,
)
CALM = (Role.SHOTS, Role.ESTIMATE, Role.RANGE, *WHERE_NEEDED, Role.FITS, Role.MARKS)
_OF_SWEEPS = (Role.GATES, Role.RANGE, Role.RANGE_UNCERTAINTY, Role.SURFACE)
UNCHANGING = (Role.SHOTS, Role.SHOT_MAXIMUM, Role.TRUTH, Role.KEPT, Role.MASK, Role.MARKS)


def show_acquisition(
    viewer: ViewerModel,
    acquisition: Acquisition,
    result: Restoration | None = None,
    *,
    name: str = "",
    placement: Placement | None = None,
    replace: Study | None = None,
) -> Study:
    """Add an acquisition's layers, in place of those of `replace`, and open the Restore widget."""
    open_workbench(viewer)
    if replace:
        remove(viewer, replace, *Role)
    study = Study(acquisition, result, name, placement)
    study.shot = brightest_shot(acquisition)
    apply_units(viewer, study)
    for data in first_layers(study):
        put(viewer, data)
    return study


def first_layers(study: Study, visible: set[Role] | None = None) -> list[LayerData]:
    """The layers with which a study opens: the standard ones, and any other that is `visible`."""
    if visible is None:
        visible = set(CALM if study.result else STANDARD) - covered(study)
    wanted = {*STANDARD, *visible} - {Role.MARKS} | ({Role.MARKS} if study.marks else set())
    roles = [role for role in Role if role in wanted and available(study, role)]
    return [layer_data(study, role, role in visible) for role in roles]


def covered(study: Study) -> set[Role]:
    """A restored sweep hides its shots, which napari's 3-D button would read into one volume."""
    return {Role.SHOTS} if study.result and study.result.ranging else set()


def available(study: Study, role: Role) -> bool:
    acquisition, result = study.acquisition, study.result
    ranging = result and result.ranging
    needs = {
        Role.SHOTS: True,
        Role.SHOT_MAXIMUM: True,
        Role.KEPT: study.kept,
        Role.DIFFERENCE: study.kept and result and study.kept.result.lit.shape == result.lit.shape,
        Role.MARKS: True,
        **dict.fromkeys(OVER_TIME, False),
        **dict.fromkeys(_OF_SWEEPS, ranging),
        Role.PIXEL: ranging and study.pixel,
        Role.UNEXPLAINED: ranging and ranging.unexplained.any(),
        Role.TRUTH: acquisition.truth,
        Role.ERROR: acquisition.truth and result,
        Role.TILING: result or acquisition.centers is not None,
        Role.DAYLIGHT: result and result.daylight is not None,
        Role.SATURATED: result and result.saturated is not None and result.saturated.any(),
        Role.LEFT_OUT: result and result.left_out is not None,
    }
    if result and role is Role.UNLIT:
        return bool(unmeasured(result).any())
    if result and role is Role.OUTLINES:
        return has_outlines(result)
    return bool(needs.get(role, result))


def layer_data(study: Study, role: Role, visible: bool = True) -> LayerData:
    """The layer of an `available` role."""
    data, options, kind = _BUILDERS[role](study, study.result)
    return _placed(study, role, (data, {"visible": visible, **options}, kind))


def round_layers(study: Study, state: Round) -> dict[Role, LayerData]:
    """The estimate and the rings while the solver is still at work."""
    rings = state.domes.centers.copy(), ring_options(state.domes.radii), "points"
    layers = {Role.ESTIMATE: _placed(study, Role.ESTIMATE, _scene(state.image))}
    # A sweep's rings lie on top of each other.
    return layers if state.stage else layers | {Role.FITS: _placed(study, Role.FITS, rings)}


def ring_options(radii: np.ndarray | float, color: Any = RING_COLOR) -> dict[str, Any]:
    """The keywords that draw a Points layer as rings of radius w."""
    return {
        "size": 2 * np.asarray(radii),
        "face_color": "transparent",
        "border_color": color,
        "border_width": RING_WIDTH,
        "blending": "translucent_no_depth",
    }


def display_limits(values: np.ndarray, tail: float = 0.1) -> tuple[float, float]:
    """A contrast that neither a few wild pixels nor NaNs can spoil; `tail` is in percent."""
    sample = values.ravel()[:: values.size // 50_000 | 1].astype(float)
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0.0, 1.0
    low, high = np.percentile(sample, [tail, 100 - tail])
    if low == high:
        low, high = sample.min(), sample.max()
    return float(low), float(high if high > low else low + max(abs(low), 1))


def placement_of(study: Study, ndim: int) -> dict[str, Any]:
    """The keywords that put a layer where its study lies now. A fourth axis is the gates'."""
    placed = study.placement.options(ndim, study.shot_axis)
    return across_shots(study, placed) if ndim == 4 else placed


def _placed(study: Study, role: Role, layer: LayerData) -> LayerData:
    data, options, kind = layer
    ndim = len(data.shape) if kind == "image" else 3 if kind == "surface" else 2
    if ndim == 3 and not study.borrowed:
        options = options | {"axis_labels": ("shot", "-2", "-1")}
    tag = Tag(study, role, tuple(options.get("contrast_limits", ())))
    common = {"name": study.layer_name(role), "metadata": {METADATA_KEY: tag}}
    return data, common | placement_of(study, ndim) | options, kind


def _image(data: Any, limits: tuple[float, float], colormap: Any, **options: Any) -> LayerData:
    return data, {"contrast_limits": limits, "colormap": colormap, "rgb": False, **options}, "image"


def _scene(image: np.ndarray, lit: np.ndarray | None = None) -> LayerData:
    return _image(image, display_limits(image if lit is None else image[lit]), "gray")


def _stack(study: Study, frame: Callable[[int], np.ndarray], dtype: Any = np.float32) -> LazyStack:
    return LazyStack(frame, (len(study.acquisition), *study.acquisition.shape), dtype)


def _shots(study: Study, _: Any) -> LayerData:
    acquisition = study.acquisition
    dtype = np.dtype(acquisition.shots.dtype)

    def pasted(k: int) -> np.ndarray:
        return on_field(acquisition.frame(k), acquisition.corners[k], acquisition.shape)

    data: Any
    if acquisition.origins is not None:
        data = _stack(study, pasted, dtype)
    elif len(acquisition) == 1:
        data = acquisition.frame(0)
    elif isinstance(acquisition.shots, np.ndarray) and dtype.isnative:
        data = acquisition.shots
    else:
        data = _stack(study, acquisition.frame, dtype)
    probes = np.unique(np.linspace(0, len(acquisition) - 1, 7).astype(int))
    if acquisition.gates:
        # Most shots of a sweep are dark.
        probes = np.append(probes, brightest_shot(acquisition))
    lows, highs = zip(*(_spot_limits(acquisition.frame(k)) for k in probes), strict=True)
    return _image(data, (min(lows), max(highs)), "gray")


def _spot_limits(frame: np.ndarray) -> tuple[float, float]:
    """A spot fills little of its frame, so reach far into the bright tail, past hot pixels."""
    paired = np.minimum(frame[1:], frame[:-1]) if len(frame) > 1 else frame
    low, high = display_limits(frame, 1)
    return low, max(high, display_limits(paired, 0.005)[1])


def _domes(study: Study, result: Restoration) -> LayerData:
    domes: Domes = result.fitted
    stack = _stack(study, partial(domes.light, origin=(0, 0), shape=study.acquisition.shape))
    peak = float(domes.gains.max()) or 1.0
    return _image(stack, (0, peak), "green", blending="additive", opacity=0.6)


def _fits(study: Study, result: Restoration) -> LayerData:
    options = ring_options(result.columns["radius"]) | ring_borders(study)
    features = ring_features(result)
    if names := study.acquisition.shot_names:
        features = {"shot": features.pop("shot"), "file": np.array(names), **features}
    return result.fitted.centers, options | {"features": features}, "points"


def _tiling(study: Study, result: Restoration | None) -> LayerData:
    acquisition = study.acquisition
    centers = np.array(result.calibration.centers if result else acquisition.centers)
    spacing = np.sqrt(np.prod(acquisition.shape) / len(acquisition) * len(acquisition.gates or [0]))
    options = {"symbol": "cross", "size": spacing / 5, "face_color": TILING_COLOR}
    options |= {"border_color": "#0008", "border_width": 0.06, "blending": "translucent_no_depth"}
    return centers, options, "points"


def _drift(study: Study, result: Restoration) -> LayerData:
    drift = wander(result).drift
    arrows = np.stack([result.fitted.centers - drift, drift], axis=1)
    options = {
        "length": drift_magnification(result),
        "edge_width": float(np.median(result.columns["radius"])) / 11,
        "edge_color": DRIFT_COLOR,
        "vector_style": "arrow",
        "opacity": 1.0,
        "blending": "translucent_no_depth",
    }
    return arrows, options, "vectors"


def _outlines(study: Study, result: Restoration) -> LayerData:
    """As line segments: a Shapes layer of a few thousand takes seconds to build."""
    outline, domes = beam_outline(result), result.fitted
    assert outline is not None
    points = domes.centers[:, None] + domes.radii[:, None, None] * outline
    segments = np.stack([points, np.roll(points, -1, 1) - points], 2).reshape(-1, 2, 2)
    options = {
        "edge_color": color_rings(result, study.ring_column).colors.repeat(len(outline), 0),
        "edge_width": 2 * RING_WIDTH * float(np.median(domes.radii)),
        "vector_style": "line",
        "opacity": 1.0,
        "blending": "translucent_no_depth",
    }
    return segments, options, "vectors"


def _tint(mask: np.ndarray, name: str, color: str) -> LayerData:
    colormap = {"colors": ["transparent", color], "name": name}
    return _image(mask.astype(np.uint8), (0, 1), colormap, opacity=0.55)


def _beam(study: Study, result: Restoration) -> LayerData:
    light = beam_image(result)
    return _image(light, (0, float(light.max())), BEAM_COLORMAP)


def _coverage(study: Study, result: Restoration) -> LayerData:
    coverage = restored_coverage(result, study.acquisition)
    return _image(coverage, (0, float(coverage.max())), COVERAGE_COLORMAP)


def _residuals(study: Study, result: Restoration) -> LayerData:
    stack = _stack(study, partial(residual_on_field, study.acquisition, result))
    return _image(stack, (-RESIDUAL_LIMIT, RESIDUAL_LIMIT), RESIDUAL_COLORMAP)


def _dome_maximum(study: Study, result: Restoration) -> LayerData:
    light = maximum_of_domes(result.fitted, study.acquisition.shape, result.columns["used"])
    return _image(light, (0, float(light.max()) or 1.0), "gray")


def _errors(deviations: np.ndarray) -> LayerData:
    return _image(deviations, (0, display_limits(deviations, 1)[1]), "magma")


def _pixel(study: Study, _: Any) -> LayerData:
    options = ring_options(max(study.acquisition.shape) / 70, "white") | {"border_width": 0.2}
    return np.array([study.pixel]), options, "points"


def _truth(study: Study, result: Restoration | None) -> LayerData:
    assert study.acquisition.truth
    return _scene(study.acquisition.truth.scene)


def _error(study: Study, result: Restoration) -> LayerData:
    assert study.acquisition.truth
    error = result.image - study.acquisition.truth.scene
    reach = display_limits(np.abs(error), 0.5)[1]
    return _image(error, (-reach, reach), RESIDUAL_COLORMAP)


def _kept(study: Study, _: Any) -> LayerData:
    assert study.kept
    return _scene(study.kept.result.image, study.kept.result.lit)


def _difference(study: Study, _: Any) -> LayerData:
    from napari_mosaic.analysis.comparison import difference

    assert study.kept
    apart = difference(study.run(), study.kept)
    return _image(apart, (-RESIDUAL_LIMIT, RESIDUAL_LIMIT), RESIDUAL_COLORMAP)


def _unsmoothed(study: Study, result: Restoration) -> LayerData:
    return _image(result.unsmoothed, display_limits(result.image[result.lit]), "gray")


def _mask(study: Study, result: Restoration) -> LayerData:
    mask = mask_of(study.history.now.edits.masked, study.shot, result.lit.shape)
    colors = DirectLabelColormap(color_dict={None: FLAGGED_COLOR, 0: "transparent"})
    return mask.view(np.uint8), {"colormap": colors, "opacity": 0.5}, "labels"


def _marks(study: Study, _: Any) -> LayerData:
    vertices = [np.array(mark.vertices) for mark in study.marks]
    return vertices or None, shapes_options(study.marks, study.acquisition.shape), "shapes"


_BUILDERS: dict[Role, Callable[[Study, Any], LayerData]] = {
    Role.SHOTS: _shots,
    Role.KEPT: _kept,
    Role.DIFFERENCE: _difference,
    Role.UNSMOOTHED: _unsmoothed,
    Role.MASK: _mask,
    Role.MARKS: _marks,
    Role.ESTIMATE: lambda _, result: _scene(result.image, result.lit),
    Role.SHOT_MAXIMUM: lambda study, _: _scene(maximum_of_shots(study.acquisition)),
    Role.DOME_MAXIMUM: _dome_maximum,
    Role.TRUTH: _truth,
    Role.ERROR: _error,
    Role.UNCERTAINTY: lambda _, result: _errors(result.uncertainty),
    Role.RESIDUALS: _residuals,
    Role.COVERAGE: _coverage,
    Role.DAYLIGHT: lambda _, result: _scene(result.daylight),
    Role.BEAM: _beam,
    Role.UNLIT: lambda _, result: _tint(unmeasured(result), "unlit", UNLIT_COLOR),
    Role.SATURATED: lambda _, result: _tint(result.saturated, "saturated", SATURATED_COLOR),
    Role.LEFT_OUT: lambda _, result: _tint(left_out_counts(result) > 0, "left out", FLAGGED_COLOR),
    Role.GATES: gates_layer,
    Role.RANGE: range_layer,
    Role.RANGE_UNCERTAINTY: lambda _, result: _errors(result.range_uncertainty),
    Role.UNEXPLAINED: lambda _, result: _tint(
        result.ranging.unexplained, "several", UNEXPLAINED_COLOR
    ),
    Role.SURFACE: surface_layer,
    Role.PIXEL: _pixel,
    Role.OUTLINES: _outlines,
    Role.DOMES: _domes,
    Role.TILING: _tiling,
    Role.DRIFT: _drift,
    Role.FITS: _fits,
}
