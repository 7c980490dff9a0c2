import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_mosaic import MosaicError, read


def appended(path, frames):
    for frame in frames:
        tifffile.imwrite(path, frame, append=True)


def by_pillow(path, frames):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others)


def with_options(**options):
    return lambda path, frames: tifffile.imwrite(path, frames, **options)


FORMS = {
    "plain": with_options(),
    "bare": with_options(metadata=None),
    "appended": appended,
    "pillow": by_pillow,
    "bigtiff": with_options(bigtiff=True),
    "big-endian": with_options(byteorder=">"),
    "lzw": with_options(compression="lzw", predictor=True),
    "tiled": with_options(tile=(16, 16), compression="zlib"),
    "imagej": with_options(imagej=True),
    "imagej-one-page": with_options(imagej=True, truncate=True),
    "ome": with_options(ome=True),
    "volume": with_options(volumetric=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_frames(tmp_path, frames, form):
    FORMS[form](tmp_path / "run.tif", frames)
    shots = read(tmp_path / "run.tif").shots
    assert shots.dtype == np.uint16
    np.testing.assert_array_equal(shots, frames)
    np.testing.assert_array_equal(shots[3], frames[3])


@pytest.mark.parametrize("form", FORMS)
def test_a_truncated_stack_is_refused_at_once_or_is_whole(tmp_path, frames, form):
    path = tmp_path / "run.tif"
    FORMS[form](path, frames)
    data, refused = path.read_bytes(), 0
    for length in range(0, len(data), 41):
        path.write_bytes(data[:length])
        try:
            acquisition = read(path)
        except MosaicError as error:
            assert "run.tif" in str(error)
            refused += 1
        else:  # Only padding or metadata is gone.
            np.testing.assert_array_equal(acquisition.shots, frames)
    assert refused > 20


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"photometric": "minisblack"}])
def test_three_or_four_frames_are_not_colours(tmp_path, frames, count, options):
    tifffile.imwrite(tmp_path / "run.tif", frames[:count], **options)
    np.testing.assert_array_equal(read(tmp_path / "run.tif").shots, frames[:count])


def test_a_colour_image_is_one_frame_without_its_alpha(tmp_path, frames):
    level = (frames[0] // 16).astype(np.uint8)
    Image.fromarray(np.dstack([level] * 3 + [0 * level + 255])).save(tmp_path / "rgba.tif")
    planes = {"photometric": "rgb", "planarconfig": "separate", "software": "a camera"}
    tifffile.imwrite(tmp_path / "planes.tif", np.stack([level] * 3), **planes)
    for name in ("rgba.tif", "planes.tif"):
        np.testing.assert_array_equal(read(tmp_path / name).shots, level[None])


def test_a_page_of_another_size_is_named(tmp_path):
    appended(tmp_path / "run.tif", [np.ones((side, side), np.uint16) for side in (100, 140, 100)])
    with pytest.raises(MosaicError, match="page 2 of 3 is 140×140"):
        read(tmp_path / "run.tif")


def test_a_preview_page_is_no_frame(tmp_path, frames):
    with tifffile.TiffWriter(tmp_path / "run.tif") as tiff:
        tiff.write(frames)
        tiff.write(frames[0, ::2, ::2], subfiletype=1)
    np.testing.assert_array_equal(read(tmp_path / "run.tif").shots, frames)


def test_a_missing_codec_is_named(run):
    with tifffile.TiffFile(run, mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION.JBIG)
    with pytest.raises(MosaicError, match=r"JBIG.*imagecodecs"):
        read(run)


@pytest.mark.parametrize(("width", "cause"), [(60_000, "limit"), (5000, "truncated")])
def test_a_header_that_claims_too_much_is_refused(tmp_path, frames, width, cause):
    tifffile.imwrite(tmp_path / "run.tif", frames[0], metadata=None)
    with tifffile.TiffFile(tmp_path / "run.tif", mode="r+") as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(width)
    with pytest.raises(MosaicError, match=cause):
        read(tmp_path / "run.tif")


def test_pages_that_run_in_a_circle_are_refused(run):
    with tifffile.TiffFile(run) as tiff:
        link, first = tiff.pages.next_page_offset, tiff.pages.first.offset
    data = bytearray(run.read_bytes())
    struct.pack_into("<I", data, link, first)
    run.write_bytes(data)
    with pytest.raises(MosaicError, match="circle"):
        read(run)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}},
        {"resolution": (40_000, 20_000), "resolutionunit": "CENTIMETER"},
    ],
)
def test_the_pixel_size_is_rows_then_columns(tmp_path, frames, options):
    tifffile.imwrite(tmp_path / "run.tif", frames, **options)
    acquisition = read(tmp_path / "run.tif")
    assert (acquisition.pixel_size, acquisition.pixel_unit) == ((0.5, 0.25), "µm")


def test_a_declared_depth_holds_only_if_the_counts_keep_to_it(tmp_path, frames):
    for shots, full_scale in ((frames, 4095), (frames << 4, None)):
        tifffile.imwrite(tmp_path / "a.ome.tif", shots, metadata={"SignificantBits": 12})
        assert read(tmp_path / "a.ome.tif").full_scale == full_scale


def test_an_ome_companion_is_not_opened(tmp_path, frames):
    tifffile.imwrite(tmp_path / "other.tif", frames[1])
    planes = "".join(
        f'<TiffData FirstT="{t}"><UUID FileName="{name}">urn:uuid:{t}</UUID></TiffData>'
        for t, name in enumerate(["run.ome.tif", "../other.tif"])
    )
    xml = f'<OME><Image><Pixels DimensionOrder="XYZCT" SizeT="2">{planes}</Pixels></Image></OME>'
    (tmp_path / "run").mkdir()
    tifffile.imwrite(tmp_path / "run/run.ome.tif", frames[0], description=xml, metadata=None)
    acquisition = read(tmp_path / "run/run.ome.tif")
    np.testing.assert_array_equal(acquisition.shots, frames[:1])
    assert "other files" in acquisition.notes[0]


def test_metamorph_has_one_page_for_all_frames(tmp_path, frames):
    path, days = tmp_path / "run.stk", 2_460_000
    times = [1, 1, days, 0, days, 0] * len(frames)
    tags = [(33628, "I", 2, (1, 1), True), (33629, "2I", len(times) // 2, times, True)]
    tifffile.imwrite(path, frames[0], metadata=None, extratags=tags)
    with tifffile.TiffFile(path) as tiff:
        uic1, uic2 = (tiff.pages.first.tags[code].offset for code in (33628, 33629))
    # MetaMorph counts entries, not values, in these two tags.
    data = bytearray(path.read_bytes() + frames[1:].tobytes())
    struct.pack_into("<HI", data, uic1 + 2, 5, 1)
    struct.pack_into("<I", data, uic2 + 4, len(frames))
    path.write_bytes(data)
    np.testing.assert_array_equal(read(path).shots, frames)
