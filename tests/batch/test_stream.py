import threading
from dataclasses import replace

import numpy as np
import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.batch import stream
from napari_mosaic.batch.job import restore_file
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.stream import restore_recording
from napari_mosaic.io.recording import cut_recording

TV = nm.Settings("tv")


def blank(acquisition):
    return replace(acquisition, shots=np.zeros_like(acquisition.shots))


def test_mosaics_come_in_order_and_share_the_first_calibration(shoot, shows):
    mosaics = [shoot(t, bare=True) for t in range(6)]
    restored = list(restore_recording(mosaics, TV))
    assert [mosaic.index for mosaic in restored] == list(range(6))
    for mosaic, acquisition in zip(restored, mosaics, strict=True):
        assert shows(mosaic.result.image, acquisition)
        np.testing.assert_array_equal(
            mosaic.result.calibration.centers, restored[0].result.calibration.centers
        )


def test_a_drifting_offset_is_followed_unless_it_is_given(shoot, shows):
    first = shoot()
    later = replace(first, shots=first.shots + 200)
    found = [mosaic.result for mosaic in restore_recording([first, later], TV)]
    assert found[1].calibration.offset - found[0].calibration.offset == pytest.approx(200, abs=5)
    assert shows(found[1].image, first)
    held = restore_recording([first, first], TV, nm.Calibration(offset=1020.0))
    assert [mosaic.result.calibration.offset for mosaic in held] == [1020, 1020]


@pytest.mark.parametrize("bad", [0, 2])
def test_a_bad_mosaic_does_not_lose_the_rest(shoot, shows, bad):
    mosaics = [blank(shoot(t)) if t == bad else shoot(t) for t in range(4)]
    for mosaic, acquisition in zip(restore_recording(mosaics, TV), mosaics, strict=True):
        if mosaic.index == bad:
            assert mosaic.result is None and mosaic.error
            assert np.isnan(mosaic.frame((64, 64))).all()
        else:
            assert shows(mosaic.result.image, acquisition)


def test_a_dropped_frame_does_not_spoil_the_mosaics_after_it(shoot, shows):
    still = shoot(bare=True)
    frames = np.delete(np.concatenate([still.shots] * 6), 16, axis=0)
    restored = list(restore_recording(cut_recording(nm.Acquisition(frames), 16), TV))
    assert len(restored) == 5
    assert all(shows(mosaic.result.image, still) for mosaic in restored)


def test_two_mosaics_are_restored_at_once(shoot, monkeypatch):
    both = threading.Barrier(2, timeout=60)
    first, others = shoot(), [shoot(1), shoot(2)]

    def meet(acquisition):
        if acquisition is not first:
            both.wait()
        return acquisition

    monkeypatch.setattr(stream, "usable_cores", lambda: 2)
    assert not any(mosaic.error for mosaic in restore_recording([first, *others], TV, equip=meet))


def test_closing_stops_the_work(shoot):
    started = []
    mosaics = restore_recording([shoot()] * 500, TV, equip=lambda a: started.append(a) or a)
    next(mosaics), next(mosaics)
    mosaics.close()
    assert len(started) <= 2 + stream.usable_cores()


def test_a_recording_becomes_a_movie_with_its_extras(shoot, shows, tmp_path):
    mosaics = [shoot(0), blank(shoot(1)), shoot(2)]
    tifffile.imwrite(tmp_path / "run.tif", np.stack([m.shots for m in mosaics]))
    recipe = Recipe(TV, recording=True, extras=("domes", "uncertainty"))
    summary = restore_file(tmp_path / "run.tif", tmp_path / "movie.tif", recipe)
    assert (summary.status, summary.mosaics) == ("partial", 2)
    assert summary.error.startswith("Mosaic 1 ")
    movie = tifffile.imread(tmp_path / "movie.tif")
    assert shows(movie[0], mosaics[0]) and np.isnan(movie[1]).all() and shows(movie[2], mosaics[2])
    assert tifffile.imread(tmp_path / "movie-lit.tif").mean((1, 2)).tolist() == [1, 0, 1]
    errors = tifffile.imread(tmp_path / "movie-uncertainty.tif")
    assert np.isnan(errors[1]).all() and 0 < np.median(errors[2]) < 0.1 * movie[2].max()
    table = np.loadtxt(tmp_path / "movie-domes.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    assert table.tolist() == [[t, k] for t in (0, 2) for k in range(16)]


def test_a_recording_with_no_good_mosaic_leaves_the_old_movie(tmp_path):
    tifffile.imwrite(tmp_path / "run.tif", np.zeros((32, 64, 64), "u2"))
    (tmp_path / "movie.tif").write_text("old")
    with pytest.raises(nm.MosaicError, match=r"run\.tif"):
        restore_file(tmp_path / "run.tif", tmp_path / "movie.tif", Recipe(TV, shots_per_mosaic=16))
    assert (tmp_path / "movie.tif").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2
