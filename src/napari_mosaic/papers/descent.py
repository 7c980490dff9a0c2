"""The papers' optimisers for the domes (2012 §4, 2014 §3.3), and their stopping rules.

An optimiser takes `objective(theta) -> (energy, gradient)`, a start and a tolerance. It yields
(theta, energy) for the start and after each iteration, and stops once an iteration moves theta
by less than the tolerance. The energy never rises.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from napari_mosaic.model.beam import Domes
from napari_mosaic.model.bench import DOMES_PER_SIDE

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
Iterates = Iterator[tuple[np.ndarray, float]]

MAX_ITERATIONS = 1000
# BFGS keeps its updates instead of a matrix, so its memory is linear in the number of shots. It is
# the textbook method until there are this many, and then forgets the oldest.
BFGS_MEMORY = 100
# Armijo's rule asks for this share of the decrease that the slope promises. Accelerated descent
# needs a half, which keeps its step below the inverse of the curvature.
_DECREASE, _NESTEROV_DECREASE = 1e-1, 0.5
_SMALLEST_MOVE = 1e-8

_EPSILON_MAX, _EPSILON_MIN, _EPSILON_ROUNDS = 0.5, 0.005, 2.0
_DOMES_AT_REST = 1e-2
_GREY_LEVELS = 255


class _Point(NamedTuple):
    theta: np.ndarray
    energy: float
    gradient: np.ndarray


def gradient_descent(objective: Objective, theta: np.ndarray, tolerance: float) -> Iterates:
    """Steepest descent with Armijo's rule."""
    return _until_still(_steepest(objective, _at(objective, theta)), tolerance)


def nesterov(objective: Objective, theta: np.ndarray, tolerance: float) -> Iterates:
    """Nesterov's accelerated descent, which drops its momentum whenever that would lead uphill."""
    return _until_still(_accelerated(objective, _at(objective, theta)), tolerance)


def bfgs(objective: Objective, theta: np.ndarray, tolerance: float) -> Iterates:
    """The BFGS quasi-Newton method with Armijo's rule."""
    return _until_still(_quasi_newton(objective, _at(objective, theta)), tolerance)


def newton(
    objective: Objective,
    theta: np.ndarray,
    tolerance: float,
    curvature: Callable[[np.ndarray], np.ndarray],
) -> Iterates:
    """Newton's method with Armijo's rule, for a Hessian of (K, 3, 3) positive blocks."""
    return _until_still(_newton(objective, _at(objective, theta), curvature), tolerance)


OPTIMISERS = {"gradient": gradient_descent, "nesterov": nesterov, "bfgs": bfgs}


def tolerance(round_: int, count: int = DOMES_PER_SIDE**2) -> float:
    """ε_e for the dome step of a round, counted from 0 (2014 paper, eq. 4), with `count` shots."""
    decay = math.exp(-round_ / _EPSILON_ROUNDS)
    return ((_EPSILON_MAX - _EPSILON_MIN) * decay + _EPSILON_MIN) * _crowding(count)


def domes_at_rest(before: Domes, after: Domes) -> bool:
    """The 2012 rule: the domes moved by at most ε_a = 0.01 in a round."""
    return after.distance(before) <= _DOMES_AT_REST * _crowding(len(after))


def image_at_rest(before: np.ndarray, after: np.ndarray, top: float) -> bool:
    """The 2014 rule: the image changed by at most one of 255 grey levels, rms, in a round."""
    return bool(np.sqrt(np.mean(np.square(after - before, dtype=float))) <= top / _GREY_LEVELS)


def _crowding(count: int) -> float:
    """The papers' tolerances are norms over 81 domes; this asks the same of each among more."""
    return math.sqrt(max(count / DOMES_PER_SIDE**2, 1))


def _at(objective: Objective, theta: np.ndarray) -> _Point:
    theta = np.asarray(theta, float)
    energy, gradient = objective(theta)
    return _Point(theta, float(energy), np.array(gradient, float))


def _until_still(points: Iterator[_Point], tolerance: float) -> Iterates:
    last = next(points)
    yield last.theta, last.energy
    for _, point in zip(range(MAX_ITERATIONS), points, strict=False):
        yield point.theta, point.energy
        if np.linalg.norm(point.theta - last.theta) < tolerance:
            return
        last = point


def _armijo(
    objective: Objective, start: _Point, direction: np.ndarray, step: float, share: float
) -> tuple[_Point, float] | None:
    """Halve `step` until the energy falls enough. None when no move of any size does that."""
    slope, reach = np.vdot(start.gradient, direction), np.abs(direction).max()
    while slope < 0 and _SMALLEST_MOVE < step * reach < math.inf:
        point = _at(objective, start.theta + step * direction)
        if point.energy <= start.energy + share * step * slope:
            return point, step
        step /= 2
    return None


def _first_step(point: _Point) -> float:
    """The step that moves no parameter by more than 4 pixels, whatever the energy's unit."""
    return 4 / (float(np.abs(point.gradient).max()) or 1)


def _steepest(objective: Objective, point: _Point) -> Iterator[_Point]:
    yield point
    step = _first_step(point)
    while found := _armijo(objective, point, -point.gradient, step, _DECREASE):
        point, step = found[0], 2 * found[1]
        yield point


def _accelerated(objective: Objective, point: _Point) -> Iterator[_Point]:
    yield point
    ahead, step, pace = point, _first_step(point), 1.0
    while True:
        found = _armijo(objective, ahead, -ahead.gradient, step, _NESTEROV_DECREASE)
        if found is None or found[0].energy > point.energy:
            if ahead is point:
                return
            ahead, pace = point, 1.0
            continue
        last, (point, step) = point, found
        yield point
        last_pace, pace = pace, (1 + math.sqrt(1 + 4 * pace**2)) / 2
        momentum = (last_pace - 1) / pace * (point.theta - last.theta)
        ahead = _at(objective, point.theta + momentum) if last_pace > 1 else point


def _newton(
    objective: Objective, point: _Point, curvature: Callable[[np.ndarray], np.ndarray]
) -> Iterator[_Point]:
    while True:
        yield point
        direction = np.linalg.solve(curvature(point.theta), -point.gradient[..., None])[..., 0]
        if not (found := _armijo(objective, point, direction, 1, _DECREASE)):
            return
        point = found[0]


def _quasi_newton(objective: Objective, point: _Point) -> Iterator[_Point]:
    yield point
    updates: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=BFGS_MEMORY)
    scale = _first_step(point)
    while found := _armijo(
        objective, point, -_inverse_hessian_times(point.gradient, updates, scale), 1, _DECREASE
    ):
        move, change = found[0].theta - point.theta, found[0].gradient - point.gradient
        curvature = float(np.vdot(move, change))
        # F is not convex; skipping an update without curvature keeps every direction downhill.
        if curvature > 1e-10 * np.linalg.norm(move) * np.linalg.norm(change):
            if not updates:
                scale = float(np.vdot(move, move)) / curvature
            updates.append((move, change, curvature))
        point = found[0]
        yield point


def _inverse_hessian_times(
    vector: np.ndarray, updates: deque[tuple[np.ndarray, np.ndarray, float]], scale: float
) -> np.ndarray:
    """Apply BFGS's matrix, which is `scale` times the identity after `updates`, in two loops."""
    shares = []
    for move, change, curvature in reversed(updates):
        shares.append(np.vdot(move, vector) / curvature)
        vector = vector - shares[-1] * change
    vector = scale * vector
    for (move, change, curvature), share in zip(updates, reversed(shares), strict=True):
        vector += (share - np.vdot(change, vector) / curvature) * move
    return vector
