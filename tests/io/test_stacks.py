import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import tifffile

from napari_mosaic import MosaicError, read


@pytest.fixture(params=["raw", "lzw", "hdf5", "fortran", "folder"])
def path(request, tmp_path, frames, monkeypatch):
    monkeypatch.setattr("napari_mosaic.model.blocks.BLOCK_BYTES", 2 * frames[0].nbytes)
    if request.param == "folder":
        return request.getfixturevalue("folder")
    if request.param == "fortran":
        np.save(tmp_path / "a.npy", np.asfortranarray(frames))
    elif request.param == "hdf5":
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("shots", data=frames, chunks=(3, 5, 5), compression="gzip")
    else:
        tifffile.imwrite(tmp_path / "a.tif", frames, compression={"lzw": "lzw"}.get(request.param))
    return next(tmp_path.iterdir())


def test_a_stack_indexes_like_an_array(path, frames):
    shots, s = read(path).shots, np.s_
    for key in (
        *(2, -1, np.int32(4), s[:], s[1:4], s[::-2], s[3:3], [4, 0, 0, 1], np.arange(5) > 2, ()),
        *(s[1, 2:5, ::2], s[1:, 3], s[..., 4], s[2, ...], s[[1, 3], [2, 4]], s[0, 1, 2], s[None]),
    ):
        np.testing.assert_array_equal(shots[key], frames[key], strict=True)
    np.testing.assert_array_equal(list(shots), frames)
    assert np.asarray(shots, float).dtype == float
    with pytest.raises(IndexError):
        shots[5]


def test_a_frame_can_be_changed_without_changing_the_stack(path, frames):
    shots = read(path).shots
    shots[0][:] = 0
    np.testing.assert_array_equal(shots[0], frames[0])


def test_threads_and_copies_read_the_same_frames(path, frames):
    shots = pickle.loads(pickle.dumps(read(path).shots))
    order = np.random.default_rng(0).integers(0, 5, 100)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(shots.__getitem__, order)), frames[order])


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="lists open files in /proc")
def test_no_file_stays_open_or_mapped(path):
    shots = read(path).shots
    shots[3]
    with os.scandir("/proc/self/fd") as handles, open("/proc/self/maps") as maps:  # noqa: PTH123
        held = [os.path.realpath(handle) for handle in handles] + list(maps)
    assert not [name for name in held if str(path) in name]


def test_a_file_that_changes_or_goes_is_named(path):
    shots = read(path).shots
    file = path / "shot5.tif" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(MosaicError, match=f"{file.name}.*changed"):
        shots[4]
    file.unlink()
    with pytest.raises(MosaicError, match=f"{file.name}.*no such file"):
        shots[4]


def test_a_stack_survives_a_change_of_directory(run, frames, monkeypatch):
    monkeypatch.chdir(run.parent)
    shots = read("run.tif").shots
    monkeypatch.chdir(run.parent.parent)
    np.testing.assert_array_equal(shots, frames)


def test_a_stack_is_not_loaded_to_read_a_frame(tmp_path):
    tifffile.imwrite(tmp_path / "big.tif", shape=(400, 256, 256), dtype="u2")
    read(tmp_path / "big.tif")
    tracemalloc.start()
    acquisition = read(tmp_path / "big.tif")
    assert not any(acquisition.frame(k).any() for k in range(400))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < acquisition.shots.nbytes / 20


def test_tiff_and_csv_need_no_heavy_import(run):
    script = (
        "import sys, napari_mosaic as nm; nm.write(sys.argv[2], nm.read(sys.argv[1]));"
        "print(*{'pandas', 'h5py', 'scipy', 'astropy', 'dask', 'numba', 'PIL'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, run, run.with_name("copy.tif")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "\n"
