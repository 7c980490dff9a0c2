"""One self-contained HTML page from which a restoration can be judged."""

from collections import Counter
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from napari_mosaic.analysis.colors import (
    BEAM_COLORMAP,
    COVERAGE_COLORMAP,
    SATURATED_COLOR,
    UNLIT_COLOR,
)
from napari_mosaic.analysis.coverage import (
    BEAM_REACH,
    beam_image,
    restored_coverage,
    typical_radius,
    unmeasured,
)
from napari_mosaic.analysis.run import Run
from napari_mosaic.analysis.shots import compare_shot, worst_first
from napari_mosaic.analysis.turbulence import describe_turbulence
from napari_mosaic.analysis.units import PixelSize, angular, in_physical_units, pixel_sizes
from napari_mosaic.analysis.wander import describe_wander
from napari_mosaic.analysis.wording import (
    FINE,
    describe_length,
    describe_pixel,
    figure,
    pulse_jitter,
    verdict,
)
from napari_mosaic.io.atomic import atomic_write
from napari_mosaic.io.guard import protect_inputs
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.report_measurements import comparison, measurements
from napari_mosaic.io.report_pictures import (
    RESIDUAL_SCALE,
    Scale,
    flaws,
    picture,
    scale_bar,
    scene_scale,
)
from napari_mosaic.io.report_ranges import range_maps
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import refusal
from napari_mosaic.restoration import FLAGS, Restoration

REPORT_SUFFIXES = (".html", ".htm")
# What a browser still opens at once. Past these, the page keeps the worst shots and says so.
MAX_RINGS = 12_000
MAX_LISTED = 2_000
CLOSE_UPS = 6
CLOSE_UP_SIDE = 240


def write_report(
    path: str | Path, acquisition: Acquisition, result: Restoration, other: Run | None = None
) -> None:
    """Write one web page that needs no other file: the verdict first, then all that backs it.

    Parameters
    ----------
    path
        Its name ends in .html.
    acquisition
        The run. Its `title` and `remarks` head the page, its `marks` are measured, and its optics
        give the units and Cn².
    result
        Its restoration.
    other
        A second result to compare it with.

    Raises
    ------
    MosaicError
        If the result is that of another acquisition, or the file may not be written.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import napari_mosaic as nm
    >>> acquisition = nm.simulate(nm.sample_scene(shape=(64, 64)), radius=8, seed=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "report.html")
    ...     nm.write_report(path, acquisition, nm.restore(acquisition, "tv"))
    ...     "Dome map" in path.read_text("utf-8")
    True
    """
    path = Path(path)
    protect_inputs(path, input_files(acquisition))
    if path.suffix.lower() not in REPORT_SUFFIXES:
        raise refusal(str(path), "a report is a web page, so its name must end in .html")
    if (len(acquisition), acquisition.shape) != (len(result.columns["row"]), result.image.shape):
        raise acquisition.refusal("this result was restored from another acquisition")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=figure, count="{:,}".format, share=_share)
    order = worst_first(result)
    flags = result.columns["flag"]
    flagged = order[~np.isin(flags[order], FINE)]
    maps, sizes = _maps(acquisition, result), pixel_sizes(acquisition, result)
    pixel_height, pixel_width = in_physical_units(acquisition, result).pixel_size or (1, 1)
    grey = maps["estimate"]["scale"]
    page = environment.get_template("report.html.jinja").render(
        acquisition=acquisition,
        result=result,
        name=acquisition.title or Path(acquisition.source).name or "Mosaic",
        verdict=verdict(result),
        pixel=describe_pixel(sizes[1:]),
        bar=scale_bar(acquisition.shape[1], sizes[-1]),
        beam=_beam(result, angular(sizes)),
        turbulence=describe_turbulence(acquisition, result),
        **measurements(acquisition, result, grey),
        comparison=other and comparison(acquisition, result, other, grey),
        aspect=acquisition.shape[1] * pixel_width / (acquisition.shape[0] * pixel_height),
        summary=_summary(acquisition, result),
        **maps,
        ranges=range_maps(result),
        **_rings(result, order[:MAX_RINGS]),
        reasons=[
            (flag, count, FLAGS.get(flag, ""))
            for flag, count in Counter(map(str, flags[flagged])).most_common()
        ],
        flagged=_rows(result, flagged[:MAX_LISTED]),
        close_ups=[
            _close_up(acquisition, result, int(k), grey.high / 2) for k in flagged[:CLOSE_UPS]
        ],
        residual_scale=RESIDUAL_SCALE,
        flagged_count=len(flagged),
        most_rings=MAX_RINGS,
        unlit_color=UNLIT_COLOR,
        saturated_color=SATURATED_COLOR,
        version=version("napari-mosaic"),
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
    )
    with atomic_write(path) as temporary:
        temporary.write_text(page, "utf-8", "replace")


def _close_up(
    acquisition: Acquisition, result: Restoration, k: int, level: float
) -> dict[str, Any]:
    shot = compare_shot(acquisition, result, k, close_up=True)
    both = np.concatenate([shot.data[shot.valid], shot.model[shot.valid]])
    low, high = _percentile(both, [1, 99.9])
    # A misfire should look dark, not have its noise stretched to white.
    grey = Scale("gray", low, max(high, low + level))
    return {
        "shot": k,
        "flag": result.columns["flag"][k],
        "data": picture(shot.data, grey, side=CLOSE_UP_SIDE),
        "model": picture(shot.model, grey, side=CLOSE_UP_SIDE),
        "residual": picture(shot.residual, RESIDUAL_SCALE, side=CLOSE_UP_SIDE),
    }


def _summary(acquisition: Acquisition, result: Restoration) -> dict[str, Any]:
    columns = result.columns
    used = np.asarray(columns["used"], bool)
    errors = np.concatenate([columns["row_error"][used], columns["col_error"][used]])
    truth = acquisition.truth
    return {
        "used": int(used.sum()),
        "lit": result.lit.mean(),
        "unlit": int(unmeasured(result).sum()),
        "saturated": 0 if result.saturated is None else int(result.saturated.sum()),
        "chi2": _percentile(columns["chi2"][used], 50),
        "center_error": _percentile(errors, 50),
        "jitter": pulse_jitter(result),
        "wander": describe_wander(result, angular(pixel_sizes(acquisition, result))),
        "error": None if truth is None else np.sqrt(np.mean((result.image - truth.scene) ** 2)),
    }


def _beam(result: Restoration, sizes: tuple[PixelSize, ...]) -> dict[str, Any]:
    light = beam_image(result)
    return {
        "url": picture(light, Scale(BEAM_COLORMAP, 0, float(light.max()))),
        "reach": BEAM_REACH,
        "radius": describe_length(typical_radius(result), np.nan, sizes),
    }


def _maps(acquisition: Acquisition, result: Restoration) -> dict[str, Any]:
    grey = scene_scale(result)
    coverage = restored_coverage(result, acquisition)
    light = Scale(COVERAGE_COLORMAP, 0, float(coverage.max()))
    darkest = np.unravel_index(coverage.argmin(), coverage.shape)
    daylight = None
    if result.daylight is not None:
        passive = Scale("gray", *_percentile(result.daylight, [0.1, 99.9]))
        daylight = {"url": picture(result.daylight, passive), "scale": passive}
    return {
        "daylight": daylight,
        "estimate": {"url": picture(result.image, grey, flaws(result)), "scale": grey},
        "coverage": {
            "url": picture(coverage, light),
            "scale": light,
            "darkest": darkest,
            "least": coverage[darkest],
            "median": np.median(coverage),
        },
    }


def _rings(result: Restoration, shots: np.ndarray) -> dict[str, Any]:
    """The dome map's rings, the worst drawn last so that nothing covers them."""
    fine = result.columns["chi2"][result.columns["flag"] == ""]
    # A fixed least span keeps the scatter of good fits from looking like a fault.
    scale = Scale("Blues", 0.5, float(np.fmax(_percentile(fine, 99), 1.5)))
    fired = (result.columns["gain"] > 0) | (result.columns["flag"] != "")
    placed = shots[np.isfinite(result.fitted.centers[shots]).all(1) & fired[shots]][::-1]
    rings = _rows(result, placed)
    for ring, rgb in zip(rings, scale.rgb(result.columns["chi2"][placed]), strict=True):
        ring["flag"] = "" if ring["flag"] in FINE else ring["flag"]
        ring["color"] = "#" + rgb.tobytes().hex()
    return {"rings": rings, "ring_scale": scale}


def _rows(result: Restoration, shots: np.ndarray) -> list[dict[str, Any]]:
    columns = {name: values[shots].tolist() for name, values in result.columns.items()}
    columns["shot"] = shots.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _percentile(values: np.ndarray, percent: Any) -> Any:
    values = values[np.isfinite(values)]
    return np.percentile(values, percent) if values.size else np.nan * np.array(percent)


def _share(value: float) -> str:
    """A percentage, rounded down so that 100% means all."""
    return f"{np.floor(value * 1000 + 1e-9) / 10:g}%"
