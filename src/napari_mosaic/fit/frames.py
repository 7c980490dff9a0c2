"""Whole frames against the model. Outside the windows they show the camera and the daylight."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mosaic.calibration.levels import less_offset
from napari_mosaic.fit.state import Fit
from napari_mosaic.model.forward import Model, Window, laser_return, unlit_counts, window_at

# The light is trusted to about this share, so a sample's weight falls as its signal rises.
_LIGHT_ERROR = 0.15


class Frame(NamedTuple):
    """Shot `k` on its `window` of the field, less all that a model puts there without the laser."""

    k: int
    window: Window
    counts: np.ndarray


def found_model(fit: Fit) -> Model:
    """The model with what the fit keeps apart: the daylight and the level of saturation."""
    model = fit.model
    daylight = None if fit.witness is None else fit.residuals.daylight
    return replace(
        model,
        background=replace(model.background, daylight=daylight),
        sensor=replace(model.sensor, saturation=fit.windows.saturation),
    )


def frames(fit: Fit, model: Model, shots: np.ndarray | None = None) -> Iterator[Frame]:
    """The `shots`, by default those in use, with NaN where they have no value."""
    acquisition, floor, offset = (
        fit.task.acquisition,
        fit.task.levels.floor,
        model.background.offset,
    )
    model = replace(model, background=replace(model.background, offset=0.0))
    for k in (np.flatnonzero(fit.used) if shots is None else shots).tolist():
        inside, window = acquisition.overlap(k)
        stored = acquisition.frame(k)
        counts = less_offset(stored, offset, np.empty(stored.shape, np.float32))
        if floor is not None:
            counts[stored <= floor.level] = floor.mean - offset
        if stored.dtype.kind == "f":
            counts[np.isinf(counts)] = np.nan
        counts[*fit.task.levels.markers.T] = np.nan
        counts = counts[inside]
        counts -= unlit_counts(model, k, window).astype(np.float32, copy=False)
        yield Frame(k, window, counts)


def dark_part(fit: Fit, frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A frame less the laser's light, weights that favour where that is faint, and that light."""
    # Beyond its window, a shot has no light to speak of.
    k, box, signal = frame.k, fit.in_camera.window(frame.k), np.zeros_like(frame.counts)
    corner = [inner.start - outer.start for inner, outer in zip(box, frame.window, strict=True)]
    lit = window_at(corner, (size := fit.in_camera.boxes[k, 2:]))
    if fit.model.motion is None:
        down, across = fit.residuals.shots[2:4]
        signal[lit] = (down[k] @ across[k])[: size[0], : size[1]] * fit.residuals.pilot[box]
    else:
        model = replace(fit.model, sensor=replace(fit.model.sensor, response=None, psf=None))
        signal[lit] = laser_return(model, fit.residuals.pilot, k, box)
    doubt = signal[lit] * np.float32(1 / (_LIGHT_ERROR * fit.linear.level))
    weight, residual = np.ones_like(signal), frame.counts - signal
    weight[lit] = np.square(1 / (1 + doubt * doubt))
    missing = np.isnan(residual)
    weight[missing] = residual[missing] = 0
    return residual, weight, signal
