"""Coverage: how much light each pixel received over a whole mosaic.

It is √(Σ G_k²). The centre of one lone dome has a coverage of 1, and before any smoothing a pixel's
read noise is σ divided by its coverage.
"""

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

BEAM_REACH = 3  # radii to each side, in a picture of the beam
_OUTLINE_POINTS = 24
_ROUND = 0.12  # radii; an outline within this of the ring would look no different
_PROBES = 23
_REACH = 4  # radii, where a Gaussian's square has fallen to 1e-7


def restored_coverage(result: Restoration, acquisition: Acquisition | None = None) -> np.ndarray:
    """The coverage that the shots in use really gave, within their frames if those are known.

    The fused W would not do: photon noise and speckle lower it wherever the scene is bright.
    """
    domes, shape = result.fitted, result.image.shape
    power = np.zeros(shape, np.float32)
    for k in np.flatnonzero(result.columns["used"]).tolist():
        low, high = np.zeros(2, int), np.array(shape)
        if acquisition is not None and acquisition.origins is not None:
            corner = acquisition.origins[k]
            low, high = np.maximum(corner, 0), np.minimum(corner + acquisition.frame_shape, shape)
        reach = _REACH * domes.radii[k] * np.array([[-1], [1]])
        (top, left), (bottom, right) = np.rint(domes.centers[k] + reach).clip(low, high).astype(int)
        window = power[top:bottom, left:right]
        if window.size:
            window += domes.light(k, (top, left), window.shape) ** 2
    return np.sqrt(power)


def spots(result: Restoration) -> tuple[np.ndarray, np.ndarray]:
    """Each dome's centre in its own frame, with no motion of the scene; and which were seen."""
    columns = result.columns
    shifts = np.column_stack([columns["shift_row"], columns["shift_col"]])
    seen = columns["used"].astype(bool) & (columns["flag"] != "no return") & (columns["gain"] > 0)
    return result.fitted.centers + shifts, seen


def typical_radius(result: Restoration) -> float:
    """The median w of the shots in use, in pixels."""
    return float(np.median(result.columns["radius"][result.columns["used"].astype(bool)]))


def beam_image(result: Restoration) -> np.ndarray:
    """The light of a typical shot on the camera's pixels, with its centre on the middle one."""
    radius = typical_radius(result)
    reach = round(BEAM_REACH * radius)
    away = np.arange(-reach, reach + 1) / radius
    return result.fitted.beam.sample(away, away).astype(np.float32)


def brightest_shot(acquisition: Acquisition) -> int:
    """Of a few shots spread through the scan, the one that returned most light: one to open on."""
    probes = np.unique(np.linspace(0, len(acquisition) - 1, _PROBES).astype(int))
    return int(max(probes, key=lambda k: np.nansum(acquisition.frame(k), dtype=float)))


def noise_at_white(acquisition: Acquisition, result: Restoration) -> float:
    """A run's σ as the designer takes it: a typical pixel's noise at a coverage of 1, for a scene
    whose white is 1. Photon noise and speckle count as they did in that run.
    """
    fused, lit = result.fused, result.lit & (result.fused.weight > 0)
    variance = fused.sigma**2 / fused.weight[lit]
    if fused.speckle is not None:
        variance -= (fused.grain - 1) * fused.speckle[lit] ** 2
    noise = np.median(np.sqrt(variance.clip(0)) * restored_coverage(result, acquisition)[lit])
    return float(noise / max(np.percentile(result.image[lit], 99), noise))


def beam_outline(result: Restoration) -> np.ndarray | None:
    """(n, 2) points, in radii, around all that is as bright as a Gaussian at w; None if that is
    near enough to the circle of radius w.
    """
    away = np.linspace(-BEAM_REACH, BEAM_REACH, 121)
    light = result.fitted.beam.sample(away, away)
    turn = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS, endpoint=False)
    rays = np.column_stack([np.sin(turn), np.cos(turn)])
    steps = np.arange(len(away) // 2 + 1)
    along = light[tuple(np.rint(len(away) // 2 + rays.T[..., None] * steps).astype(int))]
    radii = ((along >= np.exp(-0.5) * light.max()) * steps).max(1) * (away[1] - away[0])
    return None if np.abs(radii - 1).max() < _ROUND else rays * radii[:, None]


def left_out_counts(result: Restoration) -> np.ndarray:
    """At each pixel, the number of shots whose sample there the others contradicted."""
    counts = np.zeros(result.lit.shape, np.uint16)
    if result.left_out is not None:
        np.add.at(counts, tuple(result.left_out[:, 1:].T), 1)
    return counts


def unmeasured(result: Restoration) -> np.ndarray:
    """The pixels that hold no data, for another reason than saturation."""
    return ~result.lit if result.saturated is None else ~(result.lit | result.saturated)
