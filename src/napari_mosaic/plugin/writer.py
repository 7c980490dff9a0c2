"""File > Save: any of a study's layers stands for the whole study, as one .mosaic file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
from napari.components import ViewerModel
from napari.layers import Layer

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.display import LayerData
from napari_mosaic.plugin.image_layers import opened_files
from napari_mosaic.plugin.mark_shapes import marks_in
from napari_mosaic.plugin.notices import show_error
from napari_mosaic.plugin.saved_view import capture_view
from napari_mosaic.plugin.study import (
    OVER_TIME,
    Role,
    Study,
    holds_shots,
    layers_of,
    study_of,
    tag_in,
)


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    try:
        saver(Path(path), _study_in(layers, path), napari.current_viewer())()
    except MosaicError as error:
        # Raised, it would be taken for the lack of a writer, and its message lost.
        show_error(error)
        return []
    return [path]


def _study_in(layers: list[LayerData], path: str) -> Study:
    tags = [tag for _, options, _ in layers if (tag := tag_in(options["metadata"]))]
    if any(tag.role in OVER_TIME for tag in tags):
        raise MosaicError(
            f"{path}: a .mosaic file holds one mosaic. Export the movie from the Recording widget"
        )
    studies = {tag.study for tag in tags}
    if not studies:
        others = (Layer.create(*layer) for layer in layers)
        studies = {Study.of_stack(layer) for layer in others if holds_shots(layer)}
    if len(studies) != 1:
        raise MosaicError(
            f"{path}: a .mosaic file holds one acquisition, and these layers belong to "
            f"{len(studies) or 'none'}. Select the shots of one"
        )
    return studies.pop()


def saver(path: Path, study: Study, viewer: ViewerModel | None) -> Callable[[], Any]:
    """A job, safe on any thread, that writes the study as it is now in the format of `path`."""
    from napari_mosaic.io.writing import write

    # With the Restore widget closed, nothing has followed the shapes.
    if viewer and (shapes := layers_of(viewer.layers, study).get(Role.MARKS)) is not None:
        study.annotate(marks=tuple(filter(None, marks_in(shapes))))
    view, inputs = capture_view(viewer, study), other_inputs(study, viewer)
    return partial(
        write, path, study.acquisition, study.result, view=view, compared=study.kept, inputs=inputs
    )


def other_inputs(study: Study, viewer: ViewerModel | None) -> list[Path]:
    """The files that no export may replace, besides those that the acquisition knows of."""
    others = [layer for layer in viewer.layers if study_of(layer) is not study] if viewer else []
    return [*study.input_files, *opened_files(others)]
