"""The geometry of bare frames, and of frames whose shot table may be wrong."""

from dataclasses import replace

import numpy as np
from scipy import optimize, spatial

from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.calibration.lattice import Lattice, find_lattice, fit_affine
from napari_mosaic.calibration.levels import Levels
from napari_mosaic.calibration.survey import Survey, survey
from napari_mosaic.model.acquisition import Acquisition

# A table's width is replaced if it is off by more than this factor; the fit mends less.
_WIDTH_TOLERANCE = 1.35
_MOST_ASSIGNMENTS = 4_000_000


def locate(
    acquisition: Acquisition,
    levels: Levels,
    centers: np.ndarray | None,
    radii: np.ndarray | None,
    faint: bool = False,
) -> Geometry:
    """Find what is missing of `centers` and `radii`, and correct what the frames contradict.

    `faint` says that there is light where the table puts it, if perhaps too little to survey.
    """
    found = survey(acquisition, levels)
    if found.sure.sum() < max(2, len(acquisition) // 10):
        if faint and centers is not None and radii is not None:
            return Geometry(centers, radii)
        raise acquisition.refusal(
            "no laser spot moves from frame to frame: the frames hold only noise, or the same "
            "flood-lit scene"
        )
    _check_single_spots(acquisition, found)
    if radii is None:
        radii = np.full(len(acquisition), found.radius)
    elif abs(np.log(found.radius / radii.mean())) > np.log(_WIDTH_TOLERANCE):
        radii = radii * found.radius / radii.mean()
    positions = acquisition.commands if centers is None else centers
    if positions is None:
        return _from_spots(acquisition, found, radii)
    geometry = _from_table(found, positions, radii, in_pixels=centers is not None)
    if geometry is None:
        geometry = _from_spots(acquisition, found, radii)
        note = (
            "The shot table's positions do not match the frames (another scan order, or a dropped "
            "frame), so they were not used."
        )
        geometry = replace(geometry, reordered=True, notes=(note, *geometry.notes))
    return geometry


def _check_single_spots(acquisition: Acquisition, found: Survey) -> None:
    if np.median(found.focus[found.sure]) < 0.8:
        raise acquisition.refusal(
            "each frame holds several spots, or light all over, but a mosaic has one laser spot "
            "in each frame"
        )
    centers = found.centers[found.sure]
    travel = np.quantile(np.linalg.norm(centers - np.median(centers, axis=0), axis=1), 0.75)
    if travel < 0.5 * found.radius:
        raise acquisition.refusal(
            "the light is in the same place in every frame, so these frames are flood-lit or are "
            "thumbnails; thumbnails need the columns top and left in their shot table"
        )


def _from_table(
    found: Survey, positions: np.ndarray, radii: np.ndarray, in_pixels: bool
) -> Geometry | None:
    """The table's plan, mapped to pixels if need be; None if it is not these frames' plan."""
    sure, notes = found.sure, []
    scaled = (positions - positions.mean(0)) / (positions.std(0) + 1e-300)
    affine = fit_affine(scaled[sure], found.centers[sure])
    mapped = scaled @ affine[:2] + affine[2]
    mapped_miss, table_miss = (
        np.quantile(np.linalg.norm(plan - found.centers, axis=1)[sure], 0.75)
        for plan in (mapped, positions)
    )
    remap = not in_pixels or table_miss > 1.5 * mapped_miss + 0.25 * found.radius
    centers = mapped if remap else positions.copy()
    if remap:
        notes.append(
            "The shot table's positions are in other units or on other axes than the frames' "
            "pixels, and were mapped onto the measured spots."
        )
    tree = spatial.KDTree(centers)
    to_nearest, nearest = tree.query(found.centers)
    to_own = np.linalg.norm(found.centers - centers, axis=1)
    shots = np.arange(len(centers))
    share = found.share_at(shots, found.centers)
    # A black patch also pulls a spot aside, but not into another dome's place, nor far to where
    # it outshines all others.
    elsewhere = (to_own**2 > to_nearest**2 + 1.5 * found.radius**2) | (to_own > 4 * found.radius)
    elsewhere |= (to_own > 1.3 * found.radius) & (share > 0.9 * np.median(share[sure]))
    wrong = sure & elsewhere & (found.share_at(shots, centers) < 0.5 * share)
    if wrong.sum() > (0 if remap else 0.1 * sure.sum()) or (
        remap and mapped_miss > 1.5 * found.radius
    ):
        return None
    if wrong.any():
        planned = (to_nearest < found.radius)[:, None]
        centers[wrong] = np.where(planned, centers[nearest], found.centers)[wrong]
        notes.append(
            f"{wrong.sum()} of the spots are not where the shot table puts them, and were taken "
            "where the frames show them."
        )
    return Geometry(
        centers, radii, measured=bool(remap), reordered=bool(wrong.any()), notes=tuple(notes)
    )


def _from_spots(acquisition: Acquisition, found: Survey, radii: np.ndarray) -> Geometry:
    lattice = find_lattice(found.centers[found.sure])
    if lattice is None:
        centers, unplaced = found.centers, ~found.sure
        note = (
            "The domes were found from the frames. They lie on no regular tiling, so their "
            "wander cannot be told from the scan."
        )
    else:
        centers, unplaced = _seat(acquisition, found, lattice)
        note = "The domes were found from the frames, on a regular tiling."
    return Geometry(
        centers,
        radii,
        regular=lattice is not None,
        measured=True,
        unplaced=tuple(np.flatnonzero(unplaced).tolist()),
        notes=(note,),
    )


def _seat(
    acquisition: Acquisition, found: Survey, lattice: Lattice
) -> tuple[np.ndarray, np.ndarray]:
    """Give each shot its site. Shots that are dark, or crowd another's, take the vacant ones."""
    index = np.rint(lattice.index(found.centers)).astype(int)
    centers = lattice.site(index)
    shots = np.arange(len(centers))
    fit = found.share_at(shots, centers) * found.sure
    rim = lattice.index(np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * acquisition.shape)
    low = np.minimum(np.floor(rim.min(0)).astype(int), index.min(0))
    extent = np.maximum(np.ceil(rim.max(0)).astype(int), index.max(0)) + 1 - low
    site = np.ravel_multi_index((index - low).T, extent)
    best = np.zeros(extent.prod())
    np.maximum.at(best, site, fit)
    # Repeated shots of one site have about equal shares of it.
    seated = found.sure & (fit > 0.7 * best[site]) & (fit > 0.3 * np.median(fit[found.sure]))
    best[:] = 0
    best[site[seated]] = 1
    vacant = lattice.site(np.argwhere(best.reshape(extent) == 0) + low)
    depth = np.minimum(vacant + 0.5, np.array(acquisition.shape) - 0.5 - vacant).min(1)
    vacant, depth = vacant[depth > -0.25 * found.radius], depth[depth > -0.25 * found.radius]
    waiting = shots[~seated]
    if 0 < len(waiting) * len(vacant) <= _MOST_ASSIGNMENTS:
        away = np.linalg.norm(found.centers[waiting, None] - vacant, axis=2) / found.radius
        # With no light to go by, a site amid the scan is likelier than one on its rim.
        crowd = spatial.KDTree(centers[seated]).query(vacant, min(4, seated.sum()))[0]
        cost = 3 * crowd.reshape(len(vacant), -1).mean(1) / found.radius
        cost = cost + 3 * (depth < 0.25 * found.radius) - found.strength_at(waiting, vacant)
        chosen, places = optimize.linear_sum_assignment(cost)
        near = ~found.sure[waiting[chosen]] | (away[chosen, places] < 3)
        centers[waiting[chosen[near]]] = vacant[places[near]]
        seated[waiting[chosen[near]]] = True
    centers[~seated] = found.centers[~seated]
    return centers, ~seated & ~found.sure
