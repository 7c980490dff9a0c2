"""The learned method: its time, and with `python -m benchmarks.learned`, its quality."""

import argparse
import importlib.util
from pathlib import Path

import napari_mosaic as nm
from benchmarks import inputs
from benchmarks.harness import Row, case, measure

SECTION = "Python"
TIMES_FASTER_THAN_BM3D = 20


@case(SECTION)
def learned_against_bm3d(folder):
    """BM3D's licence is non-commercial, so it is timed only where someone has installed it."""
    acquisition = inputs.standard()
    seconds = measure(lambda: nm.restore(acquisition, "learned"), repeats=15)
    limit = None
    if importlib.util.find_spec("bm3d"):
        import bm3d

        noisy = nm.restore(acquisition, "learned").fused.preview
        peer = measure(lambda: bm3d.bm3d(noisy, acquisition.sigma), repeats=3)
        limit = peer / TIMES_FASTER_THAN_BM3D
        yield Row("One call of `bm3d` on a 256×256 image", peer)
    yield Row("`learned`, standard, against a twentieth of `bm3d`", seconds, limit)


@case(SECTION)
def blur_and_uncertainty(folder):
    from napari_mosaic.image.uncertainty import expected_error
    from napari_mosaic.model.bench import ReturnPath
    from napari_mosaic.model.psf import gaussian_psf

    result = nm.restore(inputs.standard(), "tv")
    yield Row("Uncertainty, standard", measure(lambda: expected_error(result.fused, result.image)))
    blurred = inputs.standard(sigma=0.05, path=ReturnPath(psf=gaussian_psf(1.2)))
    for method in ("tv", "learned"):
        seconds = measure(lambda method=method: nm.restore(blurred, method), repeats=3)
        yield Row(f"`{method}`, standard, undoing a blur of 1.2 px", seconds)


def main() -> None:
    from benchmarks import quality

    parser = argparse.ArgumentParser(description="Measure `learned` beside `tv`.")
    parser.add_argument("--scenes", type=Path, help="a folder of PNG scenes; else the samples")
    parser.add_argument(
        "--validation", type=Path, help="the training photographs, for the held-out ones"
    )
    parser.add_argument("--only", nargs="+", choices=quality.CHECKS, default=quality.CHECKS)
    args = parser.parse_args()
    if args.validation:
        scenes = quality.validation_scenes(args.validation)
    else:
        scenes = quality.scenes_in(args.scenes)
    for name in args.only:
        for line in quality.CHECKS[name](scenes):
            print(line, flush=True)


if __name__ == "__main__":
    main()
