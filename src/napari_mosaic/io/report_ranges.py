"""What the report shows of a sweep."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from napari_mosaic.analysis.colors import (
    DATA_COLOR,
    NO_RANGE_COLOR,
    RANGE_COLORMAP,
    UNEXPLAINED_COLOR,
)
from napari_mosaic.analysis.relief import round_range_limits
from napari_mosaic.analysis.wording import describe_ranges
from napari_mosaic.io.report_pictures import Scale, figure_url, picture
from napari_mosaic.model.ranging import Ranging
from napari_mosaic.restoration import Restoration


def range_maps(result: Restoration) -> dict[str, Any] | None:
    """The range, its uncertainty and the gates' profiles; None for a plain mosaic."""
    if (ranging := result.ranging) is None:
        return None
    none, scale = np.isnan(ranging.range), Scale(RANGE_COLORMAP, *round_range_limits(ranging))
    errors = ranging.uncertainty[~none]
    spread = Scale("viridis", 0, float(np.percentile(errors, 99)) if errors.size else 1.0)
    marked = {NO_RANGE_COLOR: none, UNEXPLAINED_COLOR: ranging.unexplained}
    return {
        "url": picture(ranging.range, scale, {NO_RANGE_COLOR: none}),
        "scale": scale,
        "error_url": picture(ranging.uncertainty, spread, marked),
        "error_scale": spread,
        "none_color": NO_RANGE_COLOR,
        "unexplained": int(np.count_nonzero(ranging.unexplained)),
        "summary": describe_ranges(ranging),
        "chart": _chart(ranging, scale),
    }


def _chart(ranging: Ranging, scale: Scale) -> str:
    figure, profiles = Figure((4.6, 3.6), 160), ranging.profiles
    axes = figure.add_axes((0.14, 0.14, 0.83, 0.83))
    known = ranging.range[np.isfinite(ranging.range)]
    counts, edges = np.histogram(known, 100, (profiles.ranges[0], profiles.ranges[-1]))
    heights = counts / max(counts.max(), 1) * profiles.shares.max()
    axes.stairs(heights, edges, fill=True, color=DATA_COLOR, alpha=0.4)
    for shares, middle in zip(profiles.shares, profiles.middles, strict=True):
        axes.plot(profiles.ranges, shares, color=scale.rgb(np.array([middle]))[0] / 255, lw=1.2)
    axes.set(xlabel="range (m)", ylabel="response")
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure_url(figure)
