"""What was measured or given: the shots, and whatever is known about them."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_mosaic.model.beam import Domes
from napari_mosaic.model.blocks import Picked
from napari_mosaic.model.errors import MosaicError, refusal
from napari_mosaic.model.gates import Gates, Profiles
from napari_mosaic.model.limits import MAX_FIELD_SIDE, check_field, check_stack
from napari_mosaic.model.marks import Mark
from napari_mosaic.model.optics_units import OPTICS, check_optics

# The fields that may have a row for each shot.
PER_SHOT = (
    *("origins", "centers", "radius", "commands", "energies", "times", "shot_names"),
    *("delays", "gate", "gate_numbers"),
)


def overlap(origin: Any, size: Any, shape: Any) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where a window of `size` at `origin` meets the field: in the window, and in the field."""
    spans = [
        (min(max(start, 0), side), min(max(start + length, 0), side), start)
        for start, length, side in zip(origin, size, shape, strict=True)
    ]
    inside = tuple(slice(first - start, last - start) for first, last, start in spans)
    return inside, tuple(slice(first, last) for first, last, _ in spans)


@dataclass(frozen=True, eq=False)
class Truth:
    """What a simulation knows.

    Parameters
    ----------
    scene
        The scene in the shots' units.
    domes
        The true light, in the scene's coordinates.
    shifts
        (K, 2) pixels by which the scene lay displaced in each frame; None for a steady one.
    ranges
        The scene's range in metres, NaN where nothing returns; None without gates.

    Examples
    --------
    >>> import napari_mosaic as nm
    >>> truth = nm.simulate(np.ones((64, 64)), seed=0).truth
    >>> round(truth.psnr(truth.scene + 0.1))
    20
    """

    scene: np.ndarray
    domes: Domes
    shifts: np.ndarray | None = None
    ranges: np.ndarray | None = None

    def psnr(self, image: np.ndarray) -> float:
        """In dB. The peak is 1 for a scene in [0, 1], and the maximum for one in counts."""
        peak = max(float(self.scene.max()), 1.0)
        return float(10 * np.log10(peak**2 / max(np.mean((image - self.scene) ** 2), 1e-300)))


@dataclass(frozen=True, eq=False, repr=False)
class Acquisition:
    """One mosaic, or a sweep with one at each gate. Whatever is None is estimated from the shots.

    Parameters
    ----------
    shots
        (K, h, w) of any real dtype. A lazy stack needs `shape`, `dtype` and `shots[k]`. With
        (G,) `delays`, an array may have an axis of gates in front.
    origins, shape
        For thumbnails: their (K, 2) top-left corners, and the field's size.
    centers, radius
        The nominal domes: (K, 2) as (row, col), and w as a number or (K,).
    sigma, sigma_c, sigma_w
        The standard deviations of the noise (counts), the centres and the radii (pixels).
    commands, command_unit
        (K, 2) scanner positions as (y, x), and their unit, such as "mrad" or "V". Their affine map
        to pixels is fitted. A unit of angle then gives the pixel's angle.
    energies
        (K,) measured pulse energies in any unit.
    times
        (K,) when each shot was taken, in seconds. Without them, the shots' order stands for time.
    delays, gate, pulse
        In nanoseconds: (K,) times from the pulse's peak to the gate's opening; the gate's length,
        as a number or (K,); and the pulse's FWHM. With one delay, it is a plain mosaic.
    profiles, known_ranges
        In place of `gate` and `pulse`: the gates' measured `Profiles`; or (n, 3) points to fit
        them on, as row, column and metres.
    gate_numbers
        (K,) each shot's gate, from 0, where the files tell the gates apart but give no delays.
    pixel_size, pixel_unit
        The (row, col) size of a pixel, and its unit.
    pixel_angle, distance
        The angle that one pixel spans in radians, and the range to the scene in metres.
    wavelength, divergence, scanner_jitter
        The laser's wavelength in metres; its far-field half-angle at 1/e², and the scanner's own
        pointing error per axis, in radians. With the two above they turn the wander into Cn².
    dark, flat
        A dark frame in counts and a flat field with its dark removed, shaped like the field.
    psf
        The optics' point-spread function, sampled on pixels and centred.
    full_scale
        The largest count that the camera can give, where the file says so.
    source
        The file or folder, for messages.
    notes
        What reading skipped or assumed, a plain sentence each.
    truth
        What a simulation knows, to score a restoration against; None for real data.
    shot_names
        The name of each shot's own file, if it has one.
    marks
        What the analyst drew on the field to be measured.
    title, remarks
        The analyst's own heading and notes, for the report.

    Raises
    ------
    MosaicError
        If a value has the wrong shape, or is out of its range.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_mosaic as nm
    >>> acquisition = nm.Acquisition(np.zeros((81, 64, 80)), pixel_angle=33e-6, distance=1000)
    >>> len(acquisition), acquisition.shape
    (81, (64, 80))
    """

    shots: Any
    origins: Any = None
    shape: Any = None
    centers: Any = None
    radius: Any = None
    sigma: float | None = None
    sigma_c: float | None = None
    sigma_w: float | None = None
    _: KW_ONLY
    commands: np.ndarray | None = None
    energies: np.ndarray | None = None
    times: np.ndarray | None = None
    pixel_size: tuple[float, float] | None = None
    pixel_unit: str = ""
    dark: np.ndarray | None = None
    flat: np.ndarray | None = None
    psf: np.ndarray | None = None
    full_scale: float | None = None
    source: str = ""
    notes: tuple[str, ...] = ()
    truth: Truth | None = None
    command_unit: str = ""
    pixel_angle: float | None = None
    distance: float | None = None
    wavelength: float | None = None
    divergence: float | None = None
    scanner_jitter: float | None = None
    shot_names: tuple[str, ...] = ()
    marks: tuple[Mark, ...] = ()
    title: str = ""
    remarks: str = ""
    delays: Any = None
    gate: Any = None
    pulse: float | None = None
    profiles: Profiles | None = None
    known_ranges: Any = None
    gate_numbers: Any = None

    def __post_init__(self) -> None:
        self._check_shots()
        self._check_field()
        self._check_domes()
        self._check_optics()
        self._check_labels()
        self._check_gates()

    def __len__(self) -> int:
        return int(self.shots.shape[0])

    def __repr__(self) -> str:
        height, width = self.frame_shape
        shots = f"{len(self)} shots of {height}×{width}"
        shots += f" in {len(self.gates)} gates" if self.gates else ""
        return f"<Acquisition: {shots} on a field of {self.shape}>"

    @cached_property
    def gates(self) -> Gates | None:
        """The gates of a sweep; None for a plain mosaic."""
        if self.delays is not None:
            return Gates.of(self.delays, self.gate, self.source)
        if self.gate_numbers is None or (self.profiles is None and self.known_ranges is None):
            return None
        numbered = Gates.of(self.gate_numbers, None, self.source)
        return numbered and replace(numbered, timed=False)

    @property
    def has_profiles(self) -> bool:
        """Whether anything says how the gates' response changes with range."""
        return any(given is not None for given in (self.gate, self.profiles, self.known_ranges))

    @property
    def lacks_delays(self) -> bool:
        """Whether it has several gates, and nothing yet says when each opens."""
        several = self.gate_numbers is not None and np.ptp(self.gate_numbers) > 0
        return bool(several and self.gates is None)

    @property
    def frame_shape(self) -> tuple[int, int]:
        """The rows and columns of one frame, in pixels."""
        return int(self.shots.shape[1]), int(self.shots.shape[2])

    @property
    def corners(self) -> np.ndarray:
        """Every frame's top-left corner in the field: `origins`, or zeros for full frames."""
        return np.zeros((len(self), 2), np.int64) if self.origins is None else self.origins

    def frame(self, k: int) -> np.ndarray:
        """Shot k as stored, in native byte order."""
        frame = np.asarray(self.shots[k])
        return frame if frame.dtype.isnative else frame.astype(frame.dtype.newbyteorder("="))

    def shot_label(self, k: int) -> str:
        """The number of shot k, counted from 0, and its file's name: "150 (T07_0151.tif)"."""
        number = self.shots.numbers[k] if isinstance(self.shots, Picked) else k
        return f"{number} ({self.shot_names[k]})" if self.shot_names else str(number)

    def picked(self, shots: np.ndarray) -> "Acquisition":
        """Some of the `shots` as a plain mosaic. Messages give them the numbers that they had."""
        rows: dict[str, Any] = {
            name: np.asarray(values)[shots]
            for name in PER_SHOT
            if np.ndim(values := getattr(self, name)) and len(values)
        }
        rows |= dict.fromkeys(
            ("delays", "gate", "gate_numbers", "profiles", "known_ranges", "truth")
        )
        return replace(self, shots=Picked(self.shots, shots), **rows)

    def overlap(self, k: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """The part of frame k that lies in the field: as slices of the frame, and of the field."""
        corner = (0, 0) if self.origins is None else self.origins[k]
        return overlap(corner, self.frame_shape, self.shape)

    def refusal(self, cause: str) -> MosaicError:
        return refusal(self.source, cause)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _numbers(self, name: str, *shapes: tuple[int, ...], finite: bool = True) -> Any:
        """Freeze a field as floats of one of `shapes` (of any shape if none is given)."""
        if getattr(self, name) is None:
            return None
        try:
            values = np.array(getattr(self, name), float)
        except (TypeError, ValueError):
            raise self.refusal(f"{name} must be numbers") from None
        if shapes and values.shape not in shapes:
            raise self.refusal(
                f"{name} has shape {values.shape}, but {len(self)} shots on a field of "
                f"{self.shape or self.frame_shape} need {shapes[0]}"
            )
        if finite and not np.isfinite(values).all():
            raise self.refusal(f"{name} holds a missing or infinite value")
        values.flags.writeable = False
        self._set(name, values if values.ndim else float(values))
        return values

    def _check_shots(self) -> None:
        if not hasattr(self.shots, "dtype"):
            try:
                self._set("shots", np.asarray(self.shots))
            except ValueError:
                raise self.refusal("the shots are not all of one size") from None
        if len(self.shots.shape) == 4 and self.delays is not None:
            self._join_gates()
        if len(self.shots.shape) == 2:
            self._set("shots", np.asarray(self.shots)[None])
        if len(self.shots.shape) != 3:
            raise self.refusal(
                f"shots must be a stack (shots, rows, columns), not of shape {self.shots.shape}"
            )
        if np.dtype(self.shots.dtype).kind not in "buif":
            raise self.refusal(f"shots must be real numbers, not {self.shots.dtype}")
        check_stack(len(self), *self.frame_shape, self.source)

    def _join_gates(self) -> None:
        """Flatten the axis of gates. What is given for one gate's shots holds for every gate."""
        gates, count, *frame = self.shots.shape
        self._set("shots", self.shots.reshape(gates * count, *frame))
        for name in PER_SHOT:
            values, by_gate = getattr(self, name), name in ("delays", "gate")
            if np.shape(values)[:2] == (gates, count) and name not in (
                "origins",
                "centers",
                "commands",
            ):
                self._set(name, np.ravel(values))
            elif np.shape(values)[:1] == ((gates,) if by_gate else (count,)):
                self._set(
                    name, np.repeat(values, count) if by_gate else np.concatenate([values] * gates)
                )

    def _check_field(self) -> None:
        shape = self._numbers("shape", (2,))
        self._set("shape", None if shape is None else tuple(int(side) for side in shape))
        origins = self._numbers("origins", (len(self), 2))
        if origins is None:
            if self.shape not in (None, self.frame_shape):
                raise self.refusal(
                    f"frames of {self.frame_shape} on a field of {self.shape} are thumbnails, "
                    "and need their origins (top, left)"
                )
            self._set("shape", self.frame_shape)
            return
        if (origins != np.rint(origins)).any() or np.abs(origins).max() > MAX_FIELD_SIDE:
            raise self.refusal(
                f"thumbnail origins must be whole pixels, within the limit of {MAX_FIELD_SIDE:,}"
            )
        corners = origins.astype(np.int64)
        corners.flags.writeable = False
        self._set("origins", corners)
        if self.shape is None:
            self._set("shape", tuple(int(side) for side in corners.max(0) + self.frame_shape))
        check_field(self.shape[0], self.shape[1], self.source)
        outside = ((corners >= self.shape) | (corners + self.frame_shape <= 0)).any(1)
        if outside.any():
            raise self.refusal(
                f"thumbnail {outside.argmax()} lies outside the field of {self.shape}"
            )

    def _check_domes(self) -> None:
        count = len(self)
        self._numbers("centers", (count, 2))
        self._numbers("commands", (count, 2))
        self._numbers("times", (count,))
        for name, shapes in (("radius", [(count,), ()]), ("sigma", [()]), ("pixel_size", [(2,)])):
            values = self._numbers(name, *shapes)
            if values is not None and values.min() <= 0:
                raise self.refusal(
                    f"{name} must be positive, not zero or negative ({values.min():g})"
                )
        for name, shapes in (("sigma_c", [()]), ("sigma_w", [()]), ("energies", [(count,)])):
            values = self._numbers(name, *shapes)
            # An energy meter reads a little below zero on a misfire.
            least = None if values is None else np.median(values)
            if least is not None and (least < 0 or (name == "energies" and least == 0)):
                raise self.refusal(f"{name} must be positive, not {least:g}")
        if self.pixel_size is not None:
            self._set("pixel_size", tuple(float(size) for size in self.pixel_size))

    def _check_optics(self) -> None:
        self._numbers("dark", self.shape, finite=False)
        flat = self._numbers("flat", self.shape, finite=False)
        if flat is not None and not (flat > 0).any():
            raise self.refusal("the flat field holds no positive value")
        psf = self._numbers("psf")
        if psf is not None and (psf.ndim != 2 or psf.sum() <= 0):
            raise self.refusal("the point-spread function must be a 2-D image with a positive sum")
        for name in OPTICS:
            if (value := self._numbers(name, ())) is not None:
                check_optics(name, value)

    def _check_labels(self) -> None:
        self._set("shot_names", tuple(map(str, self.shot_names)))
        self._set("marks", tuple(self.marks))
        if len(self.shot_names) not in (0, len(self)):
            raise self.refusal(f"{len(self.shot_names)} shot names do not fit {len(self)} shots")
        if not all(isinstance(mark, Mark) for mark in self.marks):
            raise self.refusal("marks must be made with Mark(name, kind, shape, vertices)")

    def _check_gates(self) -> None:
        self._numbers("delays", (len(self),), finite=False)
        self._numbers("gate_numbers", (len(self),))
        for name, shapes in (("gate", [(len(self),), ()]), ("pulse", [()])):
            values = self._numbers(name, *shapes)
            if values is not None and values.min() <= 0:
                raise self.refusal(f"{name} must be a positive time in ns, not {values.min():g}")
        if not isinstance(self.profiles, Profiles | None):
            raise self.refusal("profiles must be made with Profiles(ranges, shares)")
        if self.gates and self.profiles and len(self.profiles.shares) != len(self.gates):
            raise self.refusal(
                f"there are {len(self.profiles.shares)} profiles for {len(self.gates)} gates"
            )
        if (points := self._numbers("known_ranges")) is None:
            return
        if points.shape[1:] != (3,):
            raise self.refusal("known_ranges must be (n, 3): a row, a column and metres")
        if self.profiles is not None:
            raise self.refusal("give the gates' profiles or points to fit them on, not both")
        if (outside := ((points[:, :2] <= -1) | (points[:, :2] >= self.shape)).any(1)).any():
            row, col, _ = points[outside.argmax()]
            raise self.refusal(
                f"the known range at row {row:g}, column {col:g} lies outside the field of "
                f"{self.shape}"
            )
