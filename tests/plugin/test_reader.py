from dataclasses import replace

import h5py
import imageio.v3 as iio
import npe2
import numpy as np
import pytest
import tifffile
from napari._qt.dialogs.qt_reader_dialog import QtReaderDialog
from napari.components import ViewerModel
from napari.layers import Image, Shapes
from qtpy.QtCore import Qt
from qtpy.QtGui import QGuiApplication
from qtpy.QtWidgets import QInputDialog, QLabel
from scipy.io import savemat

import napari_mosaic as nm
from napari_mosaic.io.suffixes import SUFFIXES
from napari_mosaic.plugin.study import Role, study_of
from napari_mosaic.plugin.widgets import dialogs

PLUGIN = "napari-mosaic"


@pytest.fixture
def viewer():
    npe2.PluginManager.instance().discover()
    return ViewerModel()


def studies(viewer):
    return list(dict.fromkeys(map(study_of, viewer.layers)))


def numbered_frames(folder, count=12):
    paths = [folder / f"{k}.tif" for k in range(1, count + 1)]
    for k, path in enumerate(paths, 1):
        tifffile.imwrite(path, np.full((8, 9), k, np.uint16))
    return paths


def test_manifest_claims_every_suffix_and_names_real_functions():
    manifest = npe2.PluginManifest.from_distribution(PLUGIN)
    manifest.validate_imports()
    [reader] = manifest.contributions.readers
    assert sorted(reader.filename_patterns) == sorted(f"*{suffix}" for suffix in SUFFIXES)


def test_dropped_frames_are_one_acquisition_in_natural_order(analyst, tmp_path, monkeypatch):
    paths = sorted(numbered_frames(tmp_path), key=str)
    analyst.drop(*paths)
    [layer] = analyst.viewer.layers
    assert np.asarray(layer.data)[:, 0, 0].tolist() == list(range(1, 13))

    analyst.viewer.layers.clear()
    shift = Qt.KeyboardModifier.ShiftModifier
    monkeypatch.setattr(QGuiApplication, "keyboardModifiers", lambda: shift)
    analyst.drop(*paths)
    assert [layer.data.shape for layer in analyst.viewer.layers] == [(12, 8, 9)]


def test_a_stack_dropped_with_its_table_opens_once(analyst, small, tmp_path):
    acquisition = small()
    nm.write(tmp_path / "run.tif", acquisition)
    # Only we read MATLAB files, so napari opens this one before it asks about the table.
    savemat(tmp_path / "run.mat", {"shots": np.moveaxis(acquisition.shots, 0, -1)})
    for names in (["run.csv", "run.tif"], ["run.mat", "run.csv"]):
        analyst.viewer.layers.clear()
        analyst.drop(*(tmp_path / name for name in names))
        [study] = studies(analyst.viewer)
        np.testing.assert_allclose(study.acquisition.centers, acquisition.centers, atol=1e-3)
        assert analyst.study is study


def test_asks_which_array(analyst, tmp_path, monkeypatch, notifications):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file["first"], file["second"] = np.zeros((9, 20, 20)), np.ones((9, 20, 20))
    asked = []
    monkeypatch.setattr(dialogs, "ask_choice", lambda *question: asked.append(question[2]))
    analyst.drop(tmp_path / "run.h5")
    assert len(asked[0]) == 2 and not analyst.viewer.layers and not notifications

    monkeypatch.setattr(dialogs, "ask_choice", lambda *question: question[2][1])
    analyst.drop(tmp_path / "run.h5")
    assert analyst.study.acquisition.frame(0).min() == 1


def test_ordinary_photos_keep_opening(analyst, tmp_path, monkeypatch, notifications):
    photo = np.random.default_rng(0).integers(0, 255, (40, 50, 3), np.uint8)
    viewer = analyst.viewer
    for name in ("photo.tif", "photo.png"):
        iio.imwrite(tmp_path / name, photo)
        viewer.open(tmp_path / name)
        for reader in ("napari builtins", PLUGIN):
            monkeypatch.setattr(QtReaderDialog, "get_user_choices", lambda _, r=reader: (r, False))
            analyst.drop(tmp_path / name)
    assert len(viewer.layers) == 6 and not notifications and not viewer.window.dock_widgets
    for layer in viewer.layers:
        assert layer.rgb and layer.name.startswith("photo")
        np.testing.assert_array_equal(layer.data, photo)


def test_two_stacks_are_two_acquisitions(viewer, small, tmp_path):
    paths = [tmp_path / "a.tif", tmp_path / "b.tif"]
    for path in paths:
        nm.write(path, small())
    viewer.open(paths, plugin=PLUGIN)
    assert [study.name for study in studies(viewer)] == ["a.tif", "b.tif"]


def test_a_damaged_file_gives_one_notification_and_no_layer(viewer, small, tmp_path, notifications):
    path = tmp_path / "run.tif"
    nm.write(path, small())
    path.write_bytes(path.read_bytes()[:100_000])
    assert viewer.open([path, tmp_path / "run.csv"], plugin=PLUGIN) == []
    [note] = notifications
    assert "run.tif" in note.message and "truncated" in note.message


def test_pixel_size_reaches_every_layer(viewer, small, tmp_path):
    sized = replace(small(), pixel_size=(0.5, 0.25), pixel_unit="µm")
    nm.write(tmp_path / "run.mosaic", sized, nm.restore(sized))
    layers = viewer.open(tmp_path / "run.mosaic", plugin=PLUGIN)
    assert {Role(layer.name) for layer in layers} >= {Role.SHOTS, Role.ESTIMATE, Role.FITS}
    for layer in layers:
        assert tuple(layer.scale[-2:]) == (0.5, 0.25) and str(layer.units[-1]) == "micrometer"


def test_big_endian_frames_and_thumbnails_are_shown_as_stored(viewer, small, tmp_path):
    frames = np.arange(5 * 6 * 7, dtype=">f4").reshape(5, 6, 7)
    np.save(tmp_path / "big.npy", frames)
    [layer] = viewer.open(tmp_path / "big.npy", plugin=PLUGIN)
    assert layer.data.dtype.isnative and (np.asarray(layer.data) == frames).all()

    thumbnails = small(thumbnail=40)
    nm.write(tmp_path / "thumbnails.mosaic", thumbnails)
    layer = viewer.open(tmp_path / "thumbnails.mosaic", plugin=PLUGIN)[0]
    top, left = thumbnails.origins[12]
    assert layer.data.shape == (25, 80, 96)
    assert (layer.data[12][top : top + 40, left : left + 40] == thumbnails.frame(12)).all()


@pytest.mark.parametrize("key", ["standard", "bench", "dense"])
def test_samples_open(viewer, key):
    shots = viewer.open_sample(PLUGIN, key)[0]
    assert shots.name == "laser shots" and len(shots.data) == len(study_of(shots).acquisition) > 80


def test_the_writer_saves_the_study_of_any_of_its_layers(viewer, small, tmp_path, notifications):
    acquisition = small()
    nm.write(tmp_path / "a.mosaic", acquisition, result := nm.restore(acquisition))
    viewer.open(tmp_path / "a.mosaic", plugin=PLUGIN)
    viewer.layers["dome fits"].save(str(tmp_path / "b.mosaic"))
    viewer.add_layer(Shapes([[[0, 0], [9, 9]]]))
    viewer.layers.save(str(tmp_path / "c.mosaic"))
    viewer.layers.pop()
    for name in ("b.mosaic", "c.mosaic"):
        [layer] = [one for one in viewer.open(tmp_path / name, plugin=PLUGIN) if one.visible][1:2]
        np.testing.assert_array_equal(layer.data, result.image)
    with pytest.warns(UserWarning, match="did not return any written"):
        viewer.layers.save(str(tmp_path / "d.mosaic"))
    assert "holds one acquisition" in notifications[0].message


def test_the_writer_takes_any_stack_and_leaves_other_formats_alone(viewer, tmp_path):
    layer = Image(np.arange(5 * 6 * 7, dtype=np.uint16).reshape(5, 6, 7), scale=(1, 2, 2))
    layer.save(str(tmp_path / "stack.mosaic"))
    saved = nm.read(tmp_path / "stack.mosaic")
    assert saved.pixel_size == (2, 2) and (saved.frame(4) == layer.data[4]).all()
    assert layer.save(str(tmp_path / "plain")) == [str(tmp_path / "plain.tif")]


@pytest.mark.parametrize(
    "view", [[1], {"shot": 99, "ring_column": [], "edits": [{}], "visible": 3, "overrides": 1}]
)
def test_a_saved_view_that_makes_no_sense_is_skipped(viewer, small, tmp_path, view):
    nm.write(tmp_path / "run.mosaic", small(), view=view)
    shots = viewer.open(tmp_path / "run.mosaic", plugin=PLUGIN)[0]
    assert shots.visible and study_of(shots).shot == 12


def test_a_folder_and_its_table_open_as_one(viewer, tmp_path):
    (tmp_path / "frames").mkdir()
    numbered_frames(tmp_path / "frames")
    (tmp_path / "log.csv").write_text("energy\n" + "2\n" * 12)
    viewer.open([tmp_path / "log.csv", tmp_path / "frames"], plugin=PLUGIN)
    [study] = studies(viewer)
    assert study.acquisition.energies[0] == 2


def test_a_layout_is_asked_until_it_fits_and_names_stay_text(
    analyst, tmp_path, monkeypatch, notifications
):
    answers = iter(["8x10 uint16", "8x9 uint16"])
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: (next(answers), True))
    np.ones((7, 8, 9), "u2").tofile(tmp_path / "<h1>a.raw")
    (tmp_path / "<h1>b.tif").write_text("no TIFF")
    analyst.drop(tmp_path / "<h1>a.raw")
    assert analyst.study.acquisition.shots.shape == (7, 8, 9)
    labels = analyst.viewer.window._qt_window.statusBar().findChildren(QLabel)
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    analyst.drop(tmp_path / "<h1>b.tif")
    assert "h1>b.tif" in notifications[0].message
    # A label breaks the line at a heading, and so is taller if it takes the name for one.
    shown, plain = QLabel(notifications[0].message), QLabel("a.tif")
    assert shown.sizeHint().height() < 1.5 * plain.sizeHint().height()
