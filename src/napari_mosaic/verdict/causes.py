"""Structure in what a fit leaves, which points to its cause."""

import numpy as np

from napari_mosaic.fit import passes
from napari_mosaic.fit.linearised import Linearised
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import agreement
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.beam import common_to_spots

# A structure is named if it holds this share of the misfit.
_NAMED = 0.15

_SPECKLE = (
    "The error is new in each shot and grows with the signal, like speckle or scintillation, and "
    "it is what limits the image. More overlap, or several mosaics, would average it out."
)
_IN_THE_BEAM = (
    "The error has the same shape in every spot, so the beam is not the one that was used. Let the "
    "beam be fitted, or give a photograph of it."
)
_ALONG_EDGES = (
    "The error follows the scene's edges, so the scene moves or is distorted during the mosaic. "
    "Shoot faster, or give each shot's time."
)
_ALONG_ROWS = "The error runs along the camera's rows or columns: check its readout."
_OVER_TIME = (
    "Each frame holds a trace of the one before, as from a phosphor's afterglow or image lag. "
    "Shoot more slowly."
)
_FOR_A_WHILE = (
    "It is confined to shots {} to {}, so something changed during the mosaic. Look at those "
    "shots, and exclude any that are spoiled."
)
_IN_THE_DARK = (
    "The error is as large where the laser does not shine, so the background varies within the "
    "frames. Look for stray light, or give a dark frame."
)


def cause_of_misfit(fit: Fit, plain: Linearised) -> str:
    """The likeliest reason for the residuals of `plain`. Speckle is what remains if none shows."""
    cells, residual = fit.cells, plain.residual
    squares = residual**2 - plain.freedom
    excess = float(squares.sum(dtype=float)) + 1e-9
    by_shot = np.maximum(squares.sum(1, dtype=float), 0) + 1e-9
    first, last = np.searchsorted(by_shot.cumsum() / by_shot.sum(), [0.1, 0.9])
    power = np.einsum("kn,kn->k", plain.signal**2, plain.free) + 1
    dark = plain.light < 0.05
    lines = [
        (x[:, :, 2:] * x[:, :, :-2]).sum(dtype=float)
        for x in _both_ways(cells.unfolded(residual * dark))
    ]
    edges = fit.inspection.cells[passes.SLOPE_POWER :].sum(0) * plain.free
    shares = {
        _IN_THE_BEAM: np.subtract(*common_to_spots(fit, plain)) / excess,
        _OVER_TIME: _explained(plain, _previous_signal(fit, plain)) / excess,
        _ALONG_ROWS: abs(lines[0] - lines[1]) / excess,
        _IN_THE_DARK: float(squares[dark].sum(dtype=float)) / excess,
        _ALONG_EDGES: _share_along(squares, edges, plain.signal**2 * plain.free) - 0.5,
        _FOR_A_WHILE.format(first, last): 0.6 - power[first : last + 1].sum() / power.sum(),
    }
    cause = max(shares, key=shares.__getitem__)
    return cause if shares[cause] > _NAMED else _SPECKLE


def tiling_pattern(fit: Fit, plain: Linearised) -> float:
    """The relative rms of the image's pattern that follows the light; 0 if it could be chance."""
    light = fit.cells.total(plain.light * (plain.root > 0))
    known = (plain.scene > plain.level / 5) & (plain.weight > plain.weight.min())
    logs = [np.log(np.where(known, np.maximum(x, TINY), 1)) for x in (plain.raw, light)]
    lag = max(round(0.8 * fit.radius / fit.cell_size), 1)
    # Each cell against those half a pitch away, which cancels the scene's own slopes.
    inner = np.s_[lag:-lag, lag:-lag]
    around = [np.roll(known, step, axis)[inner] for step in (lag, -lag) for axis in (0, 1)]
    image, pattern = (
        (x - sum(np.roll(x, step, axis) for step in (lag, -lag) for axis in (0, 1)) / 4)[inner][
            known[inner] & np.all(around, 0)
        ]
        for x in logs
    )
    if len(image) < 100 or not pattern.any():
        return 0.0
    image = image.clip(-(limit := 3 * np.median(np.abs(image))), limit)
    slope = float(image @ pattern / (pattern @ pattern))
    # Neighbouring cells are not independent.
    sure = agreement(np.sign(slope) * image[::4], pattern[::4]).significant
    return abs(slope) * float(pattern.std()) / 2 * sure


def _both_ways(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values, values.swapaxes(1, 2)


def _explained(plain: Linearised, column: np.ndarray) -> float:
    """The fall in χ² from fitting one more derivative."""
    power = float(np.vdot(column, plain.project(column.copy())))
    return float(np.vdot(column, plain.residual)) ** 2 / power if power > 0 else 0.0


def _previous_signal(fit: Fit, plain: Linearised) -> np.ndarray:
    """What the shot before each one saw on its cells."""
    domes = fit.model.on_scene
    before = type(domes).of(np.roll(domes.theta, 1, 0), domes.beam)
    light = before.beam.sample(*before.distances(*fit.cells.places))
    return light.reshape(plain.response.shape) * plain.response


def _share_along(squares: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The share of the excess `squares` that grows with `first` rather than with `second`."""
    design = np.array([x.ravel() / (x.mean() + TINY) for x in (first, second)], float)
    weight = 1 / (1 + design.sum(0))
    terms = np.maximum(np.linalg.lstsq((design * weight).T, squares.ravel() * weight)[0], 0)
    return float(terms[0] / (terms.sum() or 1))
