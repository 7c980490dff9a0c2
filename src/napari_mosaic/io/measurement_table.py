"""Measurements as a CSV table."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from napari_mosaic.analysis.measuring.readings import Curve, Readout, read_marks
from napari_mosaic.analysis.units import pixel_sizes
from napari_mosaic.io.exports import write_csv
from napari_mosaic.io.guard import protect_inputs
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.sources import PathLike
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.restoration import Restoration

COLUMNS = ("mark", "kind", "quantity", "value", "error", "unit", "at", "at unit", "note")


def write_measurements(
    path: PathLike, acquisition: Acquisition, result: Restoration, inputs: Iterable[PathLike] = ()
) -> None:
    """Measure an acquisition's marks, and write a row for each number and each point of a curve.

    Parameters
    ----------
    path
        The CSV file. Its columns are mark, kind, quantity, value, error (one standard deviation)
        and unit; then, for a point of a profile or an MTF, at and at unit; and a note.
    acquisition, result
        The run, with its `marks`, and its restoration.
    inputs
        Further files that must not be replaced.

    Examples
    --------
    >>> from dataclasses import replace
    >>> import pathlib, tempfile
    >>> import napari_mosaic as nm
    >>> acquisition = nm.simulate(nm.sample_scene(shape=(64, 64)), radius=8, seed=0)
    >>> sky = nm.Mark("sky", "region", "rectangle", [(2, 45), (12, 60)])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "measurements.csv")
    ...     result = nm.restore(acquisition, "tv")
    ...     nm.write_measurements(path, replace(acquisition, marks=[sky]), result)
    ...     path.read_text().splitlines()[1].split(",")[:3]
    ['sky', 'region', 'mean']
    """
    protect_inputs(path, [*inputs, *input_files(acquisition)])
    readouts = read_marks(result, acquisition.marks, pixel_sizes(acquisition, result))
    rows = [row for part in (_numbers, _points) for one in readouts for row in part(one)]
    write_csv(path, {name: [row.get(name) for row in rows] for name in COLUMNS})


def _numbers(readout: Readout) -> list[dict[str, Any]]:
    common = {"mark": readout.mark.name, "kind": readout.mark.kind, "note": readout.note}
    return [common | vars(reading) for reading in readout.readings] or [common]


def _points(readout: Readout) -> list[dict[str, Any]]:
    return [row for curve in readout.curves for row in _curve_points(readout, curve)]


def _curve_points(readout: Readout, curve: Curve) -> list[dict[str, Any]]:
    common = {"mark": readout.mark.name, "kind": readout.mark.kind, "at unit": curve.unit}
    series = [(curve.quantity, curve.values, curve.errors)]
    if curve.estimate is not None:
        series.append(("estimate", curve.estimate, np.full(len(curve.at), np.nan)))
    return [
        common | {"quantity": quantity, "at": at, "value": value, "error": error}
        for quantity, values, errors in series
        for at, value, error in zip(curve.at, values, errors, strict=True)
    ]
