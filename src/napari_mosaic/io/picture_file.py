"""The restored image as a PNG for a slide, with its scale bar and its colour bar."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from napari_mosaic.analysis.colors import SATURATED_COLOR, UNLIT_COLOR
from napari_mosaic.analysis.units import in_physical_units, pixel_sizes
from napari_mosaic.io.atomic import atomic_write
from napari_mosaic.io.formats.pictures import PICTURE
from napari_mosaic.io.guard import protect_inputs
from napari_mosaic.io.raw_frames import protect_frames
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.report_pictures import (
    Scale,
    colored,
    figure_png,
    flaws,
    scale_bar,
    scene_scale,
)
from napari_mosaic.io.sources import PathLike
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

# In the picture's own pixels: the least and the most for the image's longer side, and the margins.
_LEAST_SIDE, _MOST_SIDE = 800, 4096
_MARGIN, _COLOR_BAR, _LINE = 16, 130, 22
_DPI = 100
_KEYS = {UNLIT_COLOR: "Purple pixels hold no data.", SATURATED_COLOR: "Red pixels are saturated."}


def write_picture(
    path: PathLike,
    acquisition: Acquisition,
    result: Restoration,
    scale: Scale | None = None,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write the estimate in the grey or colour `scale`; any doubts are printed under it."""
    protect_inputs(path, [*inputs, *input_files(acquisition)])
    protect_frames(Path(path))
    scale = scale or scene_scale(result)
    marked = flaws(result)
    rgb = colored(result.image, scale, marked, _MOST_SIDE)
    # A whole number of dots for each pixel, so that the picture has no moiré of its own.
    zoom = -(-_LEAST_SIDE // max(rgb.shape[:2]))
    down, across = in_physical_units(acquisition, result).pixel_size or (1, 1)
    width = zoom * rgb.shape[1]
    height = int(np.clip(zoom * rgb.shape[0] * down / across, 1, _MOST_SIDE))
    room = max(width + _COLOR_BAR, _LEAST_SIDE // 2)
    notes = [f"Doubt: {doubt}" for doubt in result.doubts]
    notes += [_KEYS[color] for color in marked]
    lines = [line for note in notes for line in textwrap.wrap(note, room // 8)]
    name = (acquisition.title or Path(acquisition.source).name).encode(errors="replace").decode()
    title = "".join(textwrap.wrap(name, room // 11, max_lines=1, placeholder="…"))
    tall, bottom = max(height, 8 * _LINE), _MARGIN + _LINE * len(lines)
    size = np.array([room + 2 * _MARGIN, bottom + tall + _MARGIN + 2 * _LINE * bool(title)])

    figure = Figure(tuple((size + 0.01) / _DPI), _DPI, facecolor="white")

    def box(*dots: float) -> tuple[float, float, float, float]:
        left, low, wide, high = np.divide(dots, np.tile(size, 2))
        return left, low, wide, high

    axes = figure.add_axes(box(_MARGIN, bottom + tall - height, width, height))
    axes.imshow(rgb, aspect="auto", interpolation="nearest")
    axes.set_axis_off()
    share, label = scale_bar(acquisition.shape[1], pixel_sizes(acquisition, result)[-1])
    left, low = 20 / width, min(20 / height, 0.3)
    style: dict[str, Any] = {"color": "white", "transform": axes.transAxes, "clip_on": False}
    outline = [withStroke(linewidth=7, foreground="black")]
    axes.plot(
        [left, left + share], [low] * 2, lw=5, solid_capstyle="butt", path_effects=outline, **style
    )
    axes.text(
        left + share / 2,
        low + 8 / height,
        label,
        size=13,
        ha="center",
        va="bottom",
        parse_math=False,
        path_effects=[withStroke(linewidth=2.5, foreground="black")],
        **style,
    )
    figure.colorbar(
        ScalarMappable(Normalize(scale.low, scale.high), scale.colormap),
        figure.add_axes(box(2 * _MARGIN + width, bottom, _LINE, tall)),
        label="counts above the background",
    )
    x = _MARGIN / size[0]
    figure.text(x, 1 - _MARGIN / size[1], title, size=14, va="top", parse_math=False)
    below = (bottom - 8) / size[1]
    figure.text(x, below, "\n".join(lines), va="top", linespacing=1.5, parse_math=False)
    with atomic_write(path) as temporary:
        temporary.write_bytes(figure_png(figure, Software=PICTURE))
