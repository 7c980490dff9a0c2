from dataclasses import replace

import av
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from qtpy.QtCore import QCoreApplication, QEvent, Qt

import napari_mosaic as nm
from napari_mosaic.batch import take, watch
from napari_mosaic.batch.movie import Movie
from napari_mosaic.batch.stream import RestoredMosaic
from napari_mosaic.io.writing import write
from napari_mosaic.model.tiling import square_tiling
from napari_mosaic.pipeline import restore
from napari_mosaic.plugin.display import docked
from napari_mosaic.plugin.layers import show_acquisition
from napari_mosaic.plugin.movie import MovieLayer
from napari_mosaic.plugin.study import layers_of
from napari_mosaic.plugin.widgets import dialogs
from napari_mosaic.plugin.widgets.recording import RecordingWidget
from napari_mosaic.plugin.widgets.recording_source import LAYER, WATCH
from napari_mosaic.simulation.scenes import sample_scene
from napari_mosaic.simulation.simulator import simulate

# The first restoration may have to compile its kernels.
PATIENCE = 180_000
SHOTS = 25


@pytest.fixture(scope="module")
def mosaics():
    """Three mosaics of a scene that moves."""
    scene = 0.2 + 0.8 * sample_scene(shape=(64, 64))
    centers = square_tiling(scene.shape, 5)
    return [simulate(np.roll(scene, 9 * t, 1), centers, 7.3, 0.02, 0.3, seed=t) for t in range(3)]


@pytest.fixture
def shots(mosaics):
    return np.stack([mosaic.shots for mosaic in mosaics])


@pytest.fixture
def widget(qtbot):
    """On a viewer without a window, which is much quicker to make."""
    widget = RecordingWidget(ViewerModel())
    widget.method.method.value = "tv"
    yield widget
    widget.on_close.close()
    # Left to the garbage collector, it could be destroyed on a worker's thread, which crashes Qt.
    widget.native.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def press(qtbot, button, runner=None):
    qtbot.mouseClick(button.native, Qt.MouseButton.LeftButton)
    if runner is not None:
        qtbot.waitUntil(lambda: not runner.busy, timeout=PATIENCE)


def choose(widget, monkeypatch, path):
    monkeypatch.setattr(dialogs, "ask_folder" if path.is_dir() else "ask_open_path", lambda _: path)
    (widget.sources.folder_button if path.is_dir() else widget.sources.file_button).native.click()


def shows(frame, mosaic):
    return np.sqrt(np.mean((np.squeeze(frame) - mosaic.truth.scene) ** 2)) < 0.06


def test_a_file_is_restored_played_and_exported(
    make_napari_viewer, qtbot, monkeypatch, tmp_path, mosaics, shots
):
    source = tmp_path / "run.tif"
    shots[1] = 0
    tifffile.imwrite(source, shots, imagej=True, metadata={"axes": "TZYX"})
    viewer = make_napari_viewer(show=True)
    _, widget = viewer.window.add_plugin_dock_widget("napari-mosaic", "Recording")
    assert not widget.run_button.enabled
    choose(widget, monkeypatch, source)
    for _ in range(2):
        press(qtbot, widget.run_button, widget.runner)
    (layer,) = viewer.layers
    assert layer.data.shape == (3, 1, 64, 64)
    assert shows(layer.data[0], mosaics[0]) and shows(layer.data[2], mosaics[2])
    assert np.isnan(layer.data[1]).all()
    assert "Frame 1" in widget.page.failures.value

    player, now = widget.page.player, [0]
    monkeypatch.setattr(player._clock, "elapsed", lambda: now[0])
    press(qtbot, player.button)
    for now[0], frame in (210, 2), (410, 1):
        qtbot.waitUntil(lambda frame=frame: viewer.dims.current_step[0] == frame)

    before = source.read_bytes()
    for name in ("movie.tif", "movie.mp4", "run.tif"):
        monkeypatch.setattr(dialogs, "ask_save_path", lambda *_, name=name: tmp_path / name)
        press(qtbot, widget.page.export_button, widget.page.exporter)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "movie.tif"), layer.data[:, 0])
    with av.open(tmp_path / "movie.mp4") as video:
        assert len(list(video.decode(video=0))) == 3
    assert "is an input" in widget.page.exporter.status.value
    assert source.read_bytes() == before

    viewer.layers.remove(layer)
    assert not player.playing


def test_a_dropped_recording_is_fused_inspected_edited_and_measured(
    make_napari_viewer, qtbot, monkeypatch, tmp_path, mosaics, shots
):
    pattern = np.random.default_rng(0).uniform(0, 0.5, (64, 64)).astype("f4")
    tifffile.imwrite(tmp_path / "flight.tif", shots.reshape(-1, 64, 64) + pattern)
    np.save(tmp_path / "closed.npy", pattern)
    viewer = make_napari_viewer(show=True)
    other = show_acquisition(viewer, mosaics[0])
    (recorded,) = viewer.open(tmp_path / "flight.tif", plugin="napari-mosaic")
    np.testing.assert_array_equal(recorded.data[2, 3], shots[2, 3] + pattern)
    widget, workbench = docked(viewer, "is_recorder"), docked(viewer, "is_workbench")
    widget.method.method.value, widget.fuse.value = "tv", 1
    widget.inputs.files["dark"].path.value = str(tmp_path / "closed.npy")
    press(qtbot, widget.run_button, widget.runner)
    movie = widget.view.movie
    assert movie.first.dark is not None and min(movie.series()["mosaics fused"]) > 1.5
    assert [layer for layer in viewer.layers if layer.visible] == [widget.view.layer]
    shot = viewer.dims.current_step[1]
    widget.view.index = 2
    assert viewer.dims.current_step[:2] == (2, shot)

    strip = widget.page.timeline.strips["wander"]
    qtbot.waitUntil(lambda: strip.plot.vb.width() > 100)
    place = strip.figure.mapFromScene(strip.plot.vb.sceneBoundingRect().center())
    qtbot.mouseClick(strip.figure.viewport(), Qt.MouseButton.LeftButton, pos=place)
    qtbot.waitUntil(
        lambda: (widget.moments.study and workbench.bench.idle) or False, timeout=PATIENCE
    )
    study = workbench.bench.study
    assert study.name == "flight, mosaic 1" and shows(study.result.image, mosaics[1])
    assert workbench.pages.tabText(workbench.pages.currentIndex()) == "Inspect"
    assert not any(layer.visible for layer in layers_of(viewer.layers, other).values())

    before = movie.frame(1).image
    workbench.bench.toggle_shot(12)
    qtbot.waitUntil(lambda: "has the edits" in widget.moments.mender.status.value, timeout=PATIENCE)
    assert np.abs(movie.frame(1).image - before)[28:36, 28:36].mean() > 0.003

    study.annotate(marks=(nm.Mark("sky", "region", "rectangle", [(2, 2), (12, 12)]),))
    widget.page.measure_button.native.click()
    qtbot.waitUntil(lambda: not widget.runner.busy, timeout=PATIENCE)
    table = widget.view.movie.series()
    true = [mosaic.truth.scene[2:13, 2:13].mean() for mosaic in mosaics]
    np.testing.assert_allclose(table["sky: mean (counts)"], true, atol=0.03)
    assert widget.page.timeline.other.value == "sky: mean (counts)"
    assert widget.view.movie.summaries[1].flagged == 1


@pytest.mark.parametrize("long_stack", [False, True])
def test_the_movie_of_a_layer_lies_where_the_layer_does(widget, qtbot, mosaics, shots, long_stack):
    viewer = widget.viewer
    data = shots.reshape(-1, 64, 64)[:-2] if long_stack else shots
    source = viewer.add_image(data, scale=(0.5, 0.5), translate=(10, 20))
    widget.sources.kind.value = LAYER
    if long_stack:
        press(qtbot, widget.run_button, widget.runner)
        assert "shots per mosaic" in widget.runner.status.value
        widget.sources.shots_per_mosaic.value = SHOTS
    press(qtbot, widget.run_button, widget.runner)

    movie = widget.view.layer
    assert len(movie.data) == 3 - long_stack
    assert any("last 23 frames" in line for line in widget.page.findings.lines) == long_stack
    assert widget.sources.layer.choices == (source,) and not source.visible
    for shot in (0, SHOTS - 1):
        place = source.data_to_world((0,) * (source.ndim - 2) + (4, 6))[-2:]
        assert np.rint(movie.world_to_data((1, shot, *place))).tolist() == [1, 0, 4, 6]
    assert shows(movie.data[1], mosaics[1])


def test_a_watch_shows_each_new_mosaic_until_it_is_stopped(
    widget, qtbot, monkeypatch, tmp_path, mosaics
):
    monkeypatch.setattr(watch, "FIRST_PATIENCE", 0.3)
    widget.sources.kind.value = WATCH
    choose(widget, monkeypatch, tmp_path)
    press(qtbot, widget.run_button)
    narrow = simulate(mosaics[0].truth.scene[:, :52], None, 7.3, 0.02, 0.3, seed=0)
    for count, mosaic in enumerate([mosaics[0], narrow, mosaics[1]], 1):
        write(tmp_path / f"run{count}.tif", mosaic)
        qtbot.waitUntil(
            lambda n=count: bool(widget.view) and widget.view.length == n, timeout=PATIENCE
        )
        assert widget.view.index == count - 1
    assert shows(widget.view.layer.data[2], mosaics[1])
    assert "not of the first mosaic's size" in widget.page.failures.value
    press(qtbot, widget.runner.cancel_button, widget.runner)
    assert widget.run_button.enabled


def test_a_file_that_is_no_recording_adds_no_layer(widget, qtbot, monkeypatch, tmp_path):
    np.save(tmp_path / "dark.npy", np.zeros((2, 9, 32, 32)))
    choose(widget, monkeypatch, tmp_path / "dark.npy")
    press(qtbot, widget.run_button, widget.runner)
    assert "No mosaic could be restored" in widget.runner.status.value
    assert not widget.viewer.layers


def test_unlit_pixels_are_marked_and_the_contrast_follows(mosaics):
    result = restore(mosaics[0], "tv")
    lit = np.random.default_rng(0).random(result.lit.shape) > 0.1
    view = MovieLayer(ViewerModel(), Movie())
    for index, level in enumerate([1, 10]):
        brighter = replace(result, image=level * result.image, lit=lit)
        mosaic = RestoredMosaic(index, "", mosaics[0], brighter)
        view.movie.put(mosaic)
        view.refresh(follow=False)
    np.testing.assert_array_equal(np.isnan(view.layer.data[1, 0]), ~lit)
    np.testing.assert_array_equal(view.movie.frame(1).image, mosaic.frame(lit.shape))
    assert view.layer.contrast_limits[1] > 5


def test_a_channel_is_asked_for_and_doubts_show(
    widget, qtbot, monkeypatch, tmp_path, mosaics, shots
):
    def doubting(*arguments):
        for mosaic in restore_stream(*arguments):
            yield replace(mosaic, result=replace(mosaic.result, doubts=("Fog.",) * mosaic.index))

    restore_stream = take.restore_stream
    monkeypatch.setattr(take, "restore_stream", doubting)
    monkeypatch.setattr(dialogs, "ask_choice", lambda *question: question[2][1])
    np.save(tmp_path / "run.npy", np.stack([0 * shots[:2], shots[:2]], 2))
    choose(widget, monkeypatch, tmp_path / "run.npy")
    press(qtbot, widget.run_button, widget.runner)
    assert shows(widget.view.movie.frame(1).image, mosaics[1])
    assert widget.page.doubts.value == "Mosaic 1: Fog."
