"""Finding the shots among the named arrays of an HDF5, NumPy, MATLAB or FITS file."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_mosaic.io.errors import AmbiguousArray, NoImage, file_error, listed
from napari_mosaic.io.formats.frames import Frames, mosaic_length
from napari_mosaic.io.names import natural_key, plain_role
from napari_mosaic.io.stack import JoinedStack, LazyStack


@dataclass(frozen=True)
class Variable:
    """An array of real numbers with (row, col) as its last axes, and how to open it."""

    shape: tuple[int, ...]
    open: Callable[[], LazyStack]

    @property
    def count(self) -> int:
        return math.prod(self.shape[:-2])


def choose(path: Path, variables: dict[str, Variable], array: str | None) -> Frames:
    """The array that is asked for, or the only one that can be the shots."""
    variables = {
        name: variable
        for name, variable in variables.items()
        if len(variable.shape) >= 2 and 0 not in variable.shape
    }
    merged = _merge_series(path, variables)
    roles = {name: plain_role(name.rsplit("/", 1)[-1]) for name in merged}
    candidates = _candidates({name: merged[name] for name in merged if not roles[name]} or merged)
    if not candidates:
        raise NoImage(f"{path}: it holds no image or stack of real numbers")
    variables |= merged
    if array is None and len(candidates) > 1:
        sizes = (f"{name} ({'×'.join(map(str, merged[name].shape))})" for name in candidates)
        raise AmbiguousArray(
            f"{path}: several arrays could be the shots; choose one as the array: "
            f"{listed(sizes, 20)}",
            candidates,
        )
    name = candidates[0] if array is None else array.lstrip("/")
    if name not in variables:
        raise file_error(path, f"it has no image or stack named {array!r}, only {listed(merged)}")
    chosen = variables[name]
    # A dark frame that lies in another group belongs to another run.
    beside = {
        roles[other]: merged[other].open()
        for other in merged
        if roles[other] and other != name and name.startswith(other.rpartition("/")[0])
    }
    return Frames(
        chosen.open(),
        mosaic_length=mosaic_length(chosen.shape),
        dark=beside.get("dark"),
        flat=beside.get("flat"),
        notes=(f"Read the array {name}.",) if len(merged) > 1 else (),
    )


def _candidates(variables: dict[str, Variable]) -> list[str]:
    """The stacks; failing those the images; failing those the single rows and columns."""
    ranks = {name: (v.count > 1, min(v.shape[-2:]) > 1) for name, v in variables.items()}
    return [name for name in sorted(ranks, key=natural_key) if ranks[name] == max(ranks.values())]


def _merge_series(path: Path, variables: dict[str, Variable]) -> dict[str, Variable]:
    """Make one stack, "frame_*", of the single images "frame_1", "frame_2" and so on."""
    series = defaultdict(list)
    for name in sorted(variables, key=natural_key):
        is_image = variables[name].count == 1 and min(variables[name].shape[-2:]) > 1
        series[re.sub(r"\d+", "*", name) if is_image else name].append(name)
    merged = {}
    for pattern, names in series.items():
        if len(names) == 1:
            merged[names[0]] = variables[names[0]]
        else:
            members = {name: variables[name] for name in names}
            shape = (len(names), *members[names[0]].shape[-2:])
            merged[pattern] = Variable(shape, partial(_join, path, members))
    return merged


def _join(path: Path, members: dict[str, Variable]) -> LazyStack:
    first, *others = members
    for name in others:
        if members[name].shape[-2:] != members[first].shape[-2:]:
            raise file_error(path, f"the frames {first} and {name} differ in size")
    return JoinedStack([member.open() for member in members.values()])
