"""A recording from an open layer. This loads the readers, so import it off the UI thread."""

import math

import numpy as np
from napari.layers import Image

from napari_mosaic.io.recording import Recording, cut_recording, read_recording
from napari_mosaic.io.stack import LazyStack
from napari_mosaic.plugin.image_layers import full_resolution
from napari_mosaic.plugin.lazy import LazyStack as Frames
from napari_mosaic.plugin.study import Study, study_of


def recording_of(layer: Image, shots_per_mosaic: int | None, array: str | None = None) -> Recording:
    """Without `shots_per_mosaic`, it is the layer's last slider, or what its file says."""
    if study := study_of(layer):
        acquisition = study.acquisition
        if shots_per_mosaic is None and study.drop and isinstance(acquisition.shots, LazyStack):
            files = study.drop[1]
            return read_recording(files[0] if len(files) == 1 else list(files), array=array)
        return cut_recording(acquisition, shots_per_mosaic)
    data = full_resolution(layer)
    *sliders, height, width = data.shape
    if len(sliders) > 1:
        shots_per_mosaic = shots_per_mosaic or sliders[-1]
    shots = Frames(
        lambda k: data[tuple(map(int, np.unravel_index(k, sliders)))],
        (math.prod(sliders), height, width),
        data.dtype,
    )
    return cut_recording(Study.of_stack(layer, shots).acquisition, shots_per_mosaic)
