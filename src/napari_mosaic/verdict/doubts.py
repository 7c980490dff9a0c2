"""Every check that can raise a doubt."""

import numpy as np

from napari_mosaic.fit.state import Fit
from napari_mosaic.verdict import camera, overlaps, support
from napari_mosaic.verdict.evidence import Evidence
from napari_mosaic.verdict.scans import check_one_scene

# The more particular causes come first.
CHECKS = (
    camera.interference,
    camera.coarse_noise,
    camera.nonlinearity,
    support.saturation,
    overlaps.wrong_beam,
    overlaps.disagreement,
    overlaps.along_edges,
    overlaps.single_pixels,
    overlaps.tiling,
    support.changed_scene,
    support.wild_motion,
    support.shading,
    support.lost_shots,
    support.unchecked_domes,
    support.unknown_offset,
    support.unsettled,
)


def doubts_about(fit: Fit, variances: np.ndarray, saturated: np.ndarray | None) -> tuple[str, ...]:
    """A sentence for each doubt: what was seen, where, how large it is, and what to try.

    Scans of different scenes are refused.
    """
    evidence = Evidence.of(fit, variances, saturated)
    if doubts := tuple(doubt for check in CHECKS for doubt in check(evidence)):
        check_one_scene(evidence)
    return doubts
