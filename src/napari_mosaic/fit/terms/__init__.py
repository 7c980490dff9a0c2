"""The effects of a real trial, a file each. `term.Term` is their interface."""

from napari_mosaic.fit.terms.banding import Banding
from napari_mosaic.fit.terms.beam import BeamShape
from napari_mosaic.fit.terms.correlation import Correlation
from napari_mosaic.fit.terms.daylight import Daylight
from napari_mosaic.fit.terms.flicker import Flicker
from napari_mosaic.fit.terms.jitter import Jitter
from napari_mosaic.fit.terms.levels import FrameLevels
from napari_mosaic.fit.terms.motion import SceneMotion
from napari_mosaic.fit.terms.noise import Noise
from napari_mosaic.fit.terms.offset import Offset
from napari_mosaic.fit.terms.patches import Patches, Reflections
from napari_mosaic.fit.terms.pixels import Pixels
from napari_mosaic.fit.terms.spikes import Spikes
from napari_mosaic.fit.terms.term import Term

# Their findings are told in this order.
TERMS: tuple[Term, ...] = (
    Offset(),
    Noise(),
    Correlation(),
    Pixels(),
    Banding(),
    FrameLevels(),
    Daylight(),
    Flicker(),
    Spikes(),
    Jitter(),
    BeamShape(),
    SceneMotion(),
    Patches(),
    Reflections(),
)
