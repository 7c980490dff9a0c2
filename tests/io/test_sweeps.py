from dataclasses import replace

import h5py
import numpy as np
import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.io.recording import read_as_it_is
from napari_mosaic.io.sources import group_paths

SHOTS = np.random.default_rng(0).integers(0, 4000, (3, 9, 12, 16)).astype("u2")
FLAT, OPENING = SHOTS.reshape(27, 12, 16), [950, 1000, 1050]
DELAYS = np.repeat(OPENING, 9)
CENTERS = nm.square_tiling((12, 16), 3)


def stack(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, frames, photometric="minisblack")
    return path


def table(path, header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    path.write_text("\n".join([header, *rows]), "utf-8")
    return path


def assert_whole(sweep, delays=DELAYS):
    order = np.argsort(sweep.gates.of_shot, kind="stable")
    np.testing.assert_array_equal(np.asarray(sweep.shots)[order], FLAT)
    np.testing.assert_allclose(sweep.delays[order], delays, rtol=1e-6)


@pytest.mark.parametrize(
    ("header", "size"),
    [
        ("delay,gate", 1),
        ("delay (ns),gate (ns)", 1),
        ("Delay [µs],Gate width [µs]", 1e-3),
        ("gate_delay_us,gate_length_us", 1e-3),
        ("delay (m),gate (m)", 0.149896229),
    ],
)
def test_columns_in_any_unit_and_shots_in_any_order(tmp_path, header, size):
    order = np.arange(27).reshape(3, 9).T.ravel()
    table(tmp_path / "run.csv", header, DELAYS[order] * size, [90 * size] * 27)
    sweep = nm.read(stack(tmp_path / "run.tif", FLAT[order]))
    assert_whole(sweep)
    assert sweep.gate == pytest.approx(90)


@pytest.mark.parametrize("name", ["{}ns", "delay_{}ns", "T07_delay{}ns_gate90ns"])
@pytest.mark.parametrize("folders", [False, True])
def test_a_stack_or_a_folder_for_each_gate(tmp_path, name, folders):
    for delay, frames in zip(OPENING, SHOTS, strict=True):
        own = tmp_path / name.format(delay)
        for k, frame in enumerate(frames if folders else [frames]):
            stack(own / f"shot{k}.tif" if folders else own.with_suffix(".tif"), frame)
    assert_whole(nm.read(tmp_path))
    [dropped] = group_paths(list(tmp_path.iterdir()))
    assert_whole(read_as_it_is(dropped))


def test_one_scans_table_serves_every_gate(tmp_path):
    for delay, frames in zip(OPENING, SHOTS, strict=True):
        stack(tmp_path / f"{delay}ns.tif", frames)
    table(tmp_path / "scan.csv", "row,col", *CENTERS.T)
    np.testing.assert_allclose(nm.read(tmp_path).centers, np.tile(CENTERS, (3, 1)))


@pytest.mark.parametrize("tables", ["own", "one", "by name"])
def test_tables_give_the_delays_of_stacks_with_any_names(tmp_path, tables):
    for name, delay, frames in zip("abc", OPENING, SHOTS, strict=True):
        stack(tmp_path / f"{name}.tif", frames)
        if tables == "own":
            table(tmp_path / f"{name}.csv", "row,col,delay", *CENTERS.T, [delay] * 9)
    if tables == "one":
        table(tmp_path / "gates.csv", "delay,gate", OPENING, [90] * 3)
    elif tables == "by name":
        table(tmp_path / "gates.csv", "file,delay", ["c.tif", "a.tif", "b.tif"], [1050, 950, 1000])
    assert_whole(nm.read(tmp_path))


def test_numbered_gates_wait_for_the_first_delay_and_the_step(tmp_path):
    for number, frames in zip((9, 10, 11), SHOTS, strict=True):
        stack(tmp_path / f"gate{number}.tif", frames)
    sweep = read_as_it_is(tmp_path)
    with pytest.raises(nm.MosaicError, match="first delay"):
        nm.restore(sweep)
    assert_whole(nm.with_gates(sweep, 950, 50))


def test_an_array_with_an_axis_of_gates(tmp_path):
    np.save(tmp_path / "sweep.npy", SHOTS)
    assert_whole(nm.with_gates(nm.read(tmp_path / "sweep.npy"), 950, 50))
    table(tmp_path / "sweep.csv", "delay (ns)", OPENING)
    assert_whole(nm.read(tmp_path / "sweep.npy"))


@pytest.mark.parametrize(
    ("header", "cell", "words"),
    [
        ("delay", "", "line 6.*'delay'"),
        ("delay", "soon", "line 6.*'delay'"),
        ("delay", "9500", "9500 ns has only 1"),
        ("delay (ft)", "950", "is in 'ft'"),
    ],
)
def test_bad_delays_name_the_file_and_the_cause(tmp_path, header, cell, words):
    table(tmp_path / "run.csv", f"shot,{header}", range(27), [*DELAYS[:4], cell, *DELAYS[5:]])
    with pytest.raises(nm.MosaicError, match=f"run\\..*{words}"):
        read_as_it_is(stack(tmp_path / "run.tif", FLAT))


def test_a_delay_column_can_be_left_out(tmp_path):
    table(tmp_path / "run.csv", "energy,delay", np.linspace(1, 2, 27), range(27))
    assert nm.read(stack(tmp_path / "run.tif", FLAT), columns={"delay": ""}).gates is None


def test_a_recordings_delays_may_follow_a_target_but_its_mosaics_are_no_sweeps(tmp_path):
    path, centers = stack(tmp_path / "run.tif", FLAT), np.tile(CENTERS, (3, 1)).T
    table(tmp_path / "run.csv", "row,col,delay", *centers, 950 + np.arange(27) // 4)
    assert [mosaic.gates for mosaic in nm.read_recording(path, 9)] == [None] * 3
    table(tmp_path / "run.csv", "row,col,delay", *centers, DELAYS)
    with pytest.raises(nm.MosaicError, match=r"run\.tif.*whole sweep"):
        nm.read_recording(path, 27)


def test_profiles_and_known_ranges_come_from_tables(tmp_path):
    sweep = nm.Acquisition(FLAT, delays=DELAYS)
    path = table(
        tmp_path / "p.csv",
        "range (km),1050 ns,950 ns,1000 ns",
        *np.array([[0.16, 3, 1, 2], [0.14, 6, 4, 5]]).T,
    )
    profiles = nm.with_gates(sweep, profiles=path).profiles
    np.testing.assert_allclose(profiles.ranges, [140, 160])
    assert profiles.shares.tolist() == [[4, 1], [5, 2], [6, 3]]
    header, columns = "range gate 3,gate 1,Distance,gate 2", ([6, 3], [4, 1], [140, 160], [5, 2])
    other = nm.with_gates(sweep, profiles=table(tmp_path / "q.csv", header, *columns)).profiles
    assert (other.ranges.tolist(), other.shares.tolist()) == ([140, 160], profiles.shares.tolist())

    points, image = [[2, 7, 150], [11, 15, 155]], np.zeros((12, 16), "f4")
    image[[2, 11], [7, 15]] = 150, 155
    table(tmp_path / "k.csv", "range (m),x,y", *np.transpose(points)[::-1])
    for path in (tmp_path / "k.csv", stack(tmp_path / "k.tif", image)):
        np.testing.assert_allclose(nm.with_gates(sweep, known_ranges=path).known_ranges, points)
    with pytest.raises(nm.MosaicError, match=r"p\.csv.*row, col and range"):
        nm.with_gates(sweep, known_ranges=tmp_path / "p.csv")


def test_a_sweep_comes_back_from_a_stack_and_its_table(tmp_path):
    nm.write(tmp_path / "run.tif", nm.Acquisition(FLAT, delays=DELAYS, gate=90, pulse=60))
    assert_whole(sweep := nm.read(tmp_path / "run.tif"))
    assert (sweep.gate, sweep.pulse) == (90, 60)


def test_a_mosaic_file_holds_the_sweep_and_lends_its_profiles(tmp_path, swept):
    _, acquisition, result = swept
    nm.write(path := tmp_path / "sweep.mosaic", acquisition, result)
    stored, again = nm.read(path), nm.read_mosaic(path).result
    np.testing.assert_array_equal(stored.delays, acquisition.delays)
    np.testing.assert_array_equal(again.range, result.range)
    np.testing.assert_array_equal(again.range_uncertainty, result.range_uncertainty)
    np.testing.assert_array_equal(again.gate_image(2), result.gate_image(2))
    lent = nm.with_gates(acquisition, profiles=path).profiles
    np.testing.assert_array_equal(lent.shares, result.ranging.profiles.shares)
    nm.write(tmp_path / "plain.mosaic", nm.Acquisition(FLAT))
    for name, version in (("sweep", 2), ("plain", 1)):
        with h5py.File(tmp_path / f"{name}.mosaic") as file:
            assert file.attrs["version"] == version


def read_ply(path):
    header, _, body = path.read_bytes().partition(b"end_header\n")
    lines = [line.split() for line in header.decode("ascii").splitlines()]
    assert lines[:2] == [["ply"], ["format", "binary_little_endian", "1.0"]]
    types = {"float": "<f4", "uchar": "u1"}
    points = np.frombuffer(body, [(x[2], types[x[1]]) for x in lines if x[0] == "property"])
    assert ["element", "vertex", str(len(points))] in lines
    return points


def test_the_range_goes_out_as_a_float_tiff_and_a_point_cloud(tmp_path, swept):
    _, acquisition, result = swept
    acquisition = replace(acquisition, pixel_angle=1e-3)
    for name in ("out.tif", "out.ply"):
        nm.write(tmp_path / name, acquisition, result)
    ranges = tifffile.imread(tmp_path / "out-range.tif")
    np.testing.assert_array_equal(ranges, result.range.astype("f4"), strict=True)
    points, ranged = read_ply(tmp_path / "out.ply"), np.isfinite(ranges)
    x, y, z = (points[name].astype(float) for name in "xyz")
    np.testing.assert_allclose(np.sqrt(x**2 + y**2 + z**2), ranges[ranged], atol=1e-3)
    np.testing.assert_allclose(
        np.transpose([y / z, x / z]) * 1e3 + 47.5, np.argwhere(ranged), atol=0.1
    )
    np.testing.assert_array_equal(points["scalar_reflectance"], result.image[ranged])


def test_a_plain_mosaic_has_no_point_cloud(tmp_path):
    with pytest.raises(nm.MosaicError, match=r"out\.ply.*sweep"):
        nm.write(tmp_path / "out.ply", nm.Acquisition(FLAT))
