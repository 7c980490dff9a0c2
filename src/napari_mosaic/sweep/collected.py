"""The gates' finished fits, gathered into one table, one calibration and one stack of maps."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mosaic.fit import fusion, outcome, shots
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.terms.noise import final_law
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.fused import Fused
from napari_mosaic.sweep.gate_fits import Sweep
from napari_mosaic.verdict import refusals
from napari_mosaic.verdict.doubts import doubts_about


class Collected:
    """Takes each gate's fit, and keeps no more of it than its maps. The best gate comes first.

    Attributes
    ----------
    maps
        W and B of all gates, with a channel for each.
    columns, extras
        The dome table, and the further fields of a `Restoration`.
    """

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        shape = (len(sweep.gates), *sweep.acquisition.shape)
        self.maps = Fused(np.zeros(shape, np.float32), np.zeros(shape, np.float32), 0.0)
        self.columns: dict[str, np.ndarray] = {}
        self.extras: dict[str, Any] = {}
        self._found: Calibration | None = None
        self._kept = np.zeros(len(sweep.acquisition), bool)
        self._doubts: dict[str, list[tuple[int, str]]] = defaultdict(list)

    def add(self, gate: int, fit: Fit) -> None:
        """Fuse and judge a gate whose fit is at rest and flagged."""
        numbers = self._sweep.gates.shots[gate]
        law, variances = final_law(fit), fit.variances_with_plan()
        fused, saturated = fusion.fuse(fit, law, variances)
        if fit.used.any() and refusals.holds_light(fit):
            for doubt in doubts_about(fit, variances, saturated):
                self._doubts[re.sub(r"[^a-z]", "", doubt)[:20]].append((gate, doubt))
        found = outcome.calibration_of(fit, law, rerun=False)
        self._add_camera(found)
        self._add_maps(gate, fused)
        assert self._found is not None
        table = shots.dome_table(fit, law, variances)
        table["gate"] = np.full(len(numbers), gate)
        if self._sweep.gates.timed:
            table["delay"] = self._sweep.acquisition.delays[numbers]
        table["background"] += (found.offset or 0) - (self._found.offset or 0)
        self._add_extras(numbers, outcome.maps_of(fit) | {"saturated": saturated}, table)
        for name, values in table.items():
            self.columns.setdefault(name, np.empty(len(self._kept), values.dtype))[numbers] = values
        self._kept[numbers] = fit.kept

    def move(self, shifts: np.ndarray) -> None:
        """Enter the (G, 2) `shifts` of the scene that were undone in whole gates."""
        for name, shift in zip(("row", "col"), shifts[self._sweep.gates.of_shot].T, strict=True):
            self.columns[name] -= shift
            self.columns[f"shift_{name}"] += shift

    @property
    def doubts(self) -> list[str]:
        """Each kind of doubt once, as the best gate that has it words it."""
        sentences = []
        for (gate, doubt), *others in self._doubts.values():
            more = f", as in {len(others)} more" if others else ""
            where = f"In the gate at {self._sweep.gates.label(gate)}{more}"
            sentences.append(f"{where}: {doubt[0].lower()}{doubt[1:]}")
        return sentences

    def calibration(self, account: list[str]) -> Calibration:
        """The instrument, with that `account` of it and then the shots that were flagged."""
        assert self._found is not None
        # Most shots of a sweep have no return.
        flags = np.where(self.columns["flag"] == "no return", "", self.columns["flag"])
        sweep, used = self._sweep, self.columns["used"]
        flagged = outcome.flag_sentences(sweep.acquisition, flags, used, self._kept)
        centers, radii = sweep.scan.geometry.centers.copy(), sweep.scan.geometry.radii.copy()
        return replace(self._found, centers=centers, radii=radii, findings=(*account, *flagged))

    def _add_camera(self, found: Calibration) -> None:
        best = self._found or found
        assert best.bad_pixels is not None and found.bad_pixels is not None
        self._found = replace(
            best,
            bad_pixels=np.unique(np.vstack([best.bad_pixels, found.bad_pixels]), axis=0),
            saturation=min(best.saturation or np.inf, found.saturation or np.inf),
        )

    def _add_maps(self, gate: int, fused: Fused) -> None:
        if not self.maps.sigma:
            self.maps = replace(fused, weight=self.maps.weight, back=self.maps.back, speckle=None)
        scale = np.float32((self.maps.sigma / fused.sigma) ** 2)
        self.maps.weight[gate], self.maps.back[gate] = fused.weight * scale, fused.back * scale
        if fused.speckle is not None and self.maps.speckle is None:
            self.maps = replace(self.maps, speckle=np.zeros_like(self.maps.back), grain=fused.grain)
        if fused.speckle is not None and self.maps.speckle is not None:
            self.maps.speckle[gate] = fused.speckle * (fused.grain / self.maps.grain) ** 0.5

    def _add_extras(self, numbers: np.ndarray, own: dict[str, Any], table: dict) -> None:
        extras = self.extras
        if own["saturated"] is not None:
            extras["saturated"] = extras.get("saturated", False) | own["saturated"]
        if (samples := own["left_out"]) is not None:
            samples = np.column_stack([numbers[samples[:, 0]], samples[:, 1:]])
            extras["left_out"] = np.vstack([extras.get("left_out", samples[:0]), samples])
        for name in ("row_levels", "column_levels"):
            if (levels := own[name]) is not None:
                blank = np.zeros((len(self._kept), levels.shape[1]), levels.dtype)
                extras.setdefault(name, blank)[numbers] = levels
        if (daylight := own["daylight"]) is not None:
            # One passive image serves all gates, each with its own exposure to it and offset.
            shared = extras.setdefault("daylight", daylight)
            total = float(np.sum(shared, dtype=float))
            table["daylight"] *= float(np.sum(daylight, dtype=float)) / total if total else 1
