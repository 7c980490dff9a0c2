"""The names under compared/ in a .mosaic file: a second result, without its shots."""

from napari_mosaic.analysis.run import Run
from napari_mosaic.analysis.units import PixelSize
from napari_mosaic.io.records import Schema
from napari_mosaic.io.result_schema import RESULT

PIXEL_SIZE = Schema(PixelSize, height="height", width="width", unit="unit")
RUN = Schema(
    Run,
    name="name",
    result=("result", RESULT),
    pixel_sizes=("sizes", PIXEL_SIZE),
    fingerprint="fingerprint",
)
