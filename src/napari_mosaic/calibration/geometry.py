"""The nominal domes: as given, or as the frames show them."""

from dataclasses import dataclass

import numpy as np

from napari_mosaic.model.beam import Beam


@dataclass(frozen=True, eq=False)
class Geometry:
    """Where the fit starts, and what it may assume.

    Attributes
    ----------
    centers, radii
        The nominal domes.
    regular
        Whether the centres are a plan that the domes wander about. Otherwise they are only rough
        measurements.
    measured
        Whether the centres, or their map to pixels, were found from the frames.
    surveyed
        Whether the frames had to be searched, for want of a plan that fitted them.
    unplaced
        Shots that show no spot and have no place in the plan.
    laser_off
        Frames that were taken without the laser on purpose.
    reordered
        Whether the table's rows were found to belong to other frames.
    notes
        How the geometry was come by, a plain sentence each.
    beam
        The profile, if the overlaps are too scant for the fit to find it.
    """

    centers: np.ndarray
    radii: np.ndarray
    regular: bool = True
    measured: bool = False
    surveyed: bool = False
    unplaced: tuple[int, ...] = ()
    laser_off: tuple[int, ...] = ()
    reordered: bool = False
    notes: tuple[str, ...] = ()
    beam: Beam | None = None
