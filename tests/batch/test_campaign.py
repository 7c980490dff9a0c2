"""Naming and resuming. Tasks run in this process here; test_cluster.py has the real workers."""

import csv
import json
from pathlib import Path

import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.batch import campaign
from napari_mosaic.batch.campaign import run_campaign
from napari_mosaic.batch.ledger import LEDGER_NAME, stamps
from napari_mosaic.batch.recipe import Recipe

TV = Recipe(nm.Settings("tv"))


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    def execute(calls, *_):
        return enumerate(campaign._attempt(*call) for call in calls)

    monkeypatch.setattr(campaign, "_execute", execute)


@pytest.fixture
def runs(shoot, tmp_path):
    paths = [tmp_path / f"run{number}.tif" for number in range(3)]
    for number, path in enumerate(paths):
        nm.write(path, shoot(number))
    return paths


def redone(*arguments, **options):
    summaries = run_campaign(*arguments, **options)
    return [Path(s.source).stem for s in summaries if s.status != "up to date"]


def test_a_bad_file_stops_no_other_and_is_tried_again(runs, shoot, shows, tmp_path):
    bad = tmp_path / "=bad.tif"
    bad.write_bytes(runs[0].read_bytes()[:5000])
    summaries = run_campaign([bad, *runs], tmp_path / "out", TV)
    assert [summary.status for summary in summaries] == ["failed"] + 3 * ["restored"]
    assert shows(tifffile.imread(tmp_path / "out/run2.tif"), shoot(2))
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert "=bad.tif" in rows[0]["error"] and rows[1]["shots"] == "16"
    assert redone([bad, *runs], tmp_path / "out", TV) == ["=bad"]


def test_an_interrupted_run_resumes(runs, tmp_path):
    def interrupt(summary, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_campaign(runs, tmp_path / "out", TV, progress=interrupt)
    with (tmp_path / "out" / LEDGER_NAME).open("a") as journal:
        journal.write('\n{"source": "cut sho')
    assert redone(runs, tmp_path / "out", TV) == ["run1", "run2"]
    assert redone(runs, tmp_path / "out", TV) == []
    assert len(redone(runs, tmp_path / "out", TV, redo=True)) == 3


def test_whatever_changed_is_restored_again(runs, shoot, shows, tmp_path):
    out, table = tmp_path / "out", runs[1].with_suffix(".csv")
    text = table.read_text()
    run_campaign(runs, out, TV)
    tifffile.imwrite(runs[0], shoot(5).shots)
    assert redone(runs, out, TV) == ["run0"]
    assert shows(tifffile.imread(out / "run0.tif"), shoot(5))
    assert shows(tifffile.imread(out / "run0-earlier-1.tif"), shoot(0))
    table.unlink()
    assert redone(runs, out, TV) == ["run1"]
    table.write_text(text)
    assert redone(runs, out, TV) == ["run1"]
    (out / "run2.tif").unlink()
    assert redone(runs, out, TV) == ["run2"]
    assert redone(runs[:1], out, Recipe(nm.Settings(smoothing=2))) == ["run0"]
    assert len(list(out.glob("*.tif"))) == 4


def test_a_changed_dark_frame_is_noticed(runs, shoot, tmp_path):
    recipe = Recipe(TV.settings, dark=tmp_path / "cap.tif")
    for level, expected in ((1000, ["run0"]), (None, []), (1010, ["run0"])):
        if level:
            tifffile.imwrite(recipe.dark, 0 * shoot().shots[0] + level)
        assert redone(runs[:1], tmp_path / "out", recipe) == expected


def test_equal_names_never_collide_within_or_between_runs(shoot, shows, tmp_path):
    names = ["a/day/run.tif", "b/day/run.tif", "b/day/RUN.mosaic", "c/run.tif"]
    paths = [tmp_path / name for name in names]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        nm.write(path, shoot(number))
    out = tmp_path / "out"
    out.mkdir()
    (out / "run.tif").write_text("someone's own file")
    first = run_campaign(paths[:3], out, TV) + run_campaign(paths[3:], out, TV)
    assert len({summary.output.lower() for summary in first}) == 4
    for number, summary in enumerate(first):
        assert shows(tifffile.imread(summary.output), shoot(number))
    assert (out / "run.tif").read_text() == "someone's own file"
    again = run_campaign(paths[::-1], out, TV)
    assert [summary.output for summary in again] == [summary.output for summary in first][::-1]


def test_outputs_beside_the_inputs_replace_none_and_are_not_taken_for_inputs(shoot, tmp_path):
    nm.write(tmp_path / "run.mosaic", shoot())
    before = (tmp_path / "run.mosaic").read_bytes()
    for expected in (["run"], []):
        assert redone(list(tmp_path.glob("*.mosaic")), tmp_path, TV, suffix=".mosaic") == expected
    assert len(list(tmp_path.glob("*.mosaic"))) == 2
    assert (tmp_path / "run.mosaic").read_bytes() == before


def test_a_folder_of_the_first_release_keeps_what_was_edited_since(runs, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "summary.csv").write_text("old")
    with (out / LEDGER_NAME).open("w") as journal:
        for run in runs:
            (out / run.name).write_text("old")
            entry = {"source": str(run), "name": run.stem}
            done = {"key": "old", "files": stamps([run, out / run.name]), "summary": {}}
            # A watch noted only the name.
            journal.write("\n" + json.dumps(entry if run is runs[2] else entry | done))
    (out / "run1.tif").write_text("edited")
    first, second, third = run_campaign(runs, out, TV)
    assert Path(first.output) == out / "run0.tif" and not list(out.glob("*earlier*"))
    assert "Kept run1.tif" in second.kept and "Kept run2.tif" in third.kept
    kept = [(out / name).read_text() for name in ("run1.tif", "run2.tif", "summary.csv")]
    assert kept == ["edited", "old", "old"] and (out / "summary-2.csv").exists()
    assert redone(runs, out, TV) == []


@pytest.mark.parametrize("wrong", [{"suffix": "tif"}, {"workers": 0}, {"workers": 1.5}])
def test_a_parameter_that_makes_no_sense_is_refused(tmp_path, wrong):
    with pytest.raises(nm.MosaicError):
        run_campaign(["run.tif"], tmp_path, **wrong)
