"""A movie that any player shows: H.264 in MP4, with a scale bar and a clock."""

import math
from collections.abc import Iterable
from fractions import Fraction
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_mosaic.analysis.units import PixelSize
from napari_mosaic.io.atomic import atomic_write
from napari_mosaic.io.errors import file_error
from napari_mosaic.io.report_pictures import Marked, Scale, colored, scale_bar

# In the video's own pixels: the least and the most for its longer side, which every player takes.
_LEAST_SIDE, _MOST_SIDE = 720, 1920
# The strip under the image has room for this many characters, in type of this share of its width.
_LEAST_WIDTH, _TYPE = 560, 1 / 40
# Players take rates in this range. The clock still shows the true time.
_RATES = 1.0, 60.0
# x264's quality scale; from 18 down its losses are hard to see.
_QUALITY = "16"
_WARNING_COLOR = "#ffb000"


class Still(NamedTuple):
    """A frame, its pixels that are not what they seem, its time in seconds, and any warning."""

    image: np.ndarray
    marked: Marked
    seconds: float
    warning: str = ""


def write_video(
    path: Path,
    stills: Iterable[Still],
    shape: tuple[int, int],
    scale: Scale,
    size: PixelSize,
    frame_rate: float,
) -> None:
    """Write the frames as they come, all in one `scale`. The caller guards the inputs."""
    layout = _Layout(shape, size, decimals=max(math.ceil(math.log10(frame_rate) - 1e-3), 1))
    rate = Fraction(float(np.clip(frame_rate, *_RATES))).limit_denominator(1001)
    with atomic_write(path) as temporary:
        try:
            # With "file:", no part of a folder's name is taken for a protocol.
            with av.open(f"file:{temporary}", "w", "mp4", {"movflags": "+faststart"}) as file:
                video = file.add_stream("libx264", rate, {"crf": _QUALITY, "preset": "veryfast"})
                codec = video.codec_context
                (codec.width, codec.height), codec.pix_fmt = layout.whole, "yuv420p"
                for index, still in enumerate(stills):
                    picture = layout.draw(index, still, scale)
                    file.mux(video.encode(av.VideoFrame.from_image(picture)))
                file.mux(video.encode(None))
        except av.FFmpegError as error:
            raise file_error(path, f"cannot be written: {error.strerror or error}") from error


class _Layout:
    """The image, and under it a strip with the clock and the scale bar, which so hide nothing."""

    def __init__(self, shape: tuple[int, int], size: PixelSize, decimals: int) -> None:
        sides = np.array([shape[1], shape[0] * size.height / size.width])
        # A whole number of dots for each pixel, so that the picture has no moiré of its own.
        zoom = min(math.ceil(_LEAST_SIDE / sides.max()), _MOST_SIDE / sides.max())
        self.image = width, height = [max(round(side * zoom), 1) for side in sides.tolist()]
        room = max(width + width % 2, _LEAST_WIDTH)
        self.line = round(room * _TYPE)
        self.whole = room, 2 * math.ceil(height / 2 + 1.6 * self.line)
        share, self.label = scale_bar(shape[1], size)
        self.bar, self.decimals = max(round(share * width), 1), decimals
        font = files("matplotlib") / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
        self.font = ImageFont.truetype(str(font), self.line)

    def draw(self, index: int, still: Still, scale: Scale) -> Image.Image:
        rgb = Image.fromarray(colored(still.image, scale, still.marked, _MOST_SIDE))
        (width, height), line = self.whole, self.line
        picture = Image.new("RGB", (width, height))
        shown = rgb.resize((self.image[0], self.image[1]), Image.Resampling.NEAREST)
        picture.paste(shown, ((width - shown.width) // 2, 0))
        pen, upper, lower = ImageDraw.Draw(picture), height - 2.25 * line, height - 0.95 * line
        clock = f"{still.seconds:.{self.decimals}f} s    mosaic {index}"
        pen.text((line, upper), clock, "white", self.font, "lm")
        pen.text((line, lower), still.warning, _WARNING_COLOR, self.font, "lm")
        right = width - line
        pen.rectangle((right - self.bar, upper - line / 6, right - 1, upper + line / 6), "white")
        pen.text((right, lower), self.label, "white", self.font, "rm")
        return picture
