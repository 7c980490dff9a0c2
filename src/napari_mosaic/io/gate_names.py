"""What the names of a sweep's files or folders say about its gates."""

import re
from collections.abc import Sequence

import numpy as np

from napari_mosaic.io.names import natural_key
from napari_mosaic.model.gate_units import nanoseconds_in

_TIME = re.compile(r"(?P<lead>[^\W\d_]*)[-_ =]*(?P<value>\d+(?:[.,p]\d+)?)[ _]?(?P<unit>[^\W\d_]+)")
_NUMBERED = re.compile(r"(?<![a-z])(?:range)?(?:gate[ds]?|delay)[-_ =]*(\d+(?:[.,p]\d+)?)")
# Exposures and lenses are named in µs and m too, so those need such a word, or to stand alone.
_LEADS = re.compile(r"(?:range|gate|time)*(?:delay|gate|range|d)")
_LENGTH_LEADS = ("gate", "width", "gatewidth", "length")


def gates_in_names(names: Sequence[str]) -> dict[str, np.ndarray]:
    """For a name for each shot or gate: its `delays` and any `gate`, or else its `gate_numbers`.

    Empty unless every name has them, and they differ.
    """
    distinct = list(dict.fromkeys(names))
    if len(distinct) < 2 or not (_times(distinct[0]) or _NUMBERED.search(distinct[0].lower())):
        return {}
    place = {name: number for number, name in enumerate(distinct)}
    rows, times = np.array([place[name] for name in names]), [_times(name) for name in distinct]
    if all(own.keys() == times[0].keys() for own in times):
        values = {lead: np.array([own[lead] for own in times]) for lead in times[0]}
        varying = [lead for lead in values if np.ptp(values[lead])]
        delays = [lead for lead in varying if "delay" in lead] or varying
        if len(delays) == 1 and _is_delay(delays[0], distinct[0]):
            lengths = [values[lead] for lead in _LENGTH_LEADS if lead in values.keys() - delays]
            fields = zip(("delays", "gate"), (values[delays[0]], *lengths), strict=False)
            return {field: own[rows] for field, own in fields}
    numbers = [tuple(_NUMBERED.findall(name.lower())) for name in distinct]
    if not all(numbers) or len(set(numbers)) < 2:
        return {}
    order = sorted(set(numbers), key=lambda own: natural_key("_".join(own)))
    return {"gate_numbers": np.array([order.index(own) for own in numbers])[rows]}


def _times(name: str) -> dict[str, float]:
    """The nanoseconds that a name gives, each by the word before it."""
    return {
        match["lead"].lower(): float(re.sub("[,p]", ".", match["value"])) * size
        for match in _TIME.finditer(name)
        if (size := nanoseconds_in(match["unit"]))
    }


def _is_delay(lead: str, name: str) -> bool:
    if lead.startswith(("exp", "width", "length", "pulse")):
        return False
    own = next(match for match in _TIME.finditer(name) if match["lead"].lower() == lead)
    alone = own[0] == name and own["unit"].lower() not in ("s", "ms")
    return bool(_LEADS.fullmatch(lead)) or own["unit"].lower() == "ns" or alone
