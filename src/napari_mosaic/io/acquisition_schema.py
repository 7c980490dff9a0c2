"""The names under acquisition/ in a .mosaic file. The shots themselves are streamed apart."""

from napari_mosaic.io.model_schema import PROFILES, TRUTH
from napari_mosaic.io.records import Schema
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.marks import Mark

MARK = Schema(Mark, name="name", kind="kind", shape="shape", vertices="vertices", width="width")
ACQUISITION = Schema(
    Acquisition,
    origins="origins",
    shape="shape",
    centers="centers",
    radius="radius",
    sigma="sigma",
    sigma_c="sigma_c",
    sigma_w="sigma_w",
    commands="commands",
    energies="energies",
    times="times",
    pixel_size="pixel_size",
    pixel_unit="pixel_unit",
    dark="dark",
    flat="flat",
    psf="psf",
    full_scale="full_scale",
    source="source",
    notes="notes",
    truth=("truth", TRUTH),
    command_unit="command_unit",
    pixel_angle="pixel_angle",
    distance="distance",
    wavelength="wavelength",
    divergence="divergence",
    scanner_jitter="scanner_jitter",
    shot_names="shot_names",
    marks=("marks", MARK),
    title="title",
    remarks="remarks",
    delays="delays",
    gate="gate",
    pulse="pulse",
    gate_numbers="gate_numbers",
    profiles=("profiles", PROFILES),
    known_ranges="known_ranges",
)
