"""The names under result/ in a .mosaic file, and the field of the code that each one holds.

A name on the left is part of the format and never changes. docs/mosaic-format.md describes them.
"""

from typing import Any

from napari_mosaic.io.model_schema import BEAM, PROFILES
from napari_mosaic.io.records import Schema
from napari_mosaic.model.calibration import Calibration, NoiseLaw
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.gates import Gates
from napari_mosaic.model.ranging import Ranging
from napari_mosaic.model.settings import Settings
from napari_mosaic.restoration import Progress, Restoration

NOISE = Schema(
    NoiseLaw,
    sigma="sigma",
    photon="photon",
    speckle="speckle",
    grain="grain",
    correlation="correlation",
    area="area",
)
CALIBRATION = Schema(
    Calibration,
    offset="offset",
    pattern="pattern",
    bad_pixels="bad_pixels",
    saturation="saturation",
    noise=("noise", NOISE),
    beam=("beam", BEAM),
    centers="centers",
    radii="radii",
    sigma_c="sigma_c",
    sigma_w="sigma_w",
    sigma_gain="sigma_gain",
    sigma_shift="sigma_shift",
    metered="metered",
    findings="findings",
    floor="floor",
)
FUSED = Schema(
    Fused,
    weight="weight",
    back="back",
    sigma="sigma",
    psf="psf",
    speckle="speckle",
    grain="grain",
    response="response",
    correlation="correlation",
)
GATES = Schema(Gates, delays="delays", lengths="lengths", of_shot="of_shot", timed="timed")
RANGING = Schema(
    Ranging,
    range="range",
    uncertainty="uncertainty",
    gates=("gates", GATES),
    maps=("maps", FUSED),
    profiles=("profiles", PROFILES),
    shading="shading",
    unexplained="unexplained",
    pulse="pulse",
)


class _SettingsSchema(Schema[Settings]):
    """The method is always named, since the default may change. A file without one holds `tv`."""

    def dump(self, record: Settings) -> Any:
        return super().dump(record.changed(method=record.method_name))

    def build(self, values: Any, **given: Any) -> Any:
        return super().build({**values, "method": values.get("method") or "tv"}, **given)


SETTINGS = _SettingsSchema(
    Settings,
    method="method",
    beta="beta",
    smoothing="smoothing",
    image_step="image_step",
    dome_step="dome_step",
    bits="bits",
    exclude="exclude",
    include="include",
    moved="moved",
    masked="masked",
)
PROGRESS = Schema(
    Progress,
    energy="energy",
    energy_name="energy_name",
    movement="movement",
    dome_error="dome_error",
    psnr="psnr",
)
RESULT = Schema(
    Restoration,
    image="image",
    lit="lit",
    columns="columns",
    beta="beta",
    fused=("fused", FUSED),
    calibration=("calibration", CALIBRATION),
    settings=("settings", SETTINGS),
    history=("history", PROGRESS),
    doubts="doubts",
    daylight="daylight",
    saturated="saturated",
    left_out="left_out",
    row_levels="row_levels",
    column_levels="column_levels",
    ranging=("ranging", RANGING),
)
