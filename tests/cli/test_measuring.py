"""Units, pictures and measurements from the command line."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import napari_mosaic as nm
from napari_mosaic.io.sources import is_export

MARKS = [
    nm.Mark("=coat", "region", "rectangle", [(25, 5), (45, 20)]),
    nm.Mark("sky", "background", "rectangle", [(2, 40), (12, 60)]),
    nm.Mark("chart", "bars", "rectangle", [(2, 45), (10, 62)]),
]


def test_a_campaign_measures_every_run_with_the_marks_of_one(cli, simulate):
    simulate("a.tif")
    simulate("b.tif", "--jitter 0.05")
    first = replace(nm.read("a.tif"), marks=MARKS)
    nm.write("marked.mosaic", first)
    line = "restore a.tif b.tif -o out/ --method tv --workers 1 --measure marked.mosaic"
    cli(f"{line} --pixel-angle 40e-6 --range 500 --unsmoothed")
    summary = pd.read_csv("out/summary.csv")
    m = nm.measure(nm.restore(first, "tv"), *(mark.mask((64, 64)) for mark in MARKS[:2]))
    assert summary["'=coat: contrast"][0] == pytest.approx(m.contrast, rel=1e-3)
    assert summary["'=coat: contrast error"].notna().all()
    assert "chart was not measured" in summary.notes[1]
    table = pd.read_csv("out/b-measurements.csv").set_index("quantity")
    assert table.value["contrast"] == pytest.approx(summary["'=coat: contrast"][1])
    for name in ("a.tif", "a-unsmoothed.tif"):
        image = nm.read(f"out/{name}")
        assert image.pixel_size == pytest.approx((0.02, 0.02)) and image.pixel_unit == "m"

    nm.write("small.mosaic", nm.Acquisition(first.shots[:][:, :50], marks=MARKS))
    nm.write("plain.mosaic", nm.read("a.tif"))
    for options, cause in [
        ("--measure small.mosaic", "were drawn on one of (50, 64)"),
        ("--measure plain.mosaic", "holds no marks"),
        ("--wavelength 1550", "metres, not 1550"),
    ]:
        assert cause in cli(f"restore a.tif -o x.tif {options}", 1).errors[0]


def test_a_saved_result_is_reported_as_it_is_with_new_words_and_optics(cli, simulate):
    simulate("run.tif")
    acquisition = nm.read("run.tif")
    nm.write("run.mosaic", acquisition, nm.restore(acquisition, "tv", exclude=[5]))
    optics = "--pixel-angle 40e-6 --distance 500 --wavelength 1.55e-6 --divergence 6e-4"
    cli(f"report run.mosaic -o run.html --title T7 --notes Haze. --picture {optics}")
    page = Path("run.html").read_text("utf-8")
    assert all(text in page for text in ("<h1>T7", "Haze.", "Cn² ≤", "excluded by hand"))

    # Our picture is no frame of a folder, and may be written again; a camera's PNG may not.
    assert is_export(Path("run-picture.png"))
    cli("restore run.tif -o run-picture.png --method tv")
    assert "raw frames" in cli("restore run.tif -o scene.png", 1).errors[0]


def test_a_beam_is_reused_and_exported(cli, simulate):
    simulate("run.tif")
    acquisition, oval = nm.read("run.tif"), nm.Calibration(beam=nm.shaped_beam(ratio=1.1))
    nm.write("oval.mosaic", acquisition, nm.restore(acquisition, "tv", calibration=oval))
    cli("restore run.tif -o image.tif --method tv --beam oval.mosaic --beam-image")
    bright = nm.read("image-beam.tif").frame(0) > 0.1
    assert bright.any(0).sum() / bright.any(1).sum() == pytest.approx(1.1, abs=0.06)
