"""Where a recording comes from: a layer, a file, or a folder that is still filling."""

from pathlib import Path

from psygnal import Signal

from napari_mosaic.model.limits import MAX_SHOTS
from napari_mosaic.plugin.recordings import Source, may_be_recording, opened_as
from napari_mosaic.plugin.study import study_of
from napari_mosaic.plugin.widgets import dialogs, forms
from napari_mosaic.plugin.widgets.panel import Panel

LAYER, FILE, WATCH = "an open layer", "a file or folder", "a folder, as it fills"


class SourceForm:
    changed = Signal(description="Another recording is chosen, or none")

    def __init__(self, panel: Panel) -> None:
        self.kind = forms.choice(
            "Restore from",
            "A finished recording, or a folder that the camera is still writing to",
            [FILE, LAYER, WATCH],
        )
        self.layer = panel.layer_choice(
            "Layer",
            "A recording that was opened, a 4-D layer of mosaics, or one long stack of shots",
            may_be_recording,
            lambda layer: study.name if (study := study_of(layer)) else layer.name,
        )
        self.path_text, self.hint = forms.text(), forms.text(style="hint")
        self.file_button = forms.button(
            "Choose a file…",
            "A 4-D array or a long stack, in any format that the plugin reads",
            lambda: self._choose(dialogs.ask_open_path("Choose the recording")),
        )
        self.folder_button = forms.button(
            "Choose a folder…",
            "A folder with a file for each mosaic, or for each shot",
            lambda: self._choose(dialogs.ask_folder("Choose the folder")),
        )
        self.shots_per_mosaic = forms.integer(
            "Shots per mosaic",
            "Cut the shots into mosaics of this many. Automatic takes it from a 4-D array,\n"
            "a shot table, a file for each mosaic, or the spot's return to its start.",
            *(1, 1, MAX_SHOTS, "automatic"),
        )
        self._where = forms.column(self.path_text, forms.row(self.file_button, self.folder_button))
        self._form = forms.Form(self.kind, self.layer)
        self.box = forms.column(
            self._form, self._where, forms.Form(self.shots_per_mosaic), self.hint
        )
        self._path: Path | None = None
        self._chosen: tuple[object, ...] = ()
        for signal in (self.kind.changed, self.layer.changed, panel.viewer.layers.events.removed):
            panel.listen(signal, self.follow)

    @property
    def watching(self) -> bool:
        return self.kind.value == WATCH

    @property
    def source(self) -> Source | None:
        length = int(self.shots_per_mosaic.value) if self.shots_per_mosaic.value > 1 else None
        if self.kind.value == LAYER:
            return self.layer.value and Source(self.layer.value, Path(), length)
        if self._path is None or (self.watching and not self._path.is_dir()):
            return None
        return Source(None, self._path, length)

    def follow(self) -> None:
        kind, source = self.kind.value, self.source
        self._form.show_row(self.layer, kind == LAYER)
        self._where.native.setVisible(kind != LAYER)
        self.file_button.native.setVisible(kind == FILE)
        self.path_text.value = str(source.path if source else "Nothing is chosen yet.")
        if opened := opened_as(source.layer if source else None):
            count, length = len(opened.recording), len(opened.recording.first)
            self.hint.value = f"The scan repeats: {count:,} mosaics of {length:,} shots."
        elif self.watching:
            self.hint.value = "Each new file is one mosaic. If each is one shot, give their number."
        else:
            self.hint.value = "A long stack is cut into mosaics, which share one calibration."
        chosen = (kind, source.layer, source.path) if source else ()
        if chosen != self._chosen:
            self._chosen = chosen
            self.changed.emit()

    def _choose(self, path: Path | None) -> None:
        self._path = path or self._path
        self.follow()
