"""What the name of a file or an array says about it."""

import re
from typing import Literal

Role = Literal["dark", "flat"]

_ROLES: dict[Role, str] = {"dark": "dark|background|bg", "flat": "flat"}
_QUALIFIERS = "(?:master|mean|avg|average|frame|field|image|current|[mun]?s)*"


def natural_key(name: object) -> tuple[list[str | int], str]:
    """Sorts names as people count: 1, 2, 10."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], str(name)


def family(name: str) -> str:
    """A name's letters, which the members of a numbered series share."""
    return re.sub(r"[\W\d_]+", "", name.casefold())


def is_numbered(name: str) -> bool:
    return any(letter.isdigit() for letter in name)


def role(name: str) -> Role | None:
    """Whether a word of the name marks a dark frame or a flat field."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return next(filter(None, map(plain_role, words)), None)


def plain_role(name: str) -> Role | None:
    """The role of a name that says nothing else, as "dark_003" does and "dark_room" does not."""
    for kind, words in _ROLES.items():
        if re.fullmatch(f"{_QUALIFIERS}(?:{words}){_QUALIFIERS}", family(name)):
            return kind
    return None
