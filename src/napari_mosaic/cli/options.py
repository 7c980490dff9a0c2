"""The options that every command which restores has in common, declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from napari_mosaic.batch.recipe import EXTRAS, Recipe
from napari_mosaic.model import settings as choices
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.gate_units import as_nanoseconds
from napari_mosaic.model.limits import MAX_SHOTS
from napari_mosaic.model.settings import Settings


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


Array = Annotated[
    str | None,
    option(
        "The variable, channel, series or region to read, in a file with several; or a headerless "
        "file's rows, columns and type, as in '480x640 uint16'.",
        metavar="NAME",
    ),
]
PsfFile = Annotated[Path | None, option("Blur, as an image of a point source.", metavar="FILE")]
PsfWidth = Annotated[
    float | None, option("Blur, as a Gaussian's standard deviation in pixels.", metavar="PX")
]
Airy = Annotated[
    tuple[float, float, float] | None,
    option(
        "Blur, as an Airy pattern: pupil diameter (m), wavelength (m), angle of a pixel (rad).",
        metavar="D LAMBDA ANGLE",
    ),
]

Domes = Annotated[bool, option(f"Also write the dome table, OUT{EXTRAS['domes']}.", "--domes")]
Uncertainty = Annotated[
    bool, option(f"Also write each pixel's error, OUT{EXTRAS['uncertainty']}.", "--uncertainty")
]
Report = Annotated[bool, option(f"Also write a report, OUT{EXTRAS['report']}.", "--report")]
Unsmoothed = Annotated[
    bool, option(f"Also write the image to measure on, OUT{EXTRAS['unsmoothed']}.", "--unsmoothed")
]
BeamImage = Annotated[
    bool, option(f"Also write the fitted beam, OUT{EXTRAS['beam']}.", "--beam-image")
]
Daylight = Annotated[
    bool, option(f"Also write the passive image, OUT{EXTRAS['daylight']}.", "--daylight")
]
Picture = Annotated[
    bool,
    option(f"Also write a PNG with scale and colour bars, OUT{EXTRAS['picture']}.", "--picture"),
]
Cloud = Annotated[
    bool, option(f"Also write a sweep's point cloud, OUT{EXTRAS['cloud']}.", "--cloud")
]
Fuse = Annotated[
    int,
    option(
        "Let each frame draw on N mosaics before it and N after it; in a watch, on 2N before it. "
        "Such frames are cleaner, but not independent.",
        metavar="N",
    ),
]
Format = Annotated[
    Literal["tif", "mosaic"] | None,
    option("What an output folder gets for each input. Default: tif.", "--format"),
]


def extras(**asked: bool) -> tuple[str, ...]:
    return tuple(name for name, wanted in asked.items() if wanted)


def suffix(kind: str | None) -> str:
    return f".{kind or 'tif'}"


def _recipe(
    method: Annotated[
        str | None,
        option(f"{', '.join(choices.METHODS)}. Default: {choices.DEFAULT_METHOD}.", metavar="NAME"),
    ] = None,
    smoothing: Annotated[
        float | None,
        option("Weight of total variation as beta x sigma, near 1. Selects tv.", metavar="S"),
    ] = None,
    beta: Annotated[
        str | None,
        option(
            "The same weight in 1/counts, or 'best' to search it against a simulation's truth. "
            "Default: chosen from the scene.",
            metavar="B",
        ),
    ] = None,
    image_step: Annotated[
        str | None,
        option(f"Replace the method's own: {', '.join(choices.IMAGE_STEPS)}.", metavar="NAME"),
    ] = None,
    dome_step: Annotated[
        str | None,
        option(f"Replace the method's own: {', '.join(choices.DOME_STEPS)}.", metavar="NAME"),
    ] = None,
    bits: Annotated[int, option("Depth of the graph cut: 8 or 16.", metavar="N")] = Settings.bits,
    exclude: Annotated[
        str | None, option("Shots to leave out, counted from 0: 3,17,40-44.", metavar="SHOTS")
    ] = None,
    include: Annotated[
        str | None, option("Shots to keep even if they are flagged.", metavar="SHOTS")
    ] = None,
    array: Array = None,
    table: Annotated[
        Path | None, option("The shot table. Default: the one beside the frames.", metavar="FILE")
    ] = None,
    columns: Annotated[
        list[str] | None,
        option(
            "Say what a column of the table is, as in Pan=col. Repeatable.",
            "--column",
            metavar="HEADER=NAME",
        ),
    ] = None,
    dark: Annotated[
        Path | None, option("A dark frame, or a stack to average.", metavar="FILE")
    ] = None,
    flat: Annotated[
        Path | None, option("A flat field, or a stack to average.", metavar="FILE")
    ] = None,
    psf: PsfFile = None,
    psf_width: PsfWidth = None,
    airy: Airy = None,
    calibration: Annotated[
        Path | None, option("Reuse the calibration saved in a .mosaic file.", metavar="FILE")
    ] = None,
    beam: Annotated[
        Path | None,
        option("A photograph of the beam, or a .mosaic file to take it from.", metavar="FILE"),
    ] = None,
    radius: Annotated[
        float | None,
        option("w in pixels: a dome's standard deviation, half its 1/e^2 radius.", metavar="PX"),
    ] = None,
    sigma: Annotated[
        str | None,
        option("Read noise in counts, or 'wavelet' for the papers' estimate.", metavar="COUNTS"),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        option(
            "Hold a calibration value instead of finding it, as in offset=700. Repeatable.",
            "--set",
            metavar="NAME=VALUE",
        ),
    ] = None,
    pixel_angle: Annotated[
        float | None, option("What one pixel spans, in radians, as in 33e-6.", metavar="RAD")
    ] = None,
    distance: Annotated[
        float | None,
        option("The distance to the scene, in metres.", "--distance", "--range", metavar="M"),
    ] = None,
    wavelength: Annotated[
        float | None, option("The laser's, in metres. For Cn2.", metavar="M")
    ] = None,
    divergence: Annotated[
        float | None, option("The beam's 1/e^2 half-angle in radians. For Cn2.", metavar="RAD")
    ] = None,
    scanner_jitter: Annotated[
        float | None, option("The scanner's own, rms per axis in radians.", metavar="RAD")
    ] = None,
    delays: Annotated[
        tuple[str, str] | None,
        option(
            "Gates: the first delay and the step, where the files do not give them. In ns, or "
            "with a unit, as in 6.6us 2m.",
            metavar="FIRST STEP",
        ),
    ] = None,
    gates: Annotated[
        int | None, option("Gates: how many follow each other in one stack.", metavar="N")
    ] = None,
    gate: Annotated[str | None, option("Gates: how long each is open.", metavar="NS")] = None,
    pulse: Annotated[
        str | None, option("Gates: the pulse's FWHM. Default: estimated.", metavar="NS")
    ] = None,
    profiles: Annotated[
        Path | None,
        option("Gates: measured profiles, as a table or a restored .mosaic.", metavar="FILE"),
    ] = None,
    known_ranges: Annotated[
        Path | None,
        option("Gates: points to fit the profiles on, as a table or an image.", metavar="FILE"),
    ] = None,
    measure: Annotated[
        Path | None,
        option(
            f"Measure the marks saved in a .mosaic file, into OUT{EXTRAS['measurements']}.",
            metavar="FILE",
        ),
    ] = None,
    title: Annotated[
        str | None, option("The heading of the report and the picture.", metavar="TEXT")
    ] = None,
    notes: Annotated[str | None, option("Your own words for the report.", metavar="TEXT")] = None,
) -> Recipe:
    given = {
        "pixel_angle": pixel_angle,
        "distance": distance,
        "wavelength": wavelength,
        "divergence": divergence,
        "scanner_jitter": scanner_jitter,
        "title": title,
        "remarks": notes,
    }
    first, step = delays or (None, None)
    times = {"first": first, "step": step, "gate": gate, "pulse": pulse}
    gating: dict[str, Any] = {
        name: as_nanoseconds(text, "--delays" if name in ("first", "step") else f"--{name}")
        for name, text in times.items()
        if text is not None
    }
    gating |= {"count": gates, "profiles": profiles and profiles.absolute()}
    gating |= {"known_ranges": known_ranges and known_ranges.absolute()}
    best_beta, wavelet_sigma = beta == "best", sigma == "wavelet"
    if best_beta and smoothing is not None:
        raise MosaicError("Give --beta or --smoothing, not both")
    settings = Settings(
        method=method or ("tv" if best_beta else None),
        beta=None if beta is None or best_beta else _number("--beta", beta),
        smoothing=smoothing,
        image_step=image_step,
        dome_step=dome_step,
        bits=bits,
        exclude=_shots("--exclude", exclude),
        include=_shots("--include", include),
    )
    return Recipe(
        settings,
        array=array,
        table=table and table.absolute(),
        columns=tuple(_pair("--column", "Pan=col", text) for text in columns or ()),
        dark=dark and dark.absolute(),
        flat=flat and flat.absolute(),
        psf=psf and psf.absolute(),
        psf_width=psf_width,
        airy=airy,
        calibration_file=calibration and calibration.absolute(),
        overrides=tuple(map(_assignment, overrides or ())),
        beam=beam and beam.absolute(),
        radius=radius,
        sigma=None if sigma is None or wavelet_sigma else _number("--sigma", sigma),
        best_beta=best_beta,
        wavelet_sigma=wavelet_sigma,
        gates=tuple((name, value) for name, value in gating.items() if value is not None),
        annotations=tuple((name, value) for name, value in given.items() if value is not None),
        measure=measure and measure.absolute(),
    )


def with_recipe(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `recipe` parameter by the options that make one."""
    shared = inspect.signature(_recipe).parameters
    own = inspect.signature(command).parameters

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        recipe = _recipe(**{name: values.pop(name) for name in shared})
        command(recipe=recipe, **values)

    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in {**own, **shared}.items()
        if name != "recipe"
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise MosaicError(f"{name} must be a number, not {text!r}") from None


def _pair(option: str, example: str, text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise MosaicError(f"{option} takes NAME=VALUE, as in {example}, not {text!r}")
    return name.strip(), value.strip()


def _assignment(text: str) -> tuple[str, str]:
    name, value = _pair("--set", "offset=700", text)
    return name.replace("-", "_"), value


def _shots(name: str, text: str | None) -> tuple[int, ...]:
    shots: set[int] = set()
    for part in text.split(",") if text else ():
        ends = [end.strip() for end in part.split("-")]
        if len(ends) > 2 or not all(end.isdecimal() for end in ends):
            raise MosaicError(f"{name} takes shot numbers and ranges like 3,17,40-44, not {part!r}")
        first, last = sorted((int(ends[0]), int(ends[-1])))
        if last >= MAX_SHOTS:
            raise MosaicError(f"{name}: there is no shot {last}")
        shots.update(range(first, last + 1))
    return tuple(sorted(shots))
