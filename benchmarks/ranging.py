"""The accuracy of range images, for docs/gates.md: `python -m benchmarks.ranging`.

The simulator and the real gates are independent, and lie in a folder `shared` beside the checkout.
"""

import itertools

import numpy as np
from PIL import Image

import napari_mosaic as nm
from benchmarks.trials import SHARED

COUNTS, BEAM = 1500, "beams/series/t-480mm.pgm"
# The real gates have 10 bits, and get the standard setting's noise: a tenth of full scale.
FULL_SCALE, NOISE, THUMBNAIL = 1023, 0.1, 112
SPLITS = 6


def covered(ranges, errors, truth) -> float:
    return float(np.mean((np.abs(ranges - truth) < 1.96 * errors)[np.isfinite(ranges)]))


def simulated(relief: str, gating: str) -> str:
    import series
    import yardstick

    scene, depth = series.relief(relief)
    sky = np.indices(scene.shape)[0] < len(scene) / 3

    def restored(scene, **effects):
        sweep = series.sweep(scene, depth, **series.GATINGS[gating], **effects)
        return sweep, nm.restore(nm.Acquisition(sweep.shots, delays=sweep.delays, gate=sweep.gate))

    sweep, result = restored(scene)
    error, seen = sweep.error(result.range), scene > 0.1
    plain = nm.restore(nm.Acquisition(yardstick.counts(yardstick.simulate(scene).shots)))
    gain = np.subtract(*(yardstick.psnr(x.image / COUNTS, scene) for x in (result, plain)))
    coverage = covered(result.range[seen], result.range_uncertainty[seen], sweep.ranges[seen])
    cells = [
        f"{relief}, {gating}",
        f"{error:.3f} m",
        f"{error / sweep.error(sweep.centroid()):.2f}",
    ]
    cells += [f"{gain:+.1f} dB", f"{coverage:.0%}"]
    for shown, effects in ((scene, {"jitter": 0.1}), (scene, {"beam": BEAM}), (scene * ~sky, {})):
        sweep, result = restored(shown, **effects)
        cells.append(f"{sweep.error(result.range) / error - 1:+.0%}")
    return f"| {' | '.join(cells)} | {np.isfinite(result.range[sky]).mean():.2%} |"


def real(scene: str) -> str:
    folder = SHARED / "samples/gated"
    gates = np.array([Image.open(folder / scene / f"gated{n}.png") for n in range(3)], float)
    lidar = np.load(folder / f"{scene}-lidar.npz")["arr_0"]
    usable = (lidar >= 3) & (lidar <= 80) & (gates.max(0) < FULL_SCALE) & (np.ptp(gates, 0) > 40)
    figures = []
    for seed in range(SPLITS):
        points = np.random.default_rng(seed).permutation(np.argwhere(usable))
        known, held_out = points[::2], points[1::2].T
        sweep = shot_over(gates, seed, np.column_stack([known, lidar[*known.T]]))
        result, truth = nm.restore(sweep), lidar[*held_out]
        ranges, errors = result.range[*held_out], result.range_uncertainty[*held_out]
        guessed = np.nan_to_num(ranges, nan=np.median(lidar[*known.T]))
        misses = np.nanmean(np.abs(ranges - truth)), np.abs(guessed - truth).mean()
        figures.append((np.isfinite(ranges).mean(), *misses, covered(ranges, errors, truth)))
    (ranged, error, whole, coverage), worst = np.mean(figures, 0), np.max(figures, 0)
    return (
        f"| {scene} | {ranged:.0%} | {error:.1f} m ({worst[1]:.1f}) "
        f"| {whole:.1f} m ({worst[2]:.1f}) | {coverage:.0%} |"
    )


def shot_over(gates: np.ndarray, seed: int, known_ranges: np.ndarray) -> nm.Acquisition:
    mosaics = [
        nm.simulate(gate, sigma=NOISE * FULL_SCALE, thumbnail=THUMBNAIL, seed=len(gates) * seed + n)
        for n, gate in enumerate(gates)
    ]
    return nm.Acquisition(
        np.concatenate([mosaic.shots for mosaic in mosaics]),
        origins=np.concatenate([mosaic.origins for mosaic in mosaics]),
        shape=gates.shape[1:],
        gate_numbers=np.repeat(range(len(gates)), len(mosaics[0])),
        known_ranges=known_ranges,
    )


if __name__ == "__main__":
    if not (SHARED / "series.py").exists():
        raise SystemExit(f"The independent simulators are not in {SHARED}")
    for names in itertools.product(("motorcycle", "aloe"), ("sliding", "three gates")):
        print(simulated(*names), flush=True)
    print("", *map(real, ("night", "day")), sep="\n")
