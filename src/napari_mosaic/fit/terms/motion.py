"""A platform that drifts, rolls and shakes, found from how the overlaps are out of register.

A shot's shift is a smooth path in time plus its own shake. The search starts on a blurred scene,
which sees large shifts, and sharpens as the steps shrink.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mosaic.fit import normal, passes
from napari_mosaic.fit.cells import Cells
from napari_mosaic.fit.priors import TIGHTEST
from napari_mosaic.fit.residuals import TINY
from napari_mosaic.fit.significance import (
    NOTHING,
    Score,
    prior_variance,
    sparse_variances,
    strongest,
    threshold,
)
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.pixels import Pixels
from napari_mosaic.fit.terms.term import Term
from napari_mosaic.model.forward import Motion

# In pixels: no cell, however sharp a glint it holds, is trusted to show a shift more finely.
_FINEST = 0.05
# Slopes of a smoothed scene understate how sharply the misfit turns, at first by about this factor.
_STIFFNESS = 1.7
# The first blur in radii, and the one in pixels below which the scene is taken as it is.
_FIRST_BLUR, _LAST_BLUR = 0.25, 0.7
_DRIFT, _BEND, _ROLL = slice(0, 2), slice(2, 4), 4


class Track(NamedTuple):
    """The search so far.

    `path` holds the drift and its bend in pixels, and the roll in pixels at the field's edge, all
    over the whole mosaic. `last` holds the last step, the score before it and its curvature, and
    `onward` the path's part of it.
    """

    path: np.ndarray
    shake: np.ndarray
    spread: float
    stiffness: float = _STIFFNESS
    last: tuple[np.ndarray, np.ndarray, float] | None = None
    onward: np.ndarray | None = None


class SceneMotion(Term):
    name = "motion"
    after = ("banding", "daylight", "beam")

    def test(self, fit: Fit) -> Score:
        if self.name in fit.terms:
            return NOTHING
        score = self._test(fit)
        # Shifts of several pixels look like speckle until the scene is blurred.
        if fit.misfit > 2 * _FINEST and not score.significant and "noise" not in fit.terms:
            return self._test(fit.changed(slope_blur=_FIRST_BLUR * fit.radius))
        return score

    def _test(self, fit: Fit) -> Score:
        cells, slope, unit, residual = _slopes(fit)
        crowding, by_axis = fit.linear.crowding if fit.misfit else 1, (len(slope), 2, -1)
        pulls = np.multiply(residual, slope, out=residual).reshape(by_axis)
        free = np.maximum(1 - unit * unit, 0, out=unit).reshape(by_axis)
        information = np.einsum("kan,kan->ka", np.square(slope, out=slope).reshape(by_axis), free)
        # Each variance is the cells' own scatter, so that speckle and glints prove nothing.
        scatter = np.maximum(np.einsum("kan,kan->ka", pulls, pulls), information + 1e-9)
        squares = (pulls.sum(2) ** 2 / scatter)[fit.used].ravel() / crowding
        shake = Score(squares.sum(), len(squares)) if fit.task.held.sigma_shift != 0 else NOTHING
        pulls *= fit.task.times.astype(np.float32)[:, None, None]
        drifts = cells.total(pulls.reshape(len(pulls), -1)).reshape(2, -1).astype(float)
        places = np.indices(fit.cells.shape).reshape(2, -1) * fit.cell_size
        paths = (*drifts, (drifts * _turn(fit, places.T).T).sum(0))
        chi2 = sum(values.sum() ** 2 / (values @ values + 1e-30) for values in paths)
        return strongest(shake, Score(chi2 / crowding, len(paths)))

    def improve(self, fit: Fit) -> Fit:
        # Resampling smears what stays with the camera's pixels, so that must be found first.
        if Pixels().test(fit).significant:
            fit = Pixels().improve(fit)
        count, blur = len(fit.used), _FIRST_BLUR * fit.radius
        fit = fit.with_model(motion=Motion(np.zeros((count, 2)), np.zeros(count)))
        # The daylight outside the windows was summed without the motion.
        witness = None if fit.witness is None else np.zeros_like(fit.witness)
        track = Track(np.zeros(5), np.zeros((count, 2)), 0.0)
        return fit.changed(witness=witness, slope_blur=blur).with_term(self.name, track)

    def review(self, fit: Fit) -> Fit:
        """A rough fit may have asked for it. Resampling costs more than such small shifts do."""
        assert fit.model.motion is not None
        if np.sqrt(np.mean(fit.model.motion.shifts[fit.used] ** 2)) > 2 * _FINEST:
            return fit
        return fit.with_model(motion=None).without_term(self.name)

    def step(self, fit: Fit, stepped: Fit) -> tuple[Fit, float]:
        if fit.witness is not None and fit.witness[0].any():
            return stepped, 0.0
        track, plain, layout = fit.terms[self.name], _system(fit), _layout(fit)
        stiffness = track.stiffness
        if track.last is not None:
            # By the secant rule: the change of the score shows how sharply the misfit turns.
            step, score, curvature = track.last
            seen = np.vdot(step, score - _score(fit, plain)) / curvature
            stiffness = float(np.clip(seen, 0.6 * stiffness, 1.6 * stiffness))
        root = np.float32(stiffness**0.5)
        system = replace(plain, planes=plain.planes * root, residual=plain.residual / root)
        scatter = np.vdot(plain.residual, plain.residual) / (plain.free * plain.planes.any(1)).sum()
        dispersion = (
            1.0
            if fit.slope_blur
            else max(float(scatter), 1) * (fit.linear.crowding if fit.misfit else 1)
        )

        spread, variances = _shake_variances(fit, system, dispersion)
        own = normal.Pull(1 / np.maximum(variances, TIGHTEST), track.shake)
        path = _path_unknowns(fit, system, spread, dispersion)
        found = normal.solve(system, own, shared=[path], tolerance=0.003)
        onward, shake = found.shared[0], found.own
        if fit.slope_blur and track.onward is not None:
            # A step that turns back shows how far blurred slopes overshoot on a sharp scene.
            back = max(-(onward @ track.onward) / (track.onward @ track.onward + 1e-9), 0)
            onward, shake = onward / (1 + back), shake / (1 + back)
        step = np.append(shake, onward)
        change = (shake[:, None].astype("f4") @ system.planes)[:, 0] + path.forward(onward)
        curvature = float(np.vdot(change, system.project(change.copy()))) / stiffness + 1e-9
        last = (
            None
            if fit.slope_blur or curvature < len(change)
            else (step, _score(fit, plain), curvature)
        )
        track = Track(track.path + onward, track.shake + shake, spread, stiffness, last, onward)

        # The blur must stay above how far overlapping shots have just moved against each other.
        moved = np.sqrt(curvature / _information(plain).sum())
        blur = min(max(fit.slope_blur / 2.5, 1.5 * moved), fit.slope_blur)
        angles = track.path[_ROLL] * fit.task.times / _arm(fit)
        stepped = stepped.with_model(motion=Motion(layout @ track.path + track.shake, angles))
        stepped = stepped.with_term(self.name, track).changed(slope_blur=blur * (blur > _LAST_BLUR))
        # A slow drift that is not yet found hardly shows in χ², but shears the image.
        unfinished = np.sum((layout @ onward)[fit.used] ** 2) / (2 * _FINEST) ** 2
        return stepped, curvature * stiffness / dispersion + unfinished

    def findings(self, fit: Fit) -> list[str]:
        if self.name not in fit.terms:
            return []
        track, times, sentences = fit.terms[self.name], fit.task.acquisition.times, []
        (down, across), roll = track.path[_DRIFT], np.degrees(track.path[_ROLL] / _arm(fit))
        if np.hypot(down, across) > 2 * _FINEST:
            span = len(track.shake) - 1 if times is None else np.ptp(times)
            sentences.append(
                f"The scene drifts by {down:.3g} px down and {across:.3g} px across during the "
                f"mosaic, at {np.hypot(down, across) / (span or 1):.3g} px "
                f"{'a shot' if times is None else 'a second'}; the image shows it at mid-time."
            )
        if abs(track.path[_ROLL]) > 2 * _FINEST:
            sentences.append(f"The scene rolls by {roll:.2g}° during the mosaic.")
        if track.spread:
            sentences.append(
                f"The scene shifts by {track.spread:.2g} px rms from shot to shot; each shot was "
                "moved back."
            )
        return sentences


def _arm(fit: Fit) -> float:
    return max(fit.windows.shape) / 2


def _turn(fit: Fit, places: np.ndarray) -> np.ndarray:
    """How (..., 2) places move under a roll of one pixel at the field's edge."""
    return (places - np.subtract(fit.windows.shape, 1) / 2)[..., ::-1] * (-1, 1) / _arm(fit)


def _layout(fit: Fit) -> np.ndarray:
    """(K, 2, 5): each shot's shift for a unit of each unknown of the path."""
    times, turn = fit.task.times[:, None, None], _turn(fit, fit.model.domes.centers)[:, :, None]
    return np.concatenate([times * np.eye(2), times**2 * np.eye(2), times * turn], 2)


def _path_columns(fit: Fit, system: normal.System, outward: bool = False) -> np.ndarray:
    """(5, K·n): the model's derivatives by the path. Then that by a zoom, if `outward`."""
    times, (rows, cols) = fit.task.times.astype(np.float32)[:, None], fit.cells.places
    turn = _turn(fit, np.stack(np.broadcast_arrays(rows[:, :, None], cols[:, None]), -1))
    down, across = system.planes.swapaxes(0, 1) * times
    # A roll or a zoom moves each cell its own way.
    fields = [turn, turn[..., ::-1] * (1, -1)][: 1 + outward]
    turns = [
        (down + across) * np.moveaxis(x, -1, 1).reshape(down.shape).astype("f4") for x in fields
    ]
    return np.array([down, across, down * times, across * times, *turns]).reshape(-1, down.size)


def _score(fit: Fit, system: normal.System) -> np.ndarray:
    return np.append(system.score, _path_columns(fit, system) @ system.residual.ravel())


def _path_unknowns(
    fit: Fit, system: normal.System, spread: float, dispersion: float
) -> normal.Shared:
    """Each unknown of the path is free, unless noise or the shake could have given it by chance."""
    columns, now, shape = (
        _path_columns(fit, system),
        fit.terms[SceneMotion.name].path,
        system.residual.shape,
    )
    kept = np.array([system.project(column.reshape(shape).copy()).ravel() for column in columns])
    hessian, loose = (kept @ kept.T).astype(float), (_arm(fit) / 2) ** 2
    inverse = np.linalg.inv(hessian + np.eye(5) / loose)
    path = now + inverse @ (kept @ system.residual.ravel())
    layout = _layout(fit)[fit.used]
    by_shake = spread**2 / (np.square(layout - layout.mean(0)).sum((0, 1)) + 1e-9)
    chance = path**2 < threshold(1) ** 2 * (np.diag(inverse) * dispersion + by_shake)
    chance[_DRIFT] &= not fit.slope_blur
    chance |= _within_bias(system, path**2 * np.diag(hessian))
    chance[_DRIFT] = chance[_DRIFT].all()
    chance[_BEND] |= bool(fit.slope_blur)
    return normal.Shared(
        lambda change: (change.astype(np.float32) @ columns).reshape(shape),
        lambda values: (columns @ values.ravel()).astype(float),
        np.diag(hessian),
        normal.Pull(1 / np.where(chance, TIGHTEST, loose), now),
    )


def _information(system: normal.System) -> np.ndarray:
    return np.einsum("kaa->ka", system.blocks) + 1e-9


def _within_bias(system: normal.System, chi2: np.ndarray) -> np.ndarray:
    """Whether a path that explains `chi2` moves neighbours against each other by next to nothing.

    In a long scan, the least bias between neighbours would add up to a large drift.
    """
    return chi2 < (2 * _FINEST) ** 2 * _information(system).sum() / 2


def zoom(fit: Fit) -> float:
    """How far the field's edge moves outward during the mosaic, in pixels, if that is no chance.

    The fit cannot undo that, and its other unknowns take in what they can of it.
    """
    system, track, times = _system(fit), fit.terms[SceneMotion.name], fit.task.times
    columns = _path_columns(fit, system, outward=True)
    # The shake that was fitted is put back, as if it had been held at 0.
    left = system.residual + (track.shake[:, None].astype("f4") @ system.planes)[:, 0]
    kept = np.array([system.project(x.reshape(left.shape).copy()).ravel() for x in columns], float)
    inverse = np.linalg.pinv(kept @ kept.T)
    size = float((inverse @ (kept @ left.ravel()))[-1])
    by_shake = track.spread**2 / (times @ times / 3)
    sure = size**2 > threshold(1) ** 2 * (inverse[-1, -1] + by_shake)
    return size * (sure and not _within_bias(system, size**2 / inverse[-1, -1]))


def _shake_variances(
    fit: Fit, system: normal.System, dispersion: float
) -> tuple[float, np.ndarray]:
    """The shake's spread, and each shot's prior variance, which allows for a single jolt."""
    information, held = _information(system), fit.task.held.sigma_shift
    if held is not None:
        return held, np.full_like(information, held**2)
    measured = fit.terms[SceneMotion.name].shake + system.score / information
    errors = dispersion / information
    spread = prior_variance(measured[fit.used], errors[fit.used]) ** 0.5
    spread *= spread > 2 * _FINEST
    return spread, sparse_variances(measured, errors + _FINEST**2, spread**2)


def _system(fit: Fit) -> normal.System:
    """Least squares in each shot's shift."""
    cells, slope, unit, residual = _slopes(fit)
    planes, half = np.zeros((len(slope), 2, slope.shape[1]), np.float32), slope.shape[1] // 2
    planes[:, 0, :half], planes[:, 1, half:] = slope[:, :half], slope[:, half:]
    return normal.System(cells, planes, (unit,), residual)


def _slopes(fit: Fit) -> tuple[Cells, np.ndarray, np.ndarray, np.ndarray]:
    """That system's cells, derivatives, unit and residuals. Down and across count as two images."""
    cells, sums, linear = fit.cells, fit.inspection.cells, fit.linear
    # The cells' weights, as a share of those that noise alone would give them.
    trust = linear.root**2 * np.float32(fit.model.sensor.noise.sigma**2)
    trust /= sums[passes.WEIGHT] + TINY
    slope, residual = (
        (sums[plane : plane + 2].swapaxes(0, 1) * trust[:, None]).reshape(len(trust), -1)
        for plane in (passes.SLOPE_POWER, passes.PULL)
    )
    damping = 1 + np.float32(_FINEST**2) * slope
    residual /= -np.sqrt(damping * (slope + TINY))
    np.sqrt(np.divide(slope, damping, out=slope), out=slope)
    del damping, trust
    height, width = cells.shape
    both = np.hstack([cells.index, cells.index + np.uint32(height * width)])
    cells = replace(cells, index=both, shape=(2 * height, width))
    unit = cells.at((cells.total(slope * slope) + TINY) ** -0.5)
    unit *= slope
    normal.System(cells, slope[:, None], (unit,), residual).project(residual)
    return cells, slope, unit, residual
