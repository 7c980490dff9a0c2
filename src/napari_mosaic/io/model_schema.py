"""The names that a .mosaic file gives to a model's parts, which a truth and a result both hold."""

from napari_mosaic.io.records import Schema
from napari_mosaic.model.acquisition import Truth
from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.gates import Profiles

BEAM = Schema(Beam, coefficients="coefficients", image="image", spacing="spacing")
DOMES = Schema(Domes, centers="centers", radii="radii", gains="gains", beam=("beam", BEAM))
TRUTH = Schema(Truth, scene="scene", domes=("domes", DOMES), shifts="shifts", ranges="ranges")
PROFILES = Schema(
    Profiles,
    ranges="ranges",
    shares="shares",
    errors="errors",
    pedestal="pedestal",
    passive="passive",
)
