"""What the experiments share: the scenes, the papers' setting, and the form of an outcome."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from napari_mosaic.model import bench
from napari_mosaic.model.acquisition import Acquisition, Truth
from napari_mosaic.model.tiling import TILINGS
from napari_mosaic.simulation.simulator import simulate

T = TypeVar("T")


@dataclass(frozen=True)
class Scale:
    """How large the experiments are. The defaults are the papers'; less makes a quick trial."""

    side: int = bench.FIELD_SIDE
    domes_per_side: int = bench.DOMES_PER_SIDE
    runs: int = 10

    @property
    def spacing(self) -> float:
        return self.side / self.domes_per_side

    @property
    def zoom(self) -> float:
        """What the papers' lengths are multiplied by, so that the domes overlap as theirs do."""
        return self.spacing / Scale().spacing


@dataclass(frozen=True)
class Outcome:
    """One experiment: a sentence on how it was run, and its table, its figure or both."""

    caption: str
    table: pd.DataFrame | None = None
    figure: Figure | None = None


@dataclass(eq=False)
class Study:
    """Named scenes in [0, 1], each `scale.side` pixels square. `on_step` gets (done, in all)."""

    scenes: dict[str, np.ndarray]
    scale: Scale = field(default_factory=Scale)
    on_step: Callable[[int, int], None] = lambda done, total: None
    _shared: dict[Any, Any] = field(default_factory=dict)

    def shoot(
        self,
        name: str,
        tiling: str = "square",
        run: int = 0,
        radius: float = bench.RADIUS,
        sigma: float = bench.SIGMA,
        sigma_c: float = bench.SIGMA_C,
        sigma_w: float = bench.SIGMA_W,
    ) -> Acquisition:
        """Simulate a scene; the seed follows from its place among the scenes, and `run`."""
        scene, zoom = self.scenes[name], self.scale.zoom
        centers = TILINGS[tiling](scene.shape, self.scale.domes_per_side)
        seed = list(self.scenes).index(name) + run * len(self.scenes)
        return simulate(scene, centers, radius * zoom, sigma, sigma_c * zoom, sigma_w * zoom, seed)

    def pick(self, *wanted: str, skip: int = 0) -> list[str]:
        """The scenes that a paper's figure shows, or others where they are not to be had."""
        others = [name for name in self.scenes if name not in wanted] or list(self.scenes)
        chosen = (
            name if name in self.scenes else others[(skip + place) % len(others)]
            for place, name in enumerate(wanted)
        )
        return list(dict.fromkeys(chosen))

    def steps(self, items: Iterable[T]) -> Iterator[T]:
        """Go through `items`, reporting progress."""
        items = list(items)
        for done, item in enumerate(items):
            self.on_step(done, len(items))
            yield item

    def once(self, compute: Callable[..., T], *arguments: Any) -> T:
        """`compute(self, *arguments)`, kept for the other experiments that need it."""
        key = (compute, *arguments)
        if key not in self._shared:
            self._shared[key] = compute(self, *arguments)
        return self._shared[key]

    def psnr(self, name: str, image: np.ndarray, borders: bool = True) -> float:
        """With a peak of 1. Without `borders`, on the pixels at least N/2K' from the edge."""
        margin = 0 if borders else round(self.scale.spacing / 2)
        inside = slice(margin, self.scale.side - margin)
        return decibels(np.mean((image - self.scenes[name])[inside, inside] ** 2, dtype=float))


def decibels(mse: Any) -> float:
    return float(-10 * np.log10(max(mse, 1e-20)))


def truth_of(acquisition: Acquisition) -> Truth:
    assert acquisition.truth is not None
    return acquisition.truth


def with_mean(table: pd.DataFrame) -> pd.DataFrame:
    """`table`, whose first column names scenes, with a last row of means.

    A column with a gap gets no mean, which would be over other scenes than its neighbours'.
    """
    means = table.iloc[:, 1:].mean(skipna=False).to_dict()
    rows = pd.concat([table, pd.DataFrame([{table.columns[0]: "(mean)", **means}])])
    return rows.dropna(axis=1, how="all").reset_index(drop=True)
