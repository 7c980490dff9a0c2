import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_mosaic as nm


@pytest.fixture(scope="module")
def wide(make_range):
    truth = make_range(3, 90, 60)
    return truth, truth.shoot().reshape(3, 36, 96, 96)


def save(folder, gates, names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, frames in zip(names, gates, strict=True):
        tifffile.imwrite(Path(folder, f"{name}.tif"), frames, photometric="minisblack")


def error(truth, path):
    return np.nan_to_num(np.abs(tifffile.imread(path) - truth.ranges), nan=5).mean()


def test_a_folder_of_gates_asks_for_its_delays_and_then_gives_everything(cli, wide):
    truth, gates = wide
    save("run", gates, ["gate1", "gate2", "gate3"])
    [asked] = cli("restore run -o out.tif", 1).errors
    assert "first delay and the step" in asked and not Path("out.tif").exists()
    given = f"--delays {truth.opening[0] / 1000}us 10m --gate 90"
    said = cli(f"restore run -o out.tif {given} --uncertainty --cloud --report --domes").out
    assert error(truth, "out-range.tif") < 0.3
    for ending in ("range.tif", "range-uncertainty.tif", "cloud.ply", "report.html", "domes.csv"):
        assert Path(f"out-{ending}").is_file() and f"out-{ending}" in said
    assert 'id="range"' in Path("out-report.html").read_text("utf-8")


def test_stacks_that_say_nothing_of_gates_are_not_merged_in_silence(cli, wide):
    truth, gates = wide
    save("run", gates, "abc")
    [refused] = cli("restore run -o out.tif", 1).errors
    assert "gates" in refused
    cli(f"restore run -o out.tif --delays {truth.opening[0]} 10m --gate 90")
    assert error(truth, "out-range.tif") < 0.3


def test_a_campaign_takes_sweeps_beside_plain_mosaics(cli, simulate, wide):
    truth, gates = wide
    names = [f"delay_{delay:.2f}ns_gate_90ns" for delay in truth.opening]
    save("day/stacks", gates, names)
    for name, frames in zip(names, gates, strict=True):
        save(f"day/folders/{name}", frames, range(36))
    simulate("day/plain.mosaic")
    line = "restore day/stacks day/folders day/plain.mosaic -o out/ --cloud --workers 1"
    cli(line)
    assert max(error(truth, f"out/{name}-range.tif") for name in ("stacks", "folders")) < 0.3
    assert sorted(path.name for path in Path("out").glob("*.ply")) == [
        "folders-cloud.ply",
        "stacks-cloud.ply",
    ]
    with Path("out/summary.csv").open(encoding="utf-8-sig") as file:
        assert sorted(row["gates"] for row in csv.DictReader(file)) == ["", "3", "3"]

    before = {name: Path(f"out/{name}.tif").stat().st_mtime_ns for name in ("stacks", "folders")}
    save(f"day/folders/{names[1]}", gates[1, :1] + 1, [0])
    cli(line)
    same = [Path(f"out/{name}.tif").stat().st_mtime_ns == at for name, at in before.items()]
    assert same == [True, False]


def test_a_simulated_sweep_is_restored_to_its_truth(cli):
    np.save("depth.npy", np.indices((64, 64))[0])
    small = "--domes 5 --radius 7 --sigma 0.03 --seed 1 --gates 6 --gate 50 --pulse 25"
    cli(f"simulate scene.png -o sweep.mosaic --depth depth.npy --nearest 500 {small}")
    cli("restore sweep.mosaic -o done.mosaic")
    truth = nm.read("sweep.mosaic").truth.ranges
    assert (truth.min(), truth.max()) == (500, 520)
    assert np.nanmedian(np.abs(nm.read_mosaic("done.mosaic").result.range - truth)) < 0.1


def test_a_plain_mosaic_gives_no_point_cloud(cli, simulate):
    simulate("plain.mosaic")
    assert "no range gates" in cli("restore plain.mosaic -o out.ply", 1).errors[0]
