"""The two layouts of the experiments' figures: a sheet of pictures and a grid of plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from napari_mosaic.analysis.composites import maximum_of_domes, maximum_of_shots
from napari_mosaic.experiments.study import truth_of
from napari_mosaic.model.acquisition import Acquisition

Panel = tuple[str, np.ndarray]

_STRETCH = (0.1, 99.9)
_PICTURE_INCHES = 2.6
_PLOT_INCHES = (4.6, 3.3)


def picture_sheet(rows: Sequence[Sequence[Panel]]) -> Figure:
    """Titled pictures, with black at 0 and white at 1."""
    width = max(map(len, rows))
    size = (_PICTURE_INCHES * width, (_PICTURE_INCHES + 0.2) * len(rows))
    figure = Figure(size, layout="constrained")
    for row, panels in enumerate(rows):
        for place, (title, image) in enumerate(panels):
            axes = figure.add_subplot(len(rows), width, row * width + place + 1)
            axes.imshow(image, cmap="gray", vmin=0, vmax=1)
            axes.set_title(plain(title), fontsize=10)
            axes.set_axis_off()
    return figure


def plot_grid(rows: int, columns: int) -> tuple[Figure, Any]:
    """An empty figure, and its (rows, columns) array of axes."""
    figure = Figure((_PLOT_INCHES[0] * columns, _PLOT_INCHES[1] * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.grid(alpha=0.3)
        axes.xaxis.get_major_locator().set_params(integer=True)
    return figure, grid


def plain(text: str) -> str:
    """`text` as Matplotlib must get it not to read a scene's name as mathematics."""
    return text.replace("$", r"\$")


def shots_panel(acquisition: Acquisition, title: str = "maximum over shots") -> Panel:
    """The maximum over shots, stretched, because in strong noise it is above 1 everywhere."""
    composite = maximum_of_shots(acquisition)
    return title, np.interp(composite, np.percentile(composite, _STRETCH), (0, 1))


def domes_panel(acquisition: Acquisition, title: str = "maximum over domes") -> Panel:
    every = np.ones(len(acquisition), bool)
    return title, maximum_of_domes(truth_of(acquisition).domes, acquisition.shape, every)
