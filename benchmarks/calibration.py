"""What estimating the bench costs: `python -m benchmarks.calibration [--scenes DIR]`.

Each loss is against total variation with the true light, the best β and a faultless camera.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import napari_mosaic as nm

SIGMAS = (0.05, 0.1, 0.2, 0.4)


def effects() -> dict:
    """Each case's arguments to the simulator."""
    return {
        "clean": {},
        "shuffled order": {"shuffle": True},
        "12-bit counts with an offset": {"camera": nm.Camera.digital(12)},
        "0.2% hot pixels": {"camera": replace(nm.Camera.digital(12), hot=0.002)},
        "fixed pattern as large as the noise": {"camera": nm.Camera(pattern=0.05)},
        "10% pulse jitter and three misfires": {"laser": nm.Laser(jitter=0.1, misfires=3)},
        "oval beam, ratio 1.3": {"laser": nm.Laser(beam=nm.shaped_beam(1.3, 30))},
        "scene shifts of 1 px rms": {"path": nm.ReturnPath(shift=1)},
        "photon noise, 70 photons at the peak": {"camera": nm.Camera(photons=70)},
        "speckle of contrast 0.3": {"laser": nm.Laser(speckle=0.3)},
        "jitter, misfires, an oval beam and hot pixels": {
            "laser": nm.Laser(jitter=0.1, misfires=3, beam=nm.shaped_beam(1.3, 30)),
            "camera": replace(nm.Camera.digital(12), hot=0.002),
        },
        "jitter, shifts of 0.7 px and a fixed pattern": {
            "laser": nm.Laser(jitter=0.1),
            "path": nm.ReturnPath(shift=0.7),
            "camera": nm.Camera(pattern=0.03),
        },
        "speckle of 0.15, photon noise and an oval beam": {
            "laser": nm.Laser(speckle=0.15, beam=nm.shaped_beam(1.3, 30)),
            "camera": nm.Camera(photons=200),
        },
        "flat-topped beam": {"laser": nm.Laser(beam=nm.shaped_beam(flatness=4))},
        "hollow beam": {"laser": nm.Laser(beam=nm.shaped_beam(hollow=0.8))},
        "daylight at half the laser's peak": {"path": nm.ReturnPath(daylight=0.5)},
        "the same, flickering by 15%": {"path": nm.ReturnPath(daylight=0.5, flicker=0.15)},
        "drift of 4 px down and 12 px across": {"path": nm.ReturnPath(drift=(4, 12))},
        "banding as large as the noise": {"camera": nm.Camera(banding=0.05)},
        "frame-transfer smear of 0.002": {"camera": nm.Camera(smear=0.002)},
    }


def oracle(acquisition) -> float:
    import numpy as np
    from scipy.optimize import minimize_scalar

    from napari_mosaic.image.primal_dual import PrimalDual
    from napari_mosaic.model.fused import Fused

    truth, sigma = acquisition.truth, acquisition.sigma
    light = np.array(
        [truth.domes.light(k, (0, 0), acquisition.shape) for k in range(len(acquisition))]
    )
    maps = (light**2).sum(0), (light * acquisition.shots).sum(0)
    iteration = PrimalDual(Fused(*np.float32(maps), sigma))
    return -minimize_scalar(
        lambda t: -truth.psnr(iteration.solve(np.exp(t) / sigma)),
        bounds=(-2, 1.5),
        options={"xatol": 0.05},
    ).fun


def unshaded(image, scene):
    """The image less the quadratic shading that unequal pulses leave, and that shading's rms."""
    import numpy as np

    rows, cols = np.indices(scene.shape) / max(scene.shape) - 0.5
    terms = np.stack([rows**0, rows, cols, rows**2, rows * cols, cols**2], -1)
    shade = terms @ np.linalg.lstsq((terms * scene[..., None]).reshape(-1, 6), image.ravel())[0]
    return image / shade, shade.std() / shade.mean()


def given_geometry(scenes):
    import numpy as np

    yield "| σ | `tv` | Oracle | Centre error | Within ±1.96 error bars |\n|---|---|---|---|---|"
    for sigma in SIGMAS:
        rows = []
        for seed, scene in enumerate(scenes):
            run = nm.simulate(scene, sigma=sigma, seed=seed)
            result = nm.restore(run, "tv")
            misses = result.fitted.centers - run.truth.domes.centers
            inside = np.abs(misses) < 1.96 * result.domes[["row_error", "col_error"]].to_numpy()
            rows.append(
                (run.truth.psnr(result.image), oracle(run), np.mean(misses**2), inside.mean())
            )
        ours, best, squares, covered = np.mean(rows, 0)
        yield f"| {sigma} | {ours:.2f} dB | {best:.2f} dB | {squares**0.5:.3f} px | {covered:.0%} |"


def bare_frames(scenes, sigma=0.05):
    import numpy as np

    yield "| Case | Loss | Time |\n|---|---|---|"
    for name, options in effects().items():
        losses, shadings, times = [], [], []
        for seed, scene in enumerate(scenes):
            camera = options.get("camera", nm.Camera())
            ideal = {"laser": options.get("laser", nm.Laser()), "camera": nm.Camera(camera.photons)}
            reference = nm.simulate(scene, sigma=sigma, seed=seed, **ideal)
            run = nm.simulate(scene, sigma=sigma, seed=seed, bare=True, **options)
            started = perf_counter()
            image = nm.restore(run, "tv").image / camera.gain
            times.append(perf_counter() - started)
            if ideal["laser"].jitter:
                image, shading = unshaded(image, scene)
                shadings.append(shading)
            losses.append(oracle(reference) - reference.truth.psnr(image))
        after = f", after shading of {np.mean(shadings):.1%} rms is divided out" if shadings else ""
        yield f"| {name} | {np.mean(losses):.2f} dB{after} | {1e3 * np.median(times):.0f} ms |"


def main() -> None:
    from benchmarks.quality import scenes_in

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=Path, help="a folder of PNG scenes; else the samples")
    scenes = list(scenes_in(parser.parse_args().scenes).values())
    for table in (given_geometry, bare_frames):
        print(*table(scenes), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
