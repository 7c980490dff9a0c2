"""The watcher is stepped by hand on a clock of its own, so that no test depends on timing."""

import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.batch import watch as watching
from napari_mosaic.io.exports import shot_columns, write_shot_table


@pytest.fixture
def observer(tmp_path, monkeypatch):
    """Make `after(seconds)`, which lets that long pass and gives the mosaics that were taken."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(watching, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(watching, "POLL", 0)

    def start(frames_per_mosaic=None):
        watcher = watching._Watcher(tmp_path, frames_per_mosaic, None)
        mosaics = watcher.mosaics(threading.Event(), np.inf)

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
    for name in ("Thumbs.db", "log.txt", ".partial.tif", "dark.tif"):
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
