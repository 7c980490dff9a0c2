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
