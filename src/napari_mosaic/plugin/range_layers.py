"""The layers of a sweep: its gates on a slider, its range, and its surface for the 3-D view."""

import math
from typing import Any

import numpy as np

from napari_mosaic.analysis.colors import RANGE_COLORMAP
from napari_mosaic.analysis.relief import pixel_pitch, range_limits, round_range_limits, triangles
from napari_mosaic.plugin.display import LayerData
from napari_mosaic.plugin.lazy import LazyStack, Regrouped
from napari_mosaic.plugin.study import Study
from napari_mosaic.restoration import Restoration

# A larger field is thinned for the 3-D view, which must turn freely.
_MOST_VERTICES = 400_000
# In widths of the field: a scene that is deeper would be a needle, and is squeezed to this.
_DEEPEST = 3.0


def range_layer(study: Study, result: Restoration) -> LayerData:
    assert result.ranging
    options = {"contrast_limits": round_range_limits(result.ranging), "colormap": RANGE_COLORMAP}
    return result.ranging.range.astype(np.float32), options | {"rgb": False}, "image"


def gates_layer(study: Study, result: Restoration) -> LayerData:
    """(gate, 1, row, col): the gates have a slider of their own, before that of the shots."""
    assert result.ranging
    shape = (len(result.ranging.gates), *result.image.shape)
    # The brightest gate's white, so that the slider shows how the return rises and falls.
    white = np.percentile(result.image, 99.9) * result.ranging.profiles.shares.max()
    options = {"contrast_limits": (0, float(white) or 1.0), "colormap": "gray", "rgb": False}
    options |= {"axis_labels": ("gate", "shot", "-2", "-1"), "multiscale": False}
    return Regrouped(LazyStack(result.gate_image, shape, np.float32), 1), options, "image"


def across_shots(study: Study, placed: dict[str, Any]) -> dict[str, Any]:
    """The placement of a gates layer, whose one plane spans all the shots."""
    count, axis = len(study.acquisition), study.shot_axis
    middle = axis.translate + axis.scale * (count - 1) / 2
    return placed | {
        "scale": (1.0, axis.scale * count, *placed["scale"][2:]),
        "translate": (0.0, middle, *placed["translate"][2:]),
    }


def depth_scale(study: Study) -> tuple[float, str]:
    """Pixels of depth for each metre of range, and what that does to the scene's proportions."""
    assert study.result and study.result.ranging
    pitch, true = pixel_pitch(study.acquisition, study.result)
    most = _DEEPEST * max(study.acquisition.shape) / np.ptp(range_limits(study.result.ranging))
    if not true:
        return min(1 / pitch[1], most), "Depth is not to scale: give the pixel angle in Setup."
    if (squeeze := 1 / pitch[1] / most) > 1:
        return most, f"Depth is squeezed {squeeze:.2g} times."
    return 1 / pitch[1], "Depth is to scale."


def surface_layer(study: Study, result: Restoration) -> LayerData:
    """A mesh with a vertex at each pixel's own place. Its first axis points at the camera."""
    ranging = result.ranging
    assert ranging
    stride = math.ceil(math.sqrt(result.image.size / _MOST_VERTICES))
    ranges, errors, image = (
        values[::stride, ::stride] for values in (ranging.range, ranging.uncertainty, result.image)
    )
    near, far = range_limits(ranging)
    faces = triangles(ranges, errors, far - near)
    # napari draws no vertex that is not a number, and would count a stray one into the view.
    ranges = np.nan_to_num(ranges, nan=(near + far) / 2)
    depth = ((near + far) / 2 - ranges) * depth_scale(study)[0] * abs(study.placement.scale[1])
    places = stride * np.indices(ranges.shape)
    vertices = np.stack([depth / study.shot_axis.scale, *places], -1).reshape(-1, 3)
    options: dict[str, Any] = {"shading": "none", "blending": "opaque"}
    if study.surface_by_range:
        values = ranges
        options |= {"contrast_limits": round_range_limits(ranging), "colormap": RANGE_COLORMAP}
    else:
        values = image
        options |= {"contrast_limits": (0, float(np.percentile(image, 99.9)) or 1.0)}
    return (
        (vertices.astype(np.float32), faces, values.ravel().astype(np.float32)),
        options,
        "surface",
    )
