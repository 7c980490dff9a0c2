"""Finding the shots among the named arrays of an HDF5, NumPy, MATLAB or FITS file."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_mosaic.io.errors import AmbiguousArray, NoImage, file_error, listed
from napari_mosaic.io.formats.frames import Frames
from napari_mosaic.io.names import Role, natural_key, own_references, plain_role, role
from napari_mosaic.io.stack import JoinedStack, LazyStack


@dataclass(frozen=True)
class Variable:
    """An array of real numbers, how to open it, and its axes' letters if the file labels them."""

    shape: tuple[int, ...]
    open: Callable[[], LazyStack]
    axes: str = ""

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
    single, merged = dict(variables), _merge_series(path, variables)
    candidates = _candidates({name: merged[name] for name in merged if not _role(name)} or merged)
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
    others = [other for other in candidates if other != name]
    own = {kind: _references(single, kind, name, others) for kind in ("dark", "flat")}
    notes = [f"Read the array {name}."] if len(merged) > 1 else []
    if unused := [n for n in single if _role(n) and not any(n in own[kind] for kind in own)]:
        reason = "not this run's; to use one, give it as the dark frame or flat field"
        notes += [f"Skipped {listed(unused)}: {reason}."] if not _role(name) else []
    dark, flat = (join(path, members) if members else None for members in own.values())
    return Frames(
        chosen.open(),
        shape=chosen.shape,
        axes=chosen.axes,
        dark=dark,
        flat=flat,
        notes=tuple(notes),
    )


def _role(name: str) -> Role | None:
    """The role that an array's own name gives it, or that of its group, as in "dark/data"."""
    *groups, own = name.split("/")
    return role(own) or (plain_role(groups[-1]) if groups else None)


def _references(
    variables: dict[str, Variable], kind: str, name: str, others: list[str]
) -> dict[str, Variable]:
    """The dark frames or flat fields of the array `name`: in its group, or the nearest above."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for other in sorted(variables, key=natural_key) if not _role(name) else ():
        if _role(other) == kind:
            marked = other if role(other.rpartition("/")[2]) else other.rpartition("/")[0]
            group, slash, own = marked.rpartition("/")
            groups[group + slash][other] = own
    for group in sorted(filter(name.startswith, groups), key=len, reverse=True):
        runs = [run.removeprefix(group) for run in (name, *others) if run.startswith(group)]
        if found := own_references(groups[group].values(), runs[:1], runs[1:]):
            return {other: variables[other] for other, own in groups[group].items() if own in found}
    return {}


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
            merged[pattern] = Variable(shape, partial(join, path, members))
    return merged


def join(path: Path, members: dict[str, Variable]) -> LazyStack:
    first, *others = members
    for name in others:
        if members[name].shape[-2:] != members[first].shape[-2:]:
            raise file_error(path, f"the frames {first} and {name} differ in size")
    return JoinedStack([member.open() for member in members.values()])
