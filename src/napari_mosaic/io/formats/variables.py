"""Finding the shots among the named arrays of an HDF5, NumPy, MATLAB or FITS file."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_mosaic.io.errors import AmbiguousArray, NoImage, file_error, listed
from napari_mosaic.io.formats.axes import MOST_CHANNELS, Samples, guess_axes
from napari_mosaic.io.formats.colours import COLOUR_NOTE
from napari_mosaic.io.formats.frames import Frames
from napari_mosaic.io.names import Role, natural_key, own_references, plain_role, role
from napari_mosaic.io.stack import JoinedStack, LazyStack


@dataclass(frozen=True)
class Variable:
    """An array of real numbers, how to open it, and its axes' letters if the file labels them."""

    shape: tuple[int, ...]
    open: Callable[[], LazyStack]
    axes: str = ""
    in_colour: bool = False

    @property
    def count(self) -> int:
        return math.prod(self.shape[:-2])


def choose(path: Path, variables: dict[str, Variable], array: str | None) -> Frames:
    """The array that is asked for, or the only one that can be the shots."""
    variables = {
        name: _as_grey(variable)
        for name, variable in variables.items()
        if len(variable.shape) >= 2 and 0 not in variable.shape
    }
    single, merged = dict(variables), _merge_series(path, variables)
    shots = {name: merged[name] for name in merged if not _role(name)}
    if all(variable.count == 1 for variable in shots.values()):
        # "dark_room" is a stack of shots if there is no other.
        shots |= {
            n: v for n, v in merged.items() if not plain_role(n.rpartition("/")[2]) and v.count > 1
        }
    candidates = _candidates(shots or merged)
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
    offered = {} if plain_role(name.rpartition("/")[2]) else single
    offered = {other: v for other, v in offered.items() if _starred(other) != name != other}
    own = {kind: _references(offered, kind, name, others) for kind in ("dark", "flat")}
    notes = [f"Read the array {name}."] if len(merged) > 1 else []
    notes += [COLOUR_NOTE] * chosen.in_colour
    if unused := [n for n in offered if _role(n) and not any(n in own[kind] for kind in own)]:
        reason = "not this run's; to use one, give it as the dark frame or flat field"
        notes.append(f"Skipped {listed(unused)}: {reason}.")
    dark, flat = (join(path, members) if members else None for members in own.values())
    return Frames(
        chosen.open(),
        shape=chosen.shape,
        axes=chosen.axes,
        dark=dark,
        flat=flat,
        notes=tuple(notes),
    )


def _as_grey(variable: Variable) -> Variable:
    """Without a last axis of colours, so that a picture is not counted as a stack."""
    shape, axes = variable.shape, variable.axes or guess_axes(variable.shape)
    if not (axes.endswith("YXS") and shape[-1] in (1, 3, 4)):
        return variable
    return Variable(
        shape[:-1],
        lambda: Samples(variable.open(), shape, as_grey=True),
        variable.axes[:-1],
        shape[-1] > 1,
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
    for other in sorted(variables, key=natural_key):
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
    by_group: dict[str, list[str]] = defaultdict(list)
    for name in sorted(variables, key=natural_key):
        is_image = variables[name].count == 1 and min(variables[name].shape[-2:]) > 1
        group, slash, own = name.rpartition("/")
        series[_starred(name) if is_image else name].append(name)
        by_group[group + slash + _starred(own)] += [name] * is_image
    # Groups that each hold many images may be separate runs, so each is offered too.
    for pattern, names in by_group.items():
        if len(names) > MOST_CHANNELS and len(series[_starred(pattern)]) > len(names):
            series[pattern] = names
    merged = {}
    for pattern, names in series.items():
        if len(names) == 1:
            merged[names[0]] = variables[names[0]]
        else:
            members = {name: variables[name] for name in names}
            shape = (len(names), *members[names[0]].shape[-2:])
            merged[pattern] = Variable(shape, partial(join, path, members))
    return merged


def _starred(name: str) -> str:
    """A name with * for each number but a channel's."""
    return re.sub(r"(?i)((?<![a-z])(?:channel|chan|ch)[_-]?\d+)|\d+", lambda n: n[1] or "*", name)


def join(path: Path, members: dict[str, Variable]) -> LazyStack:
    first, *others = members
    for name in others:
        if members[name].shape[-2:] != members[first].shape[-2:]:
            raise file_error(path, f"the frames {first} and {name} differ in size")
    return JoinedStack([member.open() for member in members.values()])
