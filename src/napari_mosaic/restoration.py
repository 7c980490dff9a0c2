"""What a restoration gives: the state after each round, and the result."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.calibration import Calibration, NoiseLaw
from napari_mosaic.model.forward import Background, Model, Motion, Sensor
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.ranging import Ranging, shading_map
from napari_mosaic.model.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

# The images of single gates are kept up to this many pixels, for a slider that goes to and fro.
_RECENT_PIXELS = 1 << 23
# The dome table's flags, and what each means. Its column `used` says whether a shot was left out.
FLAGS = {
    "excluded": "You left this shot out.",
    "misfire": "The pulse was far weaker than the others, or absent.",
    "no light": "No spot shows in this frame: a misfire, or a black part of the scene.",
    "no return": "The scene returned no light here: sky, or something out of the gate.",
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
        radius_error, gain_error, shift_row, shift_col, background, chi2, flag, used, roll and
        daylight. Lengths are in pixels. A centre is in the image's coordinates; in its own frame
        the spot, with the scene, lies `shift` further, turned by `roll` degrees. `background` is
        the shot's own addition to the offset, and `daylight` the passive image's strength in it.
    beta
        The weight of total variation in 1/counts; for `learned`, the one that `tv` would take.
    fused
        The shots as the image step saw them.
    calibration, settings, history
        What was found about the instrument, what was asked for, and each round's `Progress`.
    doubts
        A sentence for each reason not to trust the image; empty if none was found.
    daylight
        The passive image in counts, or None without daylight.
    saturated
        True where the camera clipped, so that the image is only a lower bound; None if nowhere.
    left_out
        (n, 3) samples, as (shot, row, col), that the other shots contradict; None if there are
        none.
    row_levels, column_levels
        (K, h) and (K, w) counts that banding and smear add to each frame; None without them.
    ranging
        For a sweep, its gates and their profiles; None for a plain mosaic. `image` is then the
        reflectance, and the dome table has the columns `gate` and `delay`.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> result = nm.restore(nm.simulate(nm.sample_scene("camera", (96, 96)), seed=0), "tv")
    >>> len(result.domes), bool(result.lit.all()), round(result.sigma, 2)
    (16, True, 0.1)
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
    daylight: np.ndarray | None = None
    saturated: np.ndarray | None = None
    left_out: np.ndarray | None = None
    row_levels: np.ndarray | None = None
    column_levels: np.ndarray | None = None
    ranging: Ranging | None = None

    @property
    def range(self) -> np.ndarray | None:
        """In metres; NaN where nothing returns or only one gate sees it, and None without gates."""
        return None if self.ranging is None else self.ranging.range

    @property
    def range_uncertainty(self) -> np.ndarray | None:
        """The standard deviation of the error of each pixel's `range`, in metres."""
        return None if self.ranging is None else self.ranging.uncertainty

    def gate_image(self, gate: int) -> np.ndarray:
        """One gate of a sweep by itself, in counts, as this result's method denoises it."""
        from napari_mosaic.image.image_steps import ImageStep

        assert self.ranging is not None
        recent = vars(self).setdefault("_recent_gates", {})
        if (image := recent.get(gate)) is None:
            maps = self.ranging.maps.channel(gate)
            image = recent[gate] = ImageStep(self.settings, maps)(maps)
            for old in list(recent)[: -_RECENT_PIXELS // image.size - 1]:
                recent.pop(old, None)
        return image

    def scene_of(self, k: int) -> np.ndarray:
        """The scene as shot k saw it: `image`, or in a sweep its own gate's."""
        if self.ranging is None:
            return self.image
        gate = int(self.ranging.gates.of_shot[k])
        return self.gate_image(gate) * shading_map(self.ranging.shading[gate], self.image.shape)

    @property
    def sigma(self) -> float:
        """The read noise, in counts."""
        return self.fused.sigma

    @property
    def smoothing(self) -> float:
        """The unit-free weight of total variation, β·σ."""
        return self.beta * self.sigma

    @property
    def method(self) -> str:
        """The method's name, such as "learned"."""
        return self.settings.method_name

    @property
    def fitted(self) -> Domes:
        """The fitted light, for drawing domes or as the `start` of another run."""
        centers = np.column_stack([self.columns["row"], self.columns["col"]])
        beam = self.calibration.beam or Beam()
        return Domes(centers, self.columns["radius"], self.columns["gain"], beam)

    def model(self, acquisition: Acquisition) -> Model:
        """The instrument as it was fitted to `acquisition`, for `model.forward.predict`."""
        known, domes, count = self.calibration, self.fitted, len(acquisition)
        columns = {
            name: np.zeros(count) for name in ("roll", "daylight", "background")
        } | self.columns
        shifts = np.column_stack([columns["shift_row"], columns["shift_col"]])
        motion = Motion(shifts, np.radians(columns["roll"])) if shifts.any() else None
        pattern = known.pattern if known.pattern is not None and known.pattern.size else None
        background = Background(
            known.offset or 0.0,
            columns["background"],
            columns["daylight"],
            acquisition.dark,
            pattern,
            self.row_levels,
            self.column_levels,
            self.daylight,
        )
        sensor = Sensor(
            known.noise or NoiseLaw(self.sigma),
            -np.inf if known.floor is None else known.floor,
            known.saturation or np.inf,
            np.reshape([] if known.bad_pixels is None else known.bad_pixels, (-1, 2)).astype(int),
            self.fused.response,
            self.fused.psf,
        )
        domes = replace(domes, centers=domes.centers + shifts)
        return Model(domes, motion, background, sensor, acquisition.corners)

    @cached_property
    def unsmoothed(self) -> np.ndarray:
        """B/W in counts: unbiased and noisy, the image to measure on. `image` where not `lit`."""
        measured = self.lit & (self.fused.weight > 0)
        return np.divide(self.fused.back, self.fused.weight, self.image.copy(), where=measured)

    @cached_property
    def domes(self) -> "pd.DataFrame":
        """The dome table, `columns`, as a DataFrame with a row per shot in input order."""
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

    `image` is shaped like the field. Before the last round it may be only a preview. In a sweep,
    `stage` says how far the work is.
    """

    image: np.ndarray
    domes: Domes
    progress: Progress
    result: Restoration | None = None
    stage: str = ""


def next_round(
    acquisition: Acquisition,
    image: np.ndarray,
    domes: Domes,
    used: np.ndarray,
    energy: float,
    energy_name: str,
    before: Domes | None = None,
) -> Round:
    """The round that ended in this state, from the domes `before` it. `image` may be empty."""
    progress, truth = (
        Progress(energy, energy_name, domes.distance(before or domes)),
        acquisition.truth,
    )
    if truth is not None:
        # A shot that is left out, such as a misfire, has no fitted dome to be wrong.
        error = domes.distance(truth.domes, used)
        progress = replace(
            progress, dome_error=error, psnr=truth.psnr(image) if image.size else None
        )
    return Round(image, domes, progress)
