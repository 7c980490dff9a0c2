"""Channels, colours, series, palettes and turns are what the file says they are."""

import h5py
import matplotlib
import numpy as np
import pytest
import scipy.io
import tifffile
from astropy.io import fits
from PIL import Image, ImageOps

from napari_mosaic import MosaicError, read
from napari_mosaic.io.errors import AmbiguousArray
from napari_mosaic.io.recording import read_recording

ROWS, COLUMNS = np.indices((24, 32))
SPOT = np.rint(250 * np.exp(-((ROWS - 6) ** 2 + (COLUMNS - 10) ** 2) / 50)).astype("u1")
SHOTS = np.stack([np.roll(SPOT, k, 1) for k in range(6)])
TWO = np.stack([SHOTS // 4, SHOTS], 1)


def hdf5(path, values, **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=values).attrs.update(attributes)


def tiff(values, axes=None, **options):
    metadata = {"axes": axes} if axes else {}
    return lambda path: tifffile.imwrite(path, values, metadata=metadata, **options)


def in_series(*stacks, **options):
    def save(path):
        with tifffile.TiffWriter(path, **options) as writer:
            for stack in stacks:
                writer.write(stack, photometric="minisblack")

    return save


WITH_CHANNELS = {
    "imagej.tif": tiff(TWO, "TCYX", imagej=True),
    "inner.ome.tif": tiff(TWO, "TCYX"),
    "outer.ome.tif": tiff(TWO.swapaxes(0, 1), "CTYX"),
    "outer.tif": tiff(TWO.swapaxes(0, 1), "CTYX", compression="zlib"),
    "unlabelled.tif": tiff(TWO),
    "samples.tif": tiff(np.moveaxis(TWO, 1, -1), photometric="minisblack", planarconfig="contig"),
    "trailing.tif": tiff(np.moveaxis(TWO, 1, -1)),
    "leading.npy": lambda path: np.save(path, TWO),
    "trailing.npy": lambda path: np.save(path, np.moveaxis(TWO, 1, -1)),
    "labelled.h5": lambda path: hdf5(path, TWO.swapaxes(0, 1), axes="c:t:y:x"),
    "last.h5": lambda path: hdf5(path, np.moveaxis(TWO, 1, -1), axes="tyxc"),
    "movie.mat": lambda path: scipy.io.savemat(path, {"m": TWO.transpose(2, 3, 1, 0)}),
    "cube.fits": lambda path: fits.writeto(
        path, TWO.swapaxes(0, 1), fits.Header({"CTYPE4": "STOKES"})
    ),
}


@pytest.mark.parametrize("name", WITH_CHANNELS)
def test_channels_are_asked_for(tmp_path, name):
    WITH_CHANNELS[name](tmp_path / name)
    with pytest.raises(AmbiguousArray, match="2 channels") as caught:
        read(tmp_path / name)
    _, second, both = caught.value.candidates
    np.testing.assert_array_equal(read(tmp_path / name, second).shots, SHOTS)
    assert len(read(tmp_path / name, both)) == 12


def test_each_file_of_a_folder_may_hold_channels(tmp_path):
    for number, pair in enumerate(TWO):
        tiff(pair, "CYX", imagej=True)(tmp_path / f"{number}.tif")
    with pytest.raises(AmbiguousArray):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, "channel 1").shots, SHOTS)


def test_an_array_and_its_channel_are_asked_in_turn(tmp_path):
    np.savez(tmp_path / "named.npz", **{"channel 0": SHOTS // 2, "channel 1": SHOTS})
    np.testing.assert_array_equal(read(tmp_path / "named.npz", "channel 1").shots, SHOTS)
    np.savez(tmp_path / "run.npz", first=TWO // 2, second=TWO)
    with pytest.raises(AmbiguousArray) as caught:
        read(tmp_path / "run.npz", "second")
    np.testing.assert_array_equal(
        read(tmp_path / "run.npz", caught.value.candidates[1]).shots, SHOTS
    )


@pytest.mark.parametrize("samples", [1, 3, 4])
def test_a_trailing_colour_axis_is_not_the_width(tmp_path, samples):
    values = np.repeat(SHOTS[..., None], samples, -1)
    np.save(tmp_path / "a.npy", values)
    hdf5(tmp_path / "a.h5", values)
    tifffile.imwrite(tmp_path / "a.tif", values)
    np.save(tmp_path / "one.npy", values[0])
    for name in ("a.npy", "a.h5", "a.tif"):
        np.testing.assert_array_equal(read(tmp_path / name).shots, SHOTS)
    np.testing.assert_array_equal(read(tmp_path / "one.npy").shots, SHOTS[:1])


def test_labels_put_the_frames_axis_first(tmp_path):
    hdf5(tmp_path / "a.h5", np.moveaxis(SHOTS, 0, -1))
    with h5py.File(tmp_path / "a.h5", "a") as file:
        for axis, label in zip(file["data"].dims, ("y", "x", "frame"), strict=True):
            axis.label = label
    np.testing.assert_array_equal(read(tmp_path / "a.h5").shots, SHOTS)


@pytest.mark.parametrize("ome", [False, True])
@pytest.mark.parametrize("first", [SHOTS // 2, SPOT, SHOTS[:, :9]], ids=["alike", "one", "smaller"])
def test_series_are_asked_for(tmp_path, ome, first):
    in_series(first, SHOTS, ome=ome)(tmp_path / "a.tif")
    with pytest.raises(AmbiguousArray, match=r"2 series.*'series 1' \(6 frames\)"):
        read(tmp_path / "a.tif")
    np.testing.assert_array_equal(read(tmp_path / "a.tif", "series 1").shots, SHOTS)


@pytest.mark.parametrize("ome", [False, True])
def test_series_may_be_shots_or_a_recordings_mosaics(tmp_path, ome):
    in_series(*SHOTS, ome=ome)(tmp_path / "shots.tif")
    np.testing.assert_array_equal(read(tmp_path / "shots.tif").shots, SHOTS)
    in_series(SHOTS // 2, SHOTS, ome=ome)(tmp_path / "flight.tif")
    np.testing.assert_array_equal(read_recording(tmp_path / "flight.tif")[1].shots, SHOTS)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize("palette", ["jet", "viridis", "hot", "shuffled greys", "photograph"])
def test_a_palette_gives_counts(tmp_path, suffix, palette):
    expected = SPOT
    if palette == "shuffled greys":
        greys = np.random.default_rng(0).permutation(256).astype("u1")
        picture = Image.fromarray(greys.argsort().astype("u1")[SPOT])
        picture.putpalette(greys.repeat(3).tobytes())
    elif palette == "photograph":
        colours = np.random.default_rng(0).integers(0, 255, (24, 32, 3), "u1")
        picture = Image.fromarray(colours).quantize(256)
        expected = np.rint(np.asarray(picture.convert("RGB")) @ [0.2126, 0.7152, 0.0722])
    else:
        picture = Image.fromarray(SPOT)
        picture.putpalette(
            matplotlib.colormaps[palette](np.arange(256), bytes=True)[:, :3].tobytes()
        )
    picture.save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read(tmp_path / f"a{suffix}").frame(0), expected)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535)])
def test_white_as_zero_is_inverted(tmp_path, dtype, white):
    tifffile.imwrite(tmp_path / "a.tif", white - SHOTS.astype(dtype), photometric="miniswhite")
    np.testing.assert_array_equal(read(tmp_path / "a.tif").shots, SHOTS)


def test_inks_are_no_counts(tmp_path):
    Image.fromarray(SPOT).convert("CMYK").save(tmp_path / "a.tif")
    with pytest.raises(MosaicError, match="SEPARATED"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_is_applied(tmp_path, orientation):
    picture = Image.fromarray(SPOT)
    picture.getexif()[274] = orientation
    picture.save(tmp_path / "a.png", exif=picture.getexif())
    tifffile.imwrite(tmp_path / "a.tif", SPOT, extratags=[(274, "H", 1, orientation)])
    for name in ("a.png", "a.tif"):
        np.testing.assert_array_equal(
            read(tmp_path / name).frame(0), ImageOps.exif_transpose(picture)
        )


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_an_animated_png_is_a_stack(tmp_path, dtype):
    import imagecodecs

    shots = SHOTS.astype(dtype) * (200 if dtype == "u2" else 1)
    (tmp_path / "a.png").write_bytes(imagecodecs.apng_encode(shots, photometric=0))
    np.testing.assert_array_equal(read(tmp_path / "a.png").shots, shots)


def test_a_print_resolution_in_imagej_is_no_pixel_size(tmp_path):
    options = {"imagej": True, "resolution": (96, 96), "metadata": {"unit": "inch"}}
    tifffile.imwrite(tmp_path / "a.tif", SHOTS, **options)
    assert read(tmp_path / "a.tif").pixel_size is None


def test_frames_along_the_last_axis_are_asked_about(tmp_path):
    centres = np.random.default_rng(0).uniform(0, 24, (2, 20))
    values = np.exp(
        -((ROWS[..., None] - centres[0]) ** 2 + (COLUMNS[..., None] - centres[1]) ** 2) / 50
    )
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(AmbiguousArray, match="'frames last', 'frames first'"):
        read(tmp_path / "a.npy")
    np.testing.assert_array_equal(read(tmp_path / "a.npy", "frames last").frame(3), values[..., 3])
    np.save(tmp_path / "a.npy", np.moveaxis(values, -1, 0) + COLUMNS % 2)
    assert len(read(tmp_path / "a.npy")) == 20


def test_names_may_tell_channels_and_runs_apart(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as channels, h5py.File(tmp_path / "b.h5", "w") as runs:
        (folder := tmp_path / "frames").mkdir()
        for shot, channel in np.ndindex(TWO.shape[:2]):
            tifffile.imwrite(folder / f"t{shot:03}_c{channel:02}.tif", TWO[shot, channel])
            channels[f"t{shot}/ch{channel}"] = TWO[shot, channel]
            runs[f"run{channel}/frame{shot}"] = np.dstack([TWO[shot, channel]] * 3)
    for path in (folder, tmp_path / "a.hdf5", tmp_path / "b.h5"):
        with pytest.raises(AmbiguousArray) as caught:
            read(path)
        np.testing.assert_array_equal(read(path, caught.value.candidates[1]).shots, SHOTS)
    assert len(read(tmp_path / "b.h5", "run*/frame*")) == 12
