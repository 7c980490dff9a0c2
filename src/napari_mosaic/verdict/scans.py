"""Several scans that were taken for one mosaic, though each shows a scene of its own."""

import numpy as np

from napari_mosaic.fit.significance import threshold
from napari_mosaic.verdict.evidence import NOTABLE, Evidence

OTHER_SCANS = (
    "If they are range gates, give the first delay and the step; if they are a recording, open it "
    "as one"
)
# The share of the shots' errors that each must have in common with the others of its scan.
_COMMON = 0.25
_FEWEST_SHOTS = 4


def check_one_scene(evidence: Evidence) -> None:
    """Refuse shots that agree within each scan, but not from one scan to the next."""
    fit, plain = evidence.fit, evidence.plain
    if (length := _period(fit.model.domes.centers, fit.radius)) is None:
        return
    unit, scans = plain.units[0], np.arange(len(fit.used)) // length
    pulls = unit * plain.residual
    # What each pair of shots has in common, and what it would if each scan had a scene of its own.
    common, whole = (
        sum(np.square(fit.cells.total(x * (scans == n)[:, None])) for n in range(scans[-1] + 1))
        - fit.cells.total(x * x)
        for x in (pulls, unit * unit)
    )
    single = np.sum(pulls**2 - unit**2 * plain.freedom, dtype=float) / np.sum(unit**4, dtype=float)
    variance = common.sum(dtype=float) / (whole.sum(dtype=float) + 1e-30)
    error = (max(np.sum(common / plain.weight), 0) / (whole.sum(dtype=float) + 1e-30)) ** 0.5
    sure = common.sum() > threshold(1) * 2 * np.linalg.norm(whole)
    if sure and variance > _COMMON * single and error > evidence.tolerable:
        raise fit.task.acquisition.refusal(
            f"it holds {scans[-1] + 1} scans of {length} shots that show different scenes, so they "
            f"are no one mosaic. {OTHER_SCANS}"
        )


def _period(centers: np.ndarray, radius: float) -> int | None:
    """After how many shots some of the domes return. Such a fit has lost many of the others."""
    for length in range(_FEWEST_SHOTS, len(centers) // 2 + 1):
        if len(centers) % length == 0:
            away = np.hypot(*(centers[length:] - centers[:-length]).T)
            if np.mean(away < radius / 2) > NOTABLE:
                return length
    return None
