"""The one scan that all the gates of a sweep repeat, from wherever each gate shows it.

A gate lights only part of the field, or none. So each site of the scan is taken from the gate that
shows it best, those shots are located like one mosaic, and every other shot is given its site.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, spatial

from napari_mosaic.calibration.filled import filled_thumbnails
from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.calibration.lattice import fit_affine
from napari_mosaic.calibration.levels import Levels, block_means, first_look, spread_shots
from napari_mosaic.calibration.locate import MOST_ASSIGNMENTS, locate
from napari_mosaic.calibration.survey import SURE, Survey, survey
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.gates import Gates

# Shots of each gate that are looked at to find some light, and blocks along a side of each.
_PROBES, _BLOCKS = 6, 16
# In radii: spots closer than this are at one site. Sites lie about 1.75 apart.
_SAME_SITE = 1.0
# A gate keeps the scan's order if this share of its light is where that order puts it.
_IN_ORDER = 0.95
# The χ² by which the light must speak against a shot's place in that order.
_ORDER_WORTH = 20.0
# The spots that are enough to check a table by; and the cells of surveys that stay in memory.
_FEWEST_SPOTS, _KEPT_CELLS = 10, 2_000_000


class Spots(NamedTuple):
    """What the survey of its own gate says of each shot: a rough centre, and its strength.

    `survey_of` gives a gate's whole survey.
    """

    centers: np.ndarray
    strength: np.ndarray
    radius: float
    survey_of: Callable[[int], Survey]


class SharedScan(NamedTuple):
    """The `geometry` of all K shots, and each one's site and signal-to-noise ratio."""

    geometry: Geometry
    sites: np.ndarray
    strength: np.ndarray
    levels: Levels


def brightest_probes(acquisition: Acquisition) -> np.ndarray:
    """A few shots with much light, brightest first, found without reading every frame."""
    assert acquisition.gates
    probes = np.concatenate([x[spread_shots(len(x), _PROBES)] for x in acquisition.gates.shots])
    size = max(min(acquisition.frame_shape) // _BLOCKS, 1)

    def brightness(k: int) -> float:
        frame = np.nan_to_num(acquisition.frame(k).astype(np.float32), posinf=0, neginf=0)
        return float(np.ptp(block_means(frame, size)))

    return np.array(sorted(probes.tolist(), key=brightness, reverse=True)[:_PROBES])


def shared_scan(
    acquisition: Acquisition,
    levels: Levels,
    bright: int,
    centers: np.ndarray | None,
    radii: np.ndarray | None,
    offset: float | None,
) -> SharedScan:
    """Find or check the `centers` and `radii`. Shot `bright` has light; `offset` may be known."""
    gates = acquisition.gates
    assert gates
    spots = _spots(acquisition, levels, gates.of_shot[bright])
    strongest = acquisition.picked(np.argsort(-spots.strength)[:_PROBES])
    levels = replace(levels, peak=max(levels.peak, first_look(strongest).peak))
    groups = _in_one_order(gates.shots, acquisition.corners)
    best = _best_of_each_site(groups, spots)
    scan = acquisition.picked(best)
    given = [None if values is None else values[best] for values in (centers, radii)]

    positions = acquisition.commands if centers is None else centers
    if all(x is None for x in given) and (filled := filled_thumbnails(scan, levels, offset)):
        geometry, positions = filled[0], acquisition.corners.astype(float)
        levels = filled[1]
    else:
        found = _survey_of(best, gates, spots)
        if positions is not None:
            # A faint spot may be only a dome's wing, on a bright thing that lies far from it.
            faint = found.strength < np.median(found.strength[found.lit]) if found.lit.any() else 0
            if np.count_nonzero(found.lit & ~faint) >= _FEWEST_SPOTS:
                found = replace(found, strength=found.strength * ~faint)
        geometry = locate(scan, levels, given[0], given[1], faint=True, found=found)

    if positions is None or (geometry.reordered and geometry.measured):
        sites = np.empty(len(acquisition), int)
        for gate, shots in enumerate(groups):
            sites[shots] = _sites(acquisition, gate, shots, spots, geometry)
        centers = geometry.centers[sites]
    else:
        if geometry.measured or centers is None:
            scaled = (positions - positions.mean(0)) / (positions.std(0) + 1e-300)
            affine = fit_affine(scaled[best], geometry.centers)
            centers = scaled @ affine[:2] + affine[2]
        elif geometry.reordered:
            # A few shots that are not where the table puts them are flagged by their own gates.
            geometry = replace(geometry, reordered=False, notes=())
        sites = spatial.KDTree(centers[best]).query(centers)[1]
    scale = 1.0 if radii is None else geometry.radii.mean() / radii[best].mean()
    geometry = replace(
        geometry,
        centers=centers,
        radii=geometry.radii[sites] if radii is None else radii if scale == 1 else radii * scale,
        unplaced=tuple(np.flatnonzero(np.isin(sites, geometry.unplaced)).tolist()),
        laser_off=tuple(np.flatnonzero(np.isin(sites, geometry.laser_off)).tolist()),
    )
    return SharedScan(geometry, sites, spots.strength, levels)


def _spots(acquisition: Acquisition, levels: Levels, first: int) -> Spots:
    """Survey each gate by itself, which cancels its scene. The gate `first` sets the scale."""
    assert acquisition.gates
    groups = acquisition.gates.shots
    rough = survey(acquisition.picked(groups[first]), levels)

    @lru_cache(max(_KEPT_CELLS // rough.cells.size, 1))
    def survey_of(gate: int) -> Survey:
        return rough if gate == first else survey(acquisition.picked(groups[gate]), levels, rough)

    centers, strength = np.empty((len(acquisition), 2)), np.empty(len(acquisition))
    radii, light = np.empty((2, len(groups)))
    for gate, shots in enumerate(groups):
        found = survey_of(gate)
        centers[shots], strength[shots], radii[gate] = found.centers, found.strength, found.radius
        light[gate] = np.sum(np.square(found.strength[found.lit])) + 1
    radius = np.quantile(radii, 0.5, weights=light, method="inverted_cdf")
    return Spots(centers, strength, float(radius), survey_of)


def _survey_of(best: np.ndarray, gates: Gates, spots: Spots) -> Survey:
    """One survey of the shots `best`, each as its own gate shows it."""
    rows: dict[str, np.ndarray] = {}
    for gate in np.unique(gates.of_shot[best]).tolist():
        found, own = spots.survey_of(gate), gates.of_shot[best] == gate
        for name in ("centers", "strength", "focus", "cells", "share", "corners"):
            values = getattr(found, name)[np.searchsorted(gates.shots[gate], best[own])]
            rows.setdefault(name, np.empty((len(best), *values.shape[1:]), values.dtype))
            rows[name][own] = values
    return Survey(radius=spots.radius, size=found.size, anchored=None, **rows)


def _in_one_order(groups: list[np.ndarray], corners: np.ndarray) -> list[np.ndarray]:
    """Each gate's shots; by their corners, if the gates read the same thumbnails in any order."""
    ordered = [shots[np.lexsort(corners[shots].T[::-1])] for shots in groups]
    before, after = ({corners[shots].tobytes() for shots in x} for x in (groups, ordered))
    return ordered if len(after) < len(before) else groups


def _best_of_each_site(groups: list[np.ndarray], spots: Spots) -> np.ndarray:
    """As many shots as a gate has, one for each site, and in the scan's order if it has one."""
    counts = [len(shots) for shots in groups]
    whole = np.array([shots for shots in groups if len(shots) == max(counts, key=counts.count)])
    best = whole[spots.strength[whole].argmax(0), np.arange(whole.shape[1])]
    others = whole != best
    if len(whole) > 1 and _agree(spots, whole[others], spots.centers[best][others.nonzero()[1]]):
        return best
    lit = np.flatnonzero(spots.strength > SURE)
    lit = lit[np.argsort(-spots.strength[lit])]
    tree, taken, chosen = spatial.KDTree(spots.centers[lit]), np.zeros(len(lit), bool), []
    for rank, k in enumerate(lit.tolist()):
        if not taken[rank]:
            taken[tree.query_ball_point(spots.centers[k], _SAME_SITE * spots.radius)] = True
            chosen.append(k)
    dark = [k for k in np.argsort(spots.strength)[: len(best)].tolist() if k not in chosen]
    return np.array((chosen + dark)[: len(best)])


def _agree(spots: Spots, shots: np.ndarray, places: np.ndarray) -> bool:
    """Whether the light of these `shots` is at those `places`."""
    light = np.square(spots.strength[shots] * (spots.strength[shots] > SURE))
    near = np.linalg.norm(spots.centers[shots] - places, axis=1) < 1.3 * _SAME_SITE * spots.radius
    return bool(light @ near >= _IN_ORDER * light.sum())


def _sites(
    acquisition: Acquisition, gate: int, shots: np.ndarray, spots: Spots, scan: Geometry
) -> np.ndarray:
    """The site of each of one gate's shots. Dark ones take those that are left."""
    places = scan.centers
    # A thumbnail must hold its site, and a full frame holds them all.
    low, ranks = acquisition.corners[shots] - spots.radius, np.arange(len(shots))
    high = low + acquisition.frame_shape + 2 * spots.radius
    in_order = len(shots) == len(places) and ((places > low) & (places < high)).all()
    if in_order and _agree(spots, shots, places):
        return ranks
    if len(shots) * len(places) > MOST_ASSIGNMENTS:
        raise acquisition.refusal(
            f"its gates do not take their {len(shots):,} shots in one order: give each shot's "
            "position in the shot table"
        )
    cost = spots.survey_of(gate).misfit_at(places, spots.radius)[np.argsort(np.argsort(shots))]
    cost += (np.ptp(cost) + 1) * ((places < low[:, None]) | (places > high[:, None])).any(2)
    # Where the light does not say, the order does.
    cost += _ORDER_WORTH * (np.abs(ranks[:, None] - np.arange(len(places))) / len(places)) ** 0.25
    sites = cost.argmin(1)
    chosen, own = optimize.linear_sum_assignment(cost)
    sites[chosen] = own
    return sites
