"""Reading and writing, with the files in the system's cache."""

from functools import partial

import napari_mosaic as nm
from benchmarks import inputs
from benchmarks.harness import Row, case, measure

SECTION = "Files"


def _load(path):
    import numpy as np

    return np.asarray(nm.read(path).shots)


@case(SECTION)
def read_files(folder):
    for label, path in (
        ("a TIFF stack and its table, standard", inputs.stack_file(folder)),
        ("a folder of 81 TIFF frames", inputs.frames_folder(folder)),
        ("a TIFF stack and its table, large", inputs.large_file(folder)),
    ):
        yield Row(f"Read {label}", measure(partial(_load, path)))


@case(SECTION)
def write_files(folder):
    for name, path in (("standard", inputs.stack_file), ("large", inputs.large_file)):
        acquisition = nm.read(path(folder))
        result = nm.restore(acquisition, "tv")
        saved = folder / "saved.mosaic"
        for label, call in (
            ("Write the image", partial(nm.write, folder / "image.tif", acquisition, result)),
            ("Write a `.mosaic`", partial(nm.write, saved, acquisition, result)),
            ("Read it back", partial(_load, saved)),
        ):
            yield Row(f"{label}, {name}", measure(call, repeats=3))
