"""Delays and gates as labs write them: in any unit of time, or as the range that they stand for."""

import re
import unicodedata

from napari_mosaic.model.errors import MosaicError

# Half the speed of light: the range that a delay of one nanosecond stands for.
METRES_PER_NS = 0.149896229
_SPELLINGS = {
    1e-3: "ps psec picosecond picoseconds",
    1.0: "ns nsec nanosecond nanoseconds",
    1e3: "us usec microsecond microseconds",
    1e6: "ms msec millisecond milliseconds",
    1e9: "s sec second seconds",
    1 / METRES_PER_NS: "m metre metres meter meters",
    1e-2 / METRES_PER_NS: "cm",
    1e3 / METRES_PER_NS: "km",
}
_NANOSECONDS = {word: size for size, words in _SPELLINGS.items() for word in words.split()}


def nanoseconds_in(unit: str) -> float | None:
    """The nanoseconds in one such `unit`, or None if it is no unit of time or range."""
    # Another code page may have spoiled the µ.
    return _NANOSECONDS.get(re.sub("[μ\ufffd]", "u", unicodedata.normalize("NFKC", unit).lower()))


def as_nanoseconds(text: str, name: str) -> float:
    """A time such as "6650", "6.65 µs" or "997 m". Without a unit it is in nanoseconds."""
    match = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\W\d]*)\s*", text)
    if match and (size := nanoseconds_in(match[2] or "ns")):
        return float(match[1]) * size
    raise MosaicError(f"{name} must be a number in ns, or one with µs or m after it, not {text!r}")
