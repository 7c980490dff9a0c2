"""Linked and filtered HDF5, headerless files, and files that are unfinished or misnamed."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
from astropy.io import fits

from napari_mosaic import MosaicError, read
from napari_mosaic.io.errors import UnknownLayout
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.recording import read_recording
from napari_mosaic.io.sources import group_paths


def test_bitshuffle_and_blosc_need_no_import_by_the_user(tmp_path, frames):
    import hdf5plugin

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=frames, compression=hdf5plugin.Bitshuffle())
        file.create_dataset("b", data=frames, compression=hdf5plugin.Blosc())
    script = "import napari_mosaic as nm; print(*(nm.read('a.h5', n).frame(4).sum() for n in 'ab'))"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"%d" % frames[4].sum()] * 2, done.stderr


@pytest.fixture
def master(tmp_path, frames):
    with h5py.File(tmp_path / "run_master.h5", "w") as file:
        file["entry/instrument/pixel_mask"] = frames[0] * 0
        for number, part in ((1, frames[:3]), (2, frames[3:])):
            name = f"run_data_{number:06}.h5"
            with h5py.File(tmp_path / name, "w") as data:
                data["entry/data/data"] = part
            place = name if number == 1 else f"/beamline/raw/{name}"
            file[f"entry/data/data_{number:06}"] = h5py.ExternalLink(place, "entry/data/data")
    return tmp_path / "run_master.h5"


def test_a_master_file_joins_the_files_beside_it(master, frames):
    files = sorted(master.parent.iterdir())
    for source in (master, master.parent, files):
        np.testing.assert_array_equal(read(source).shots, frames)
        assert sorted(input_files(read(source))) == files
    assert group_paths(files) == [files]
    files[1].unlink()
    with pytest.raises(MosaicError, match=r"run_data_000002\.h5 is not in its folder"):
        read(master)


def test_a_virtual_dataset_is_read_only_if_it_is_whole(master, frames):
    layout = h5py.VirtualLayout(frames.shape, frames.dtype)
    layout[:3] = h5py.VirtualSource("run_data_000001.h5", "entry/data/data", frames[:3].shape)
    layout[3:] = h5py.VirtualSource("run_data_000002.h5", "entry/data/data", frames[3:].shape)
    with h5py.File(master, "w") as file:
        file.create_virtual_dataset("data", layout)
    np.testing.assert_array_equal(read(master).shots, frames)
    master.with_name("run_data_000002.h5").unlink()
    with pytest.raises(MosaicError, match="not in its folder"):
        read(master)


def test_nexus_names_its_signal_through_a_link(tmp_path, frames):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        file["entry/instrument/detector/counts"] = frames
        file["entry/instrument/detector/dark"] = frames[0] // 64
        file["entry/instrument/monitor/data"] = frames // 2
        file["entry/data/counts"] = h5py.SoftLink("/entry/instrument/detector/counts")
        file["entry/data/loop"] = h5py.SoftLink("/entry/data/loop")
        file["entry/data"].attrs["signal"] = "counts"
    for array in (None, "entry/data/counts", "/entry/instrument/detector/counts"):
        acquisition = read(tmp_path / "a.nxs", array)
        np.testing.assert_array_equal(acquisition.shots, frames)
        np.testing.assert_array_equal(acquisition.dark, frames[0] // 64)


CAMERA = """if True:
    import h5py, numpy, sys
    with h5py.File(sys.argv[1], "w", libver="latest") as file:
        data = file.create_dataset("data", data=numpy.ones((5, 8, 9)), maxshape=(None, 8, 9))
        file.flush()
        input("open\\n")
        file.swmr_mode = True
        input("shared\\n")
        data.resize(6, 0)
        data[5] = 2
        data.flush()
        input("grown\\n")
"""


def test_a_file_in_writing_is_not_called_damaged_and_is_read_in_swmr_mode(tmp_path):
    path, pipes = tmp_path / "a.h5", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CAMERA, path], bufsize=0, **pipes) as camera:

        def go_on():
            camera.stdin.write(b"\n")
            return camera.stdout.readline()

        camera.stdout.readline()
        with pytest.raises(MosaicError, match="still writing"):
            read(path)
        go_on()
        first = read(path)
        go_on()
        assert first.frame(4).all() and read(path).frame(5).min() == 2
        camera.kill()
    assert len(read_recording(path, 2)) == 3


def test_reading_takes_no_lock(tmp_path, frames):
    fcntl = pytest.importorskip("fcntl")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", data=frames, compression="gzip")
    with (tmp_path / "a.h5").open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        np.testing.assert_array_equal(read(tmp_path / "a.h5").shots, frames)


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [("a.hdf", b"\x0e\x03\x13\x01", "HDF4: convert"), ("a.tif", b"\x89HDF\r\n", "HDF5: name it")],
)
def test_another_kind_of_file_is_named(tmp_path, name, start, cause):
    (tmp_path / name).write_bytes(start + bytes(999))
    with pytest.raises(MosaicError, match=cause):
        read(tmp_path / name)


def test_a_headerless_file_needs_its_layout(tmp_path):
    rows, columns = np.indices((24, 32))
    shots = np.stack(
        [1000 * np.exp(-((rows - 9) ** 2 + (columns - k) ** 2) / 50) for k in range(9)]
    )
    shots, path = shots.astype(">u2"), tmp_path / "a.raw"
    path.write_bytes(bytes(16) + b"".join(frame.tobytes() + bytes(8) for frame in shots))
    layout = "uint16, big-endian, offset 16, gap 8"
    np.testing.assert_array_equal(read(path, f"24x32 {layout}").shots, shots)
    for array, cause in (
        (None, "no header"),
        ("24 by 32", "no layout"),
        (f"24x33 {layout}", "check the layout"),
        (f"8x24x32 {layout}", "check the layout"),
        (f"32x24 {layout}", "give the rows first"),
    ):
        with pytest.raises(UnknownLayout, match=cause):
            read(path, array)


def test_a_blob_beside_the_frames_is_skipped(folder, frames):
    (folder / "settings.bin").write_bytes(bytes(99))
    for source in (folder, list(folder.iterdir())):
        np.testing.assert_array_equal(read(source).shots, frames)
        assert "settings.bin: it has no header" in read(source).notes[0]


def appended(path, frames):
    for frame in frames:
        tifffile.imwrite(path, frame, append=True)


CRASHED = {
    "pages.tif": appended,
    "shaped.tif": tifffile.imwrite,
    "packed.tif": lambda path, frames: tifffile.imwrite(path, frames, compression="zlib"),
    "imagej.tif": lambda path, frames: tifffile.imwrite(path, frames, imagej=True),
    "array.npy": np.save,
    "cube.fits": fits.writeto,
    "bare.raw": lambda path, frames: frames.tofile(path),
}


@pytest.mark.parametrize("name", CRASHED)
def test_a_recording_that_was_cut_short_gives_its_whole_mosaics(tmp_path, name):
    frames = np.random.default_rng(0).integers(0, 4096, (20, 60, 70), "u2")
    path, array = tmp_path / name, "60x70 uint16" if name == "bare.raw" else None
    CRASHED[name](path, frames)
    path.write_bytes(path.read_bytes()[: int(0.66 * path.stat().st_size)])
    path.with_suffix(".csv").write_text("energy\n" + "1\n" * 5)
    recording = read_recording(path, array=array)
    np.testing.assert_array_equal(np.concatenate([m.shots for m in recording]), frames[:10])
    assert any("cut short" in note for note in recording[0].notes)
    with pytest.raises(MosaicError):
        read(path, array)


def test_chunks_that_were_never_written_end_a_recording(tmp_path, frames):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (50, 10, 12), "u2", chunks=(1, 10, 12))[:5] = frames
    (tmp_path / "a.csv").write_text("energy\n" + "1\n" * 50)
    assert len(read_recording(tmp_path / "a.h5", 2)) == 2
