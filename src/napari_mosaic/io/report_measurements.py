"""What the report's sections on measurements and on a second run show."""

from typing import Any

from matplotlib.figure import Figure

from napari_mosaic.analysis.colors import DATA_COLOR, MARK_COLORS, MODEL_COLOR
from napari_mosaic.analysis.comparison import comparison_table, describe_difference, difference
from napari_mosaic.analysis.measuring.readings import Curve, read_marks
from napari_mosaic.analysis.run import Run
from napari_mosaic.analysis.units import pixel_sizes
from napari_mosaic.io.report_pictures import RESIDUAL_SCALE, Scale, figure_url, flaws, picture
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.restoration import Restoration


def measurements(acquisition: Acquisition, result: Restoration, grey: Scale) -> dict[str, Any]:
    readouts = read_marks(result, acquisition.marks, pixel_sizes(acquisition, result))
    return {
        "readouts": readouts,
        "mark_colors": MARK_COLORS,
        "unsmoothed": picture(result.unsmoothed, grey, flaws(result)) if readouts else "",
        "curves": [
            (one.mark.name, _chart(curve), curve.legend) for one in readouts for curve in one.curves
        ],
    }


def comparison(
    acquisition: Acquisition, result: Restoration, other: Run, grey: Scale
) -> dict[str, Any]:
    own = Run.of("", acquisition, result)
    try:
        apart = difference(own, other)
        url, caption = picture(apart, RESIDUAL_SCALE), describe_difference(own, other, apart)
    except MosaicError as error:
        url, caption = "", f"{error}."
    height, width = other.result.image.shape
    return {
        "name": other.name,
        "url": picture(other.result.image, grey, flaws(other.result)),
        "aspect": width * other.sizes[-1].width / (height * other.sizes[-1].height),
        "difference": url,
        "caption": caption,
        "rows": comparison_table(own, other, acquisition.marks),
    }


def _chart(curve: Curve) -> str:
    figure = Figure((4.6, 2.5), 160)
    axes = figure.add_axes((0.15, 0.19, 0.83, 0.78))
    axes.fill_between(curve.at, *curve.band, color=DATA_COLOR, alpha=0.35, lw=0)
    axes.plot(curve.at, curve.values, color="#3d444f", lw=0.9)
    if curve.estimate is not None:
        axes.plot(curve.at, curve.estimate, color=MODEL_COLOR, lw=1.3)
    for tick in curve.ticks:
        axes.axvline(tick, color=MARK_COLORS["bars"], lw=0.8, zorder=0)
    axes.set_xlabel(f"{curve.axis} ({curve.unit})", parse_math=False)
    axes.set_ylabel(curve.quantity)
    axes.spines[["top", "right"]].set_visible(False)
    return figure_url(figure)
