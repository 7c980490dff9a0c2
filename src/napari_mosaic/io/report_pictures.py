"""The report's pictures, as PNG data that needs no file beside the page."""

import base64
import io
import math
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb
from PIL import Image

from napari_mosaic.analysis.colors import UNLIT_COLOR

MAX_SIDE = 1400


@dataclass(frozen=True)
class Scale:
    """A colormap between two values."""

    colormap: str
    low: float
    high: float

    def rgb(self, values: np.ndarray) -> np.ndarray:
        share = (np.asarray(values, float) - self.low) / ((self.high - self.low) or 1)
        return colormaps[self.colormap](np.nan_to_num(share), bytes=True)[..., :3]

    @property
    def gradient(self) -> str:
        """The colour stops of its legend."""
        return ", ".join(map(to_hex, colormaps[self.colormap](np.linspace(0, 1, 17))))


def picture(
    values: np.ndarray, scale: Scale, unlit: np.ndarray | None = None, side: int = MAX_SIDE
) -> str:
    """The data URL of a map. Where it is reduced, a single `unlit` pixel still marks its block."""
    step = math.ceil(max(values.shape) / side)
    rgb = scale.rgb(_reduce(values, step))
    if unlit is not None:
        rgb[_reduce(unlit, step) > 0] = np.rint(np.multiply(to_rgb(UNLIT_COLOR), 255))
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "png", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _reduce(values: np.ndarray, step: int) -> np.ndarray:
    return np.asarray(Image.fromarray(np.asarray(values, np.float32)).reduce(step))
