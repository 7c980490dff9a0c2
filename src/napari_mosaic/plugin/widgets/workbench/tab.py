"""What the workbench's tabs have in common."""

from collections.abc import Sequence
from typing import ClassVar

from magicgui.widgets import Widget
from qtpy.QtWidgets import QWidget

from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.panel import Panel, Scroller
from napari_mosaic.plugin.widgets.workbench.bench import Bench
from napari_mosaic.plugin.widgets.workbench.pointer import Pointer


class Tab:
    """A page that is built when it is first shown, and kept current only while it is."""

    # What the page promises until there is a result; "" for a page that needs none.
    waiting: ClassVar[str] = ""

    def __init__(self, panel: Panel, bench: Bench, pointer: Pointer) -> None:
        self.panel, self.bench, self.pointer = panel, bench, pointer
        self.in_front = False

    def lay_out(
        self,
        *parts: Widget | QWidget,
        growing: QWidget | None = None,
        pinned: Sequence[Widget] = (),
    ) -> None:
        """The parts scroll if they must, and what is `pinned` stays in sight below them."""
        self._hint = forms.text(style="hint")
        self._body = forms.column(Scroller(*parts, growing=growing), *pinned).native
        self._hint.native.setContentsMargins(0, 8, 0, 0)
        self.page = forms.column(self._hint, self._body)
        self.page.native.layout().addStretch()
        self.page.native.layout().setStretchFactor(self._body, 1)

    @property
    def ready(self) -> bool:
        return not self.waiting or self.bench.result is not None

    @property
    def running(self) -> bool:
        return self.bench.study is not None and self.bench.running is self.bench.study

    def leave(self) -> None:
        """Another page has come to the front."""

    def update(self) -> None:
        ready = self.ready
        self._hint.value = (
            f"{'Restoring…' if self.running else 'Press Restore first.'} {self.waiting}"
        )
        self._hint.native.setVisible(not ready)
        self._body.setVisible(ready)
        if ready:
            self.refresh()

    def refresh(self) -> None:
        """Show the study as it is now."""
        raise NotImplementedError
