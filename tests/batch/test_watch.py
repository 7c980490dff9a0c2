"""The watcher is stepped by hand on a clock of its own, so that no test depends on timing."""

import os
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.batch import live, sightings
from napari_mosaic.batch import watch as watching
from napari_mosaic.batch.arrivals import sort_files
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.io.exports import shot_columns, write_shot_table


@pytest.fixture
def told():
    return []


@pytest.fixture
def observer(tmp_path, monkeypatch, told):
    """Make `after(seconds)`, which lets that long pass and gives the mosaics that were taken."""
    clock = SimpleNamespace(now=0.0)
    for module in (watching, sightings):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(watching, "POLL", 0)

    def start(frames_per_mosaic=None):
        watcher = watching.Watcher(
            tmp_path, Recipe(shots_per_mosaic=frames_per_mosaic), tell=told.append
        )
        mosaics = watcher.mosaics(threading.Event())

        def after(seconds):
            taken = list(iter(mosaics.__next__, None))
            clock.now += seconds
            return taken + list(iter(mosaics.__next__, None))

        return after

    return start


def holds(taken, *stacks):
    return len(taken) == len(stacks) and all(
        np.array_equal(pending.load().shots, shots)
        for pending, shots in zip(taken, stacks, strict=True)
    )


@pytest.mark.parametrize("share", [0, 0.0001, 0.3, 0.9, 0.999])
def test_a_file_cut_short_waits_for_its_end(observer, shoot, tmp_path, share):
    shots, file, after = shoot().shots, tmp_path / "m1.tif", observer()
    with tifffile.TiffWriter(file) as writer:
        for frame in shots:
            writer.write(frame, metadata=None)
    whole = file.read_bytes()
    file.write_bytes(whole[: int(share * len(whole))])
    assert after(30) == []
    file.write_bytes(whole)
    assert after(0.1) == []
    assert holds(after(3), shots)
    assert after(100) == []


@pytest.mark.parametrize("length_from", ["table", "earlier file"])
def test_a_stack_that_grows_by_whole_pages_waits(observer, shoot, tmp_path, length_from):
    acquisition, after = shoot(), observer()
    if length_from == "table":
        write_shot_table(tmp_path / "shots.csv", shot_columns(acquisition))
    else:
        tifffile.imwrite(tmp_path / "m0.tif", acquisition.shots)
        assert len(after(3)) == 1
    for frame in acquisition.shots:
        assert after(10) == []
        tifffile.imwrite(tmp_path / "m1.tif", frame, append=True)
    assert holds(after(0.3), acquisition.shots)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists who writes a file")
def test_a_first_file_waits_for_as_long_as_its_writer_has_it_open(observer, shoot, tmp_path):
    shots, after = shoot().shots, observer()
    tifffile.imwrite(tmp_path / "m1.tif", shots)
    with (tmp_path / "m1.tif").open("ab"):
        assert after(1000) == []
    assert holds(after(1), shots)


def test_a_file_made_at_full_size_waits_until_it_is_filled(observer, shoot, tmp_path):
    shots, after = shoot().shots, observer()
    for filled in (0, 9):
        np.save(tmp_path / "m1.npy", shots * (np.arange(16) < filled)[:, None, None].astype("u2"))
        assert after(30) == []
    # Writing through a memory map need not move the file's time.
    changed = (tmp_path / "m1.npy").stat().st_mtime_ns
    np.save(tmp_path / "m1.npy", shots)
    os.utime(tmp_path / "m1.npy", ns=(changed, changed))
    assert holds(after(3), shots)


def test_a_broken_file_is_reported_once_the_camera_has_gone_on(observer, shoot, tmp_path):
    shots, after = shoot().shots, observer()
    (tmp_path / "m1.tif").write_bytes(b"II*\0 broken")
    tifffile.imwrite(tmp_path / "m2.tif", shots)
    broken, *good = after(6)
    with pytest.raises(nm.MosaicError, match=r"m1\.tif"):
        broken.load()
    assert holds(good, shots)
    tifffile.imwrite(tmp_path / "m1.tif", shots)
    assert holds(after(1), shots)


def test_single_frames_are_taken_k_at_a_time_in_natural_order(observer, shoot, tmp_path):
    frames, after = np.concatenate([shoot(0).shots, shoot(1).shots]), observer(16)
    for name in ("Thumbs.db", "log.txt", ".partial.tif"):
        (tmp_path / name).write_text("no frame")
    for k, frame in enumerate(frames):
        tifffile.imwrite(tmp_path / f"{k}.tif", frame)
    whole = (tmp_path / "20.tif").read_bytes()
    (tmp_path / "20.tif").write_bytes(whole[:3000])
    assert holds(after(30), frames[:16])
    (tmp_path / "20.tif").write_bytes(whole)
    assert holds(after(1), frames[16:])


def test_single_frames_without_k_ask_for_it(observer, shoot, tmp_path):
    tifffile.imwrite(tmp_path / "1.tif", shoot().shots[0])
    [pending] = observer()(100)
    with pytest.raises(nm.MosaicError, match="shots per mosaic"):
        pending.load()


def test_each_mosaic_is_restored_before_the_next_is_written(shoot, shows, tmp_path):
    stop = threading.Event()
    alarm = threading.Timer(120, stop.set)
    alarm.start()
    mosaics = watching.watch(tmp_path, nm.Settings("tv"), stop=stop)
    try:
        for number, name in enumerate(["m0.tif", "m1.tif", "m2.mosaic"]):
            nm.write(tmp_path / name, shoot(number))
            mosaic = next(mosaics)
            assert Path(mosaic.source).name == name
            assert shows(mosaic.result.image, shoot(number))
    finally:
        alarm.cancel()
    stop.set()
    assert list(mosaics) == []


def test_a_missing_folder_is_refused_at_once(tmp_path):
    with pytest.raises(nm.MosaicError, match="no such folder"):
        watching.watch(tmp_path / "nowhere")


def write_frames(folder, frames, numbers):
    for number, frame in zip(numbers, frames, strict=False):
        path = folder / f"f{number:04}.tif"
        later = path.stat().st_mtime_ns + 10**9 if path.exists() else None
        tifffile.imwrite(path, frame)
        if later:
            os.utime(path, ns=(later, later))


@pytest.mark.parametrize("lost", [5, 15, 16])
def test_a_lost_frame_costs_only_its_own_mosaic(observer, shoot, tmp_path, lost):
    mosaics, after = [shoot(number).shots for number in range(3)], observer(16)
    write_frames(tmp_path, np.concatenate(mosaics), range(48))
    (tmp_path / f"f{lost:04}.tif").unlink()
    taken = after(6) + after(6)
    with pytest.raises(nm.MosaicError, match=f"15 of .* skips {lost}$"):
        taken.pop(lost // 16).load()
    del mosaics[lost // 16]
    assert holds(taken, *mosaics)


@pytest.mark.parametrize(
    ("names", "lengths"),
    [
        ([f"m{m}_s{s}" for m in range(3) for s in range(4) if (m, s) != (1, 3)], [4, 3, 4]),
        ([f"r{r}_c{c}" for r in range(4) for c in range(2)], [4, 4]),
        ([f"f{n}" for n in (*range(1, 5), *range(101, 105))], [4, 4]),
        ([f"t{n}" for n in (100, 203, 299, 402, 500, 604, 699, 801)], [4, 4]),
        ([f"f{n}0" for n in (1, 2, 4, 5, 6, 7, 8)], [3, 4]),
        (["a1", "b7", "c3", "d2", "e9", "f4", "g4", "h1"], [4, 4]),
    ],
)
def test_names_say_where_mosaics_begin(names, lengths):
    groups, _ = sort_files([f"{name}.tif" for name in names], 4)
    assert [len(group.files) for group in groups] == lengths


def test_frames_that_are_written_again_are_never_mixed_with_the_old(observer, shoot, tmp_path):
    first, second, after = shoot(0).shots, shoot(1).shots, observer(16)
    write_frames(tmp_path, first, range(16))
    assert holds(after(1), first)
    write_frames(tmp_path, second, range(9))
    assert after(100) == []
    write_frames(tmp_path, second[9:], range(9, 16))
    assert holds(after(1), second)


def test_the_folders_references_and_table_serve_as_for_restore(observer, shoot, tmp_path, told):
    shots, after = shoot().shots, observer()
    for name, image in (("m1", shots), ("preview", shots[0]), ("dark", np.full((64, 64), 1020))):
        tifffile.imwrite(tmp_path / f"{name}.tif", image)
    tifffile.imwrite(tmp_path / "wall_flat.tif", np.full((64, 64), 3020))
    (tmp_path / "log.csv").write_text("energy\n" + "2\n" * 16)
    [pending] = after(3)
    watched, whole = pending.load(), nm.read(tmp_path)
    for name in ("shots", "dark", "flat", "energies"):
        np.testing.assert_array_equal(getattr(watched, name), getattr(whole, name))
    assert watched.flat[0, 0] == 2000 and "preview.tif" in told[0]


def test_a_folder_may_vanish_for_a_while(observer, shoot, tmp_path, told):
    shots, after, away = shoot().shots, observer(), tmp_path.with_name(tmp_path.name + "-away")
    tifffile.imwrite(tmp_path / "m1.tif", shots)
    assert len(after(3)) == 1
    tifffile.imwrite(tmp_path / "m2.tif", shots + 1)
    assert after(0) == []
    tmp_path.rename(away)
    assert after(100) == [] and "out of reach" in told[0]
    away.rename(tmp_path)
    tifffile.imwrite(tmp_path / "m4.tif", shots + 2)
    assert holds(after(1), shots + 1, shots + 2) and "from m2.tif to m4.tif" in told[1]


def test_a_watch_outlives_its_output_folder_and_resumes(shoot, tmp_path, monkeypatch):
    camera, out, seen, stop = tmp_path / "in", tmp_path / "out", [], threading.Event()
    camera.mkdir()
    nm.write(camera / "m1.tif", shoot())
    monkeypatch.setattr(live, "RETRY_SECONDS", 0)

    def start(idle, report, tell):
        return live.LiveRun(camera, out, Recipe(nm.Settings("tv")), ".tif", idle, report, tell)

    run = start(60, lambda summary: (seen.append(summary), stop.set()), lambda _: out.unlink())
    shutil.rmtree(out)
    out.write_text("in the way")
    run.run(stop)
    start(0, seen.append, print).run(threading.Event())
    assert [summary.status for summary in seen] == ["restored", "up to date"]
    assert (out / "m1.tif").exists()


def test_a_watch_that_starts_during_an_overwrite_waits_for_its_end(observer, shoot, tmp_path):
    first, second = shoot(0).shots, shoot(1).shots
    write_frames(tmp_path, first, range(16))
    for path in tmp_path.iterdir():
        os.utime(path, (1e9, 1e9))
    for number in range(9):
        tifffile.imwrite(tmp_path / f"f{number:04}.tif", second[number])
    after = observer(16)
    assert after(30) == []
    for number in range(9, 16):
        tifffile.imwrite(tmp_path / f"f{number:04}.tif", second[number])
    assert holds(after(3), second)


def test_a_file_that_is_taken_away_holds_up_no_other(observer, shoot, tmp_path):
    shots, after = shoot().shots, observer()
    tifffile.imwrite(tmp_path / "m1.tif", shots)
    assert len(after(3)) == 1
    (tmp_path / "m1.tif").write_bytes(b"II*")
    assert after(1) == []
    (tmp_path / "m1.tif").unlink()
    tifffile.imwrite(tmp_path / "m2.tif", shots)
    assert holds(after(1), shots)
