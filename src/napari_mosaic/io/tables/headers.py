"""What a column's name means."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple


class Column(NamedTuple):
    """A quantity, and the factor that turns a width into w. A "width" is of no stated kind."""

    quantity: str
    in_pixels: bool = True
    factor: float = 1.0
    measured: bool = False
    unit: str = ""


_FWHM = 2 * math.sqrt(2 * math.log(2))
_NAMES = {
    Column("file"): "file, filename, file name, filepath, file path, path, image file, frame file",
    Column("shot"): "shot, frame, shot index, shot number, frame number",
    Column("row"): "row, rows",
    Column("col"): "col, cols, column, columns",
    Column("y"): "y, ypos, posy, cy, yc, y0",
    Column("x"): "x, xpos, posx, cx, xc, x0",
    Column("y", in_pixels=False): "vy, elevation, el",
    Column("x", in_pixels=False): "vx, azimuth, az",
    Column("top"): "top, top row, top y, origin row, origin y, roi y, roi row",
    Column("left"): "left, left col, left x, origin col, origin x, roi x, roi col",
    Column("energy"): "energy, energies, energie",
    Column("time"): "time, t, timestamp, time stamp, elapsed, elapsed time",
    Column("height"): "height",
    Column("delay"): "delay, delays, gate delay, range gate delay, delay time, gate delay time, "
    "gate start, gate open, gate opening, gate range",
    Column("gate"): "gate, gates, gate width, gate length, gate duration, gate time, gatewidth, "
    "range gate, gate number",
    Column("pulse"): "pulse width, pulse length, pulse duration, pulse fwhm, pulsewidth, "
    "pulse width fwhm, laser pulse width, laser pulse length, laser pulse duration",
    Column("radius"): "radius, radii, sigma, std, radius sigma, radius w, sigma w radius",
    Column("radius", factor=1 / _FWHM): "fwhm, fwhm width, fwhm diameter",
    Column("radius", factor=2 / _FWHM): "hwhm, hwhm radius",
    Column("radius", factor=1 / 2): "esq radius, esq r, esq w, esq w0, esq waist, esq half width, "
    "esq waist radius, esq half angle",
    Column("radius", factor=1 / 4): "esq diameter, esq d, esq full width, esq waist diameter, "
    "esq full angle, d4sigma, d4s, d4sigma diameter, d4sigma width",
    Column("radius", factor=2**-0.5): "eone radius",
    Column("radius", factor=8**-0.5): "eone diameter",
    Column("width"): "width, diameter, w, w0, waist, waist radius, esq, esq width, eone width, "
    "spot size, beam size, spotsize, fwhm radius",
}
_MEANINGS = {
    frozenset(name.split()): column for column, names in _NAMES.items() for name in names.split(",")
}
_SPELLINGS = {"diam": "diameter", "dia": "diameter", "σ": "sigma", "d4σ": "d4sigma"}
# Words that leave the meaning as it is.
_PLAIN_WORDS = (
    "nominal center centre spot beam dome position pos laser pulse shot target aim coordinate "
    "coord in at of gaussian thumbnail crop roi px pix pixel pixels matlab based zero one 0 1 "
    "index idx relative intensity commanded planned set setpoint measured actual readback encoder"
)
# Words that put a number in some unit other than pixels.
_FOREIGN_WORDS = (
    "galvo mirror scanner scan stage command cmd angle voltage dac v mv volt volts rad mrad urad "
    "μrad deg degree degrees radians milliradians m cm mm um μm nm micron microns steps counts "
    "j mj uj μj nj pj au s sec seconds ms us μs ns ps km "
    "nsec usec μsec nanoseconds microseconds metres meters"
)
_UNITS = {unit.lower(): unit for unit in ("rad", "mrad", "deg", "V", "mV", "ms", "ns")}
_UNITS |= {"urad": "µrad", "us": "µs", "degrees": "deg", "volts": "V"}
_PLAIN, _FOREIGN = frozenset(_PLAIN_WORDS.split()), frozenset(_FOREIGN_WORDS.split())
# "1/e²" however it is typed, and whatever another code page made of the ².
_E_SQUARED = re.compile(
    r"(?:1[ _/]*(?:over[ _]*)?|(?<![a-z]))e[ _^*-]{0,2}(?:2|squared|sq\b|[^\x00-\x7f]|\?)"
)
_BRACKETS = re.compile(r"[(\[{]([^)\]}]*)[)\]}]")


def meaning(header: str) -> Column | None:
    """The column of a shot table that a header names, if any."""
    if len(header) > 80 or re.search("[;\t|]", header):
        return None
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", header)).lower()
    text = re.sub(r"1/e(?![a-z0-9])", " eone ", _E_SQUARED.sub(" esq ", text))
    words, bracketed = _words(_BRACKETS.sub(" ", text)), _words(" ".join(_BRACKETS.findall(text)))
    # Brackets hold a unit, whether or not it is a known one, or else a part of the name.
    naming = {word for word in bracketed if word in ("esq", "eone", "fwhm", "hwhm", "sigma")}
    if bracketed & {"radius", "diameter"}:
        naming = bracketed - _PLAIN - _FOREIGN
    in_pixels = not (
        bracketed - naming - _PLAIN - {"w"} or words & _FOREIGN or re.search("[°\ufffd]", text)
    )
    in_pixels |= bool((words | bracketed) & {"px", "pix", "pixel", "pixels"})
    measured = bool((words | bracketed) & {"measured", "actual", "readback", "encoder"})
    words = (words | naming) - _FOREIGN
    for key in (words, words - (_PLAIN - {"spot", "beam", "roi"}), words - _PLAIN):
        column = _MEANINGS.get(frozenset(key))
        # A pulse's width is one in time only if its unit says so.
        timed = column and column.quantity == "pulse" and not re.search(r"s\W*$", text)
        if column and not timed:
            return column._replace(
                in_pixels=column.in_pixels and in_pixels, measured=measured, unit=unit_in(header)
            )
    return None


def known_columns(header: list[str], names: Mapping[str, str]) -> dict[int, Column]:
    """The known columns by place. One that is among `names` is renamed, and keeps its unit."""
    for at, name in enumerate(header := list(header)):
        if (new := names.get(name, names.get(name.rpartition(" (")[0]))) is not None:
            header[at] = new and " ".join([new, *(unit[0] for unit in _BRACKETS.finditer(name))])
    return {at: column for at, name in enumerate(header) if (column := meaning(name))}


def unit_in(text: str) -> str:
    """The unit of angle, voltage or time that a header names."""
    text = re.sub("[µμ\ufffd]", "u", text.lower().replace("°", " deg "))
    return next((_UNITS[word] for word in re.findall("[a-z]+", text) if word in _UNITS), "")


def _words(text: str) -> set[str]:
    return {_SPELLINGS.get(word, word) for word in re.findall(r"[^\W_]+", text)}
