"""One shot in pictures: data, model and residual, and profiles through the spot."""

import napari
import numpy as np
import pyqtgraph as pg
from magicgui.widgets import Container
from napari.utils.colormaps import ensure_colormap

from napari_mosaic.analysis.colors import (
    DATA_COLOR,
    FLAGGED_COLOR,
    RESIDUAL_COLORMAP,
    RESIDUAL_LIMIT,
)
from napari_mosaic.analysis.shots import ShotComparison
from napari_mosaic.plugin.layers import display_limits
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.workbench.plots import Figure, dots, line


class ShotView:
    def __init__(self) -> None:
        self._pictures = Figure(
            136,
            "The shot as measured (orange: left out), the shot as the restoration predicts it, and "
            "their difference in standard deviations of the noise (red: too bright). "
            "A good fit leaves only noise",
        )
        self._profiles = Figure(
            106, "Counts through the spot: the data as dots, and the model as a line"
        )
        self.images: dict[str, pg.ImageItem] = {}
        titles = ("Data", "Model", f"Residual (±{RESIDUAL_LIMIT:g} σ)")
        for column, name in enumerate(("data", "model", "residual")):
            plot = self._pictures.add_plot(column, titles[column], axes=False)
            plot.invertY()
            plot.setAspectLocked()
            plot.vb.setDefaultPadding(0)
            self.images[name] = pg.ImageItem(axisOrder="row-major", autoDownsample=True)
            plot.addItem(self.images[name])
        self.left_out = pg.ImageItem(axisOrder="row-major", levels=(0, 1), opacity=0.5)
        self.left_out.setLookupTable(
            np.array([(0, 0, 0, 0), pg.mkColor(FLAGGED_COLOR).getRgb()], "u1")
        )
        self.images["data"].getViewBox().addItem(self.left_out)
        shades = ensure_colormap(RESIDUAL_COLORMAP).map(np.linspace(0, 1, 256))
        self.images["residual"].setLookupTable((255 * shades).astype(np.uint8))
        self.curves = []
        for axis, title in enumerate(("Counts by row (px)", "Counts by column (px)")):
            plot = self._profiles.add_plot(axis, title)
            self.curves.append((dots(plot, DATA_COLOR, 3), line(plot)))
        self.box: Container = forms.column(self._pictures, self._profiles)

    def apply_theme(self, viewer: napari.Viewer) -> None:
        self._pictures.apply_theme(viewer)
        self._profiles.apply_theme(viewer)

    def show(self, shot: ShotComparison, left_out: np.ndarray) -> None:
        (top, left), (height, width) = shot.origin, shot.data.shape
        part = left_out[top : top + height, left : left + width]
        self.left_out.setImage(part.astype(np.uint8), levels=(0, 1))
        # The scale spans the model and the data, so that a missing or a stray light shows.
        low, high = display_limits(shot.model, 0)
        levels = low, max(high, display_limits(np.where(shot.valid, shot.data, low), 0.2)[1])
        for name in ("data", "model"):
            self.images[name].setImage(np.nan_to_num(getattr(shot, name), nan=low), levels=levels)
        self.images["residual"].setImage(shot.residual, levels=(-RESIDUAL_LIMIT, RESIDUAL_LIMIT))
        for axis, (measured, fitted) in enumerate(self.curves):
            positions, data, model = shot.profile(axis)
            measured.setData(positions, data)
            fitted.setData(positions, model)
