from dataclasses import replace

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from qtpy.QtCore import QCoreApplication, QEvent, Qt

from napari_mosaic.batch import stream, watch
from napari_mosaic.batch.stream import RestoredMosaic
from napari_mosaic.io.writing import write
from napari_mosaic.model.tiling import square_tiling
from napari_mosaic.pipeline import restore
from napari_mosaic.plugin.movie import Movie, MovieLayer
from napari_mosaic.plugin.widgets import dialogs
from napari_mosaic.plugin.widgets.recording import LAYER, WATCH, RecordingWidget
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
    widget.method.value = "tv"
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
    (widget.folder_button if path.is_dir() else widget.file_button).native.click()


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
    assert layer.data.shape == (3, 64, 64)
    assert shows(layer.data[0], mosaics[0]) and shows(layer.data[2], mosaics[2])
    assert np.isnan(layer.data[1]).all()
    assert "Frame 1" in widget.failures.value

    player, now = widget.player, [0]
    monkeypatch.setattr(player._clock, "elapsed", lambda: now[0])
    press(qtbot, player.button)
    for now[0], frame in (210, 2), (410, 1):
        qtbot.waitUntil(lambda frame=frame: viewer.dims.current_step[0] == frame)

    before = source.read_bytes()
    for name in ("movie.tif", "run.tif"):
        monkeypatch.setattr(dialogs, "ask_save_path", lambda *_, name=name: tmp_path / name)
        press(qtbot, widget.export_button, widget.exporter)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "movie.tif"), layer.data)
    assert "is an input" in widget.exporter.status.value
    assert source.read_bytes() == before

    viewer.layers.remove(layer)
    assert not player.playing


@pytest.mark.parametrize("long_stack", [False, True])
def test_over_a_layer_each_frame_spans_its_shots(widget, qtbot, mosaics, shots, long_stack):
    viewer = widget.viewer
    data = shots.reshape(-1, 64, 64)[:-2] if long_stack else shots
    source = viewer.add_image(data, scale=(0.5, 0.5), translate=(10, 20))
    widget.source.value = LAYER
    if long_stack:
        press(qtbot, widget.run_button, widget.runner)
        assert "shots per mosaic" in widget.runner.status.value
        widget.shots_per_mosaic.value = SHOTS
    press(qtbot, widget.run_button, widget.runner)

    movie = widget.view.layer
    assert len(movie.data) == 3 - long_stack
    assert ("last 23 frames" in widget.summary.value) == long_stack
    assert widget.view.movie.first.pixel_size == (0.5, 0.5)
    assert widget.layer.choices == (source,)
    for shot in (0, SHOTS - 1):
        place = (SHOTS + shot, 4, 6) if long_stack else (1, shot, 4, 6)
        index = np.rint(movie.world_to_data(source.data_to_world(place))).astype(int)
        assert index.tolist() == ([1, 4, 6] if long_stack else [1, 0, 4, 6])
    assert shows(movie.data[1], mosaics[1])


def test_a_watch_shows_each_new_mosaic_until_it_is_stopped(
    widget, qtbot, monkeypatch, tmp_path, mosaics
):
    monkeypatch.setattr(watch, "FIRST_PATIENCE", 0.3)
    widget.source.value = WATCH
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
    assert "not of the first mosaic's size" in widget.failures.value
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
        view.movie.append(mosaic)
        view.refresh(follow=False)
    np.testing.assert_array_equal(np.isnan(view.layer.data[1]), ~lit)
    np.testing.assert_array_equal(view.movie.frame(1), mosaic.frame(lit.shape))
    assert view.layer.contrast_limits[1] > 5


def test_a_channel_is_asked_for_and_doubts_show(
    widget, qtbot, monkeypatch, tmp_path, mosaics, shots
):
    def doubting(*arguments):
        for mosaic in restore_recording(*arguments):
            yield replace(mosaic, result=replace(mosaic.result, doubts=("Fog.",) * mosaic.index))

    restore_recording = stream.restore_recording
    monkeypatch.setattr(stream, "restore_recording", doubting)
    monkeypatch.setattr(dialogs, "ask_choice", lambda *question: question[2][1])
    np.save(tmp_path / "run.npy", np.stack([0 * shots[:2], shots[:2]], 2))
    choose(widget, monkeypatch, tmp_path / "run.npy")
    press(qtbot, widget.run_button, widget.runner)
    assert shows(widget.view.movie.frame(1), mosaics[1])
    assert widget.doubts.value == "Mosaic 1: Fog."
