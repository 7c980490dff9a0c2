import struct

import numpy as np
import pytest
import tifffile

from napari_mosaic.model.acquisition import Acquisition, Truth
from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.calibration import Calibration, NoiseLaw
from napari_mosaic.model.fused import Fused
from napari_mosaic.model.settings import Settings
from napari_mosaic.restoration import Progress, Restoration


@pytest.fixture
def frames():
    """Five 12-bit frames, not square, so that a transpose shows."""
    return np.random.default_rng(0).integers(0, 4096, (5, 10, 12)).astype(np.uint16)


@pytest.fixture
def run(tmp_path, frames):
    """run.tif, with its shot table beside it."""
    tifffile.imwrite(tmp_path / "run.tif", frames)
    rows = "".join(f"{k + 0.5},{2 * k},3\n" for k in range(5))
    (tmp_path / "run.csv").write_text("row,col,radius\n" + rows)
    return tmp_path / "run.tif"


@pytest.fixture
def folder(tmp_path, frames):
    """The frames as shot1.tif to shot5.tif."""
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames, 1):
        tifffile.imwrite(tmp_path / "frames" / f"shot{number}.tif", frame)
    return tmp_path / "frames"


@pytest.fixture(scope="session")
def spe_bytes():
    """Make an SPE file from a stack per region. Version 3 has 8 more bytes after each frame."""

    def make(*regions, version=3):
        count, height, width = regions[0].shape
        trailer = b"\xff" * 8 if version == 3 else b""
        body = b"".join(b"".join(r[k].tobytes() for r in regions) + trailer for k in range(count))
        header = bytearray(4100)
        for start, code, value in (
            (42, "<H", width),
            (108, "<h", 3),
            (656, "<H", height),
            (678, "<Q", 4100 + len(body)),
            (1446, "<i", count),
            (1992, "<f", version),
        ):
            struct.pack_into(code, header, start, value)
        blocks = "".join(
            f'<DataBlock type="Region" width="{r.shape[2]}" height="{r.shape[1]}" '
            f'size="{r[0].nbytes}" stride="{r[0].nbytes}"/>'
            for r in regions
        )
        footer = (
            '<SpeFormat xmlns="http://www.princetoninstruments.com/spe/2009"><DataFormat>'
            f'<DataBlock type="Frame" count="{count}" pixelFormat="MonochromeUnsigned16" '
            f'stride="{len(body) // count}">{blocks}</DataBlock></DataFormat></SpeFormat>'
        )
        return bytes(header) + body + (footer.encode() if version == 3 else b"")

    return make


@pytest.fixture
def full_acquisition(frames):
    """Thumbnails on a field of 16×20, with every field set."""
    field, ramp = np.arange(320.0).reshape(16, 20), np.arange(5.0)
    centers = np.column_stack([ramp + 4.25, 2 * ramp + 5])
    domes = Domes(centers + 0.1, ramp + 2, ramp + 1, Beam(np.eye(2)))
    return Acquisition(
        frames,
        np.column_stack([ramp, 2 * ramp - 1]),
        (16, 20),
        centers,
        ramp + 2,
        1.5,
        0.8,
        0.07,
        commands=centers / 100,
        energies=ramp + 1,
        pixel_size=(0.5, 0.25),
        pixel_unit="µm",
        dark=field / 10,
        flat=field + 1,
        psf=np.ones((3, 3)),
        full_scale=4095.0,
        source="bench",
        notes=("Skipped é.txt.",),
        truth=Truth(field, domes, centers / 10),
    )


@pytest.fixture
def result(full_acquisition):
    """A made-up result of `full_acquisition`, whose first row of pixels is not lit."""
    image, ramp = np.arange(1, 321, dtype=np.float32).reshape(16, 20), np.arange(5.0)
    names = "row col radius gain row_error col_error radius_error gain_error shift_row shift_col"
    columns = {name: ramp + place / 3 for place, name in enumerate(names.split())}
    columns["chi2"] = np.array([1, 1, np.nan, 9, 1])
    columns["flag"] = np.array(["", "", "no light", "outlier", ""], object)
    columns["used"] = columns["flag"] == ""
    calibration = Calibration(
        offset=700.0,
        pattern=np.empty((0, 0)),
        bad_pixels=np.array([[1, 2]]),
        saturation=np.inf,
        noise=NoiseLaw(1.5, 0.2),
        beam=Beam(np.eye(2)),
        centers=full_acquisition.centers,
        radii=ramp + 2,
        sigma_c=0.8,
        sigma_w=0.07,
        sigma_gain=0.0,
        sigma_shift=0.0,
        findings=("The offset is 700 counts.",),
    )
    return Restoration(
        image=image,
        lit=image > 20,
        columns=columns,
        beta=0.5,
        fused=Fused(image / 2, image * 2, 1.5, np.ones((3, 3))),
        calibration=calibration,
        settings=Settings("tv", smoothing=0.75, exclude=(1, np.int64(2)), moved=((3, 1.5, 2.5),)),
        history=(Progress(9.0, "F", np.inf), Progress(np.float32(8), "F", 0.5, 0.25, 30.0)),
    )
