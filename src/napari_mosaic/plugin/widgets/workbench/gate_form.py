"""What the files leave open about a sweep's gates."""

from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.gate_units import as_nanoseconds
from napari_mosaic.plugin.study import Study
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.file_field import FileField

_UNITS = "In ns, or with µs or m after it"
_TIMES = {
    "first": ("First delay", f"From the pulse's peak to the first gate's opening. {_UNITS}"),
    "step": ("Step", f"How much later each next gate opens. {_UNITS}"),
    "gate": ("Gate length", f"How long each gate is open. {_UNITS}"),
    "pulse": ("Pulse width", f"Its full width at half maximum. {_UNITS}"),
}


class GateForm:
    """Empty boxes leave what the files say. It unfolds by itself when something is missing."""

    def __init__(self) -> None:
        self.boxes = {name: LineEdit(label=x[0], tooltip=x[1]) for name, x in _TIMES.items()}
        self.boxes["count"] = LineEdit(
            label="Gates", tooltip="How many scans follow each other in the shots"
        )
        self.files = {
            "profiles": FileField(
                "Profiles",
                "In place of length and pulse: a table of each gate's response against range,\n"
                "or a restored sweep's .mosaic file",
            ),
            "known_ranges": FileField(
                "Known ranges",
                "Points to fit the profiles on: a table of row, col and range,\n"
                "or an image in metres with 0 where the range is not known",
            ),
        }
        self.question = forms.text(style="warning")
        self._asked: Study | None = None
        rows = [self.boxes[name] for name in ("first", "step", "count", "gate", "pulse")]
        self.section = forms.Section(
            "Range gates",
            "For a scan that was repeated at several delays",
            self.question,
            forms.Form(*rows, *(field.row for field in self.files.values())),
        )

    def values(self) -> dict[str, str]:
        typed = {name: box.value.strip() for name, box in self.boxes.items()}
        typed |= {name: field.value for name, field in self.files.items()}
        return {name: text for name, text in typed.items() if text}

    def show_values(self, values: dict[str, str]) -> None:
        for name, box in (self.boxes | {name: x.path for name, x in self.files.items()}).items():
            box.value = values.get(name, "")

    def arguments(self) -> dict[str, Any]:
        """Those of `with_gates`."""
        given: dict[str, Any] = self.values()
        for name, text in given.items():
            if name in _TIMES:
                given[name] = as_nanoseconds(text, _TIMES[name][0])
            elif name == "count" and not text.isdecimal():
                raise MosaicError(f"The number of gates must be a whole number, not {text!r}")
            else:
                given[name] = int(text) if name == "count" else Path(text)
        return given

    def show_found(self, study: Study | None) -> None:
        """Say in the empty boxes what would be used, and ask for what is needed."""
        opened = study.opened if study else None
        gates, ranging = opened and opened.gates, study and study.result and study.result.ranging
        known = {"pulse": "estimated"}
        if opened and opened.lacks_delays:
            known["count"] = str(len(np.unique(opened.gate_numbers)))
        if opened and gates and gates.timed:
            steps = np.diff(gates.delays)
            even = np.ptp(steps) < 0.01 * steps.mean()
            known |= {"first": gates.label(0), "count": str(len(gates))}
            known["step"] = f"{steps.mean():.4g} ns" if even else "uneven"
        if opened and opened.gate is not None:
            known["gate"] = f"{np.median(opened.gate):.4g} ns"
        if pulse := (opened and opened.pulse) or (ranging and ranging.pulse):
            known["pulse"] = f"{'' if opened and opened.pulse else 'last: '}{pulse:.3g} ns"
        for name, box in self.boxes.items():
            box.native.setPlaceholderText(known.get(name, "ns, µs or m" if name in _TIMES else ""))
        for name, field in self.files.items():
            held = opened and getattr(opened, name) is not None
            field.path.native.setPlaceholderText("the acquisition's own" if held else "none")
        self.question.value = "" if ranging or not study else _question(study)
        self.question.native.setVisible(bool(self.question.value))
        if self.question.value and study is not self._asked:
            self.section.unfold()
        self._asked = study


def _question(study: Study) -> str:
    opened = study.opened
    length = "" if opened.has_profiles else "the gate's length"
    if opened.lacks_delays:
        wanted = f"the first delay, the step and {length}" if length else "the first delay and step"
        return f"These are range gates, but the files give no delays. Give {wanted}."
    return f"The files give the delays, but not {length}." if opened.gates and length else ""
