"""The report's pictures, as PNG data that needs no file beside the page."""

import base64
import io
import math
import warnings
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap, to_hex, to_rgb
from matplotlib.figure import Figure
from PIL import Image

from napari_mosaic.analysis.colors import (
    RESIDUAL_COLORMAP,
    RESIDUAL_LIMIT,
    SATURATED_COLOR,
    UNLIT_COLOR,
)
from napari_mosaic.analysis.coverage import unmeasured
from napari_mosaic.analysis.units import ANGLE, LENGTH, PixelSize
from napari_mosaic.restoration import Restoration

MAX_SIDE = 1400
Marked = dict[str, np.ndarray]


@dataclass(frozen=True)
class Scale:
    """A colormap between two values."""

    colormap: str | Colormap
    low: float
    high: float

    @classmethod
    def of_colors(cls, colors: np.ndarray, low: float, high: float) -> "Scale":
        """From (n, 4) RGBA colours that are evenly spaced between the two values."""
        return cls(ListedColormap(colors), low, high)

    def rgb(self, values: np.ndarray) -> np.ndarray:
        share = (np.asarray(values, float) - self.low) / ((self.high - self.low) or 1)
        return colormaps.get_cmap(self.colormap)(np.nan_to_num(share), bytes=True)[..., :3]

    @property
    def gradient(self) -> str:
        """The colour stops of its legend."""
        return ", ".join(map(to_hex, colormaps.get_cmap(self.colormap)(np.linspace(0, 1, 17))))


RESIDUAL_SCALE = Scale(RESIDUAL_COLORMAP, -RESIDUAL_LIMIT, RESIDUAL_LIMIT)


def scene_scale(result: Restoration) -> Scale:
    """Grey, over all but the extremes of the pixels that hold data."""
    values = result.image[result.lit] if result.lit.any() else result.image
    return Scale("gray", *np.percentile(values, [0.1, 99.9]).tolist())


def scale_bar(columns: int, size: PixelSize) -> tuple[float, str]:
    """A round length of up to a quarter of the field's width: its share of that, and its label."""
    width = columns * size.width
    decade = 10 ** math.floor(math.log10(width / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= width / 3.999)
    if size.unit == ANGLE and length >= 1000:
        return length / width, f"{length / 1000:g} mrad"
    if size.unit == LENGTH and length < 0.1:
        return length / width, f"{length * 1000:g} mm"
    return length / width, f"{length:g} {size.unit}"


def flaws(result: Restoration) -> Marked:
    """The pixels of an image that are not what they seem, by the colour that marks them."""
    masks = {UNLIT_COLOR: unmeasured(result), SATURATED_COLOR: result.saturated}
    return {color: mask for color, mask in masks.items() if mask is not None and mask.any()}


def colored(values: np.ndarray, scale: Scale, marked: Marked | None, side: int) -> np.ndarray:
    """A map in colour. Where it is reduced, a single `marked` pixel still marks its block."""
    step = math.ceil(max(values.shape) / side)
    rgb = scale.rgb(_reduce(values, step))
    for color, mask in (marked or {}).items():
        rgb[_reduce(mask, step) > 0] = np.rint(np.multiply(to_rgb(color), 255))
    return rgb


def picture(
    values: np.ndarray, scale: Scale, marked: Marked | None = None, side: int = MAX_SIDE
) -> str:
    """The data URL of a map."""
    buffer = io.BytesIO()
    Image.fromarray(colored(values, scale, marked, side)).save(buffer, "png", compress_level=3)
    return _url(buffer.getvalue())


def figure_url(figure: Figure) -> str:
    return _url(figure_png(figure))


def figure_png(figure: Figure, **metadata: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A title in a script that the font lacks is drawn as boxes, which says enough.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer, format="png", metadata=metadata)
    return buffer.getvalue()


def _url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _reduce(values: np.ndarray, step: int) -> np.ndarray:
    return np.asarray(Image.fromarray(np.asarray(values, np.float32)).reduce(step))
