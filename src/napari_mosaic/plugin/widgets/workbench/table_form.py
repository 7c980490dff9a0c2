"""Choosing an acquisition's shot table, and saying what its columns hold."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox

from napari_mosaic.analysis.wording import given_with
from napari_mosaic.io.suffixes import TABLE_SUFFIXES
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.plugin.widgets import forms
from napari_mosaic.plugin.widgets.file_field import FileField
from napari_mosaic.plugin.widgets.workbench.bench import Bench

# What a column can be taken for, in the user's words and in the reader's.
_MEANINGS = {
    "not used": "",
    "column of the spot (px)": "col",
    "row of the spot (px)": "row",
    **{
        f"scanner, {way} ({unit or 'any unit'})": f"scanner {axis} ({unit})".replace(" ()", "")
        for unit in ("mrad", "deg", "V", "")
        for way, axis in (("across", "x"), ("up and down", "y"))
    },
    "thumbnail's left (px)": "left",
    "thumbnail's top (px)": "top",
    "radius w (px)": "radius",
    "FWHM (px)": "fwhm",
    "1/e² radius (px)": "1/e2 radius",
    "1/e² diameter (px)": "1/e2 diameter",
    "pulse energy": "energy",
    "time": "time",
    "file name": "file",
    "shot number": "shot",
}
_AS_READ = "as read"
_MOST_COLUMNS = 40

Applier = Callable[[Acquisition, Path, dict[str, str]], Acquisition]


class TableForm:
    """The table is tried at once, to say what it gives, and is used by the next restoration."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        # Called on the UI thread. A recording has its own way, as its table may be longer.
        self.applier: Callable[[], Applier] = lambda: _applied
        self.file = FileField(
            "Table",
            "A row per shot, with its position, its energy or its file",
            f"Shot table ({' '.join(f'*{suffix}' for suffix in TABLE_SUFFIXES)})",
        )
        self.columns: dict[str, ComboBox] = {}
        self.outcome = forms.text(style="hint")
        self._mapping: dict[str, str] = {}
        self._nearby: Path | None = None
        self._listed: tuple[str, dict[str, str]] | None = None
        self._holder, self._form = forms.column(), forms.Form()
        self.section = forms.Section(
            "Shot table",
            "Choose the table, and name columns that are not recognised",
            forms.Form(self.file.row),
            self._holder,
            self.outcome,
        )
        self.file.chosen.connect(self._choose)
        self.section.toggle.toggled.connect(lambda _: self._try())

    def values(self) -> dict[str, Any]:
        path = self.file.value or (str(self._nearby) if self._mapping and self._nearby else "")
        return {"table": path, "columns": dict(self._mapping)} if path else {}

    def show_values(self, values: dict[str, Any]) -> None:
        self.file.path.value = values.get("table", "")
        self._mapping, self._nearby = dict(values.get("columns", {})), None
        self._listed = None
        self.bench.painter.later("table", self._try)

    def _choose(self) -> None:
        if not self._listed or self._listed[0] != self.file.value:
            self._mapping = {}
        self._try()

    def _map(self, header: str, meaning: str) -> None:
        self._mapping[header] = meaning
        self._mapping = {name: new for name, new in self._mapping.items() if new != _AS_READ}
        self._try()

    def _try(self) -> None:
        study, typed, mapping = self.bench.study, self.file.value, dict(self._mapping)
        if not self.section.toggle.isChecked():
            return
        opened, apply = study.opened if study else None, self.applier()

        def work() -> tuple[Path | None, dict[str, str], str | MosaicError]:
            from napari_mosaic.io.table_fields import table_headers

            path = Path(typed) if typed else _table_near(opened) if opened else None
            headers: dict[str, str] = {}
            try:
                headers = table_headers(path) if path else {}
                if not (path and opened):
                    return path, headers, "None is needed: the domes are found from the shots."
                given = ", ".join(given_with(apply(opened, path, mapping))) or "nothing"
            except MosaicError as error:
                return path, headers, error
            return path, headers, f"Given with this table: {given}. Restore then uses it."

        def show(found: tuple[Path | None, dict[str, str], str | MosaicError]) -> None:
            path, headers, outcome = found
            if study is not self.bench.study:
                return
            self._nearby = None if typed else path
            self.file.path.native.setPlaceholderText(self._nearby.name if self._nearby else "none")
            self._list(typed, headers)
            self.outcome.value = (
                str(outcome).replace(str(path), path.name) if path else str(outcome)
            )
            forms.set_style(self.outcome, "hint" if isinstance(outcome, str) else "warning")

        self.bench.checker.request(work, show)

    def _list(self, typed: str, headers: dict[str, str]) -> None:
        """A dropdown for each header."""
        if self._listed == (typed, headers):
            return
        self._listed, self.columns = (typed, headers), {}
        for header, quantity in list(headers.items())[:_MOST_COLUMNS]:
            first = (f"recognised: {quantity}" if quantity else "not recognised", _AS_READ)
            label = header if len(header) < 20 else f"{header[:18]}…"
            box = forms.choice(label, "What this column holds", [first, *_MEANINGS.items()])
            if self._mapping.get(header) in box.choices:
                box.value = self._mapping[header]
            box.changed.connect(lambda meaning, header=header: self._map(header, meaning))
            self.columns[header] = box
        self._form.native.hide()
        self._form.native.deleteLater()
        self._form = forms.Form(*self.columns.values())
        self._holder.native.layout().addWidget(self._form.native)
        self._form.native.show()


def _applied(acquisition: Acquisition, table: Path, columns: dict[str, str]) -> Acquisition:
    from napari_mosaic.io.table_fields import with_table

    return with_table(acquisition, table, columns)


def _table_near(acquisition: Acquisition) -> Path | None:
    """The table that an acquisition was read with, or else the only one that lies by its frames."""
    from napari_mosaic.io.reading import input_files
    from napari_mosaic.io.sources import entries, is_table

    source = Path(acquisition.source)
    beside = entries(source) if acquisition.source and source.is_dir() else []
    for files in (input_files(acquisition), beside):
        if len(tables := [path for path in files if is_table(path) and path.is_file()]) == 1:
            return tables[0]
    return None
