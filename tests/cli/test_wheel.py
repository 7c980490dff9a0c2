"""The wheel holds all that an installation outside the checkout needs."""

import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_the_package_the_manifest_and_the_entry_points(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        [listing] = (name for name in names if name.endswith("entry_points.txt"))
        entry_points = archive.read(listing).decode()
        manifest = archive.read("napari_mosaic_manifest/napari.yaml")
    sources = {
        path.relative_to(ROOT / "src").as_posix()
        for path in (ROOT / "src/napari_mosaic").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in names if name.startswith("napari_mosaic/")} == sources
    assert any(name.endswith(".onnx") for name in names)
    assert manifest == (ROOT / "napari.yaml").read_bytes()
    assert "napari-mosaic = napari_mosaic.cli:main" in entry_points
    assert "napari-mosaic = napari_mosaic_manifest:napari.yaml" in entry_points
