import gc
import weakref
from dataclasses import replace

import av
import numpy as np
import pandas as pd
import pytest
import tifffile
from typer.testing import CliRunner

import napari_mosaic as nm
from napari_mosaic.analysis.series import clock
from napari_mosaic.batch import stream
from napari_mosaic.batch.job import restore_file
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.summary import notes_by_mosaic
from napari_mosaic.batch.watch import watch
from napari_mosaic.cli import app
from napari_mosaic.io.recording import Recording, read_as_it_is
from napari_mosaic.model.bench import Camera

TV = nm.Settings("tv")
SCENE = 0.2 + 0.8 * nm.sample_scene("camera", (64, 64))


@pytest.fixture(scope="module")
def still():
    centers, camera = nm.square_tiling((64, 64), 4), Camera.digital(12)
    return [nm.simulate(SCENE, centers, 9, 0.08, seed=t, camera=camera) for t in range(6)]


@pytest.fixture
def flight(still, tmp_path):
    tifffile.imwrite(path := tmp_path / "flight.tif", np.concatenate([one.shots for one in still]))
    return path


def psnr(mosaic):
    return mosaic.acquisition.truth.psnr(mosaic.result.image)


def test_fusion_gains_and_its_uncertainty_still_covers(still):
    alone, fused = (list(nm.restore_recording(still[:5], fuse=n))[2] for n in (0, 2))
    assert (alone.depth, round(fused.depth), fused.result.method) == (1, 5, "learned")
    assert psnr(fused) > psnr(alone) + 2.5
    error = np.abs(fused.result.image - fused.acquisition.truth.scene)
    assert 0.88 < np.mean(error < 1.96 * fused.result.uncertainty) < 0.99


def test_failed_doubted_and_differently_sized_mosaics_lend_nothing(still, monkeypatch):
    def doubting(acquisition, **options):
        result = nm.restore(acquisition, **options)
        return replace(result, doubts=("Fog.",) * (acquisition is still[3]))

    monkeypatch.setattr(stream, "restore", doubting)
    blank = replace(still[1], shots=0 * still[1].shots)
    narrow = nm.simulate(SCENE[:, :48], None, 9, 0.08, seed=0)
    fused = nm.restore_recording([still[0], blank, still[2], still[3], narrow], TV, fuse=4)
    assert [round(mosaic.depth) for mosaic in fused] == [2, 0, 2, 3, 1]


def test_memory_follows_the_window(still, monkeypatch):
    monkeypatch.setattr(stream, "usable_cores", lambda: 1)
    alive = weakref.WeakSet()
    for mosaic in nm.restore_recording(still * 3, TV, fuse=1):
        alive.add(mosaic.unfused.fused)
        if mosaic.index == 15:
            gc.collect()
            assert len(alive) <= 3


def test_a_watch_draws_on_earlier_mosaics_alone(still, tmp_path):
    for t, mosaic in enumerate(still[:4]):
        nm.write(tmp_path / f"run{t}.tif", mosaic)
    fused = list(watch(tmp_path, TV, idle=0, fuse=1))
    assert [round(mosaic.depth) for mosaic in fused] == [1, 2, 3, 3]
    np.testing.assert_array_equal(fused[1].reload().shots[:], still[1].shots)
    nm.write(tmp_path / "run1.tif", still[5])
    with pytest.raises(nm.MosaicError, match=r"run1\.tif.*changed"):
        fused[1].reload()


def test_a_deep_image_is_doubted_if_the_scene_moves(still, shoot):
    deep = nm.restore_deep(still, TV)
    assert deep.result.doubts == () and round(deep.depth) == 6
    assert psnr(deep) > psnr(next(nm.restore_recording(still, TV))) + 3
    scenes = [SCENE.copy() for _ in range(4)]
    for t, scene in enumerate(scenes):
        scene[44:60, 12 * t :][:, :12] = 1
    passing = [nm.simulate(scene, None, 9, 0.03, seed=t) for t, scene in enumerate(scenes)]
    assert "not still" in nm.restore_deep(passing, TV).result.doubts[0]


def test_the_command_writes_a_video_and_a_series(flight, tmp_path, still):
    marked = replace(still[0], marks=(nm.Mark("=sky", "region", "rectangle", [(2, 2), (9, 9)]),))
    nm.write(tmp_path / "marks.mosaic", marked)
    options = f"--fuse 2 --method tv --frame-rate 25 --measure {tmp_path / 'marks.mosaic'}"
    arguments = ["restore", str(flight), "-o", str(tmp_path / "a.mp4"), *options.split()]
    outcome = CliRunner().invoke(app, arguments)
    assert outcome.exit_code == 0, outcome.output
    with av.open(tmp_path / "a.mp4") as file:
        video, pictures = file.streams.video[0], [one.to_image() for one in file.decode(video=0)]
        assert (video.codec.name, video.pix_fmt, video.average_rate) == ("h264", "yuv420p", 25)
    shown = pictures[3].convert("L").crop((0, 0, *[pictures[3].width] * 2)).resize((64, 64))
    assert len(pictures) == 6 and np.corrcoef(np.ravel(shown), SCENE.ravel())[0, 1] > 0.97
    table = pd.read_csv(tmp_path / "a-series.csv")
    np.testing.assert_allclose(table["time (s)"], np.arange(6) / 25)
    # On each mosaic alone, so that the values are independent.
    area = marked.marks[0].mask(SCENE.shape)
    alone = nm.restore_recording(nm.read_recording(flight), TV)
    means = [nm.measure(mosaic.result, area).mean for mosaic in alone]
    np.testing.assert_allclose(table["'=sky: mean (counts)"], means, rtol=1e-5)


def test_a_series_replaces_no_file_of_the_user(flight, tmp_path):
    (tmp_path / "a-series.csv").write_text("mine")
    with pytest.raises(nm.MosaicError, match=r"a-series\.csv"):
        restore_file(flight, tmp_path / "a.tif", Recipe(TV, recording=True, extras=("series",)))
    assert not (tmp_path / "a.tif").exists()


@pytest.mark.parametrize("fuse", [-1, 1.5, True, 1000])
def test_fuse_is_a_small_whole_number(still, fuse):
    with pytest.raises(nm.MosaicError, match="fuse must be"):
        nm.restore_recording(still, fuse=fuse)


def test_a_scan_that_repeats_is_a_recording_and_a_grid_of_shots_is_none(flight, still, tmp_path):
    assert len(read_as_it_is(flight)) == 6
    np.save(tmp_path / "grid.npy", still[0].shots.reshape(4, 4, 64, 64))
    np.save(tmp_path / "twice.npy", still[0].shots.repeat(2, 0))
    for name in ("grid.npy", "twice.npy"):
        assert not isinstance(read_as_it_is(tmp_path / name), Recording)
    for rows, repeats in ((16, True), (12, False)):
        table = pd.DataFrame(still[0].centers[:rows], columns=["row", "col"])
        table.to_csv(flight.with_suffix(".csv"), index=False)
        if repeats:
            assert read_as_it_is(flight)[5].centers is not None
        else:
            with pytest.raises(nm.MosaicError, match="12 rows"):
                read_as_it_is(flight)


def test_the_clock_takes_the_tables_times_only_if_they_go_on():
    np.testing.assert_allclose(clock([5, np.nan, 5.4, np.nan], None), [0, 0.2, 0.4, 0.6])
    np.testing.assert_allclose(clock([0, 0, 0], None), [0, 0.1, 0.2])
    np.testing.assert_allclose(clock([5, 6, 7], 4), [0, 0.25, 0.5])


def test_notes_describe_every_mosaic():
    lost = "Misfires, flagged and left out: {} (counted from 0)."
    notes = {
        0: ["σ is 9.5, in run2."],
        1: ["σ is 1,200, in run2.", lost.format("3, 4")],
        2: ["σ is 80, in run2.", lost.format("7 (a7.tif)")],
    }
    assert notes_by_mosaic(notes) == (
        "σ is 9.5 to 1,200, in run2.",
        "Mosaics 1, 2: Misfires, flagged and left out: not the same ones in each mosaic.",
    )
