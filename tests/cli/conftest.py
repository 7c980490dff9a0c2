from types import SimpleNamespace

import pytest
from PIL import Image

from napari_mosaic.cli import run
from napari_mosaic.simulation.scenes import sample_scene


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in a folder that holds scene.png; words are split at spaces."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray((255 * sample_scene(shape=(64, 64))).astype("u1")).save("scene.png")

    def command(line, status=0):
        assert run(line.split(" ")) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        errors = [text for text in err.splitlines() if not text.startswith("First run")]
        return SimpleNamespace(out=out, errors=errors)

    return command


@pytest.fixture
def simulate(cli):
    """Write a small 12-bit acquisition."""
    small = "--domes 4 --radius 8 --sigma 0.03 --bits 12 --seed 1"
    return lambda name, options="": cli(f"simulate scene.png -o {name} {small} {options}".strip())
