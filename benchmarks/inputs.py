"""The acquisitions and the files that the cases run on. All are seeded simulations."""

import multiprocessing
from collections.abc import Callable
from pathlib import Path

import napari_mosaic as nm

RECORDING_MOSAICS = 100
CAMPAIGN_FILES = 40
MANY_GATES, MANY_GATE = 50, 8.0


def simulated(side: int, domes: int, seed: int = 0, **options):
    from napari_mosaic.simulation.scenes import sample_scene

    shape = (side, side)
    return nm.simulate(
        sample_scene(shape=shape), nm.square_tiling(shape, domes), seed=seed, **options
    )


def standard(seed: int = 0, **options):
    """The papers' setting: 81 full frames of 256×256."""
    return simulated(256, 9, seed, **options)


def dense(**options):
    """The instrument's densest scan: 1024 thumbnails of 32×32 on 256×256."""
    return simulated(256, 32, radius=4.6, thumbnail=32, **options)


def large(**options):
    """1024 thumbnails of 112×112 on 912×912."""
    return simulated(912, 32, thumbnail=112, **options)


def huge():
    """10,000 thumbnails of 112×112 on 2850×2850: 502 MB."""
    return simulated(2850, 100, thumbnail=112)


def yard(gating=None):
    """The drawn yard in the standard setting, with 12 bits: one mosaic, or one for each gate."""
    scene, ranges = nm.sample_relief()
    gates = {"ranges": ranges, "gating": gating} if gating else {}
    return nm.simulate(scene, seed=0, camera=camera(), **gates)


def camera():
    from napari_mosaic.model.bench import Camera

    return Camera.digital(12)


def stack_file(folder: Path) -> Path:
    """The standard setting as a 12-bit TIFF stack with its shot table."""
    return _made(folder / "standard.tif", _write_stack)


def large_file(folder: Path) -> Path:
    return _made(folder / "large.tif", _write_large)


def frames_folder(folder: Path) -> Path:
    """The standard setting as a file for each frame, and nothing else."""
    return _made(folder / "frames", _write_frames)


def recording_file(folder: Path) -> Path:
    """One long 12-bit stack of standard mosaics, with the table of one."""
    return _made(folder / "recording.tif", _write_recording)


def campaign_folder(folder: Path) -> Path:
    return _made(folder / "runs", _write_runs)


def full_frames_file(folder: Path) -> Path:
    """1024 full 12-bit frames of 912×912: 1.7 GB."""
    return _made(folder / "full-frames.tif", _write_full_frames)


def sweep_file(folder: Path) -> Path:
    """Twelve gates over the yard, as one stack with its shot table."""
    return _made(folder / "sweep.tif", _write_sweep)


def wide_mosaic_file(folder: Path) -> Path:
    """The yard in 80 bare frames of 640×512."""
    return _made(folder / "yard.tif", _write_wide_mosaic)


def gates_folder(folder: Path) -> Path:
    """Such a stack for each of `MANY_GATES` gates, named after its delay."""
    return _made(folder / "gates", _write_gates)


def _made(path: Path, write: Callable[[Path], None]) -> Path:
    """Write a file once, in another process, so that no case is charged with the memory."""
    if not path.exists():
        writer = multiprocessing.get_context("spawn").Process(target=write, args=(path,))
        writer.start()
        writer.join()
        if writer.exitcode:
            raise RuntimeError(f"Could not make {path.name}")
    return path


def _write_stack(path: Path) -> None:
    nm.write(path, standard(camera=camera()))


def _write_large(path: Path) -> None:
    nm.write(path, large(camera=camera()))


def _write_frames(path: Path) -> None:
    import tifffile

    path.mkdir()
    for k, frame in enumerate(standard(camera=camera()).shots):
        tifffile.imwrite(path / f"shot{k}.tif", frame)


def _write_runs(path: Path) -> None:
    path.mkdir()
    mosaics = [standard(seed, camera=camera()) for seed in range(5)]
    for number in range(CAMPAIGN_FILES):
        nm.write(path / f"run{number}.tif", mosaics[number % len(mosaics)])


def _write_recording(path: Path) -> None:
    mosaics = [standard(seed, camera=camera()) for seed in range(10)]
    frames = (shot for t in range(RECORDING_MOSAICS) for shot in mosaics[t % len(mosaics)].shots)
    count, *shape = mosaics[0].shots.shape
    _write_long(path, frames, (RECORDING_MOSAICS * count, *shape), mosaics[0])


def _write_full_frames(path: Path) -> None:
    import numpy as np

    sensor = camera()
    thumbnails, rng = large(camera=sensor), np.random.default_rng(0)
    height, width = thumbnails.shape
    # Windows of one long draw are as good as fresh noise here, and far quicker to make.
    noise = rng.normal(sensor.offset, thumbnails.sigma, 8 * height * width).round().astype("u2")

    def frames():
        for (top, left), shot in zip(thumbnails.origins, thumbnails.shots, strict=True):
            start = rng.integers(noise.size - height * width)
            frame = noise[start : start + height * width].reshape(height, width).copy()
            frame[top : top + shot.shape[0], left : left + shot.shape[1]] = shot
            yield frame

    _write_long(path, frames(), (len(thumbnails), height, width), thumbnails)


def _write_sweep(path: Path) -> None:
    nm.write(path, yard(nm.Gating()))


def _write_wide_mosaic(path: Path, share=1.0, seed: int = 0) -> None:
    import tifffile

    scene = nm.sample_relief((512, 640))[0] * share
    shots = nm.simulate(scene, radius=36.5, seed=seed, camera=camera()).shots
    tifffile.imwrite(path, shots, photometric="minisblack")


def _write_gates(path: Path) -> None:
    import numpy as np

    from napari_mosaic.model.gates import passed
    from napari_mosaic.simulation.relief import gate_delays

    path.mkdir()
    gating, ranges = nm.Gating(MANY_GATES, MANY_GATE, 5), nm.sample_relief((512, 640))[1]
    for seed, delay in enumerate(gate_delays(gating, ranges)):
        share = np.nan_to_num(passed(ranges, np.array(delay), gating.gate, gating.pulse))
        _write_wide_mosaic(path / f"delay_{delay:.2f}ns.tif", share, seed)


def _write_long(path: Path, frames, shape: tuple[int, ...], like) -> None:
    import tifffile

    from napari_mosaic.io.exports import write_shot_table

    tifffile.imwrite(path, frames, shape=shape, dtype="u2", photometric="minisblack")
    rows, cols = like.centers.T
    write_shot_table(path.with_suffix(".csv"), {"row": rows, "col": cols, "radius": like.radius})
