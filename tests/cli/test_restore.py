from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.batch import job, movie_files
from napari_mosaic.io.mosaic_file import read_mosaic


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_image_is_the_one_that_python_gives(cli, simulate):
    simulate("run.tif")
    done = cli("restore run.tif -o image.tif")
    expected = nm.restore(nm.read("run.tif"))
    image = tifffile.imread("image.tif")
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, expected.image, rtol=1e-4, atol=1e-2)
    assert expected.calibration.findings
    assert all(finding in done.out for finding in expected.calibration.findings)
    assert done.errors == []
    assert sorted(map(str, snapshot())) == ["image.tif", "run.csv", "run.tif", "scene.png"]


def test_unmeasured_pixels_are_filled_in_and_marked_in_a_mask(cli, simulate):
    simulate("run.tif", "--dead 0.002")
    assert "image-lit.tif" in cli("restore run.tif -o image.tif").out
    filled = tifffile.imread("image-lit.tif") == 0
    assert 0 < filled.sum() < 30 and tifffile.imread("image.tif")[filled].all()


def test_extras_are_written_under_names_that_are_no_shot_table(cli, simulate):
    simulate("run.tif")
    cli("restore run.tif run.csv -o image.tif --domes --uncertainty --report")
    assert len(Path("image-domes.csv").read_text().splitlines()) == 17
    assert (tifffile.imread("image-uncertainty.tif") > 0).all()
    assert "run.tif" in Path("image-report.html").read_text("utf-8")
    assert not Path("image.csv").exists()


def test_options_reach_the_solver_and_the_saved_file(cli, simulate):
    simulate("run.tif")
    options = "--smoothing 1.5 --exclude 1,4-5 --set offset=1020 --sigma 50 --psf-width 0.8"
    done = cli(f"restore run.tif -o out.mosaic {options}")
    acquisition, result, _ = read_mosaic("out.mosaic")
    assert (result.method, result.calibration.offset, result.sigma) == ("tv", 1020, 50)
    assert result.smoothing == pytest.approx(1.5)
    assert np.flatnonzero(~result.columns["used"]).tolist() == [1, 4, 5]
    assert acquisition.psf is not None
    assert "3 of 16 shots flagged" in done.out

    cli("restore run.tif -o again.mosaic --calibration out.mosaic --beta 0.02")
    again = read_mosaic("again.mosaic").result
    assert (again.calibration.offset, again.beta) == (1020, pytest.approx(0.02))


def test_the_papers_steps_and_parameter_choices(cli, simulate):
    simulate("run.mosaic")
    steps = "--image-step graph-cut --dome-step bfgs --bits 16 --method tv"
    cli(f"restore run.mosaic -o steps.mosaic {steps} --sigma wavelet")
    result = read_mosaic("steps.mosaic").result
    assert (*result.settings.steps[:2], result.settings.bits) == ("graph-cut", "bfgs", 16)
    assert result.sigma == pytest.approx(nm.read("run.mosaic").sigma, rel=0.15)

    def error(beta):
        cli(f"restore run.mosaic -o out.tif --beta {beta}")
        return np.std(tifffile.imread("out.tif") - nm.read("run.mosaic").truth.scene)

    assert error("best") < min(error(0.001), error(0.1))


def test_a_dark_frame_and_a_flat_field_are_taken_out(cli, simulate):
    simulate("run.mosaic")
    clean = nm.read("run.mosaic")
    dark = 1024 + np.random.default_rng(0).uniform(0, 300, (64, 64))
    flat = np.broadcast_to(np.linspace(0.7, 1.3, 64), (64, 64))
    tifffile.imwrite("run.tif", ((np.asarray(clean.shots) - 1024.0) * flat + dark).astype("u2"))
    tifffile.imwrite("cap.tif", np.stack([dark, dark]).astype("u2"))
    tifffile.imwrite("wall.tif", (1000 * flat + dark).astype("u2"))
    cli("restore run.tif -o out.tif --dark cap.tif --flat wall.tif --method tv")
    scene = clean.truth.scene
    assert np.sqrt(np.mean((tifffile.imread("out.tif") - scene) ** 2)) < 0.04 * scene.max()


def test_a_long_stack_becomes_a_movie(cli, simulate):
    simulate("run.tif")
    tifffile.imwrite("run.tif", np.concatenate([tifffile.imread("run.tif")] * 3))
    assert "3 mosaics" in cli("restore run.tif -o movie.tif --recording").out
    cli("restore run.tif -o cut.tif --shots-per-mosaic 16")
    assert tifffile.imread("movie.tif").shape == (3, 64, 64)
    np.testing.assert_allclose(tifffile.imread("cut.tif"), tifffile.imread("movie.tif"), atol=0.1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("missing.tif -o out.tif", "missing.tif"),
        ("[bold]red.tif -o out.tif", "[bold]red.tif"),
        ("two\nlines\x1b[2J.tif -o out.tif", r"lines\x1b[2J.tif"),
        ("cut.tif -o out.tif", "cut.tif"),
        ("scene.png -o out.tif", "scene.png"),
        ("zeros.tif -o out.tif", "zeros.tif"),
        ("short.tif -o out.tif", "16 rows"),
        ("run.tif -o out.tif --radius -3", "radius must be positive"),
        ("run.tif -o out.tif --method magic", "choose"),
        ("run.tif -o out.tif --beta much", "must be a number"),
        ("run.tif -o out.tif --exclude 3-x", "3-x"),
        ("run.tif -o out.tif --exclude 99", "99"),
        ("run.tif -o out.tif --set colour=3", "colour"),
        ("run.tif -o out.tif --psf-width 1 --psf scene.png", "one way"),
        ("run.tif -o out.jpg", ".tif, a .mosaic or a .png"),
        ("run.tif -o nowhere/out.tif", "does not exist"),
        ("run.tif -o run.tif/out/", "run.tif"),
        ("run.tif zeros.tif -o out.tif", "output folder"),
        ("run.tif -o out.mosaic --recording", "movie"),
        ("run.tif -o run.tif", "is an input"),
        ("run.tif -o run.csv", "run.csv"),
        ("-o zeros.tif run.tif", "raw frames"),
        ("run.tif -o x.tif --uncertainty", "x-uncertainty.tif: the output would replace"),
        ("run.tif -o out.tif --column Pan=col", "no column 'Pan'"),
        ("run.tif -o out.tif --sigma nan", "sigma must be positive"),
        ("run.tif -o out.tif --shots-per-mosaic 0", "at least 2"),
        ("run.csv -o run.tif", "is an input"),
        ("run.mosaic -o run.mosaic", "is an input"),
        ("run.tif -o zeros.tif --dark zeros.tif", "is an input"),
        ("run.tif -o x.tif --uncertainty --flat x-uncertainty.tif", "is an input"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(cli, simulate, line, cause):
    simulate("run.tif")
    nm.write("run.mosaic", nm.read("run.tif"))
    shots = tifffile.imread("run.tif")
    Path("cut.tif").write_bytes(Path("run.tif").read_bytes()[:50_000])
    Path("short.csv").write_bytes(Path("run.csv").read_bytes())
    for name, frames in (("short", shots[:15]), ("zeros", 0 * shots), ("x-uncertainty", shots[0])):
        tifffile.imwrite(f"{name}.tif", frames)
    before = snapshot()
    [error] = cli(f"restore {line}", status=1).errors
    assert error.startswith("Error: ") and cause in error
    assert snapshot() == before


def test_a_campaign_takes_a_pattern_with_all_that_it_brings_along(cli, simulate):
    Path("runs").mkdir()
    simulate("runs/[red]a.tif")
    Path("runs/b.tif").write_text("no TIFF")
    Path("runs/notes.txt").write_text("fog at noon")
    cli("restore runs/[red]a.tif -o out --method tv")
    done = cli("restore runs/* -o out/ --method tv", status=1)
    skipped, error = done.errors
    assert "notes.txt" in skipped and "b.tif" in error
    assert "[red]a.tif" in done.out and "1 up to date, 1 failed" in done.out
    assert tifffile.imread("out/[red]a.tif").shape == (64, 64)


def test_doubts_lead_the_output(cli, simulate, monkeypatch):
    def doubted(result):
        return replace(result, doubts=("The scene moved by 3 px.",))

    def recording(*arguments, **options):
        for mosaic in restore_recording(*arguments, **options):
            yield replace(mosaic, result=doubted(mosaic.result)) if mosaic.index else mosaic

    restore_recording = movie_files.restore_recording
    monkeypatch.setattr(
        job, "restore", lambda *given, **named: doubted(nm.restore(*given, **named))
    )
    monkeypatch.setattr(movie_files, "restore_recording", recording)
    simulate("run.tif")
    assert cli("restore run.tif -o a.tif --method tv").out.startswith("Doubt: The scene moved")
    for _ in range(2):
        assert cli("restore run.tif -o out/ --method tv").out.startswith("Doubt about run.tif: The")
        assert "The scene moved" in Path("out/summary.csv").read_text("utf-8")
    tifffile.imwrite("run.tif", np.concatenate([tifffile.imread("run.tif")] * 3))
    done = cli("restore run.tif -o b.tif --method tv --recording")
    assert done.out.startswith("Doubt: Mosaics 1, 2: The scene moved")
