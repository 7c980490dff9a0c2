import numpy as np
from PIL import Image

import napari_mosaic as nm


def test_real_gates_with_profiles_from_half_of_the_lidar_points(shared):
    folder, road = shared / "samples/gated", np.s_[300:620, 320:960]
    gates = np.array([Image.open(folder / f"night/gated{n}.png") for n in range(3)], float)
    gates, lidar = gates[:, *road], np.load(folder / "night-lidar.npz")["arr_0"][road]
    usable = (lidar > 0) & (lidar < 80) & (gates.max(0) < 1023) & (np.ptp(gates, 0) > 40)
    points = np.random.default_rng(0).permutation(np.argwhere(usable))
    known, held_out = points[::2], points[1::2].T
    mosaics = [nm.simulate(gate, sigma=30, thumbnail=96, seed=n) for n, gate in enumerate(gates)]
    sweep = nm.Acquisition(
        np.array([mosaic.shots for mosaic in mosaics]).reshape(-1, 96, 96),
        origins=np.tile(mosaics[0].origins, (3, 1)),
        shape=lidar.shape,
        gate_numbers=np.repeat(range(3), len(mosaics[0])),
        known_ranges=np.column_stack([known, lidar[*known.T]]),
    )
    result, truth = nm.restore(sweep), lidar[*held_out]
    misses = np.abs(result.range[*held_out] - truth)
    assert np.isfinite(misses).mean() > 0.8
    assert np.nanmean(misses) < 0.6 * np.abs(truth - np.median(truth)).mean()
    assert np.mean(misses > 1.96 * result.range_uncertainty[*held_out]) < 0.12
