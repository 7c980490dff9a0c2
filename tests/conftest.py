from pathlib import Path

import numpy as np
import pytest

import napari_mosaic as nm
from napari_mosaic.image.primal_dual import PrimalDual
from napari_mosaic.model.fused import Fused


@pytest.fixture(scope="session")
def shared():
    """The folder of real lab files and benchmark scenes beside the checkout, where there is one."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "samples").is_dir():
        pytest.skip("the real sample files are not beside this checkout")
    return folder


class Bench:
    """A small mosaic made without the project's simulator, with its true light at hand."""

    def __init__(self, sigma=0.05, centers=None, radius=11.4, scene=None, wander=0.7, seed=0):
        self.rng, self.sigma, self.radius = np.random.default_rng(seed), sigma, radius
        photograph = 0.1 + 0.8 * nm.sample_scene("camera", (160, 160))
        self.scene = photograph if scene is None else scene
        self.nominal = nm.square_tiling(self.scene.shape, 8) if centers is None else centers
        self.centers = self.nominal + wander * self.rng.standard_normal(self.nominal.shape)
        self.away = np.indices(self.scene.shape) - self.centers[:, :, None, None]
        self.light = np.exp(-(self.away**2).sum(1) / (2 * radius**2))
        self.noise = sigma * self.rng.standard_normal(self.light.shape)
        self.table = {"centers": self.nominal, "radius": radius}

    @property
    def shots(self):
        return self.light * self.scene + self.noise

    def psnr(self, image, where=...):
        return -10 * np.log10(np.mean((image - self.scene)[where] ** 2))

    def oracle(self, shots=None, where=...):
        """The PSNR of total variation with the true light and the best β."""
        back = (self.light * (self.shots if shots is None else shots)).sum(0)
        maps = (values.astype(np.float32) for values in ((self.light**2).sum(0), back))
        iteration = PrimalDual(Fused(*maps, self.sigma))
        betas = np.geomspace(0.3, 4, 12) / self.sigma
        return max(self.psnr(iteration.solve(beta), where) for beta in betas)


@pytest.fixture(scope="session")
def make_bench():
    return Bench


class Range:
    """A small sweep of gates, made without the project's simulator: a wall, a box and a slope."""

    HALF_C = 0.299792458 / 2

    def __init__(self, count=6, gate=50.0, pulse=25.0, side=96, sigma=0.05, seed=0, scene=None):
        self.rng, self.gate, self.pulse, self.sigma = (
            np.random.default_rng(seed),
            gate,
            pulse,
            sigma,
        )
        y, x = np.indices((side, side)) / side
        self.box = (abs(y - 0.5) < 0.2) & (abs(x - 0.3) < 0.15)
        self.ranges = np.where(self.box, 1003.0, np.where(y < 0.5, 1018.0, 1034 - 32 * y))
        self.scene = 0.3 + 0.7 * nm.sample_scene("camera", y.shape) if scene is None else scene
        self.opening = np.linspace(1000, 1020, count) / self.HALF_C - gate / 2
        self.nominal, self.radius = nm.square_tiling(y.shape, 6), side / 10.5
        self.delays = self.opening.repeat(len(self.nominal))

    def shares(self, ranges):
        """Each gate's part of the pulse, by summing the pulse over the gate."""
        times = self.opening[:, None] + self.gate * (np.arange(100) + 0.5) / 100
        table = np.linspace(950, 1070, 2401)
        pulse = 0.5 ** (2 * (times[..., None] - table / self.HALF_C) / self.pulse) ** 2
        passed = pulse.mean(1) * self.gate / (self.pulse * (np.pi / np.log(16)) ** 0.5)
        return np.array([np.interp(ranges, table, own) for own in passed])

    @property
    def images(self):
        return self.scene * self.shares(self.ranges)

    def shoot(self, images=None, jitter=0.0):
        """(G × 36, h, w) counts: 1000 for white, above an offset of 200."""
        images = self.images if images is None else images
        centers = self.nominal + 0.5 * self.rng.standard_normal((len(images), *self.nominal.shape))
        away = np.indices(images.shape[1:]) - centers[..., None, None]
        gains = np.exp(jitter * self.rng.standard_normal((*centers.shape[:2], 1, 1)))
        light = gains * np.exp(-(away**2).sum(2) / (2 * self.radius**2))
        shots = light * images[:, None] + self.sigma * self.rng.standard_normal(light.shape)
        return np.rint(200 + 1000 * shots).clip(0).astype("u2").reshape(-1, *images.shape[1:])

    def acquisition(self, images=None, jitter=0.0, **fields):
        given = {"delays": self.delays, "gate": self.gate} | fields
        return nm.Acquisition(self.shoot(images, jitter), **given)

    def error(self, result, where=...):
        """The mean error in metres; a pixel without a range counts as 5."""
        return np.nan_to_num(np.abs(result.range - self.ranges), nan=5)[where].mean()


@pytest.fixture(scope="session")
def make_range():
    return Range


@pytest.fixture(scope="session")
def swept():
    """Six gates over the range, their shots, and the result."""
    truth = Range()
    acquisition = truth.acquisition()
    return truth, acquisition, nm.restore(acquisition)
