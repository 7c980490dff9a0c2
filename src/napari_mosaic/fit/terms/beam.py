"""A beam of any shape, as one picture that all shots share.

The picture's unknowns are its sine series. Each term's prior follows the power that the shots show
near its frequency, so a smooth beam stays smooth and fringes are kept.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from napari_mosaic.fit.cells import cell_size
from napari_mosaic.fit.linearised import Linearised
from napari_mosaic.fit.normal import Pull, Shared
from napari_mosaic.fit.significance import NOTHING, Score, strongest
from napari_mosaic.fit.state import Fit, once_per_fit
from napari_mosaic.fit.terms.scene_prior import scene_prior
from napari_mosaic.fit.terms.term import Common, PerShot, Term
from napari_mosaic.fit.windows import FAINTEST
from napari_mosaic.model.acquisition import overlap
from napari_mosaic.model.beam import (
    LEAST_SINGULAR_VALUE,
    Beam,
    Domes,
    hermite_functions,
    nodes,
    sines,
)
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.pyramid import block_sums

# The test looks at Gauss-Hermite terms up to this degree, and at cells this many to a radius, which
# resolve a sharp rim.
_TEST_DEGREE, FINE_CELLS = 4, 4.0
# The picture's side. A wide halo gets coarser pixels rather than more.
_MOST_PIXELS = 80
# The picture ends this many radii past the windows.
RIM = 0.25
# A departure of this share of the Gaussian, rms, changes the image by less than a tenth of that.
_SLIGHT = 0.015
# A frequency is believed once its neighbourhood has this many times the power of noise.
_BELIEVED = 2.0
# A beam that changes by less than this share is at rest.
_SETTLED = 0.004
# At 1 the image would be held, as in a plain alternation, which is safe but slow.
_MOST_DAMPING = 0.5


class BeamShape(Term):
    name = "beam"
    after = ("banding",)

    def expect(self, fit: Fit, other: Calibration) -> Fit:
        free = fit.task.beam is None and fit.model.domes.beam.order
        return fit.with_term(self.name, 0.0) if free else fit

    def test(self, fit: Fit) -> Score:
        if fit.task.beam is not None:
            return NOTHING
        if self.name in fit.terms:
            return _fine_test(fit)
        # A few shapes are the keener test, but a whole picture is what the term would explain.
        smooth = shared_by_shots(*shape_scores(fit))
        whole = common_to_spots(fit, fit.linear) if smooth.significant else NOTHING
        return strongest(smooth, whole, _fine_test(fit))

    def improve(self, fit: Fit) -> Fit:
        if self.name in fit.terms or _fine_test(fit).significant:
            fit = fit.changed(cell_size=_fine_size(fit))
        return fit.with_term(self.name, fit.terms.get(self.name, 2 * fit.misfit))

    def review(self, fit: Fit) -> Fit:
        if departure(fit.model.domes.beam) > _SLIGHT:
            return fit
        return _with_beam(fit, Beam()).without_term(self.name)

    def unknowns(self, fit: Fit) -> list[PerShot | Common]:
        linear, cells, domes = fit.linear, fit.cells, fit.model.on_scene
        span = 2 * (fit.reach / fit.radius + RIM)
        count = min(int(span * fit.radius / cells.size), _MOST_PIXELS)
        spacing = span / (count + 1)
        places = nodes(count, spacing)
        series = sines(places, count, spacing)
        now = (series.T @ domes.beam.picture(places, places) @ series).ravel()
        down, across = (sines(x, count, spacing) for x in domes.distances(*cells.places))
        response = cells.unfolded(linear.response * domes.gains.astype(np.float32)[:, None])

        def reshaping(terms: np.ndarray) -> np.ndarray:
            """Without a change of scale, which is the image's."""
            return terms - now * (now @ terms / (now @ now))

        def forward(change: np.ndarray) -> np.ndarray:
            terms = reshaping(change).reshape(count, count).astype(np.float32)
            rows = (down.reshape(-1, count) @ terms).reshape(down.shape)
            return (rows @ across.swapaxes(1, 2) * response).reshape(len(down), -1)

        def backward(values: np.ndarray) -> np.ndarray:
            return reshaping(_stacked(down, cells.unfolded(values) * response, across))

        def apply(new: Fit, change: np.ndarray) -> Fit:
            image = series @ (now + reshaping(change)).reshape(count, count) @ series.T
            size = float(np.linalg.norm(reshaping(change)) / np.linalg.norm(now))
            return _recentred(new, Beam(image=image, spacing=spacing)).with_term(self.name, size)

        information = _stacked(down**2, response**2 * cells.unfolded(linear.free), across**2)
        information += 1e-6 * information.max() + 1e-30
        power = (now + backward(linear.residual) / information) ** 2 * information
        gain = _nearby_mean(power.reshape(count, count)).ravel() - _BELIEVED * linear.dispersion
        shared = Shared(
            forward,
            backward,
            information,
            Pull(information / np.maximum(gain, 0.01), now, allowed=reshaping),
        )
        # Levenberg and Marquardt's damping: while the beam changes much, the image may not.
        damping = min(fit.terms[self.name], _MOST_DAMPING)
        return [Common(shared, apply, scene_prior(linear, damping))]

    def step(self, fit: Fit, stepped: Fit) -> tuple[Fit, float]:
        """Fit the windows to the light: wider under a halo, narrower around a sharp rim."""
        beam, reach = stepped.model.domes.beam, fit.reach / stepped.radius
        # Square rings, short of the windows' edge, where the picture is only extrapolated.
        steps = np.arange(-18, 19)
        rings = np.maximum.outer(np.abs(steps), np.abs(steps)).ravel()
        light = beam.sample(*[steps / 20 * reach] * 2).ravel()
        light = np.bincount(rings, light) / np.bincount(rings) / light.max()
        faintest = max(2 * FAINTEST / fit.task.contrast, fit.misfit, LEAST_SINGULAR_VALUE)
        lit = np.flatnonzero(light >= min(faintest, 0.02, light.max()))[-1] / 20
        room = np.less(fit.in_camera.values.shape[1:], fit.task.acquisition.frame_shape).any()
        # Unless frames show the daylight alone, light all around the spot is the same as less of
        # it.
        room &= fit.witness is None or bool(fit.witness.any())
        if light[-3:].min() > faintest and room:
            assert beam.image is not None
            seen = np.abs(nodes(len(beam.image), beam.spacing)) < 0.9 * reach
            beam = replace(beam, image=beam.image * np.outer(seen, seen))
            return _with_beam(stepped, beam).changed(reach=1.5 * fit.reach), np.inf
        if lit < 0.6 and fit.misfit < 0.2:
            return stepped.changed(reach=1.35 * lit * fit.reach), 0.0
        # The pattern that repeats with the tiling hardly shows in χ², but plainly in the image.
        return stepped, (stepped.terms[self.name] / _SETTLED) ** 2 * len(fit.used) / 10

    def findings(self, fit: Fit) -> list[str]:
        beam = fit.model.domes.beam
        if not beam.order:
            return []
        how = "was fitted as a picture" if fit.task.held.beam is None else "was used as given"
        return [f"The beam is {departure(beam):.1%} off a round Gaussian; its profile {how}."]


def departure(beam: Beam) -> float:
    """The rms of what is not the Gaussian, as a share of the profile's."""
    places = np.linspace(-beam.extent, beam.extent, 2 * _MOST_PIXELS)
    profile, gaussian = beam.sample(places, places), Beam().sample(places, places)
    likeness = np.vdot(profile, gaussian) / np.linalg.norm(profile) / np.linalg.norm(gaussian)
    return float(np.sqrt(max(1 - likeness**2, 0)))


def common_to_spots(fit: Fit, linear: Linearised) -> Score:
    """The fall in χ² from a correction to the beam that is constant over each cell."""
    cells = fit.cells
    rows, cols = (
        np.rint(x * fit.radius / cells.size).astype(int)
        for x in fit.model.on_scene.distances(*cells.places)
    )
    bins = (
        (rows - rows.min())[:, :, None] * (np.ptp(cols) + 1) + (cols - cols.min())[:, None]
    ).ravel()
    pulls = (linear.response * linear.residual).ravel().astype(float)
    information = np.bincount(bins, (linear.response**2 * linear.free).ravel())
    # Without each shot's product with itself, which speckle has too.
    shared = (np.bincount(bins, pulls) ** 2 - np.bincount(bins, pulls**2)) / (information + 1e-9)
    count = np.count_nonzero(information)
    return Score(count + float(shared.sum()), count)


def _with_beam(fit: Fit, beam: Beam) -> Fit:
    return fit.with_model(domes=replace(fit.model.domes, beam=beam))


def _recentred(fit: Fit, beam: Beam) -> Fit:
    """The fit with this beam, whose domes have the centre and radius of its nearest Gaussian."""
    assert beam.image is not None
    places, held, theta = nodes(len(beam.image), beam.spacing), fit.task.held, fit.model.domes.theta
    # Adaptive moments, whose fixed point is the least-squares Gaussian.
    center, scale = np.zeros(2), 1.0
    for _ in range(8):
        away = (places - center[:, None]) / scale
        weighted = beam.image * Beam().sample(*away)
        if not weighted.sum() > 0:
            break
        margins = np.array([weighted.sum(1), weighted.sum(0)]) / weighted.sum()
        center += np.clip(scale * (margins * away).sum(1), -0.1, 0.1) * (held.centers is None)
        scale *= float(np.clip(np.vdot(margins, away**2), 0.95, 1.05)) ** (held.radii is None)
    beam = Beam(
        image=beam.picture(places + center[0], places + center[1]), spacing=beam.spacing / scale
    )
    theta[:, :2] += center * theta[:, 2:3]
    theta[:, 2] *= scale
    # The windows hold the same light as before, so they stay as they are.
    model = replace(fit.model, domes=Domes.of(theta, beam))
    return fit.changed(model=model, plan=fit.plan.corrected(theta, fit.used))


def _stacked(down: np.ndarray, values: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Σ_k downᵀ values across, flattened."""
    count = down.shape[2]
    return (down.reshape(-1, count).T @ (values @ across).reshape(-1, count)).ravel().astype(float)


def _nearby_mean(values: np.ndarray) -> np.ndarray:
    for _ in range(2):
        padded = np.pad(values, ((2, 2), (0, 0)), "reflect")
        values = ((padded[:-4] + padded[4:]) / 8 + (padded[1:-3] + padded[3:-1] + values) / 4).T
    return values


@cache
def _test_shapes() -> np.ndarray:
    """(M, degree + 1, degree + 1): the Gauss-Hermite terms that no dome can imitate."""
    side = _TEST_DEGREE + 1
    single = np.eye(side * side).reshape(side, side, side, side)
    higher = [single[i, degree - i] for degree in range(3, side) for i in range(degree + 1)]
    return np.array([single[2, 0] - single[0, 2], single[1, 1], *higher])


@once_per_fit
def shape_scores(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Each shot's (K, M) scores for smooth changes of the beam, and the variances of their sums."""
    linear, cells, domes = fit.linear, fit.cells, fit.model.on_scene
    down, across = (hermite_functions(x, _TEST_DEGREE) for x in domes.distances(*cells.places))
    response, shapes = cells.unfolded(linear.response), _test_shapes()
    scores = down.swapaxes(1, 2) @ (response * cells.unfolded(linear.residual)) @ across
    variances = _stacked(down**2, response**2 * cells.unfolded(linear.free), across**2)
    flat = shapes.reshape(len(shapes), -1)
    return scores.reshape(len(scores), -1) @ flat.T, flat**2 @ variances


def _fine_size(fit: Fit) -> int:
    return min(cell_size(fit.radius, FINE_CELLS), fit.cell_size)


@once_per_fit
def _fine_test(fit: Fit) -> Score:
    """Whether the residuals share detail finer than the cells, as under a rim or fringes."""
    size, shots, windows = _fine_size(fit), fit.probed, fit.windows
    if size == fit.cell_size:
        return NOTHING
    half = 2 * size * max(int(fit.radius / size), 1)
    stack = np.zeros((len(shots), 2 * half, 2 * half), np.float32)
    corners = np.rint(fit.model.on_scene.centers[shots]).astype(int) - half
    for out, kept, k, corner in zip(stack, fit.inspection.kept, shots, corners, strict=True):
        inside, window = overlap(corner - windows.boxes[k, :2], out.shape, windows.boxes[k, 2:])
        out[inside] = kept[window] * fit.residuals.pilot[windows.window(k)][window]
    # In each 2×2 block of fine cells, the three contrasts that one coarse cell averages away.
    blocks = block_sums(stack.reshape(-1, 2 * half), size).reshape(
        len(shots), half // size, 2, -1, 2
    )
    a, b, c, d = (blocks[:, :, i, :, j] for i in (0, 1) for j in (0, 1))
    details = np.stack([a + b - c - d, a - b + c - d, a - b - c + d], 1).reshape(len(shots), -1)
    scores = details.astype(float)
    power = np.square(scores).sum(0)
    known = power > 0
    # Each term is normalised by its own power, so that no kind of noise can raise it on average.
    return Score(float((scores.sum(0)[known] ** 2 / power[known]).sum()), int(known.sum()))


def shared_by_shots(scores: np.ndarray, variances: np.ndarray) -> Score:
    """For (K, M) `scores`, whose sums have these `variances` unless the shots scatter more."""
    scatter = np.square(scores - scores.mean(0)).sum(0)
    return Score(
        float(np.sum(scores.sum(0) ** 2 / (np.maximum(variances, scatter) + 1e-30))), len(variances)
    )
