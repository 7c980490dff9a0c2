"""Seeded damage to files gives a MosaicError or a sound acquisition, and nothing else."""

import numpy as np
import pytest

from napari_mosaic import MosaicError, read


def damaged(data, places, rng, alphabet=range(256)):
    """`data` with some bytes near `places` overwritten, inserted or removed."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        start = rng.choice(places) + rng.integers(4)
        data[start : start + rng.integers(3)] = rng.choice(alphabet, rng.integers(3)).tolist()
    return data


def outcome(path, damaged_file):
    """The acquisition with its frames read, or None for a refusal that names a file."""
    try:
        acquisition = read(path)
    except MosaicError as error:
        assert damaged_file.stem in str(error) and "\n" not in str(error)
        return None
    assert np.asarray(acquisition.shots).shape == acquisition.shots.shape
    return acquisition


@pytest.mark.parametrize("version", [2.5, 3])
def test_a_truncated_spe_file_is_always_refused(tmp_path, frames, spe_bytes, version):
    path, data = tmp_path / "run.spe", spe_bytes(frames, version=version)
    for length in [*range(0, len(data), 23), 4100 + 4 * frames[0].nbytes, len(data) - 1]:
        path.write_bytes(data[:length])
        assert outcome(path, path) is None


@pytest.mark.parametrize("version", [2.5, 3])
def test_a_corrupted_spe_file_is_refused_or_keeps_its_frames(tmp_path, frames, spe_bytes, version):
    path, data = tmp_path / "run.spe", spe_bytes(frames, version=version)
    rng = np.random.default_rng(1)
    fields = [start + byte for start in (42, 656, 678, 1446, 1992) for byte in range(4)]
    places = fields * 10 + list(range(4100 + frames.nbytes + 40, len(data)))
    refused = 0
    for place in rng.choice(places, 400):
        path.write_bytes(data[:place] + rng.bytes(1) + data[place + 1 :])
        acquisition = outcome(path, path)
        refused += acquisition is None
        if acquisition is not None:
            np.testing.assert_array_equal(acquisition.shots, frames)
    assert 100 < refused < 400


@pytest.mark.parametrize("alphabet", [range(256), list(b',;\t"\r\n .-e0#(\0')])
def test_a_damaged_table_never_crashes(run, alphabet):
    table, rng = run.with_suffix(".csv"), np.random.default_rng(2)
    rows = "".join(f"run.tif;{k},5;1.20{k};8;{k};0;1,0{k}\r\n" for k in range(5))
    data = f"Title\r\nfile;y;x [px];FWHM;top;left;energy\r\n{rows}".encode()
    versions = [data[:length] for length in range(0, len(data), 2)]
    versions += [damaged(data, range(len(data)), rng, alphabet) for _ in range(300)]
    outcomes = []
    for version in versions:
        table.write_bytes(version)
        outcomes.append(outcome(run, table))
    assert {len(found) for found in outcomes if found is not None} == {5}
    assert outcomes.count(None) > 100
