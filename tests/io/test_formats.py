import pickle

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
from astropy.io import fits
from PIL import Image

from napari_mosaic import MosaicError, read
from napari_mosaic.io.errors import AmbiguousArray
from napari_mosaic.io.reading import read_image, region_names


def save_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options)


def as_matlab(arrays):
    return {name: np.moveaxis(v, 0, -1) if v.ndim == 3 else v for name, v in arrays.items()}


def save_matlab_7_3(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in as_matlab(arrays).items():
            file[name] = values.T
            file[name].attrs["MATLAB_class"] = np.bytes_(values.dtype.name)


def save_fits(path, arrays, unit=fits.ImageHDU):
    units = [unit(values, name=name) for name, values in arrays.items()]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(path)


CONTAINERS = {
    "plain.h5": save_hdf5,
    "chunked.h5": lambda path, arrays: save_hdf5(path, arrays, compression="gzip"),
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "plain.mat": lambda path, arrays: scipy.io.savemat(path, as_matlab(arrays)),
    "packed.mat": lambda path, a: scipy.io.savemat(path, as_matlab(a), do_compression=True),
    "new.mat": save_matlab_7_3,
    "plain.fits": save_fits,
    "packed.fits": lambda path, arrays: save_fits(path, arrays, fits.CompImageHDU),
}


@pytest.fixture(params=CONTAINERS)
def saved(request, tmp_path):
    """Save named arrays in each format that has names."""

    def save(**arrays):
        CONTAINERS[request.param](tmp_path / request.param, arrays)
        return tmp_path / request.param

    return save


def test_the_only_stack_is_found_with_its_dark_frame(saved, frames):
    acquisition = read(saved(shots=frames, preview=frames[0, ::2], dark=frames[:2] // 8))
    assert acquisition.shots.dtype == np.uint16
    np.testing.assert_array_equal(acquisition.shots, frames)
    np.testing.assert_array_equal(acquisition.dark, (frames[:2] // 8).mean(0))


def test_several_stacks_are_named_and_one_can_be_chosen(saved, frames):
    path = saved(BEFORE=frames, AFTER=frames[::-1].copy())
    with pytest.raises(AmbiguousArray, match=r"AFTER \(5×10×12\), BEFORE") as caught:
        read(path)
    assert pickle.loads(pickle.dumps(caught.value)).candidates == ("AFTER", "BEFORE")
    np.testing.assert_array_equal(read(path, "AFTER").shots, frames[::-1])
    with pytest.raises(MosaicError, match=r"'during'|'DURING'"):
        read(path, "during")


def test_numbered_images_are_one_stack_in_natural_order(saved, frames):
    numbers = (10, 9, 1, 2, 100)
    path = saved(**{f"frame{number}": frames[k] for k, number in enumerate(numbers)})
    np.testing.assert_array_equal(read(path).shots, frames[np.argsort(numbers)])


def test_a_truncated_container_is_refused_at_once_or_is_whole(saved, frames):
    path = saved(shots=frames)
    data, refused = path.read_bytes(), 0
    for length in np.linspace(0, len(data) - 1, 16, dtype=int):
        path.write_bytes(data[:length])
        try:
            acquisition = read(path)
        except MosaicError as error:
            assert path.name in str(error)
            refused += 1
        else:  # Only padding is gone.
            np.testing.assert_array_equal(acquisition.shots, frames)
    assert refused > 10


@pytest.mark.parametrize("dtype", [">f4", ">u2", "<i8", "?", "f2"])
@pytest.mark.parametrize("order", "CF")
def test_leading_axes_flatten_in_native_byte_order(tmp_path, dtype, order):
    values = np.asarray(np.arange(120).reshape(2, 3, 4, 5) % 7, dtype, order)
    np.save(tmp_path / "a.npy", values)
    save_hdf5(tmp_path / "a.h5", {"a": values}, chunks=(1, 2, 4, 5) if order == "F" else None)
    for name in ("a.npy", "a.h5"):
        shots = read(tmp_path / name).shots
        assert shots.dtype.isnative and shots[4].dtype.isnative
        np.testing.assert_array_equal(shots, values.reshape(6, 4, 5))


def test_matlab_structures_and_cells_are_searched(tmp_path, frames):
    cell = np.empty(5, object)
    cell[:] = list(frames)
    scipy.io.savemat(tmp_path / "cell.mat", {"shots": cell})
    scipy.io.savemat(tmp_path / "struct.mat", {"run": as_matlab({"shots": frames}) | {"by": "me"}})
    np.testing.assert_array_equal(read(tmp_path / "cell.mat").shots, frames)
    np.testing.assert_array_equal(read(tmp_path / "struct.mat", "run.shots").shots, frames)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "u8", "f4"])
def test_fits_offsets_are_applied_once(tmp_path, dtype):
    ends = np.finfo(dtype) if dtype == "f4" else np.iinfo(dtype)
    values = np.array([[ends.min, 0], [1, ends.max]], dtype)
    fits.writeto(tmp_path / "a.fits", values)
    frame = read(tmp_path / "a.fits").frame(0)
    assert frame.dtype == dtype and frame.tolist() == values.tolist()


def test_fits_scales_and_blanks_agree_with_astropy(tmp_path):
    unit = fits.PrimaryHDU(np.array([[-7, 0], [1, 300]], np.int16))
    unit.header.update(BSCALE=0.25, BZERO=100.5, BLANK=-7)
    unit.writeto(tmp_path / "a.fits")
    np.testing.assert_array_equal(
        read_image(tmp_path / "a.fits"), [[np.nan, 100.5], [100.75, 175.5]]
    )


@pytest.mark.parametrize(
    "data",
    [
        b"P5\n3 1\n4095\n\x00\x00\x00\x64\x0f\xff",
        b"P5\r\n# by a camera\r\n3 1\r\n4095\r\n\x00\x00\x00\x64\x0f\xff",
        b"P2 3 1 4095\n0 100\n4095\n",
    ],
)
def test_pgm_counts_are_not_stretched(tmp_path, data):
    (tmp_path / "a.pgm").write_bytes(data)
    acquisition = read(tmp_path / "a.pgm")
    assert acquisition.frame(0).tolist() == [[0, 100, 4095]]
    assert acquisition.full_scale == 4095


def test_a_pgm_file_may_hold_several_images(tmp_path, frames):
    data = b"".join(b"P5 12 10 4095\n" + frame.astype(">u2").tobytes() for frame in frames)
    (tmp_path / "a.pgm").write_bytes(data)
    np.testing.assert_array_equal(read(tmp_path / "a.pgm").shots, frames)
    (tmp_path / "a.pgm").write_bytes(data[:-1])
    with pytest.raises(MosaicError, match="truncated"):
        read(tmp_path / "a.pgm")


def test_png_keeps_sixteen_bits_even_in_colour(tmp_path, frames):
    for pixels in (frames[0], np.dstack([frames[0]] * 3)):
        (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
        np.testing.assert_array_equal(read_image(tmp_path / "a.png"), frames[0])


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".jpg"])
def test_a_photograph_is_grey_and_a_truncated_one_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.new("RGB", (12, 10), (200, 100, 50)).save(path)
    np.testing.assert_allclose(read_image(path), np.full((10, 12), 118), atol=1)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(MosaicError, match=r"truncated|damaged"):
        read(path)


def test_a_stack_is_no_image_unless_it_is_averaged(run, frames):
    with pytest.raises(MosaicError, match="stack of 5 frames"):
        read_image(run)
    np.testing.assert_allclose(read_image(run, average=True), frames.mean(0))


def test_spe_versions_and_regions(tmp_path, frames, spe_bytes):
    path, second = tmp_path / "a.spe", frames[:, :4, :7] // 2
    path.write_bytes(spe_bytes(frames, version=2.5))
    np.testing.assert_array_equal(read(path).shots, frames)
    path.write_bytes(spe_bytes(frames, second))
    assert region_names(path) == ("region 0", "region 1")
    np.testing.assert_array_equal(read(path).shots, frames)
    np.testing.assert_array_equal(read(path, 1).shots, second)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_objects_are_never_unpickled(tmp_path, name):
    save = np.save if name == "a.npy" else np.savez
    save(tmp_path / name, np.array([[Trap(tmp_path / "ran")] * 2] * 2))
    with pytest.raises(MosaicError, match="real numbers"):
        read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("way", ["link", "virtual", "storage"])
def test_hdf5_data_in_other_files_are_not_read(tmp_path, frames, way):
    other = str(tmp_path / "other.h5")
    save_hdf5(other, {"shots": frames})
    (tmp_path / "run").mkdir()
    with h5py.File(tmp_path / "run/a.h5", "w") as file:
        if way == "link":
            file["shots"] = h5py.ExternalLink(other, "shots")
        elif way == "storage":
            file.create_dataset("shots", frames.shape, "u2", external=[(other, 0, frames.nbytes)])
        else:
            layout = h5py.VirtualLayout(frames.shape, "u2")
            layout[:] = h5py.VirtualSource(other, "shots", frames.shape)
            file.create_virtual_dataset("shots", layout)
    with pytest.raises(MosaicError, match="other files"):
        read(tmp_path / "run/a.h5", "shots")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((10**8, 8, 8), "limit"), ((2, 10**5, 8), "limit"), ((10**6, 99, 99), "truncated")],
)
def test_a_header_that_claims_too_much_is_refused(tmp_path, shape, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("shots", shape, "u2", chunks=True)
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    for name in ("a.h5", "a.npy"):
        with pytest.raises(MosaicError, match=cause):
            read(tmp_path / name)


def test_hdf5_and_fits_give_their_pixel_size(tmp_path, frames):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("shots", data=frames).attrs["element_size_um"] = [1, 0.5, 0.25]
    fits.writeto(tmp_path / "a.fits", frames, fits.Header({"XPIXSZ": 0.25, "YPIXSZ": 0.5}))
    for name in ("a.h5", "a.fits"):
        assert read(tmp_path / name).pixel_size == (0.5, 0.25)
