"""The choices that a user makes about a restoration, and their defaults."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from napari_mosaic.model.errors import MosaicError

if TYPE_CHECKING:
    from napari_mosaic.model.acquisition import Acquisition

IMAGE_STEPS = ("learned", "primal-dual", "graph-cut")
DOME_STEPS = ("gauss-newton", "gradient", "nesterov", "bfgs")
BITS = (8, 16)


class Method(NamedTuple):
    """An image step, a dome step, and what must come to rest for a descent on F to stop."""

    image_step: str
    dome_step: str
    stop: str


METHODS = {
    "learned": Method("learned", "gauss-newton", "image"),
    "tv": Method("primal-dual", "gauss-newton", "image"),
    "paper-2012": Method("graph-cut", "gradient", "domes"),
    "paper-2014": Method("graph-cut", "bfgs", "image"),
}
DEFAULT_METHOD = "learned"
_EDITS = ("exclude", "include", "moved", "masked")


@dataclass(frozen=True)
class Settings:
    """How to restore. None leaves the choice to the product.

    Parameters
    ----------
    method
        A key of `METHODS`. Giving only `beta` or `smoothing` selects "tv".
    beta, smoothing
        The weight of total variation: β in 1/counts, or the unit-free β·σ.
    image_step, dome_step
        Replace that part of the method.
    bits
        The grey levels of the graph cut.
    exclude, include
        Shots to leave out, and shots to keep whole even if they are flagged: their numbers from 0,
        or a boolean mask.
    moved
        (shot, row, col): better starts for single domes.
    masked
        (shot, row, first column, column past the last): runs of pixels to leave out of one shot,
        in the field's coordinates.

    Examples
    --------
    >>> settings = Settings(smoothing=1.5, exclude=[False, True, True])
    >>> settings.method_name, settings.exclude
    ('tv', (1, 2))
    """

    method: str | None = None
    beta: float | None = None
    smoothing: float | None = None
    image_step: str | None = None
    dome_step: str | None = None
    bits: int = BITS[0]
    exclude: tuple[int, ...] = ()
    include: tuple[int, ...] = ()
    moved: tuple[tuple[int, float, float], ...] = ()
    masked: tuple[tuple[int, int, int, int], ...] = ()

    def __post_init__(self) -> None:
        for name in ("exclude", "include"):
            object.__setattr__(self, name, _shots(name, getattr(self, name)))
        object.__setattr__(self, "moved", _rows("moved", self.moved, int, float, float))
        object.__setattr__(self, "masked", _rows("masked", self.masked, int, int, int, int))
        for name, choices in (
            ("method", METHODS),
            ("image_step", IMAGE_STEPS),
            ("dome_step", DOME_STEPS),
            ("bits", BITS),
        ):
            value = getattr(self, name)
            if value is not None and value not in tuple(choices):
                names = ", ".join(map(str, choices))
                raise MosaicError(f"Unknown {name.replace('_', ' ')} {value!r}: choose {names}")
        for name in ("beta", "smoothing"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise MosaicError(f"{name} must be zero or positive, not {value}")
        if self.beta is not None and self.smoothing is not None:
            raise MosaicError("Give beta or smoothing (β·σ), not both")
        if self._weighted and self.steps.image_step == "learned":
            raise MosaicError("beta and smoothing weigh total variation: choose the method tv")

    def changed(self, **options: Any) -> "Settings":
        """These settings with other fields."""
        if unknown := options.keys() - (names := [field.name for field in fields(self)]):
            raise MosaicError(f"Unknown option {min(unknown)!r}: choose {', '.join(names)}")
        return replace(self, **options)

    def with_edits_of(self, other: "Settings") -> "Settings":
        """These settings with the shots that `other` excludes, includes, moves and masks."""
        return replace(self, **{name: getattr(other, name) for name in _EDITS})

    def for_shots(self, shots: list[int]) -> "Settings":
        """These settings for a mosaic of only those `shots`, which it numbers from 0."""
        new = {shot: number for number, shot in enumerate(shots)}
        return replace(
            self,
            exclude=tuple(new[k] for k in self.exclude if k in new),
            include=tuple(new[k] for k in self.include if k in new),
            moved=tuple((new[k], row, col) for k, row, col in self.moved if k in new),
            masked=tuple((new[k], row, a, b) for k, row, a, b in self.masked if k in new),
        )

    def check(self, acquisition: "Acquisition") -> None:
        """Refuse edits that this acquisition has no place for."""
        count, (height, width) = len(acquisition), acquisition.shape
        for shot in (*self.exclude, *self.include, *(edit[0] for edit in self.moved + self.masked)):
            if not 0 <= shot < count:
                raise acquisition.refusal(
                    f"there is no shot {shot}: they run from 0 to {count - 1}"
                )
        if len(self.exclude) == count:
            raise acquisition.refusal("every shot is excluded")
        for shot, row, *cols in self.moved + self.masked:
            if not (-height <= row <= 2 * height and -width <= min(cols) <= max(cols) <= 2 * width):
                raise acquisition.refusal(f"the edit of shot {shot} lies far outside the field")

    @property
    def _weighted(self) -> bool:
        return self.beta is not None or self.smoothing is not None

    @property
    def method_name(self) -> str:
        # A weight, or one of the papers' steps, belongs to total variation.
        own_steps = self.image_step != "learned" and (self.image_step or self.dome_step)
        return self.method or ("tv" if self._weighted or own_steps else DEFAULT_METHOD)

    @property
    def steps(self) -> Method:
        method = METHODS[self.method_name]
        return Method(
            self.image_step or method.image_step, self.dome_step or method.dome_step, method.stop
        )


def _shots(name: str, given: Any) -> tuple[int, ...]:
    try:
        values = [getattr(value, "item", lambda value=value: value)() for value in given]
    except (TypeError, ValueError):
        raise MosaicError(f"{name} must be a list of shots, not {given!r}") from None
    if values and all(isinstance(value, bool) for value in values):
        return tuple(k for k, marked in enumerate(values) if marked)
    return tuple(sorted({k for (k,) in _rows(name, [[value] for value in values], int)}))


def _rows(name: str, given: Any, *kinds: type) -> tuple[tuple[Any, ...], ...]:
    """Rows of finite numbers of these kinds. A fraction is not rounded to make a whole number."""
    try:
        rows = [tuple(row) for row in given]
        made = tuple(tuple(kind(x) for kind, x in zip(kinds, row, strict=True)) for row in rows)
        if list(made) == rows and all(math.isfinite(x) for row in made for x in row):
            return made
    except (TypeError, ValueError, OverflowError):
        pass
    words = ", ".join("a whole number" if kind is int else "a number" for kind in kinds)
    raise MosaicError(f"Each entry of {name} must be {words}")
