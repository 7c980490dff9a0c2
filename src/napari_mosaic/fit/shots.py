"""What became of each shot: misfires, shots with no return, and the dome table."""

from dataclasses import replace

import numpy as np

from napari_mosaic.fit.priors import GAIN, MISFIRE
from napari_mosaic.fit.significance import threshold
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.noise import sample_variances
from napari_mosaic.model.beam import Domes
from napari_mosaic.model.calibration import NoiseLaw
from napari_mosaic.model.ranks import median

# A pulse with less of its nominal energy is a misfire too, if jitter cannot explain it.
_WEAK = 0.65
# A dome shows no return if the scene under it is surely darker than this share of the usual.
_NO_RETURN = 0.1


def flagged(fit: Fit) -> Fit:
    """The fit without its misfires, and with the shots that show nothing marked."""
    linear, plan, theta = fit.linear, fit.plan, fit.model.domes.theta
    sound = (fit.flags == "") & fit.used
    sound[list(fit.task.geometry.laser_off)] = False
    typical = median(theta[sound, 3]) if sound.any() else 1
    gains, short = theta[:, 3] / typical, (plan.nominal[:, 3] - theta[:, 3]) / typical
    weak = (gains < _WEAK) & (short > max(threshold(len(gains)) * plan.spreads[GAIN], 1 - _WEAK))
    misfires = sound & ((gains < MISFIRE) | weak)

    expected = np.square(linear.root * linear.light)
    information = expected.sum(1, dtype=float) + 1e-300
    brightness = np.einsum("kn,kn->k", expected, fit.cells.at(linear.raw)) / information
    error = information**-0.5
    empty = (brightness < 3 * error) & (brightness + 3 * error < _NO_RETURN * _lit_level(fit))
    flags = np.where(misfires, "misfire", np.where(sound & empty, "no return", fit.flags))
    fit = fit.changed(flags=flags.astype(object))
    if not misfires.any():
        return fit
    theta[misfires, :3] = plan.nominal[misfires, :3]
    model = replace(fit.model, domes=Domes.of(theta, fit.model.domes.beam))
    return fit.changed(model=model, kept=fit.kept & ~misfires, thorough=True)


def _lit_level(fit: Fit) -> float:
    """The brightness of those parts of the scene that return light."""
    scene = np.minimum(np.maximum(fit.linear.scene, 0), 20 * fit.linear.level).astype(float)
    return float(np.sum(scene * scene) / (scene.sum() or 1))


def dome_table(fit: Fit, law: NoiseLaw, variances: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of `Restoration.domes`, for domes with these (K, 4) `variances`."""
    model, count = fit.model, len(fit.used)
    squares, freedom = (x.sum(1, dtype=float) for x in sample_variances(fit, all_shots=True))
    with np.errstate(invalid="ignore", divide="ignore"):
        chi2 = np.where(freedom > 1, squares / freedom, np.nan)
    chi2 *= (model.sensor.noise.sigma / law.sigma) ** 2
    flags = fit.flags.copy()
    flags[list(fit.task.settings.exclude)] = "excluded"
    names = ("row", "col", "radius", "gain")
    errors = np.sqrt(np.where(variances > 2e-12, variances, 0))
    shifts = np.zeros((count, 2)) if model.motion is None else model.motion.shifts
    return {
        **dict(zip(names, model.on_scene.theta.T.copy(), strict=True)),
        **{f"{name}_error": error for name, error in zip(names, errors.T.copy(), strict=True)},
        "shift_row": shifts[:, 0].copy(),
        "shift_col": shifts[:, 1].copy(),
        "background": model.background.levels.copy(),
        "chi2": chi2,
        "flag": flags,
        "used": fit.used,
        "roll": np.zeros(count) if model.motion is None else np.degrees(model.motion.angles),
        "daylight": model.background.exposures * (fit.witness is not None),
    }
