"""How far one image is from another."""

import numpy as np


def rms_difference(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(first - second), dtype=float)))
