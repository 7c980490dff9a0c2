"""Which of a watched folder's files make one mosaic. Only their names are looked at."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from napari_mosaic.io.names import family, natural_key, plain_role, role
from napari_mosaic.io.numbering import counter, counting_step, places
from napari_mosaic.io.sources import master_stem, run_stem, stem
from napari_mosaic.io.suffixes import FORMATS


class Group(NamedTuple):
    """A mosaic's files in order, the `series` that they are of, and the numbers that they skip."""

    files: tuple[str, ...]
    series: str
    missing: tuple[int, ...] = ()


class _Name(NamedTuple):
    order: tuple
    name: str
    stem: str
    suffix: str
    family: str
    counter: tuple[str, int]
    run: str
    has_role: bool


# A folder is sorted anew whenever a file arrives.
@lru_cache(maxsize=1 << 18)
def _parse(name: str) -> _Name:
    path = Path(name)
    bare, run = stem(path), run_stem(path)
    suffix, has_role = path.suffix.lower(), role(bare) is not None
    return _Name(natural_key(name), name, bare, suffix, family(run), counter(bare), run, has_role)


def sort_files(names: Iterable[str], frames_per_mosaic: int | None) -> tuple[list[Group], set[str]]:
    """The mosaics in order, and the files that are dark frames or flat fields."""
    files = sorted(map(_parse, names))
    # As in a folder that is read: "dark_room_1" is a shot if its series is the main one.
    shots = [file for file in files if not (file.has_role and plain_role(file.stem))]
    sizes = Counter(file.family for file in sorted(shots, key=lambda file: file.has_role))
    main = next(iter(dict(sizes.most_common(1))), None)
    shots = [file for file in shots if not file.has_role or file.family == main]
    references = {file.name for file in files} - {file.name for file in shots}
    rank = {suffix: place for place, suffix in enumerate(FORMATS)}
    best = {f.stem: f for f in sorted(shots, key=lambda file: -rank.get(file.suffix, 0))}
    shots = [file for file in shots if best[file.stem] is file or file.suffix not in rank]
    if frames_per_mosaic is None:
        return _stacks(shots), references
    # Names that share their letters with no other, such as hashes, make one series.
    pooled = 2 * sizes[main or ""] <= len(shots) and sizes[main or ""] < frames_per_mosaic
    series = defaultdict(list)
    for file in shots:
        series["" if pooled else file.family].append(file)
    groups = [g for name, own in series.items() for g in _cut(own, name, frames_per_mosaic)]
    return groups, references


def _stacks(files: list[_Name]) -> list[Group]:
    """Each file is a mosaic, with the files that it is continued in or that it is the master of."""
    runs = defaultdict(list)
    stems = {file.stem for file in files}
    for file in files:
        master = master_stem(file.stem)
        runs[master if master in stems and master != file.stem else file.run, file.suffix].append(
            file
        )
    return [
        Group(tuple(f.name for f in sorted(own, key=lambda f: f.stem != run)), own[0].family)
        for (run, _), own in runs.items()
    ]


def _cut(files: list[_Name], series: str, length: int) -> Iterator[Group]:
    """Frames in mosaics of `length`."""
    counters = [file.counter for file in files]
    placed, step = dict(zip(places(counters, length), files, strict=True)), counting_step(counters)
    end = max(placed)
    for _, mosaic in groupby(placed, lambda place: place // length):
        own = list(mosaic)
        start, first = own[0] - own[0] % length, placed[own[0]].counter[1]
        empty = [at for at in range(start, min(start + length, end)) if at not in placed]
        missing = tuple(first + (at - own[0]) * (step or 1) for at in empty)
        yield Group(tuple(placed[at].name for at in own), series, missing)
