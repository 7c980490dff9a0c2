"""What the solver gives: the state after each round, and the result."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

# The dome table's flags, and what each means. A flagged shot is left out unless it is included.
FLAGS = {
    "excluded": "You left this shot out.",
    "misfire": "The pulse was far weaker than the others, or absent.",
    "no light": "No spot shows in this frame: a misfire, or a black part of the scene.",
    "outlier": "This shot disagrees with the shots that overlap it, as after a stray reflection.",
}


@dataclass(frozen=True)
class Progress:
    """One round in numbers, for convergence plots. The last two need a simulation's truth."""

    energy: float
    energy_name: str
    movement: float
    dome_error: float | None = None
    psnr: float | None = None


@dataclass(frozen=True, eq=False)
class Restoration:
    """A restored mosaic.

    Attributes
    ----------
    image
        The scene, float32, in the shots' units with the background removed.
    lit
        False where no dome gave light, so that the image is only filled in.
    columns
        The dome table, a row per shot: row, col, radius, gain, row_error, col_error,
        radius_error, gain_error, shift_row, shift_col, background, chi2, flag and used. A centre
        is in the image's coordinates; in its own frame the spot, with the scene, lies `shift`
        further. `background` is the shot's own addition to the offset.
    beta
        The weight of total variation in 1/counts; for `learned`, the one that `tv` would take.
    fused
        The shots as the image step saw them.
    doubts
        A sentence for each reason not to trust the image; empty if none was found.
    """

    image: np.ndarray
    lit: np.ndarray
    columns: dict[str, np.ndarray]
    beta: float
    fused: Fused
    calibration: Calibration
    settings: Settings
    history: tuple[Progress, ...] = ()
    doubts: tuple[str, ...] = ()

    @property
    def sigma(self) -> float:
        """The read noise, in counts."""
        return self.fused.sigma

    @property
    def smoothing(self) -> float:
        return self.beta * self.sigma

    @property
    def method(self) -> str:
        return self.settings.method_name

    @property
    def fitted(self) -> Domes:
        """The fitted light, for drawing domes or as the `start` of another run."""
        centers = np.column_stack([self.columns["row"], self.columns["col"]])
        beam = self.calibration.beam or Beam()
        return Domes(centers, self.columns["radius"], self.columns["gain"], beam)

    @cached_property
    def unsmoothed(self) -> np.ndarray:
        """B/W in counts: unbiased and noisy, the image to measure on. `image` where not `lit`."""
        measured = self.lit & (self.fused.weight > 0)
        return np.divide(self.fused.back, self.fused.weight, self.image.copy(), where=measured)

    @cached_property
    def domes(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns).rename_axis("shot")

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """The standard deviation of each pixel's error, computed on first use."""
        from napari_mosaic.image.uncertainty import expected_error

        return expected_error(self.fused, self.image)


@dataclass(frozen=True, eq=False)
class Round:
    """The loop's state after one round; the last one carries the result.

    `image` is shaped like the field. Before the last round it may be only a preview.
    """

    image: np.ndarray
    domes: Domes
    progress: Progress
    result: Restoration | None = None
