"""What the name of a file or an array says about it."""

import re
from collections.abc import Iterable
from typing import Literal

Role = Literal["dark", "flat"]

_ROLES: dict[Role, str] = {"dark": "darks?|backgrounds?|bg", "flat": "flats?"}
_QUALIFIERS = "(?:master|mean|avg|average|frame|field|image|current|[mun]?s)*"


def natural_key(name: object) -> tuple[list[str | int], str]:
    """Sorts names as people count: 1, 2, 10."""
    # Without its suffix, "run" comes before "run (2)".
    parts = re.split(r"(\d+)", re.sub(r"(\.ome)?\.[a-z]\w{1,5}$", "", str(name).casefold()))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], str(name)


def family(name: str) -> str:
    """A name's letters, which the members of a numbered series share."""
    return re.sub(r"[\W\d_]+", "", name.casefold())


def is_numbered(name: str) -> bool:
    return any(letter.isdigit() for letter in name)


def channel_in(name: str) -> str:
    """The channel that a name gives, as "1" in "img_t003_ch1"; "r3_c1" is a row and a column."""
    letters = (
        "channel|chan|ch"
        if re.search(r"(?<![a-z])r(ow)?_?\d", name.lower())
        else "channel|chan|ch|c"
    )
    match = re.search(
        rf"(?<![a-z])(?:(?:{letters})[_-]?0*(\d+)|(red|green|blue)(?![a-z]))", name.lower()
    )
    return (match[1] or match[2]) if match else ""


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+|\d+(?:[mun]s)?", name)


def role(name: str) -> Role | None:
    """Whether a word of the name marks a dark frame or a flat field."""
    if re.search("subtracted|corrected|removed", name.casefold()):
        return None
    return next(filter(None, map(plain_role, _words(name))), None)


def plain_role(name: str) -> Role | None:
    """The role of a name that says nothing else, as "dark_003" does and "dark_room" does not."""
    for kind, words in _ROLES.items():
        if re.fullmatch(f"{_QUALIFIERS}(?:{words}){_QUALIFIERS}", family(name)):
            return kind
    return None


def _label(name: str) -> frozenset[str]:
    """The words and numbers that say which run a name belongs to."""
    words = (word.casefold().lstrip("0") or "0" for word in _words(name) if not plain_role(word))
    return frozenset(word for word in words if not re.fullmatch(_QUALIFIERS, word))


def own_references(
    references: Iterable[str], shots: Iterable[str], other_runs: Iterable[str]
) -> list[str]:
    """Of some dark frames, or flat fields, those of the run whose files or arrays are `shots`.

    They are those that are named after it; failing that, those that are named after no run.
    """
    own = frozenset.intersection(*map(_label, shots))
    others = [label for label in map(_label, other_runs) if not own <= label]
    labels = {name: _label(name) for name in references}

    def names_a_run(label: frozenset[str]) -> bool:
        return bool(label) and any(label <= run for run in (own, *others))

    # "dark_1" goes with "run_1" only if there are several runs, and every such number is one's.
    numbered = [label for label in labels.values() if label and all(map(str.isdecimal, label))]
    if not (others and all(map(names_a_run, numbered))):
        labels = {name: frozenset() if key in numbered else key for name, key in labels.items()}
    # A number behind the run's name, as in "run1_dark_003", counts the dark frames.
    named = [
        name
        for name, label in labels.items()
        if label and (label <= own or (own and _label(re.sub(r"\d+$", "", name)) == own))
    ]
    words = {word for run in (own, *others) for word in run if not word.isdecimal()}
    return named or [
        name for name, label in labels.items() if not (label & words or names_a_run(label))
    ]
