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
MOST_ASSIGNMENTS = 4_000_000
_IF_THUMBNAILS = ". If these frames are thumbnails, they need top and left in their shot table"


def locate(
    acquisition: Acquisition,
    levels: Levels,
    centers: np.ndarray | None,
    radii: np.ndarray | None,
    faint: bool = False,
    found: Survey | None = None,
) -> Geometry:
    """Find what is missing of `centers` and `radii`, and correct what the frames contradict.

    `faint` says that there is light where the table puts it, if perhaps too little to survey.
    `found` is the frames' survey, if it has been made.
    """
    found = found or survey(acquisition, levels)
    if acquisition.origins is not None and centers is None and acquisition.commands is None:
        found = _at_thumbnail_middles(acquisition, found)
    if found.lit.sum() < max(2, min(len(acquisition) // 20, 10)):
        if faint and centers is not None and radii is not None:
            return Geometry(centers, radii)
        raise acquisition.refusal(
            "the frames hold only noise, or the same flood-lit scene, but a mosaic has one laser "
            "spot that moves from frame to frame"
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


def _at_thumbnail_middles(acquisition: Acquisition, found: Survey) -> Survey:
    """Thumbnails are read around where the scanner aims, which places even a dark shot.

    Only at the field's edge may one have been moved inward. If the spots are plainly elsewhere in
    their thumbnails, the survey stands.
    """
    corners, sides = acquisition.corners, np.array(acquisition.frame_shape)
    middles = corners + (sides - 1) / 2
    low, high = corners == 0, corners + sides == acquisition.shape
    inner = ~(low | high) & found.sure[:, None]
    if inner.sum(0).min() < 3:
        return found
    misses = np.where(inner, found.centers - middles, np.nan)
    shift = np.nanmedian(misses, 0)
    if np.nanmedian(np.abs(misses - shift)) > found.radius / 3:
        return found
    aims = middles + shift * (np.abs(shift) > found.radius / 4)
    centers = np.where(low, np.minimum(found.centers, aims), aims)
    centers = np.where(high & ~low, np.maximum(found.centers, aims), centers)
    placed = found.sure | ~(low | high).any(1)
    return replace(found, centers=centers, anchored=placed)


def _check_single_spots(acquisition: Acquisition, found: Survey) -> None:
    if np.median(found.focus[found.sure]) < 0.8:
        raise acquisition.refusal(
            "each frame holds several spots, or is flood-lit, but a mosaic has one laser spot in "
            "each frame" + _IF_THUMBNAILS * (acquisition.origins is None)
        )
    centers = found.centers[found.sure]
    travel = np.quantile(np.linalg.norm(centers - np.median(centers, axis=0), axis=1), 0.75)
    if travel < 0.5 * found.radius:
        raise acquisition.refusal(
            "the light is in the same place in every frame, as if flood-lit, but a mosaic has one "
            "laser spot that moves" + _IF_THUMBNAILS * (acquisition.origins is None)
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
    lattice, laser_off = find_lattice(found.centers[found.sure]), _without_laser(found)
    if lattice is None:
        centers, unplaced = found.centers, ~found.sure
        note = (
            "The domes were found from the frames. They lie on no regular tiling, so their "
            "wander cannot be told from the scan."
        )
    else:
        centers, unplaced = _seat(acquisition, found, lattice, laser_off)
        note = "The domes were found from the frames, on a regular tiling."
    # A frame without the laser shows the daylight best where the shot before it needs that.
    lit = np.flatnonzero(~laser_off)
    before = lit[np.maximum(np.searchsorted(lit, np.arange(len(centers)), "right") - 1, 0)]
    return Geometry(
        centers[before],
        radii,
        regular=lattice is not None,
        measured=True,
        unplaced=tuple(np.flatnonzero(unplaced & ~laser_off).tolist()),
        laser_off=tuple(np.flatnonzero(laser_off).tolist()),
        notes=(note,),
    )


def _seat(
    acquisition: Acquisition, found: Survey, lattice: Lattice, laser_off: np.ndarray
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
    if found.anchored is not None:
        seated = found.sure & (np.linalg.norm(centers - found.centers, axis=1) < found.radius)
    # A faint spot may be only a dome's wing, on something bright that lies at the next site.
    pitch, foreseen = np.linalg.norm(lattice.basis, axis=1).min(), np.full_like(centers, np.nan)
    if (faint := seated & (found.strength < np.median(found.strength[found.sure]) / 2)).any():
        foreseen[~laser_off] = _foreseen(centers[~laser_off], seated[~laser_off], pitch)
        seated &= ~(faint & (np.linalg.norm(foreseen - centers, axis=1) > pitch / 2))
    best[:] = 0
    best[site[seated]] = 1
    vacant = lattice.site(np.argwhere(best.reshape(extent) == 0) + low)
    depth = np.minimum(vacant + 0.5, np.array(acquisition.shape) - 0.5 - vacant).min(1)
    vacant, depth = vacant[depth > -0.25 * found.radius], depth[depth > -0.25 * found.radius]
    waiting = shots[~seated & ~laser_off]
    if 0 < len(waiting) * len(vacant) <= MOST_ASSIGNMENTS:
        away = np.linalg.norm(found.centers[waiting, None] - vacant, axis=2) / found.radius
        # With no light to go by, a site amid the scan is likelier than one on its rim.
        crowd = spatial.KDTree(centers[seated]).query(vacant, min(4, seated.sum()))[0]
        cost = 3 * crowd.reshape(len(vacant), -1).mean(1) / found.radius
        cost = cost + 3 * (depth < 0.25 * found.radius) - found.strength_at(waiting, vacant)
        foreseen[~laser_off] = _foreseen(centers[~laser_off], seated[~laser_off], pitch)
        cost -= 100 * (np.linalg.norm(foreseen[waiting, None] - vacant, axis=2) < pitch / 2)
        chosen, places = optimize.linear_sum_assignment(cost)
        near = ~found.sure[waiting[chosen]] | (away[chosen, places] < 3)
        centers[waiting[chosen[near]]] = vacant[places[near]]
        seated[waiting[chosen[near]]] = True
    centers[~seated] = found.centers[~seated]
    return centers, ~seated & ~found.sure


def _without_laser(found: Survey) -> np.ndarray:
    """Frames taken without the laser at a fixed period, between frames that go on with the scan."""
    lit, shots = found.lit, np.arange(len(found.lit))
    for period in range(2, min(len(shots) // 8, 64)):
        shares, strengths = (
            np.bincount(shots % period, x) / np.bincount(shots % period)
            for x in (lit, found.strength)
        )
        # Daylight that moves leaves faint spots even there.
        dark = ((shares < shares.max() / 10) | (strengths < strengths.max() / 6))[shots % period]
        # A dark column of the scene is periodic too, but then the spot skips a site.
        before = np.flatnonzero(lit & ~dark)
        steps = np.linalg.norm(np.diff(found.centers[before], axis=0), axis=1)
        across = np.diff(np.cumsum(dark)[before]) > 0
        if across.any() and (
            period == 2 or np.median(steps[across]) < 1.5 * np.quantile(steps, 0.25)
        ):
            return dark
    return np.zeros(len(shots), bool)


def _foreseen(centers: np.ndarray, seated: np.ndarray, pitch: float) -> np.ndarray:
    """Where the order of a line-by-line scan puts each shot; NaN where it does not say."""
    places = np.where(seated[:, None], centers, np.nan)
    if not np.sum(np.linalg.norm(np.diff(places, axis=0), axis=1) < 1.2 * pitch) > seated.sum() / 2:
        return places
    # Shots a whole line apart, or two in a serpentine, are all the same short step apart.
    periods = {}
    for lag in range(2, min(4 * int(len(places) ** 0.5), len(places) // 2)):
        steps = (places[lag:] - places[:-lag])[seated[lag:] & seated[:-lag]]
        usual = steps[len(steps) // 2] if len(steps) > 3 else np.inf
        if len(steps) > 3 and np.mean(np.linalg.norm(steps - usual, axis=1) < pitch / 2) > 0.9:
            periods[lag] = usual
    if periods:
        lag = min(periods, key=lambda lag: round(4 * float(np.linalg.norm(periods[lag])) / pitch))
        lines = (np.arange(len(places)) // lag)[:, None] * periods[lag]
        starts = np.full((lag, 2), np.nan)
        for phase in np.unique(np.flatnonzero(seated) % lag):
            starts[phase] = np.nanmedian((places - lines)[phase::lag], axis=0)
        places = starts[np.arange(len(places)) % lag] + lines
    for along in (places, places[::-1]):
        onward = 2 * along[1:-1] - along[:-2]
        np.copyto(along[2:], onward, where=np.isnan(along[2:]))
    return places
