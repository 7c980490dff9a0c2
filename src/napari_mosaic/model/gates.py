"""Range gates: which shots share one, and how much of a return at each range it lets through."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_mosaic.model.errors import MosaicError, refusal
from napari_mosaic.model.gate_units import METRES_PER_NS
from napari_mosaic.model.limits import MAX_DELAY, MAX_GATES

_FWHM = (8 * np.log(2)) ** 0.5
# Measured delays are one gate's if they lie this many times closer together than the gates do.
_TIMING_JITTER = 10
# A gate with this many times the usual number of shots was shot twice, and one with under this
# share is a slip of the pen.
_REPEATED, _STRAY = 1.5, 0.25
_FEWEST_SHOTS = 2
# Delays that scatter by less than this share of the gate, or of a hundredth of themselves, are one.
_STEADY = 0.05
# Gates that all lie within this share of their length show the same picture.
_LEAST_SWEEP = 0.01
# A profile is tabulated at this many points to the pulse's σ, and to this many σ past the gate.
_STEPS, _TAIL, _MOST_POINTS = 12, 2.0, 20_000


class BadDelays(MosaicError):
    """Delays that make no sweep."""


def _refusal(source: str, cause: str) -> BadDelays:
    return BadDelays(str(refusal(source, cause)))


@dataclass(frozen=True, eq=False)
class Gates:
    """The G gates of a sweep, by rising delay. Times are in nanoseconds.

    Attributes
    ----------
    delays, lengths
        When each opens after the pulse's peak, and for how long; `lengths` is None if not known.
    of_shot
        (K,) the gate that each shot was taken through.
    timed
        False if the `delays` are only the gates' numbers, which do for measured profiles.
    """

    delays: np.ndarray
    lengths: np.ndarray | None
    of_shot: np.ndarray
    timed: bool = True

    @classmethod
    def of(cls, delays: np.ndarray, lengths: Any, source: str = "") -> "Gates | None":
        """The gates of shots with these (K,) `delays`; None if they all have the same delay."""
        _check_times(delays, lengths, source)
        if not np.ptp(delays):
            return None
        own = np.broadcast_to(0.0 if lengths is None else lengths, delays.shape)
        of_shot = _groups(delays, own)
        counts = np.bincount(of_shot)
        # One delay, logged with its jitter.
        if counts.min() < _FEWEST_SHOTS and np.ptp(delays) < _STEADY * max(
            own.min(), 0.01 * delays.min()
        ):
            return None
        means = [np.bincount(of_shot, x - x[0]) / counts + x[0] for x in (delays, own)]
        gates = cls(means[0], None if lengths is None else means[1], of_shot)
        if lengths is not None and np.ptp(gates.delays) < _LEAST_SWEEP * own.min():
            raise _refusal(
                source,
                f"the delays differ by only {np.ptp(delays):.3g} ns, which a gate of "
                f"{own.min():g} ns cannot tell apart: check their unit",
            )
        gates._check_counts(counts, source)
        return gates

    def __len__(self) -> int:
        return len(self.delays)

    @cached_property
    def shots(self) -> list[np.ndarray]:
        """The numbers of each gate's shots, in the order in which they were taken."""
        order = np.argsort(self.of_shot, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.of_shot))[:-1])

    def label(self, gate: int | np.integer) -> str:
        """Such as "6680.5 ns"."""
        return f"{self.delays[gate]:.6g} ns" if self.timed else f"no. {self.delays[gate]:g}"

    def _check_counts(self, counts: np.ndarray, source: str) -> None:
        usual = int(np.sort(counts)[(len(counts) - 1) // 2])
        if usual < _FEWEST_SHOTS and counts.max() < 2 * _FEWEST_SHOTS:
            raise _refusal(
                source,
                f"its {counts.sum():,} shots have {len(counts):,} different delays, but a sweep "
                "has a whole mosaic at each. If these are no gate delays, leave them out",
            )
        if len(counts) > MAX_GATES:
            raise _refusal(
                source, f"{len(counts):,} gates are more than the limit of {MAX_GATES:,}"
            )
        if counts.min() < max(_STRAY * np.median(counts), _FEWEST_SHOTS):
            raise _refusal(
                source,
                f"the delay {self.label(counts.argmin())} has only {counts.min()} of the shots, "
                f"where others have {counts.max():,}: a delay is mistyped, or shots are missing",
            )
        if counts.max() >= _REPEATED * usual:
            raise _refusal(
                source,
                f"the delay {self.label(counts.argmax())} has {counts.max():,} shots, where "
                f"{self.label(np.abs(counts - usual).argmin())} has {usual:,}: it is repeated, or "
                "shots are missing. Give each scan its own delay",
            )


def _check_times(delays: np.ndarray, lengths: Any, source: str) -> None:
    if not np.isfinite(delays).all():
        raise _refusal(source, f"the delay of shot {np.isfinite(delays).argmin()} is missing")
    if not np.ptp(delays):
        return
    if delays.max() > MAX_DELAY:
        raise _refusal(
            source,
            f"a delay of {delays.max():.3g} ns is past the limit of {MAX_DELAY:g}: check its unit",
        )
    if lengths is not None and (closing := (delays + lengths).min()) <= 0:
        raise _refusal(
            source,
            f"a gate closes {-closing:g} ns before the pulse leaves: a delay is the time from the "
            "pulse's peak to the gate's opening",
        )


def _groups(delays: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Number the gates. A logged delay may jitter about the one that was set."""
    values, ranks = np.unique(delays, return_inverse=True)
    if len(values) > 2 and np.median(np.bincount(ranks)) ** 2 < len(delays) / _TIMING_JITTER:
        steps = np.diff(values)
        ordered = np.sort(steps)
        clear = np.flatnonzero(ordered[1:] > _TIMING_JITTER * ordered[:-1])
        if len(clear) and 2 * clear[-1] >= len(steps):
            ranks = np.append(0, np.cumsum(steps > ordered[clear[-1]]))[ranks]
    kinds = np.unique(lengths, return_inverse=True)[1]
    return np.unique(ranks * (kinds.max() + 1) + kinds, return_inverse=True)[1]


def passed(ranges: Any, delays: np.ndarray, lengths: Any, pulse: float) -> np.ndarray:
    """(G, ...): the share of a Gaussian pulse of FWHM `pulse` that returns within each gate."""
    from scipy.special import ndtr

    times, width = np.asarray(ranges) / METRES_PER_NS, pulse / _FWHM
    opening, closing = (np.subtract.outer(at, times) / width for at in (delays, delays + lengths))
    return ndtr(closing) - ndtr(opening)


@dataclass(frozen=True, eq=False)
class Profiles:
    """How strongly each gate shows a surface, against its range.

    Parameters
    ----------
    ranges
        (N,) rising ranges in metres. No range is given outside them.
    shares
        (G, N) responses, with the gates by rising delay, in any one unit.
    errors
        (N,) metres by which a range may be off because the profiles are; None if they are exact.
    pedestal
        (G,) counts that each gate shows whatever the scene, as backscatter does.
    passive
        Whether all gates also show one passive image, so that only their differences count.

    Examples
    --------
    >>> profiles = Profiles([100, 120], [[1, 0], [0, 1]])
    >>> profiles.at(105.0).tolist()
    [0.75, 0.25]
    """

    ranges: Any
    shares: Any
    errors: np.ndarray | None = None
    pedestal: np.ndarray | None = None
    passive: bool = False

    def __post_init__(self) -> None:
        try:
            ranges, shares = np.array(self.ranges, float), np.array(self.shares, float)
        except (TypeError, ValueError):
            raise MosaicError("Gate profiles must be numbers") from None
        if ranges.ndim != 1 or len(ranges) < 2 or shares.shape[1:] != ranges.shape:
            raise MosaicError("Gate profiles need two or more ranges, and a row for each gate")
        if not (np.isfinite(shares).all() and np.isfinite(ranges).all() and shares.max() > 0):
            raise MosaicError("Gate profiles must be finite, and somewhere above zero")
        if np.diff(ranges).min() <= 0:
            raise MosaicError("The ranges of gate profiles must rise, with none repeated")
        object.__setattr__(self, "ranges", ranges)
        object.__setattr__(self, "shares", shares)

    @classmethod
    def of_pulse(cls, gates: Gates, pulse: float) -> "Profiles":
        """Those of square gates under a Gaussian pulse, whose FWHM is `pulse` nanoseconds."""
        assert gates.lengths is not None
        width = pulse / _FWHM
        first, last = gates.delays.min(), (gates.delays + gates.lengths).max()
        count = min(int(((last - first) / width + 2 * _TAIL) * _STEPS), _MOST_POINTS)
        ranges = METRES_PER_NS * np.linspace(first - _TAIL * width, last + _TAIL * width, count)
        return cls(ranges, passed(ranges, gates.delays, gates.lengths, pulse))

    @property
    def peaks(self) -> np.ndarray:
        """Each gate's best response."""
        return np.maximum(self.shares.max(1), 1e-6 * self.shares.max())

    @property
    def middles(self) -> np.ndarray:
        """The range about which each gate is at its best, in metres."""
        weights = np.square(self.shares.clip(0)) * np.gradient(self.ranges) + 1e-300
        return weights @ self.ranges / weights.sum(1)

    def at(self, ranges: Any) -> np.ndarray:
        """(G, ...): each gate's response at these `ranges`, in metres."""
        return np.array([np.interp(ranges, self.ranges, shares) for shares in self.shares])

    def metres_per_turn(self, ranges: np.ndarray) -> np.ndarray:
        """The change of range that turns the mix of gates by a radian, at these `ranges`."""
        mixes = self.shares / (np.linalg.norm(self.shares, axis=0) + 1e-300)
        rate = np.linalg.norm(np.gradient(mixes, self.ranges, axis=1), axis=0)
        return np.interp(ranges, self.ranges, 1 / np.maximum(rate, 1 / np.ptp(self.ranges)))
