"""Which range explains a set of gate values, whatever their brightness."""

import numpy as np

from napari_mosaic.model.gates import Profiles

# Scores of this many pairs of a pixel and a range are held at once.
_AT_ONCE = 1 << 19
# A range at which no gate has this share of its own best response cannot be seen.
UNSEEN = 0.05


def candidates(profiles: Profiles, turn: float) -> np.ndarray:
    """Places in the table whose mixes of the gates lie about `turn` radians apart.

    Where the mix does not change, as within one gate alone, the strongest place stands for all.
    """
    sizes = np.linalg.norm(profiles.shares, axis=0)
    seen = np.flatnonzero((profiles.shares / profiles.peaks[:, None]).max(0) > UNSEEN)
    mixes = profiles.shares[:, seen] / sizes[seen]
    path = np.linalg.norm(np.diff(mixes, prepend=mixes[:, :1]), axis=0).cumsum()
    stretch = (path / turn).astype(int)
    order = np.lexsort((-sizes[seen], stretch))
    return seen[order[np.flatnonzero(np.diff(stretch[order], prepend=-1))]]


def best_match(
    images: np.ndarray, profiles: Profiles, turn: float, trust: np.ndarray | None = None
) -> np.ndarray:
    """For (G, ...) gate values, the range among the `candidates` whose mix is nearest.

    With a `trust` for each value, the gates count that much.
    """
    places = candidates(profiles, turn)
    mixes = profiles.shares[:, places] / np.linalg.norm(profiles.shares[:, places], axis=0)
    values, mixes = images.reshape(len(images), -1).T, mixes.astype(np.float32)
    best, step = np.empty(len(values), np.intp), max(_AT_ONCE // len(places), 1)
    for part in (slice(at, at + step) for at in range(0, len(values), step)):
        if trust is None:
            best[part] = (values[part] @ mixes).argmax(1)
        else:
            own = trust.reshape(len(images), -1).T[part]
            best[part] = (values[part] * own @ mixes / np.sqrt(own @ mixes**2 + UNSEEN**2)).argmax(
                1
            )
    return profiles.ranges[places[best]].reshape(images.shape[1:])


def shares_at(
    profiles: Profiles, ranges: np.ndarray, slope: bool = False, out: np.ndarray | None = None
) -> np.ndarray:
    """`Profiles.at` in float32 and faster; or with `slope`, its derivative per metre."""
    table = np.gradient(profiles.shares, profiles.ranges, axis=1) if slope else profiles.shares
    known, last = profiles.ranges, len(profiles.ranges) - 1
    if np.ptp(steps := np.diff(known)) < 1e-6 * steps[0]:
        place = np.clip((ranges - known[0]) / steps.mean(), 0, last)
    else:
        place = np.interp(ranges, known, np.arange(len(known)))
    below = np.minimum(place.astype(np.intp), last - 1)
    beyond = (place - below).astype(np.float32)
    shares = np.empty((len(table), *below.shape), np.float32) if out is None else out
    for row, share in zip(table.astype(np.float32), shares, strict=True):
        np.multiply(np.diff(row).take(below), beyond, out=share)
        share += row.take(below)
    return shares


def without(values: np.ndarray, direction: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(G, ...) `values` less their weighted projection on `direction`, in place."""
    along, size = (
        np.einsum("g...,g...,g...->...", weight, direction, x) for x in (values, direction)
    )
    along /= size + 1e-30
    for row, part in zip(values, direction, strict=True):
        row -= along * part
    return values
