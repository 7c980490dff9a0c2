"""A sweep's shots fitted one gate at a time, so that only one gate's windows are in memory."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mosaic.calibration.shared_scan import SharedScan, brightest_probes, shared_scan
from napari_mosaic.fit import start as first
from napari_mosaic.fit.state import Fit, Task
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.calibration import Calibration
from napari_mosaic.model.gates import Gates
from napari_mosaic.model.settings import Settings


@dataclass(frozen=True, eq=False)
class Sweep:
    """What all gates are fitted with. `held` and `guess` have a row for each of the K shots."""

    acquisition: Acquisition
    gates: Gates
    settings: Settings
    held: Calibration
    guess: Calibration
    scan: SharedScan

    @classmethod
    def surveyed(
        cls,
        acquisition: Acquisition,
        settings: Settings,
        held: Calibration,
        start: Domes | None,
        expected: Calibration | None,
    ) -> "Sweep":
        """The sweep with its scan found from the frames, or checked against them."""
        assert acquisition.gates
        held, guess = first.checked(acquisition, settings, held, start, expected)
        probes = brightest_probes(acquisition)
        levels = first.levels_of(acquisition.picked(probes), held)
        centers, radii = first.given_domes(acquisition, held, guess)
        offset = first.known_offset(acquisition, held)
        scan = shared_scan(acquisition, levels, probes[0], centers, radii, offset)
        scan = scan._replace(geometry=first.as_held(acquisition, held, scan.geometry, radii))
        return cls(acquisition, acquisition.gates, settings, held, guess, scan)

    @cached_property
    def gains(self) -> np.ndarray:
        """The nominal gains. Measured energies compare the gates too."""
        given = self.acquisition, self.held, self.settings, self.scan.levels, self.scan.geometry
        return first.nominal_gains(Task(*given, np.empty((0, 3), int)))

    @property
    def planned(self) -> Domes:
        """Every shot's dome before any fit."""
        geometry = self.scan.geometry
        return Domes(geometry.centers, geometry.radii, self.gains, self.held.beam or Beam())

    def first_fit(self, gate: int, start: np.ndarray | None = None) -> Fit:
        """One gate before its first step, from the plan or from the (K, 4) domes `start`."""
        shots, held, geometry = self.gates.shots[gate], self.held, self.scan.geometry
        geometry = replace(
            geometry,
            centers=geometry.centers[shots],
            radii=geometry.radii[shots],
            unplaced=tuple(np.flatnonzero(np.isin(shots, geometry.unplaced)).tolist()),
            laser_off=tuple(np.flatnonzero(np.isin(shots, geometry.laser_off)).tolist()),
        )
        held = replace(
            held,
            centers=None if held.centers is None else geometry.centers,
            radii=None if held.radii is None else geometry.radii,
        )
        mosaic, levels = self.acquisition.picked(shots), self.scan.levels
        settings = self.settings.for_shots(shots.tolist())
        masked = first.masked_samples(mosaic, settings, levels)
        task = Task(mosaic, held, settings, levels, geometry, masked)
        domes = None if start is None else Domes.of(start[shots], Beam())
        return first.begin(task, domes, self.guess, self.gains[shots])
