"""What the numbers in a series of frames' names say about frames that are missing."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})(\D*)", re.DOTALL)


def counter(name: str) -> tuple[str, int]:
    """A name with * for its last number, and that number: ("shot*", 7) for "shot007"."""
    match = _LAST_NUMBER.fullmatch(name)
    return (f"{match[1]}*{match[3]}", int(match[2])) if match else (name, 0)


def counting_step(counters: Sequence[tuple[str, int]]) -> int | None:
    """By how much sorted names count up; None if their numbers are no count, but times."""
    steps = Counter(b[1] - a[1] for a, b in pairwise(counters) if a[0] == b[0] and b[1] > a[1])
    if not steps:
        return None
    step = min(steps)
    count = steps[step]
    regular = count >= 0.5 * steps.total() and not any(other % step for other in steps)
    return step if regular else None


def gaps(names: Sequence[str]) -> list[str]:
    """The numbers that a sorted series of names skips, as "17" or "20 to 23"."""
    counters = [counter(name) for name in names]
    step = counting_step(counters)
    return [
        str(a + step) if b == a + 2 * step else f"{a + step} to {b - step}"
        for (series, a), (following, b) in pairwise(counters)
        if step and series == following and b > a + step
    ]


def places(counters: Sequence[tuple[str, int]], length: int) -> list[int]:
    """Each frame's place in a sequence of mosaics of `length`. A skipped number keeps its own."""
    step = counting_step(counters)
    if step is None:
        return list(range(len(counters)))
    unbroken = [1] * len(counters)
    for k in reversed(range(len(counters) - 1)):
        if counters[k + 1] == (counters[k][0], counters[k][1] + step):
            unbroken[k] += unbroken[k + 1]
    found, stretch = [0], 1
    for (before, now), ahead in zip(pairwise(counters), unbroken[1:], strict=True):
        place = found[-1] + 1
        if before[0] == now[0]:
            skipped = max(0, (now[1] - before[1]) // step - 1)
            # A counter that ran on between two mosaics has lost no frame.
            between = place % length == ahead % length == 0 and 2 * skipped >= length
            found.append(place if between else place + skipped)
            stretch += 1
        else:
            # In "m3_s17", the first number counts mosaics; in "row3_col7" it does not.
            found.append(place + (-place % length if 2 * stretch > length else 0))
            stretch = 1
    return found
