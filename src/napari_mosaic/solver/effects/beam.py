"""One beam profile for all shots: Gauss-Hermite terms on top of the papers' Gaussian."""

from functools import cache

import numpy as np

from napari_mosaic.model.beam import Beam, Domes, hermite_functions
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.normal import Pull

ORDER = 6
_TEST_ORDER = 4
_SIGNIFICANT = 45.0
_ENOUGH_SHOTS = 300
# The prior size of a term of degree 2, and its fall with each further degree. A rough profile
# would trade against a pattern in the image that repeats with the tiling.
_LARGEST, _DECAY = 0.2, 0.6


@cache
def _terms(order: int) -> np.ndarray:
    """(M, order + 1, order + 1): the free terms.

    The terms left out make the best-fitting round Gaussian the dome's own, of height 1, so that
    centre, radius, gain and the image's level mean the same with and without a profile.
    """
    single = np.eye((order + 1) ** 2).reshape(order + 1, order + 1, order + 1, order + 1)
    higher = [single[i, degree - i] for degree in range(3, order + 1) for i in range(degree + 1)]
    return np.array([(single[2, 0] - single[0, 2]) / np.sqrt(2), single[1, 1], *higher])


def is_not_gaussian(fit: Linearised, domes: Domes, grain: float, rough: bool) -> bool:
    """Whether the residuals share a shape. In a `rough` fit, the shots must also agree on it."""
    down, across = (hermite_functions(x, _TEST_ORDER) for x in fit.cells.distances(domes))
    response = fit.response * domes.gains.astype(np.float32)[:, None]
    shape = (len(domes), *fit.cells.patch)
    # Clipping keeps one bad shot or pixel from passing for a shape.
    scores = down.swapaxes(1, 2) @ (response * fit.residual.clip(-2.5, 2.5)).reshape(shape) @ across
    errors = (down**2).swapaxes(1, 2) @ (response**2 * fit.free).reshape(shape) @ across**2
    terms = _terms(_TEST_ORDER)
    by_shot, error = (
        np.tensordot(scores, terms, ((1, 2), (1, 2))),
        np.tensordot(terms**2, errors.sum(0), 2),
    )
    # Under speckle, neighbouring cells err alike.
    error = error * grain**0.3 + 1e-9
    if rough:
        error = np.maximum(error, np.sum((by_shot - by_shot.mean(0)) ** 2, axis=0) * 1.5)
    # Thousands of shots would show a departure far too small to matter.
    error *= max(len(domes) / _ENOUGH_SHOTS, 1)
    return bool(np.sum(by_shot.sum(0) ** 2 / error) > _SIGNIFICANT)


def widened(beam: Beam) -> Beam:
    """The same profile, with room for every term."""
    return Beam(np.pad(beam.coefficients, (0, ORDER - beam.order)))


def columns(fit: Linearised, domes: Domes, out: np.ndarray) -> Pull:
    """Write the model's derivative by each term to `out`, and return the terms' prior."""
    down, across = (hermite_functions(x, ORDER) for x in fit.cells.distances(domes))
    response = fit.response * domes.gains.astype(np.float32)[:, None]
    terms = _terms(ORDER)
    for column, term in zip(out, terms, strict=True):
        shape = sum(
            np.float32(term[i, j]) * down[:, :, None, i] * across[:, None, :, j]
            for i, j in np.argwhere(term)
        )
        np.multiply(np.reshape(shape, response.shape), response, out=column)
    degrees = np.array([np.argwhere(term)[0].sum() for term in terms])
    sizes = _LARGEST * _DECAY ** (degrees - 2)
    return Pull(sizes**-2.0, np.tensordot(terms, domes.beam.coefficients, 2))


def term_count() -> int:
    return len(_terms(ORDER))


def stepped(beam: Beam, change: np.ndarray) -> Beam:
    """The profile after a change of its terms."""
    return Beam(beam.coefficients + np.tensordot(change, _terms(ORDER), 1))
