"""One restoration's working state: the shots as the solver sees them, and the model so far."""

from dataclasses import replace

import numpy as np

from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.calibration.levels import Levels
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.calibration import Calibration, NoiseLaw
from napari_mosaic.model.ranks import median
from napari_mosaic.model.settings import Settings
from napari_mosaic.solver.cells import binned, cell_size
from napari_mosaic.solver.linearised import Linearised
from napari_mosaic.solver.priors import Prior
from napari_mosaic.solver.windows import Sensor, cut

# Windows reach to where the brightest spot is this share of the noise.
_FAINTEST = 1 / 8
_LEAST_REACH = 2.7
# The error in the logarithm of the light beyond which a wing is of no use.
_WING_ERROR = 0.5


class Problem:
    """Signals here are in `sensor.unit`, about one σ, so that nothing depends on the counts' unit.

    `held` is what the user fixed. `theta` is (K, 4): row, col, radius and gain. `offset` is what
    the fit adds to the sensor's. `misfit` is the relative error that the cells show beyond noise.
    """

    def __init__(
        self,
        acquisition: Acquisition,
        levels: Levels,
        geometry: Geometry,
        held: Calibration,
        settings: Settings,
        start: Domes | None,
    ) -> None:
        count = len(acquisition)
        self.acquisition, self.geometry, self.held = acquisition, geometry, held
        self.settings = settings
        self.contrast = levels.peak / levels.sigma
        offset = levels.offset if held.offset is None else held.offset
        masked = [(k, row, col) for k, row, *run in settings.masked for col in range(*run)]
        no_spikes = np.array(masked, int).reshape(-1, 3)
        self.sensor = Sensor(
            offset, levels.sigma, None, no_spikes, held.saturation, np.zeros(count), levels.floor
        )
        self.pattern = np.empty((0, 0)) if held.pattern is None else held.pattern
        self.bad_pixels = np.empty((0, 2), int) if held.bad_pixels is None else held.bad_pixels
        self.update_background()
        self.offset = self.misfit = self.least_light = 0.0
        self.least_sigma = levels.least_sigma / levels.sigma
        # A σ far below what dark pixels show is in some other unit.
        self.sigma_given = (acquisition.sigma or 0) > levels.sigma / 1.6
        sigma = acquisition.sigma if acquisition.sigma and self.sigma_given else levels.sigma
        self.law = (held.noise or NoiseLaw(sigma)).scaled(1 / levels.sigma)
        self.beam = held.beam or Beam()
        self.shifts, self.sigma_shift = np.zeros((count, 2)), held.sigma_shift or 0.0

        gains = np.ones(count)
        self.metered = not geometry.reordered and held.metered is not False
        if acquisition.energies is not None and self.metered:
            gains = np.maximum(acquisition.energies / np.median(acquisition.energies), 0)
            gains /= gains[gains > 0.5].mean()
        self.prior = Prior(geometry, gains, held)
        self.theta = self.prior.nominal.copy()
        if start is not None:
            self.theta = np.column_stack([start.centers, start.radii, start.gains])
        self.flags = np.full(count, "", object)
        self.flags[list(geometry.unplaced)] = "no light"
        for shot, row, col in settings.moved:
            self.theta[shot] = row, col, *self.prior.nominal[shot, 2:]
            self.prior.release(shot)
            self.flags[shot] = ""
        self.flags[list(settings.exclude)] = "excluded"
        self.recut()
        blank = ~self.cells.count.any(1) & (self.flags == "")
        self.flags[blank] = "no light"

    @property
    def domes(self) -> Domes:
        theta = self.theta.copy()
        return Domes(theta[:, :2], theta[:, 2], theta[:, 3], self.beam)

    @property
    def fits_beam(self) -> bool:
        return self.held.beam is None and self.beam.order > 0

    @property
    def used(self) -> np.ndarray:
        used = self.flags == ""
        used[list(self.settings.include)] = True
        used[list(self.settings.exclude)] = False
        return used

    def restart(self, start: Domes | None) -> None:
        """Keep the calibration, but take the usual domes back to the plan, or to `start`."""
        self.prior.nominal = self.prior.plan_as_measured()
        fresh = self.prior.nominal[:, :3]
        if start is not None:
            fresh = np.column_stack([start.centers, start.radii])
        usual = self.used & ~self.prior.exceptions[:, :3].any(1)
        self.theta[usual, :3] = fresh[usual]

    def distrust_wings(self, variances: np.ndarray) -> None:
        """Set `least_light`. Far down a dome whose place is unsure, its light is anyone's guess."""
        doubt = median((variances[:, 0] / self.theta[:, 2] ** 2)[self.used])
        reach = max(_WING_ERROR / np.sqrt(doubt + 1e-12), 2)
        self.least_light = float(np.exp(-(reach**2) / 2)) if reach < 6 else 0.0

    def linearised(self) -> Linearised:
        law = replace(self.law, speckle=self.misfit)
        return Linearised(self.cells, self.domes, self.offset, law, self.used)

    def update_background(self) -> None:
        """Gather the dark frame, the pattern and the bad pixels, for the next cut."""
        dark, background = self.acquisition.dark, None
        if dark is not None or self.pattern.size or len(self.bad_pixels):
            background = np.zeros(self.acquisition.shape, np.float32)
            background += 0 if dark is None else dark
            background += self.pattern if self.pattern.size else 0
            background[~np.isfinite(background)] = np.nan
            background[tuple(self.bad_pixels.T)] = np.nan
        self.sensor = replace(self.sensor, background=background)

    def recut(self) -> None:
        """Read the windows afresh around the present domes."""
        reach = max(np.sqrt(2 * np.log(self.contrast / _FAINTEST)), _LEAST_REACH)
        reach += 0.5 * bool(self.beam.order)
        self.cell_size = cell_size(self.theta[:, 2])
        self._cut_at = self.theta[:, :3].copy()
        shifts = self.shifts if self.shifts.any() else None
        # The old windows go first, so that two sets are never in memory.
        self.__dict__.pop("windows", None)
        self.windows = cut(self.acquisition, self.sensor, self.domes, reach, self.cell_size, shifts)
        self._rebin()

    def follow_domes(self) -> None:
        """Cut or bin again if the domes have moved too far for the windows or the cells."""
        radii = self.theta[:, 2:3]
        if (np.abs(self.theta[:, :3] - self._cut_at) / radii * (1, 1, 3)).max() > 0.75:
            self.recut()
        elif (
            np.abs(self.theta[:, :3] - self._binned_at) / radii
        ).max() * self.cell_size * self.contrast > 50:
            self._rebin()

    def _rebin(self) -> None:
        self._binned_at = self.theta[:, :3].copy()
        self.cells = binned(self.windows, self.domes, self.cell_size)
