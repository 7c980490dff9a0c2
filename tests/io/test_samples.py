"""Files from real instruments."""

import json

import numpy as np
import pytest

from napari_mosaic import MosaicError, read
from napari_mosaic.io.reading import region_names
from napari_mosaic.io.recording import read_recording


def test_every_sample_reads_with_its_known_values(shared):
    samples = json.loads((shared / "samples" / "expected.json").read_text())
    assert len(samples) > 30
    for name, known in samples.items():
        acquisition = read(shared / "samples" / name, known.get("variable"))
        shots = np.asarray(acquisition.shots)
        assert shots.shape == (known["frames"], known["height"], known["width"]), name
        assert shots.dtype == known["dtype"], name
        sums = [part.sum(dtype=float) for part in (shots[0], shots[-1], shots[0, 0])]
        exact = shots.dtype.kind != "f"
        expected = [known[key] for key in ("sum0", "sum_last", "row0_sum", "min", "max")]
        found = [*sums, shots.min(), shots.max()]
        np.testing.assert_allclose(found, expected, 0 if exact else 1e-6, err_msg=name)
        if "frame0" in known:
            assert acquisition.frame(0).tolist() == known["frame0"], name
        if "frame_sums" in known:
            assert shots.sum((1, 2), np.int64).tolist() == known["frame_sums"], name
        if "pixel_size_um" in known:
            assert acquisition.pixel_size == pytest.approx([known["pixel_size_um"]] * 2, 1e-4)
            assert acquisition.pixel_unit == "µm"


def test_lightfield_regions_skip_the_metadata_after_each_frame(shared):
    path = shared / "samples/formats/spexread/lightfield_demo.spe"
    sums = [read(path, name).frame(9).sum(dtype=int) for name in region_names(path)]
    assert sums == [760668512, 791608656]


def test_a_print_resolution_is_no_pixel_size(shared):
    assert read(shared / "samples/beams/astigmatic_beam.tif").pixel_size is None


def test_micro_manager_gives_the_cameras_depth(shared):
    assert read(shared / "samples/formats/ndtiff/12_bit_pycromanager_mda").full_scale == 4095


def test_a_truncated_sif_is_refused_without_hanging(shared, tmp_path):
    data = (shared / "samples/formats/sif_parser/test.sif").read_bytes()
    for length in [*range(1, 3000, 37), len(data) // 2]:
        (tmp_path / "cut.sif").write_bytes(data[:length])
        with pytest.raises(MosaicError, match=r"cut\.sif"):
            read(tmp_path / "cut.sif")


@pytest.mark.parametrize(
    ("name", "shape", "total"),
    [("cine_781.cine", (15, 256, 256), 176860542), ("sample_norpix6.seq", (6, 32, 36), 143624)],
)
def test_fast_cameras_files_are_read_whole_or_refused(shared, tmp_path, name, shape, total):
    path = shared / "samples/formats/pims" / name
    shots = np.asarray(read(path).shots)
    assert (shots.shape, shots[0].sum(dtype=int)) == (shape, total)
    (tmp_path / name).write_bytes(path.read_bytes()[: int(0.8 * path.stat().st_size)])
    with pytest.raises(MosaicError, match="truncated"):
        read(tmp_path / name)
    np.testing.assert_array_equal(read_recording(tmp_path / name, 2)[1].shots, shots[2:4])


def test_ndtiff_names_its_channels(shared):
    [path] = (shared / "samples/formats/ndtiff").glob("*/*.tif")
    assert region_names(path) == ("channel DAPI", "channel FITC", "all channels")
    np.testing.assert_array_equal(read(path, "channel FITC").shots, read(path).shots[1::2])
