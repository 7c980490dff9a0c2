"""How files are to be restored, in plain values that travel to a worker and key a resumed run."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_mosaic.batch.window import Window
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.optics_units import OPTICS, check_optics
from napari_mosaic.model.settings import Settings

if TYPE_CHECKING:
    import numpy as np

    from napari_mosaic.model.acquisition import Acquisition
    from napari_mosaic.model.beam import Beam
    from napari_mosaic.model.calibration import Calibration

# What can be written beside an image, and how its name ends. A plain OUT.csv would be taken for
# the shot table of OUT.tif.
EXTRAS = {
    "domes": "-domes.csv",
    "uncertainty": "-uncertainty.tif",
    "range_uncertainty": "-range-uncertainty.tif",
    "cloud": "-cloud.ply",
    "report": "-report.html",
    "unsmoothed": "-unsmoothed.tif",
    "beam": "-beam.tif",
    "daylight": "-daylight.tif",
    "picture": "-picture.png",
    "measurements": "-measurements.csv",
    "series": "-series.csv",
    "video": "-video.mp4",
}
_OF_SWEEPS = ("range_uncertainty", "cloud")


@dataclass(frozen=True)
class Recipe:
    """All that decides the outputs, apart from the input itself.

    Attributes
    ----------
    array, table, columns
        As for `read`, with `columns` as (header, new name) pairs.
    dark, flat, psf
        Image files. The blur may instead be a Gaussian of `psf_width` pixels, or the `airy`
        pattern of (pupil diameter, wavelength, pixel angle). With `unblurred`, not even the
        input's own is undone.
    calibration_file, overrides
        A .mosaic file whose calibration is reused, and (name, value) pairs held on top of it.
    beam
        A photograph of the beam, or a .mosaic file whose fitted beam alone is reused.
    radius, sigma
        As in `Acquisition`, in place of what the input says.
    best_beta, wavelet_sigma
        The papers' choices: β by golden section against the truth, σ from wavelets.
    gates
        (name, value) pairs: the arguments of `with_gates` that follow the acquisition.
    recording, shots_per_mosaic
        Either makes the input a sequence of mosaics, and the output a movie.
    fuse, deep, frame_rate
        For a recording: `fuse` as in `restore_recording`; one deep image in place of the movie; and
        the mosaics a second, in place of the shot table's times.
    annotations, measure
        (field, value) pairs of `Acquisition` that no fit reads, such as its optics and its title;
        and a .mosaic file whose marks are measured.
    extras
        Keys of `EXTRAS`. With `measure`, the measurements are always written: for a movie, in
        its series.
    """

    settings: Settings = field(default_factory=Settings)
    _: KW_ONLY
    array: str | None = None
    table: Path | None = None
    columns: tuple[tuple[str, str], ...] = ()
    dark: Path | None = None
    flat: Path | None = None
    psf: Path | None = None
    psf_width: float | None = None
    airy: tuple[float, float, float] | None = None
    unblurred: bool = False
    calibration_file: Path | None = None
    overrides: tuple[tuple[str, str], ...] = ()
    beam: Path | None = None
    radius: float | None = None
    sigma: float | None = None
    best_beta: bool = False
    wavelet_sigma: bool = False
    gates: tuple[tuple[str, Any], ...] = ()
    recording: bool = False
    shots_per_mosaic: int | None = None
    fuse: int = 0
    deep: bool = False
    frame_rate: float | None = None
    annotations: tuple[tuple[str, float | str], ...] = ()
    measure: Path | None = None
    extras: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if unknown := set(self.extras) - EXTRAS.keys():
            raise MosaicError(f"Unknown extra {unknown.pop()!r}: choose {', '.join(EXTRAS)}")
        for name in ("radius", "sigma", "psf_width", "frame_rate"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise MosaicError(f"{name} must be positive, not {value:g}")
        for name, given in self.annotations:
            if name in OPTICS:
                check_optics(name, float(given))
        if self.shots_per_mosaic is not None and self.shots_per_mosaic < 2:
            raise MosaicError(f"A mosaic needs at least 2 shots, not {self.shots_per_mosaic}")
        if any(Window.around(self.fuse)) and self.deep:
            raise MosaicError("A deep image fuses all the mosaics: give fuse or deep, not both")

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments of `read` that follow the path."""
        return {"array": self.array, "table": self.table, "columns": dict(self.columns)}

    @property
    def is_recording(self) -> bool:
        return self.recording or self.shots_per_mosaic is not None or self.deep or self.fuse > 0

    @property
    def makes_movie(self) -> bool:
        return self.is_recording and not self.deep

    @property
    def files(self) -> tuple[Path, ...]:
        named = (
            self.table,
            self.dark,
            self.flat,
            self.psf,
            self.calibration_file,
            self.beam,
            self.measure,
            *(value for _, value in self.gates if isinstance(value, Path)),
        )
        return tuple(path for path in named if path)

    def outputs(self, output: Path, gated: bool = False) -> dict[str, Path]:
        """Every file that is asked for with `output`, which is under "image".

        Only a sweep, which is `gated`, has a point cloud, and a range with its own uncertainty.
        """
        table = "series" if self.makes_movie else "measurements"
        extras = (*self.extras, table) if self.measure else self.extras
        extras += ("range_uncertainty",) * ("uncertainty" in extras)
        extras = tuple(name for name in extras if gated or name not in _OF_SWEEPS)
        beside = {name: output.with_name(output.stem + EXTRAS[name]) for name in extras}
        return {"image": output, **beside}

    def load(self) -> "Instrument":
        """Read the files that the recipe names."""
        from napari_mosaic.io.calibration_file import override, read_calibration
        from napari_mosaic.io.reading import read_image

        saved = read_calibration(self.calibration_file) if self.calibration_file else None
        calibration = override(saved, dict(self.overrides))
        if self.beam:
            calibration = replace(calibration, beam=_beam(self.beam))
        given = {
            "radius": self.radius,
            "sigma": self.sigma,
            "psf": blur_kernel(self.psf, self.psf_width, self.airy),
            **dict(self.annotations),
        }
        return Instrument(
            calibration,
            None if self.dark is None else read_image(self.dark, average=True),
            None if self.flat is None else read_image(self.flat, average=True),
            ({"psf": None} if self.unblurred else {})
            | {name: value for name, value in given.items() if value is not None},
            self.wavelet_sigma,
            _marked(self.measure) if self.measure else None,
            dict(self.gates),
        )


@dataclass(frozen=True, eq=False)
class Instrument:
    """What a recipe says about the bench, read once for any number of mosaics."""

    calibration: "Calibration"
    dark: "np.ndarray | None"
    flat: "np.ndarray | None"
    given: dict[str, Any]
    wavelet_sigma: bool
    marked: "Acquisition | None" = None
    gates: dict[str, Any] = field(default_factory=dict)

    def equip(self, acquisition: "Acquisition") -> "Acquisition":
        """The acquisition with all that the recipe adds to it."""
        from napari_mosaic.io.references import with_references

        if self.dark is not None or self.flat is not None:
            acquisition = with_references(acquisition, self.dark, self.flat)
        if self.gates:
            from napari_mosaic.io.gate_inputs import with_gates

            acquisition = with_gates(acquisition, **self.gates)
        given = dict(self.given)
        if self.marked is not None:
            if self.marked.shape != acquisition.shape:
                raise acquisition.refusal(
                    f"its field is {acquisition.shape}, but the marks of {self.marked.source} "
                    f"were drawn on one of {self.marked.shape}"
                )
            given["marks"] = self.marked.marks
        if self.wavelet_sigma:
            from napari_mosaic.tuning import wavelet_sigma

            given["sigma"] = wavelet_sigma(acquisition)
        return replace(acquisition, **given) if given else acquisition


def _beam(path: Path) -> "Beam | None":
    from napari_mosaic.io.calibration_file import read_calibration
    from napari_mosaic.io.reading import is_mosaic, read_image

    if is_mosaic([path]):
        return read_calibration(path).beam
    from napari_mosaic.calibration.photograph import measured_beam

    return measured_beam(read_image(path, average=True))


def _marked(path: Path) -> "Acquisition":
    from napari_mosaic.io.mosaic_file import read_acquisition

    acquisition = read_acquisition(path)
    if not acquisition.marks:
        raise acquisition.refusal("it holds no marks: draw them in the Measure tab, and save it")
    return acquisition


def blur_kernel(
    file: Path | None, width: float | None, airy: tuple[float, float, float] | None
) -> "np.ndarray | None":
    """The point-spread function in whichever one of three ways it is given."""
    ways = sum(way is not None for way in (file, width, airy))
    if not ways:
        return None
    if ways > 1:
        raise MosaicError("Give the blur in one way: an image, a Gaussian width or an Airy pattern")
    from napari_mosaic.io.reading import read_image
    from napari_mosaic.model import psf

    if width is not None:
        return psf.gaussian_psf(width)
    return psf.measured_psf(read_image(file, average=True)) if file else psf.airy_psf(*airy or ())
