"""Controls with the product's conventions: a tooltip each, explicit ranges, text kept as text."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any

from magicgui.widgets import (
    CheckBox,
    ComboBox,
    Container,
    FloatSpinBox,
    Label,
    PushButton,
    Widget,
)
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QFormLayout,
    QLabel,
    QScrollArea,
    QSizePolicy,
    QToolButton,
    QWidget,
)


def number(
    label: str,
    tooltip: str,
    value: float,
    low: float,
    high: float,
    step: float,
    unset: str = "",
) -> FloatSpinBox:
    """A real number, with as many decimals as `step`. At `low` it reads `unset`, if given."""
    box = FloatSpinBox(value=value, min=low, max=high, step=step, label=label, tooltip=tooltip)
    box.native.setSpecialValueText(unset)
    if step >= 1 and value == round(value):
        box.native.setDecimals(0)
    return _narrow(box)


class WholeBox(FloatSpinBox):
    """Whole numbers. magicgui's own box cannot show a word at its lowest value."""

    def get_value(self) -> int:
        return round(super().get_value())


def integer(label: str, tooltip: str, value: int, low: int, high: int, unset: str = "") -> WholeBox:
    box = WholeBox(value=value, min=low, max=high, step=1, label=label, tooltip=tooltip)
    box.native.setDecimals(0)
    box.native.setSpecialValueText(unset)
    return _narrow(box)


def choice(label: str, tooltip: str, choices: Any, value: Any = None) -> ComboBox:
    """A dropdown of values or (text, value) pairs, or of those that a function of it gives."""
    box = ComboBox(
        choices=choices if callable(choices) else list(choices), label=label, tooltip=tooltip
    )
    if value is not None:
        box.value = value
    box.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return _narrow(box)


def told_apart(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """A dropdown's (text, value) pairs, with a number after each text that comes again."""
    seen: Counter[str] = Counter()
    numbered = []
    for name, value in pairs:
        seen[name] += 1
        numbered.append((name if seen[name] == 1 else f"{name} [{seen[name]}]", value))
    return numbered


class _Manners(QObject):
    def eventFilter(self, control: Any, event: Any) -> bool:
        entered = event.type() == QEvent.Type.FocusIn and isinstance(control, QAbstractSpinBox)
        if entered and control.text() == control.specialValueText():
            # A box that reads "automatic" takes no digit until that word is selected.
            QTimer.singleShot(0, control.selectAll)
        if event.type() != QEvent.Type.Wheel:
            return False
        area = control.parentWidget()
        while area is not None and not isinstance(area, QScrollArea):
            area = area.parentWidget()
        if area is not None:
            QApplication.sendEvent(area.verticalScrollBar(), event)
        event.accept()
        return True


def scroll_past(control: QWidget) -> None:
    """Let the wheel scroll the panel, and never change the value that passes under the pointer."""
    control.installEventFilter(_Manners(control))
    if control.focusPolicy() == Qt.FocusPolicy.WheelFocus:
        control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)


def tick(text: str, tooltip: str, value: bool = False) -> CheckBox:
    return CheckBox(text=text, tooltip=tooltip, value=value)


def button(text: str, tooltip: str, action: Callable[[], Any], primary: bool = False) -> PushButton:
    """A button; the one `primary` button of a panel stands out."""
    push = PushButton(text=text, tooltip=tooltip)
    push.clicked.connect(lambda: action())
    push.native.setProperty("primary", primary)
    return push


def text(value: str = "", style: str = "") -> Label:
    """Wrapping plain text. `style` is "", "heading", "hint" or "warning"."""
    label = Label(value=value, label="")
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    set_style(label, style)
    return label


def set_style(label: Label, style: str) -> None:
    # Polishing repaints the whole window, which a job that reports often cannot afford.
    if label.native.property("tone") != style:
        label.native.setProperty("tone", style)
        label.native.style().polish(label.native)


def row(*parts: Widget | QWidget, label: str = "") -> Container:
    box = _box("horizontal", parts)
    box.label = label
    return box


def column(*parts: Widget | QWidget) -> Container:
    return _box("vertical", parts)


class Form(Container):
    """Controls with their labels in a column beside them; a hidden control hides its label."""

    def __init__(self, *controls: Widget) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self._controls = controls
        self._rows = QFormLayout()
        self._rows.setSpacing(4)
        self._rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.native.layout().addLayout(self._rows)
        for control in controls:
            if control.label and not isinstance(control, CheckBox | PushButton):
                label = QLabel(control.label)
                label.setTextFormat(Qt.TextFormat.PlainText)
                label.setToolTip(control.tooltip)
                self._rows.addRow(label, control.native)
            else:
                self._rows.addRow(control.native)

    def show_row(self, control: Widget, shown: bool) -> None:
        control.native.setVisible(shown)
        if label := self._rows.labelForField(control.native):
            label.setVisible(shown)


class Bullets(Container):
    """A list of plain sentences."""

    def __init__(self) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(2)
        self._rows: list[tuple[Container, Label]] = []
        self.lines: list[str] = []

    def show_lines(self, lines: Iterable[str]) -> None:
        self.lines = list(lines)
        while len(self._rows) < len(self.lines):
            dot, sentence = QLabel("•"), text()
            for label in (dot, sentence.native):
                label.setAlignment(Qt.AlignmentFlag.AlignTop)
            bullet = row(dot, sentence)
            bullet.native.layout().setSpacing(0)
            bullet.native.layout().setStretch(1, 1)
            self.native.layout().addWidget(bullet.native)
            self._rows.append((bullet, sentence))
        for (bullet, sentence), line in zip_longest(self._rows, self.lines):
            bullet.native.setVisible(line is not None)
            sentence.value = line or ""


class Section(Container):
    """A titled part of a panel that folds away."""

    def __init__(self, title: str, tooltip: str, *parts: Widget | QWidget, folded: bool = True):
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self.toggle = QToolButton()
        self.toggle.setObjectName("section")
        self.toggle.setText(title)
        self.toggle.setToolTip(tooltip)
        self.toggle.setCheckable(True)
        self.toggle.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.toggle.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._content = column(*parts)
        self._content.margins = (6, 0, 0, 4)
        self.native.layout().addWidget(self.toggle)
        self.native.layout().addWidget(self._content.native)
        self.toggle.toggled.connect(self.unfold)
        self.unfold(not folded)

    def unfold(self, unfolded: bool = True) -> None:
        self.toggle.setChecked(unfolded)
        self.toggle.setArrowType(Qt.ArrowType.DownArrow if unfolded else Qt.ArrowType.RightArrow)
        self._content.native.setVisible(unfolded)


def _box(layout: str, parts: Sequence[Widget | QWidget]) -> Container:
    box: Container = Container(layout=layout, labels=False)
    box.margins = (0, 0, 0, 0)
    box.native.layout().setSpacing(6)
    for part in parts:
        # Each magicgui widget is kept alive by its native one.
        box.native.layout().addWidget(part if isinstance(part, QWidget) else part.native)
    return box


def _narrow(control: Any) -> Any:
    """Let a control shrink with its dock, however wide its range or its choices."""
    control.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    control.native.setMinimumWidth(90)
    scroll_past(control.native)
    return control
