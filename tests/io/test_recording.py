import numpy as np
import pytest
import tifffile

from napari_mosaic import Acquisition, MosaicError, read
from napari_mosaic.io.reading import input_files
from napari_mosaic.io.recording import cut_recording, read_recording


@pytest.fixture
def mosaics(frames):
    return np.stack([frames, frames + 1, frames + 2])


def energies(path, values):
    path.write_text("energy\n" + "".join(f"{value}\n" for value in values))


def check(recording, mosaics):
    np.testing.assert_array_equal([mosaic.shots for mosaic in recording], mosaics)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}])
def test_a_four_dimensional_array_knows_its_mosaics(tmp_path, mosaics, options):
    tifffile.imwrite(tmp_path / "run.tif", mosaics, **options)
    check(read_recording(tmp_path / "run.tif"), mosaics)
    assert len(read(tmp_path / "run.tif")) == 15


def test_a_long_stack_is_cut_as_asked(tmp_path, mosaics):
    np.save(tmp_path / "run.npy", np.concatenate(mosaics)[:13])
    with pytest.raises(MosaicError, match="shots per mosaic"):
        read_recording(tmp_path / "run.npy")
    with pytest.raises(MosaicError, match="no mosaic of 14"):
        read_recording(tmp_path / "run.npy", 14)
    recording = read_recording(tmp_path / "run.npy", 5)
    check(recording, mosaics[:2])
    assert "last 3 frames" in recording[-1].notes[0]


def test_a_table_has_a_row_for_each_shot_or_for_each_frame(tmp_path, mosaics):
    path, table = tmp_path / "run.npy", tmp_path / "run.csv"
    np.save(path, np.concatenate(mosaics))
    energies(table, range(1, 6))
    check(read_recording(path), mosaics)
    assert read_recording(path)[2].energies.tolist() == [1, 2, 3, 4, 5]
    assert input_files(read_recording(path)[2]) == (path, table)
    with pytest.raises(MosaicError, match="recording"):
        read(path)
    energies(table, range(1, 16))
    assert read_recording(path, 5)[2].energies.tolist() == [11, 12, 13, 14, 15]
    energies(table, range(1, 5))
    for length in (None, 5):
        with pytest.raises(MosaicError, match="4 rows"):
            read_recording(path, length)


def test_a_folder_may_hold_a_stack_and_a_table_for_each_mosaic(tmp_path, mosaics):
    for number, mosaic in enumerate(mosaics):
        tifffile.imwrite(tmp_path / f"m{number}.tif", mosaic)
        energies(tmp_path / f"m{number}.csv", [number + 1] * 5)
    recording = read_recording(tmp_path)
    check(recording, mosaics)
    assert [mosaic.energies[0] for mosaic in recording] == [1, 2, 3]


def test_shots_in_memory_can_be_cut(mosaics):
    recording = cut_recording(Acquisition(np.concatenate(mosaics), radius=3), 5)
    check(recording[1:], mosaics[1:])
    assert recording[1].radius == 3


def test_a_damaged_file_spoils_only_its_own_mosaic(tmp_path, mosaics):
    for number, mosaic in enumerate(mosaics):
        tifffile.imwrite(tmp_path / f"m{number}.tif", mosaic)
    (tmp_path / "m1.tif").write_bytes((tmp_path / "m1.tif").read_bytes()[:600])
    recording = read_recording(tmp_path)
    check(recording[::2], mosaics[::2])
    with pytest.raises(MosaicError, match=r"m1\.tif.*truncated"):
        recording[1].frame(0)


@pytest.mark.parametrize("with_table", [False, True])
def test_a_missing_frame_spoils_only_its_own_mosaic(tmp_path, mosaics, with_table):
    for number, frame in enumerate(np.concatenate(mosaics)):
        if number != 7:
            tifffile.imwrite(tmp_path / f"f{number}.tif", frame)
    if with_table:
        energies(tmp_path / "shots.csv", range(1, 6))
    recording = read_recording(tmp_path, None if with_table else 5)
    check(recording[::2], mosaics[::2])
    assert recording[2].shot_names[0] == "f10.tif"
    with pytest.raises(MosaicError, match="skips one of its frames"):
        recording[1].frame(2)
