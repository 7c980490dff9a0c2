"""FITS, with BZERO and BSCALE applied once and rows in their stored order."""

import math
import warnings
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from napari_mosaic.io.errors import check_holds, truncated
from napari_mosaic.io.file_stacks import RawStack
from napari_mosaic.io.formats.frames import Frames, flattened, pixel_size
from napari_mosaic.io.formats.variables import Variable, choose
from napari_mosaic.io.stack import ArrayStack, LazyStack
from napari_mosaic.model.limits import check_memory, check_stack

# Extensions that describe the science frames, and are read only when asked for.
_COMPANIONS = {"ERR", "ERROR", "UNCERT", "VAR", "DQ", "MASK", "WHT", "WEIGHT"}
_CHANNEL_AXES = {"RGB", "COLOR", "CHANNEL", "STOKES", "WAVE", "AWAV", "FREQ"}


def open_frames(path: Path, array: str | None) -> Frames:
    with warnings.catch_warnings(), path.open("rb") as file:
        # astropy only warns of a truncated file; it is refused below.
        warnings.simplefilter("ignore", AstropyWarning)
        with fits.open(file, memmap=False, lazy_load_hdus=False) as units:
            last = units[-1].fileinfo()
            file.seek(last["datLoc"] + last["datSpan"])
            if b"XTENSION".startswith(file.read(8) or b"-"):
                raise truncated(path, "its last extension is incomplete")
            images = [unit for unit in units if unit.is_image and unit.shape]
            wanted = [unit for unit in images if array or unit.name not in _COMPANIONS] or images
            frames = choose(path, _variables(path, wanted), array and array.upper())
            header = units[0].header
    size = pixel_size(header.get("YPIXSZ"), header.get("XPIXSZ"))
    return replace(frames, pixel_size=size, pixel_unit="µm") if size else frames


def _variables(path: Path, images: list) -> dict[str, Variable]:
    """Units that share a name are numbered, which makes a series of them."""
    names = [unit.name if unit.name not in ("", "COMPRESSED_IMAGE") else "IMAGE" for unit in images]
    if "IMAGE" in names:
        names = ["IMAGE" if name == "PRIMARY" else name for name in names]
    totals, seen, variables = Counter(names), Counter[str](), {}
    for name, unit in zip(names, images, strict=True):
        seen[name] += 1
        label = f"{name} {seen[name]}" if totals[name] > 1 else name
        # FITS numbers its axes from the last.
        kinds = [
            str(unit.header.get(f"CTYPE{n}", "")).upper() for n in range(len(unit.shape), 2, -1)
        ]
        axes = "".join("C" if kind in _CHANNEL_AXES else "Q" for kind in kinds) + "YX"
        variables[label] = Variable(unit.shape, partial(_stack, path, unit), axes * ("C" in axes))
    return variables


def _stack(path: Path, unit: fits.ImageHDU) -> LazyStack:
    shape, place = flattened(unit.shape), unit.fileinfo()
    check_stack(*shape, str(path))
    if isinstance(unit, fits.CompImageHDU):
        check_holds(path, place["datLoc"] + place["datSpan"])
        check_memory(16 * math.prod(shape), "unpacking it", str(path))
        return ArrayStack(unit.data)
    header = unit.header
    stored = np.dtype(fits.BITPIX2DTYPE[header["BITPIX"]]).newbyteorder(">")
    raw = RawStack(path, shape, stored, place["datLoc"])
    scale, zero, blank = header.get("BSCALE", 1), header.get("BZERO", 0), header.get("BLANK")
    if (scale, zero, blank) == (1, 0, None):
        return raw
    return _Scaled(raw, unit.section[(slice(0, 1),) * len(unit.shape)].dtype, scale, zero, blank)


class _Scaled(LazyStack):
    """Physical values, in the type that astropy gives them, without its parsing on every read."""

    def __init__(
        self, raw: RawStack, dtype: np.dtype, scale: float, zero: float, blank: int | None
    ) -> None:
        super().__init__(raw.shape, dtype)
        self.raw, self.scale, self.zero, self.blank = raw, scale, zero, blank

    def fill(self, indices: np.ndarray, out: np.ndarray) -> None:
        stored = np.empty(out.shape, self.raw.dtype)
        self.raw.fill(indices, stored)
        # Unsigned counts wrap round here and back again with BZERO, exactly.
        out[:] = stored
        if self.scale != 1:
            out *= self.scale
        out += self.dtype.type(self.zero)
        if self.blank is not None and self.dtype.kind == "f":
            out[stored == self.blank] = np.nan
