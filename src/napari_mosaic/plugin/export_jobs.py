"""Each export of the window, as a job that is safe on any thread."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel

from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.writer import other_inputs, saver


def export_job(kind: str, path: Path, study: Study, viewer: ViewerModel) -> Callable[[], Any]:
    """Take the study as it is now, and give the job that writes it."""
    if kind in ("mosaic", "image", "table", "cloud"):
        return saver(path, study, viewer)
    acquisition, result, other = study.acquisition, study.result, study.kept
    inputs, looks = other_inputs(study, viewer), _looks(study, viewer)

    def write() -> None:
        from napari_mosaic.io.guard import protect_inputs
        from napari_mosaic.io.map_files import write_map
        from napari_mosaic.io.measurement_table import write_measurements

        assert result
        protect_inputs(path, inputs)
        if kind == "report":
            from napari_mosaic.io.report import write_report

            write_report(path, acquisition, result, other)
        elif kind == "picture":
            from napari_mosaic.io.picture_file import write_picture
            from napari_mosaic.io.report_pictures import Scale

            write_picture(path, acquisition, result, looks and Scale.of_colors(*looks))
        elif kind == "measurements":
            write_measurements(path, acquisition, result)
        else:
            write_map(kind, path, acquisition, result, inputs)

    return write


def _looks(study: Study, viewer: ViewerModel) -> Any:
    """The colours and the contrast limits with which the estimate is shown, if it is."""
    layer = layers_of(viewer.layers, study).get(Role.ESTIMATE)
    if layer is None:
        return None
    return layer.colormap.map(np.linspace(0, 1, 1024) ** layer.gamma), *layer.contrast_limits
