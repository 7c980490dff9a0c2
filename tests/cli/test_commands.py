import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.model import bench
from napari_mosaic.model.turbulence import Optics, dome_statistics
from napari_mosaic.simulation.scenes import read_scene


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "napari_mosaic", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_help_loads_no_numerical_library():
    modules = imported_by("--help")
    assert "typer" in modules and "numpy" not in modules


def test_restoring_a_tiff_loads_only_what_it_needs(simulate):
    simulate("run.tif")
    modules = imported_by("restore", "run.tif", "-o", "out.tif")
    assert "numba" in modules
    assert not modules & {"napari", "qtpy", "pandas", "h5py", "astropy", "dask", "matplotlib"}


@pytest.mark.parametrize("name", ["restore", "watch", "simulate", "view", "report", "reproduce"])
def test_every_command_has_help(cli, name):
    assert f"Usage: napari-mosaic {name}" in cli(f"{name} --help").out


def test_a_usage_error_has_its_own_status(cli):
    assert "--output" in cli("restore run.tif", status=2).errors[-1]


def test_the_first_run_says_what_it_waits_for(simulate, capsys, monkeypatch):
    from napari_mosaic.cli import run

    simulate("run.tif")
    monkeypatch.setattr("napari_mosaic.pipeline.is_compiled", lambda: False)
    assert run(["restore", "run.tif", "-o", "out.tif"]) == 0
    assert "compiling" in capsys.readouterr().err


def test_simulate_has_pythons_defaults(cli):
    cli("simulate scene.png -o run.mosaic --seed 4")
    expected = nm.simulate(read_scene("scene.png"), seed=4)
    np.testing.assert_array_equal(nm.read("run.mosaic").shots, expected.shots)


def test_simulate_derives_the_domes_from_the_physics(cli):
    cli("simulate scene.png -o run.mosaic --turbulence 3e-14 --distance 2000 --sigma-w 0.01")
    expected = dome_statistics(Optics(distance=2000, pixels=64), 3e-14)
    run = nm.read("run.mosaic")
    assert (np.mean(run.radius), run.sigma_c, run.sigma_w) == pytest.approx((*expected[:2], 0.01))
    assert expected.radius < bench.RADIUS / 3


def test_simulate_adds_bench_effects(simulate):
    effects = "--tiling hexagonal --misfires 2 --shift 1 --beam-ratio 1.4 --offset 300 --gain 900"
    simulate("run.mosaic", f"{effects} --thumbnail 48 --bare")
    run = nm.read("run.mosaic")
    assert (run.shots.shape, run.shots.dtype, run.centers) == ((14, 48, 48), np.uint16, None)
    assert np.count_nonzero(run.truth.domes.gains == 0) == 2
    assert run.truth.shifts.any() and run.truth.domes.beam.order > 0
    assert np.median(run.frame(run.truth.domes.gains.argmin())) == pytest.approx(300, abs=5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("simulate scene.tif -o scene.tif", "is an input"),
        ("simulate nothing.png -o run.mosaic", "no such file"),
        ("simulate scene.png -o run.mosaic --radius -1", "radius"),
        ("simulate scene.png -o run.mosaic --turbulence stormy", "weak"),
        ("report scene.tif -o scene.tif", "scene.tif"),
        ("reproduce nothing -o out", "nothing"),
        ("watch nowhere -o out", "no such folder"),
        ("watch . -o . --format mosaic", "its own"),
        ("view nothing.tif", "nothing.tif"),
    ],
)
def test_other_commands_refuse_in_one_line(cli, line, cause):
    tifffile.imwrite("scene.tif", read_scene("scene.png"))
    [error] = cli(line, status=1).errors
    assert cause in error


def test_report_uses_a_saved_result_unless_asked_for_another(cli, simulate, monkeypatch):
    reported = []
    monkeypatch.setattr("napari_mosaic.io.report.write_report", lambda *a: reported.append(a[2]))
    simulate("run.tif")
    cli("restore run.tif -o run.mosaic --exclude 3 --smoothing 2")
    cli("report run.mosaic -o page.html")
    cli("report run.mosaic -o page.html --smoothing 1")
    assert reported[0].settings.exclude == (3,)
    assert [result.smoothing for result in reported] == pytest.approx([2, 1])


def test_reproduce_runs_a_named_experiment(cli):
    assert "index" in cli("reproduce 2012-tables1-2 -o out").out
    assert Path("out/index.html").exists()


def test_watch_writes_each_mosaic_and_names_the_unfinished_one(cli, simulate):
    Path("live").mkdir()
    for number in (1, 2, 3):
        simulate(f"live/m{number}.tif")
    Path("live/m3.tif").write_bytes(Path("live/m3.tif").read_bytes()[:50_000])
    done = cli("watch live -o out --idle 0.3 --method tv", status=1)
    assert sorted(path.name for path in Path("out").glob("*.tif")) == ["m1.tif", "m2.tif"]
    assert "m3.tif" in done.errors[-1] and "2 restored, 1 failed" in done.out


@pytest.mark.parametrize("options", ["--radius 0.1", "--radius nan", "--radius 1 --domes 400"])
def test_a_scan_that_is_too_fine_is_refused_at_once(cli, options):
    [error] = cli(f"simulate camera -o run.mosaic {options}", status=1).errors
    assert "radius" in error
