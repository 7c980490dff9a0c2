import dataclasses
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import napari_mosaic as nm
from napari_mosaic import Acquisition, Calibration, MosaicError, NoiseLaw, read, write
from napari_mosaic.io.calibration_file import override, read_calibration
from napari_mosaic.io.mosaic_file import VERSION, read_mosaic
from napari_mosaic.io.recording import read_recording

VIEW = {"shot": 3, "overlays": ["rings", "é"], "undo": [{"exclude": [1]}]}


def assert_same(found, expected, name="record"):
    if dataclasses.is_dataclass(expected):
        assert type(found) is type(expected), name
        for field in dataclasses.fields(expected):
            if field.name != "source":
                assert_same(getattr(found, field.name), getattr(expected, field.name), field.name)
    elif isinstance(expected, dict):
        assert list(found) == list(expected), name
        for key in expected:
            assert_same(found[key], expected[key], key)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(np.asarray(found), expected, name, strict=True)
    else:
        assert found == expected, name


@pytest.fixture
def saved(tmp_path, full_acquisition, result):
    write(tmp_path / "run.mosaic", full_acquisition, result, view=VIEW)
    return tmp_path / "run.mosaic"


def test_everything_comes_back(saved, full_acquisition, result):
    document = read_mosaic(saved)
    assert_same(document.acquisition, full_acquisition)
    assert_same(document.result, result)
    assert document.view == VIEW
    assert_same(read(saved), full_acquisition)
    assert_same(read_calibration(saved), result.calibration)


def test_a_version_1_file_keeps_opening(full_acquisition, result):
    """This file was written by the first release. Never write it again."""
    document = read_mosaic(Path(__file__).parent / "data" / "version-1.mosaic")
    assert_same(document.acquisition, full_acquisition)
    assert_same(document.result, result)
    assert document.view == VIEW


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "f2", "f8"])
def test_bare_shots_of_any_type_come_back(tmp_path, frames, dtype):
    write(tmp_path / "a.mosaic", Acquisition(frames.astype(dtype)))
    acquisition, result, view = read_mosaic(tmp_path / "a.mosaic")
    assert_same(acquisition, Acquisition(frames.astype(dtype.lstrip(">"))))
    assert result is None and view is None
    with pytest.raises(MosaicError, match="no calibration"):
        read_calibration(tmp_path / "a.mosaic")


def test_saving_a_reopened_file_onto_itself_loses_nothing(saved, full_acquisition, result):
    first, second = read(saved), read(saved)
    write(saved, first)
    assert_same(read_mosaic(saved).result, result)
    assert read_mosaic(saved).view == VIEW
    other = dataclasses.replace(result, image=result.image + 1)
    write(saved, dataclasses.replace(first, psf=np.ones((99, 99))), other, view={"shot": 0})
    assert_same(read_mosaic(saved).result, other)
    # The shots have moved within the file, under both acquisitions.
    assert_same(first, full_acquisition)
    assert_same(second, full_acquisition)


def test_part_of_a_file_cannot_replace_the_whole(saved):
    with pytest.raises(MosaicError, match="is an input"):
        write(saved, read_recording(saved, 2)[0])


def test_other_shots_in_the_file_are_not_taken_for_the_old(saved, frames):
    opened = read(saved)
    write(saved, Acquisition(frames + 1))
    with pytest.raises(MosaicError, match="other shots"):
        opened.frame(0)


def test_a_newer_version_is_refused(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["version"] = VERSION + 1
    with pytest.raises(MosaicError, match="update napari-mosaic"):
        read(saved)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, kept):
    data = saved.read_bytes()
    saved.write_bytes(data[: int(kept * len(data))])
    with pytest.raises(MosaicError, match=r"run\.mosaic.*damaged"):
        read(saved)


@pytest.mark.parametrize("name", ["acquisition/shots", "acquisition/dark", "result"])
def test_a_link_to_another_file_is_not_followed(saved, name):
    other = saved.with_name("other.h5")
    other.write_bytes(saved.read_bytes())
    with h5py.File(saved, "r+") as file:
        del file[name]
        file[name] = h5py.ExternalLink(str(other), name)
    with pytest.raises(MosaicError, match="not followed"):
        read_mosaic(saved)


def test_typed_values_override_a_calibration(result):
    held = override(result.calibration, {"offset": "-3.5", "photon": 2, "saturation": "inf"})
    assert (held.offset, held.noise, held.sigma_c) == (-3.5, NoiseLaw(1.5, 2), 0.8)
    assert_same(override(None, {"sigma": "12"}), Calibration(noise=NoiseLaw(12)))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"ofset": 1}, "choose offset"),
        ({"offset": "high"}, "must be a number"),
        ({"sigma": 0}, "must be positive"),
        ({"speckle": 0.3}, "Give sigma"),
    ],
)
def test_a_bad_override_is_refused(values, cause):
    with pytest.raises(MosaicError, match=cause):
        override(None, values)


@pytest.mark.parametrize("version_1", [False, True])
def test_damaged_shots_are_noticed(saved, frames, version_1):
    old = Path(__file__).parent / "data" / "version-1.mosaic"
    data = (old if version_1 else saved).read_bytes()
    saved.write_bytes(data.replace(frames[3, 4].tobytes(), bytes(24)))
    with pytest.raises(MosaicError, match=r"run\.mosaic: the file is damaged"):
        read(saved).frame(3)


@pytest.mark.parametrize("part", ["image", "text"])
def test_damage_to_a_result_is_noticed(saved, result, part):
    old = result.image[3].tobytes() if part == "image" else b"700 counts"
    saved.write_bytes(saved.read_bytes().replace(old, b"1" + old[1:]))
    with pytest.raises(MosaicError, match=r"damaged: result/"):
        read_mosaic(saved)


@pytest.mark.parametrize("name", ["acquisition", "acquisition/shots", "result/image"])
def test_an_incomplete_file_says_what_it_lacks(saved, name):
    with h5py.File(saved, "r+") as file:
        del file[name]
    with pytest.raises(MosaicError, match=f"incomplete.*lacks {name.split('/')[-1]}"):
        read_mosaic(saved)


def test_the_only_copy_of_a_cameras_frames_is_not_replaced(run, frames):
    path, other = run.with_suffix(".mosaic"), Acquisition(frames + 1)
    write(path, read(run))
    write(path, other)
    with pytest.raises(MosaicError, match="only copy"):
        write(path, read(run))
    path.unlink()
    write(path, read(run))
    run.unlink()
    with pytest.raises(MosaicError, match="only copy"):
        write(path, other)
    write(path, Acquisition(frames, radius=2))
    assert read(path).radius == 2


def test_the_method_is_stored_by_name_and_a_file_without_one_holds_tv(tmp_path):
    path, run = tmp_path / "a.mosaic", nm.simulate(nm.sample_scene("camera", (64, 64)), seed=0)
    nm.write(path, run, nm.restore(run))
    assert read_mosaic(path).result.method == "learned"
    shutil.copy(Path(__file__).parent / "data" / "version-1.mosaic", path)
    with h5py.File(path, "r+") as file:
        del file["result/settings"].attrs["method"]
    assert read_mosaic(path).result.method == "tv"
