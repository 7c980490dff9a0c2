"""Keeps a study's layers up to date without holding the UI thread."""

from collections.abc import Callable, Hashable, Iterator, Set
from functools import partial
from typing import Any

from napari.components import ViewerModel
from psygnal import Signal
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtCore import Signal as QtSignal

from napari_mosaic.plugin import display
from napari_mosaic.plugin.layers import available, layer_data, placement_of, round_layers
from napari_mosaic.plugin.study import Role, Study, layers_of
from napari_mosaic.plugin.widgets.runner import Runner
from napari_mosaic.restoration import Round

# Drawing takes the interpreter from the solver, so rounds quicker than this share a frame.
_PREVIEW_MS = 120
# Their own tools show and hide these.
_AT_ONCE = (Role.KEPT, Role.MASK, Role.MARKS)


class _Courier(QObject):
    posted = QtSignal(object)


class Painter:
    """Makes layer data in a thread, and changes one layer in each turn of the event loop.

    Adding a layer takes napari a good part of a tenth of a second, so several at once would be
    felt. A change that is overtaken by a newer one for the same layer is dropped.
    """

    drawn = Signal(Study, Role)

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self.runner = Runner()
        self._wanted: dict[tuple[Study, Role], bool] = {}
        self._tasks: dict[Hashable, Callable[[], Any]] = {}
        self._timer = QTimer(self.runner.native)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._next_task)
        self._courier = _Courier(self.runner.native)
        self._courier.posted.connect(self._run_task, Qt.ConnectionType.QueuedConnection)
        self._round: tuple[Study, Round] | None = None
        self._round_timer = QTimer(self.runner.native)
        self._round_timer.setSingleShot(True)
        self._round_timer.timeout.connect(self._show_round)

    @property
    def idle(self) -> bool:
        return not (self._tasks or self.runner.busy)

    def pending(self, study: Study, role: Role) -> bool:
        keys = {(study, role), (study, role, "reveal")}
        return (study, role) in self._wanted or not keys.isdisjoint(self._tasks)

    def draw(self, study: Study, roles: dict[Role, bool]) -> None:
        """Bring these layers up to date. One that is missing is added, visible or not."""
        wanted = self._wanted | {(study, role): visible for role, visible in roles.items()}

        def build() -> Iterator[tuple[Study, Role, display.LayerData | None]]:
            for (study, role), visible in list(wanted.items()):
                data = layer_data(study, role, visible) if available(study, role) else None
                yield study, role, data

        def deliver(built: tuple[Study, Role, display.LayerData | None]) -> None:
            if self._wanted.pop(built[:2], None) is not None:
                self.later(built[:2], partial(self._put, *built))

        self.runner.start(build, "Drawing…", on_step=deliver, on_end=lambda: self._wanted.clear())
        self._wanted = dict(wanted)

    def draw_now(self, study: Study, role: Role) -> None:
        """Update a layer that is quick to make, ahead of anything that waits."""
        self._forget(study, role)
        self._put(study, role, layer_data(study, role))

    def preview(self, study: Study, state: Round) -> None:
        """Show a round soon, unless a later one comes first."""
        fresh = self._round is None or self._round[1].image is not state.image
        self._round = study, state
        if fresh and not self._round_timer.isActive():
            self._round_timer.start(_PREVIEW_MS)

    def flush_preview(self) -> None:
        """Show the round that waits, since no later one will come."""
        self._show_round()

    def lift(self, study: Study, roles: Set[Role]) -> None:
        """Hide those of these layers that show, until they are lowered."""
        for role, layer in layers_of(self.viewer.layers, study).items():
            if role in roles and layer.visible:
                study.lifted.add(role)
                layer.visible = False

    def lower(self, study: Study) -> None:
        """Show again what a tool had hidden."""
        lifted, study.lifted = study.lifted, set()
        for role in lifted:
            display.set_visible(self.viewer, study, role)

    def end_previews(self) -> None:
        self._round = None

    def erase(self, study: Study, *roles: Role) -> None:
        for role in roles:
            self._forget(study, role)
        display.remove(self.viewer, study, *roles)

    def later(self, key: Hashable, task: Callable[[], Any]) -> None:
        self._tasks[key] = task
        if not self._timer.isActive():
            self._timer.start(1)

    def before_paint(self, key: Hashable, task: Callable[[], Any]) -> None:
        """As `later`, but ahead of the window's next repaint, so that both show in one frame."""
        self.later(key, task)
        self._courier.posted.emit(key)

    def stop(self) -> None:
        self.runner.abandon()
        self._tasks.clear()
        self.end_previews()

    def _show_round(self) -> None:
        if self._round:
            study, state = self._round
            for role, data in round_layers(study, state).items():
                self.later((study, role), partial(self._put, study, role, data))

    def _forget(self, study: Study, role: Role) -> None:
        self._wanted.pop((study, role), None)
        self._tasks.pop((study, role), None)

    def _run_task(self, key: Hashable) -> None:
        if task := self._tasks.pop(key, None):
            task()

    def _next_task(self) -> None:
        try:
            if self._tasks:
                self._tasks.pop(next(iter(self._tasks)))()
        finally:
            if self._tasks:
                self._timer.start(1)

    def _put(self, study: Study, role: Role, data: display.LayerData | None) -> None:
        layers = layers_of(self.viewer.layers, study)
        if Role.SHOTS not in layers:
            return
        if data and role not in layers and data[1].get("visible", True) and role not in _AT_ONCE:
            # Its first frame compiles shaders, which is work enough for a turn of its own.
            data = data[0], data[1] | {"visible": False}, data[2]
            self.later(
                (study, role, "reveal"), partial(display.set_visible, self.viewer, study, role)
            )
            if role is Role.ESTIMATE:
                self.later("activate", partial(self._activate, study, role))
        if data:
            # Its units may have changed since the data were made.
            ndim = len(data[1]["scale"])
            placed = data[1] | placement_of(study, ndim)
            display.put(self.viewer, (data[0], placed, data[2]), activate=False)
        else:
            display.remove(self.viewer, study, role)
        self.drawn.emit(study, role)

    def _activate(self, study: Study, role: Role) -> None:
        layer = layers_of(self.viewer.layers, study).get(role)
        if layer is not None and layer.visible:
            self.viewer.layers.selection.active = layer
