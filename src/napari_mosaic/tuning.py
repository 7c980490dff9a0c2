"""The papers' ways of choosing parameters: β against a known scene, σ from wavelets."""

import math
from dataclasses import replace

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.settings import Settings
from napari_mosaic.pipeline import resmooth, restore
from napari_mosaic.restoration import Restoration

# The search starts within this factor of the pilot's β and ends within 5% of the best one.
_SPAN, _PRECISION = 4.0, 0.1
_WIDENINGS = 4
_WAVELET_FRAMES = 32


def best_beta(
    acquisition: Acquisition,
    settings: Settings | None = None,
    scene: np.ndarray | None = None,
    pilot: Restoration | None = None,
) -> Restoration:
    """The restoration whose β gives the least squared error, by Brent's golden-section search.

    Parameters
    ----------
    acquisition, settings
        As for `restore`. Unless another method is named, it is "tv".
    scene
        The truth in the shots' units, by default a simulation's own.
    pilot
        A restoration whose domes the search holds, by default a first one with `settings`.

    Returns
    -------
    Restoration
        A warm rerun from those domes, with the β found.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> run = nm.simulate(nm.sample_scene("camera", (96, 96)), seed=0)
    >>> 0.5 < nm.best_beta(run).smoothing < 1.5
    True
    """
    from scipy.optimize import minimize_scalar

    scene = _known_scene(acquisition, scene)
    settings = settings or Settings()
    # Naming any β selects tv, unless another method is named.
    settings = replace(settings, method=replace(settings, beta=1, smoothing=None).method_name)
    first = pilot or restore(acquisition, settings=settings)

    def with_beta(log_beta: float) -> Settings:
        return replace(settings, beta=math.exp(log_beta), smoothing=None)

    def error(log_beta: float) -> float:
        return float(np.mean((resmooth(first, with_beta(log_beta)).image - scene) ** 2))

    best, span = math.log(first.beta or 1 / first.sigma), math.log(_SPAN)
    for _ in range(_WIDENINGS):
        bounds, options = (best - span, best + span), {"xatol": _PRECISION / 2}
        center, best = best, minimize_scalar(error, bounds=bounds, options=options).x
        if abs(best - center) < span - _PRECISION:
            break
    return restore(
        acquisition, settings=with_beta(best), calibration=first.calibration, start=first.fitted
    )


def wavelet_sigma(acquisition: Acquisition) -> float:
    """Donoho and Johnstone's estimate of the noise, which the papers use.

    It sees mostly dark pixels, so it gives the read noise and misses photon noise.

    Parameters
    ----------
    acquisition
        The shots, of which a few are looked at.

    Returns
    -------
    float
        σ in counts.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> round(nm.wavelet_sigma(nm.simulate(nm.sample_scene("camera", (96, 96)), seed=0)), 2)
    0.1
    """
    from skimage.restoration import estimate_sigma

    if min(acquisition.frame_shape) < 8:
        raise acquisition.refusal("the wavelet estimate of σ needs frames of at least 8×8 pixels")
    estimates = []
    for k in range(0, len(acquisition), math.ceil(len(acquisition) / _WAVELET_FRAMES)):
        frame = acquisition.frame(k).astype(float)
        known = frame[np.isfinite(frame)]
        if known.size and np.ptp(known):
            estimates.append(estimate_sigma(np.where(np.isfinite(frame), frame, np.median(known))))
    if not estimates:
        raise acquisition.refusal("the shots are blank, so they show no noise to estimate")
    return float(np.median(estimates))


def _known_scene(acquisition: Acquisition, scene: np.ndarray | None) -> np.ndarray:
    if scene is None:
        if acquisition.truth is None:
            raise acquisition.refusal(
                "the search for the best β needs the true scene, which only a simulation holds"
            )
        return acquisition.truth.scene
    scene = np.asarray(scene, float)
    if scene.shape != acquisition.shape or not np.isfinite(scene).all():
        raise MosaicError(f"The true scene must be finite and shaped {acquisition.shape}")
    return scene
