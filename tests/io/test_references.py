import h5py
import numpy as np
import pytest
import tifffile

from napari_mosaic import Acquisition, MosaicError, read
from napari_mosaic.io.references import with_references


def test_the_dark_level_leaves_a_flat_field_in_counts_only(frames):
    dark = np.full((10, 12), 100, np.uint16)
    flat = dark + 500
    flat[0, 0] = 98
    equipped = with_references(Acquisition(frames), dark, flat)
    assert equipped.flat[0, :2].tolist() == [-2, 500]
    assert (with_references(equipped, flat=np.ones((10, 12))).flat == 1).all()


def test_a_reference_of_the_wrong_size_is_refused_if_named_and_noted_if_found(folder, frames):
    with pytest.raises(MosaicError, match="dark frame is 9×12 pixels, but the field is 10×12"):
        with_references(Acquisition(frames), frames[0, 1:])
    tifffile.imwrite(folder / "dark.tif", frames[0, 1:])
    assert read(folder).dark is None and "Skipped the dark frame" in read(folder).notes[0]


def test_a_reference_gives_thumbnails_the_size_of_the_sensor(frames):
    thumbnails = Acquisition(frames, [[k, k] for k in range(5)])
    assert with_references(thumbnails, np.zeros((30, 40))).shape == (30, 40)


@pytest.mark.parametrize(
    ("darks", "taken"),
    [
        (["run1/dark"], None),
        (["run1/dark", "run10/dark", "dark"], 1),
        (["run1/dark", "dark"], 1),
        (["dark1", "dark10"], 1),
        (["run1_dark", "run10_dark"], 1),
        (["run1_dark"], None),
        (["run1/dark/data", "run10/dark/data"], 1),
    ],
)
def test_a_run_takes_its_own_dark_frame(tmp_path, frames, darks, taken):
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file["run1/frames"] = file["run10/frames"] = frames
        for level, name in enumerate(darks):
            file[name] = np.full((10, 12), level)
    dark = read(tmp_path / "runs.h5", "run10/frames").dark
    assert (None if dark is None else dark.mean()) == taken


def test_files_take_the_dark_frames_that_are_named_after_them(tmp_path, frames):
    for name, level in (("run1_dark_1", 10), ("run1_dark_2", 20), ("run2_dark_1", 90)):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.full((10, 12), level, "u2"))
    tifffile.imwrite(tmp_path / "run2.tif", frames)
    acquisition = read(tmp_path)
    assert acquisition.dark.mean() == 90 and "another run" in acquisition.notes[0]


RNG = np.random.default_rng(0)
ROWS, COLUMNS = np.indices((40, 50))
LIGHT = [np.exp(-((ROWS - 20) ** 2 + (COLUMNS - c) ** 2) / 50) for c in range(5, 50, 5)]


def exposure(light, offset=200):
    return np.clip(RNG.normal(offset + light, 5, ROWS.shape), 0, 4095).astype("u2")


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("dark", exposure(0, 215), None),
        ("dark", exposure(0, 900), "brighter than the shots"),
        ("background", exposure(30 * COLUMNS), "brighter than the shots"),
        ("dark", exposure(2000 * LIGHT[4]), "brighter than the shots"),
        ("dark", np.stack([exposure(0), exposure(0, 20)]), "range from"),
        ("flat", exposure(1500 + 9 * COLUMNS), None),
        ("flat", exposure(3800 + 9 * COLUMNS), "saturated"),
        ("flat", exposure(0), "no brighter than the dark"),
        ("flat", exposure(2000 * LIGHT[4]), "most of the field"),
    ],
)
def test_a_reference_is_checked_before_it_is_trusted(tmp_path, name, image, cause):
    tifffile.imwrite(tmp_path / "run.tif", np.stack([exposure(2000 * light) for light in LIGHT]))
    if name == "flat":
        tifffile.imwrite(tmp_path / "dark.tif", exposure(0))
    tifffile.imwrite(tmp_path / f"{name}.tif", image)
    acquisition, kind = read(tmp_path), "flat" if name == "flat" else "dark"
    assert (getattr(acquisition, kind) is None) == bool(cause)
    assert any((cause or "Took") in note for note in acquisition.notes)
    if cause and image.ndim == 2:
        with pytest.raises(MosaicError, match=cause):
            with_references(acquisition, **{kind: image})
