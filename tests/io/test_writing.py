import csv
import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile

from napari_mosaic import Acquisition, MosaicError, read, write
from napari_mosaic.io import exports
from napari_mosaic.io.atomic import atomic_write


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_image_is_float32_with_its_pixel_size(tmp_path, full_acquisition, result):
    write(tmp_path / "out.tif", full_acquisition, result)
    image = tifffile.imread(tmp_path / "out.tif")
    np.testing.assert_array_equal(image, result.image, strict=True)
    assert not result.lit.all()
    mask = tifffile.imread(tmp_path / "out-lit.tif")
    np.testing.assert_array_equal(mask, result.lit.astype("u1"), strict=True)
    again = read(tmp_path / "out.tif")
    assert (again.pixel_size, again.pixel_unit) == ((0.5, 0.25), "µm")


def test_a_mask_is_written_only_if_needed_and_is_never_stale(tmp_path, full_acquisition, result):
    all_lit = dataclasses.replace(result, lit=np.ones_like(result.lit))
    write(tmp_path / "out.tif", full_acquisition, all_lit)
    assert not (tmp_path / "out-lit.tif").exists()
    write(tmp_path / "out.tif", full_acquisition, result)
    write(tmp_path / "out.tif", full_acquisition, all_lit)
    assert tifffile.imread(tmp_path / "out-lit.tif").all()


def test_a_mask_is_no_shot_and_replaces_no_other_file(tmp_path, full_acquisition, result):
    for k in range(3):
        tifffile.imwrite(tmp_path / f"{k}-lit.tif", np.full(result.lit.shape, k, "u1"))
    write(tmp_path / "3.tif", full_acquisition, result)
    assert (tmp_path / "3-lit.tif").exists() and len(read(tmp_path)) == 3
    with pytest.raises(MosaicError, match="would replace it"):
        write(tmp_path / "2.tif", full_acquisition, result)
    assert (tifffile.imread(tmp_path / "2-lit.tif") == 2).all()
    assert not (tmp_path / "2.tif").exists()


def test_a_movie_is_streamed(tmp_path, full_acquisition, result):
    images = (result.image + t for t in range(3))
    exports.write_movie(tmp_path / "movie.tif", images, 3, (16, 20), full_acquisition)
    assert tifffile.imread(tmp_path / "movie.tif")[:, 0, 0].tolist() == [1, 2, 3]


def test_the_dome_table_keeps_every_digit(tmp_path, full_acquisition, result):
    write(tmp_path / "domes.csv", full_acquisition, result)
    table = rows(tmp_path / "domes.csv")
    assert [float(row["col"]) for row in table] == result.columns["col"].tolist()
    assert (table[2]["shot"], table[2]["chi2"], table[2]["flag"]) == ("2", "", "no light")


def test_text_cannot_become_a_formula(tmp_path):
    names = ["=1+1", "-2+3", "@SUM(A1)", " +1", 'a,"b"\nc', "été"]
    exports.write_csv(tmp_path / "a.csv", {"name": names, "value": [-1.5] * 6})
    table = rows(tmp_path / "a.csv")
    assert [row["name"] for row in table] == [f"'{name}" for name in names[:4]] + names[4:]
    assert table[0]["value"] == "-1.5"


def test_a_stack_and_its_table_read_back(tmp_path, full_acquisition):
    for _ in range(2):
        write(tmp_path / "sim.tif", full_acquisition)
    again = read(tmp_path / "sim.tif")
    for name in ("shots", "origins", "shape", "centers", "radius", "energies", "pixel_size"):
        np.testing.assert_array_equal(getattr(again, name), getattr(full_acquisition, name), name)
    [note] = again.notes
    assert "cuts 1 of the thumbnails" in note


def test_a_stacks_table_does_not_replace_a_strangers(tmp_path, full_acquisition):
    (tmp_path / "sim.csv").write_text("my notes")
    with pytest.raises(MosaicError, match=r"sim\.csv"):
        write(tmp_path / "sim.tif", full_acquisition)
    assert contents(tmp_path) == {tmp_path / "sim.csv": b"my notes"}


def test_our_exports_are_neither_shots_nor_shot_tables(folder, frames, full_acquisition, result):
    for name in ("shot6.tif", "shots.csv", "frames.mosaic"):
        write(folder / name, full_acquisition, result)
    acquisition = read(folder)
    np.testing.assert_array_equal(acquisition.shots, frames)
    assert acquisition.centers is None


def test_no_output_replaces_an_input(folder, frames, monkeypatch):
    (folder / "shots.csv").write_text("energy\n1\n2\n3\n4\n5\n")
    tifffile.imwrite(folder / "dark.tif", frames[0])
    acquisition = read(folder)
    monkeypatch.chdir(folder.parent)
    (folder.parent / "soft.mosaic").symlink_to(folder / "shot2.tif")
    (folder.parent / "hard.tif").hardlink_to(folder / "shot3.tif")
    before = contents(folder.parent)
    inside = ("shot1.tif", "shots.csv", "shots.tif", "dark.tif", "../frames/./shot5.tif")
    for shots in (acquisition.shots, frames):
        for name in (*(f"frames/{name}" for name in inside), "soft.mosaic", "hard.tif"):
            with pytest.raises(MosaicError, match="is an input"):
                write(name, dataclasses.replace(acquisition, shots=shots))
    with pytest.raises(MosaicError, match="is an input"):
        write("hard.tif", Acquisition(frames), inputs=[folder / "shot3.tif"])
    assert contents(folder.parent) == before


def test_the_cameras_file_is_safe_from_its_reopened_mosaic(run):
    write(run.with_suffix(".mosaic"), read(run))
    with pytest.raises(MosaicError, match=r"run\.tif.*is an input"):
        write(run, read(run.with_suffix(".mosaic")))


@pytest.mark.parametrize("name", ["a.mosaic", "a.tif", "a.csv"])
@pytest.mark.parametrize("restored", [False, True])
def test_a_failed_write_leaves_the_old_file(
    tmp_path, full_acquisition, result, monkeypatch, name, restored
):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    write(tmp_path / name, full_acquisition, result if restored else None)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(MosaicError, match=r"a(-lit)?\.\w+: cannot be written: no space"):
        write(tmp_path / name, full_acquisition, result if restored else None)
    assert contents(tmp_path) == before


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a.html") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert not contents(tmp_path)


def test_a_bad_destination_is_refused(tmp_path, frames, result):
    (tmp_path / "folder.tif").mkdir()
    (tmp_path / "locked.csv").touch(0o444)
    for name, cause in (
        ("a.jpg", "must end in"),
        ("absent/a.tif", "does not exist"),
        ("folder.tif", "a folder"),
        ("locked.csv", "read-only"),
        ("a.tif", "another acquisition"),
    ):
        with pytest.raises(MosaicError, match=cause):
            write(tmp_path / name, Acquisition(frames), result)


def test_a_disk_that_fills_up_is_a_refusal_and_no_crash(run):
    pytest.importorskip("resource")
    script = """if True:
        import resource, signal, sys, numpy, napari_mosaic as nm
        from napari_mosaic.io import exports
        acquisition = nm.Acquisition(numpy.ones((9, 99, 99)), dark=numpy.ones((99, 99)))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for room in (100, 3000, 200_000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            for name in ("a.mosaic", "a.tif"):
                try:
                    nm.write(name, acquisition)
                except nm.MosaicError as error:
                    print(error)
        # An image ends its file, so here only the very last write fails.
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 * 99 * 99, resource.RLIM_INFINITY))
        try:
            exports.write_image("a.tif", acquisition.dark, acquisition)
        except nm.MosaicError as error:
            print(error)
    """
    before = contents(run.parent)
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=run.parent, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr, done.stdout.count("cannot be written")) == (0, "", 7)
    assert contents(run.parent) == before


@pytest.mark.parametrize("name", ["out-lit.tif", "out.csv"])
def test_a_file_beside_the_named_one_is_replaced_only_as_we_left_it(
    tmp_path, full_acquisition, result, name
):
    arguments = tmp_path / "out.tif", full_acquisition, result if "lit" in name else None
    write(*arguments)
    write(*arguments)
    # The same size, and the same time.
    path, status = tmp_path / name, (tmp_path / name).stat()
    path.write_bytes(path.read_bytes()[:-1] + b"7")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    before = contents(tmp_path)
    with pytest.raises(MosaicError, match=f"{name}: .*not as napari-mosaic wrote it"):
        write(*arguments)
    assert contents(tmp_path) == before


def test_raw_frames_are_not_replaced_even_by_name(tmp_path, run, frames, full_acquisition, result):
    tifffile.imwrite(tmp_path / "frame.tif", frames[0])
    (tmp_path / "cut.tif").write_bytes(run.read_bytes()[:900] + bytes(9000))
    write(tmp_path / "copy.tif", read(run))
    write(tmp_path / "copy.tif", read(run))
    for name in ("run.tif", "frame.tif", "cut.tif", "copy.tif"):
        with pytest.raises(MosaicError, match="raw frames"):
            write(tmp_path / name, full_acquisition, result)
    with pytest.raises(MosaicError, match="raw frames"):
        write(tmp_path / "copy.tif", Acquisition(frames + 1))
    tifffile.imwrite(tmp_path / "edited.tif", result.image / 2)
    write(tmp_path / "edited.tif", full_acquisition, result)


def test_what_a_killed_run_left_is_cleared_and_what_a_live_one_writes_is_not(tmp_path):
    script = """if True:
        import os, napari_mosaic.io.atomic as atomic
        with atomic.atomic_write("a.csv") as temporary:
            temporary.write_text("half")
            os._exit(1)
    """
    with atomic_write(tmp_path / "b.csv") as temporary:
        temporary.write_text("live")
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
        assert len(contents(tmp_path)) == 2
        exports.write_csv(tmp_path / "c.csv", {"a": [1]})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.csv", "c.csv"]
