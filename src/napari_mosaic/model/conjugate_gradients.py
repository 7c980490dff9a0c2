"""The linear solver of the dome step and of deblurring."""

from collections.abc import Callable

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]


def conjugate_gradients(
    product: Operator,
    precondition: Operator,
    target: np.ndarray,
    steps: int,
    enough: float = 0,
) -> np.ndarray:
    """Solve product(x) = target, from 0.

    It stops once r·precondition(r) for the residual r is under `enough`. That is
    the χ² still to gain, which SciPy's solver cannot stop on.
    """
    x, left = np.zeros_like(target), target.copy()
    direction = precondition(left)
    size = float(np.vdot(left, direction))
    for _ in range(steps):
        pushed = product(direction)
        curvature = float(np.vdot(direction, pushed))
        if not curvature > 0:
            break
        x += size / curvature * direction
        left -= size / curvature * pushed
        eased = precondition(left)
        before, size = size, float(np.vdot(left, eased))
        if size <= enough:
            break
        direction = eased + size / before * direction
    return x
