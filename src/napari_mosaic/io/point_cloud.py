"""A range image as a binary PLY point cloud, which CloudCompare and MeshLab read."""

from pathlib import Path

import numpy as np

from napari_mosaic.analysis.relief import pixel_pitch, points_in_space
from napari_mosaic.io.atomic import atomic_write
from napari_mosaic.io.errors import file_error
from napari_mosaic.io.report_pictures import scene_scale
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

_TYPES = {"<f4": "float", "|u1": "uchar"}


def write_cloud(path: Path, acquisition: Acquisition, result: Restoration | None) -> None:
    """A point for each pixel that has a range, grey by its reflectance."""
    if result is None or result.ranging is None:
        raise file_error(path, "a point cloud needs a restored sweep of range gates")
    ranged = np.isfinite(result.ranging.range)
    places = points_in_space(acquisition, result)[ranged].astype("<f4")
    colors = scene_scale(result).rgb(result.image[ranged])
    # CloudCompare loads what is named scalar_* as fields of its own.
    columns = {
        **dict(zip("xyz", places.T, strict=True)),
        **dict(zip(("red", "green", "blue"), colors.T, strict=True)),
        "scalar_reflectance": result.image[ranged].astype("<f4"),
        "scalar_range": result.ranging.range[ranged].astype("<f4"),
        "scalar_range_uncertainty": result.ranging.uncertainty[ranged].astype("<f4"),
    }
    scale = "to scale" if pixel_pitch(acquisition, result)[1] else "not to scale: no pixel angle"
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment written by napari-mosaic",
        f"comment metres from the camera: x right, y down ({scale}), z ahead",
        f"element vertex {len(places)}",
        *(f"property {_TYPES[values.dtype.str]} {name}" for name, values in columns.items()),
        "end_header\n",
    ]
    vertices = np.rec.fromarrays(list(columns.values()))
    with atomic_write(path) as temporary:
        temporary.write_bytes("\n".join(header).encode("ascii") + vertices.tobytes())
