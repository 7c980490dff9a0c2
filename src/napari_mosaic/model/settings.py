"""The choices that a user makes about a restoration, and their defaults."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from napari_mosaic.model.errors import MosaicError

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
DEFAULT_METHOD = "tv"


@dataclass(frozen=True)
class Settings:
    """How to restore. None leaves the choice to the product.

    Attributes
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
        Shots to leave out, and shots to keep even if they are flagged.
    moved
        (shot, row, col): better starts for single domes.
    masked
        (shot, row, first column, column past the last): runs of pixels to leave out of one shot,
        in the field's coordinates.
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
            object.__setattr__(self, name, tuple(sorted({int(k) for k in getattr(self, name)})))
        moved = tuple((int(k), float(row), float(col)) for k, row, col in self.moved)
        object.__setattr__(self, "moved", moved)
        object.__setattr__(self, "masked", tuple(tuple(map(int, run)) for run in self.masked))
        for name, choices in (
            ("method", METHODS),
            ("image_step", IMAGE_STEPS),
            ("dome_step", DOME_STEPS),
            ("bits", BITS),
        ):
            value = getattr(self, name)
            if value is not None and value not in choices:
                names = ", ".join(map(str, choices))
                raise MosaicError(f"Unknown {name.replace('_', ' ')} {value!r}: choose {names}")
        for name in ("beta", "smoothing"):
            value = getattr(self, name)
            if value is not None and not (math.isfinite(value) and value >= 0):
                raise MosaicError(f"{name} must be zero or positive, not {value}")
        if self.beta is not None and self.smoothing is not None:
            raise MosaicError("Give beta or smoothing (β·σ), not both")
        if self._weighted and self.steps.image_step == "learned":
            raise MosaicError("beta and smoothing weigh total variation: choose the method tv")

    @property
    def _weighted(self) -> bool:
        return self.beta is not None or self.smoothing is not None

    @property
    def method_name(self) -> str:
        return self.method or ("tv" if self._weighted else DEFAULT_METHOD)

    @property
    def steps(self) -> Method:
        method = METHODS[self.method_name]
        return Method(
            self.image_step or method.image_step, self.dome_step or method.dome_step, method.stop
        )
