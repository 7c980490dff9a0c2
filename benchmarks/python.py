"""Restoring and simulating through the Python interface, warm."""

from statistics import median
from time import perf_counter

import napari_mosaic as nm
from benchmarks import inputs
from benchmarks.harness import Row, case, measure

SECTION = "Python"


def _restore(acquisition, method="tv", repeats=9):
    return measure(lambda: nm.restore(acquisition, method), repeats)


def _restore_once(acquisition):
    nm.restore(inputs.standard(), "tv")
    return measure(lambda: nm.restore(acquisition, "tv"), repeats=1, warm_up=False)


@case(SECTION, "`tv`, standard", at_most=0.025)
def standard_tv(folder):
    return _restore(inputs.standard(), repeats=25)


@case(SECTION)
def stages(folder):
    acquisition = inputs.standard()

    def times():
        ends = [perf_counter()]
        ends += [perf_counter() for _ in nm.restore_rounds(acquisition, nm.Settings("tv"))]
        return ends[1] - ends[0], ends[-2] - ends[1], ends[-1] - ends[-2], len(ends) - 3

    start, domes, image, rounds = map(median, zip(*(times() for _ in range(25)), strict=True))
    yield Row("…of which cutting windows and calibration", start)
    yield Row("…dome steps", domes, note=f"{rounds} rounds, with previews")
    yield Row("…tests, verdict, error bars, choice of β and the image step", image)


@case(SECTION, "`tv`, standard, from the frames alone", at_most=0.24)
def blind_tv(folder):
    return _restore(inputs.standard(bare=True))


@case(SECTION, "`tv`, the same with jitter, misfires, hot pixels and an elliptical beam")
def bench_effects(folder):
    from dataclasses import replace

    from napari_mosaic.model.bench import Laser
    from napari_mosaic.simulation.beam_shapes import shaped_beam

    laser = Laser(jitter=0.1, misfires=3, beam=shaped_beam(ratio=1.3))
    camera = replace(inputs.camera(), hot=0.002)
    return _restore(inputs.standard(sigma=0.05, bare=True, laser=laser, camera=camera), repeats=3)


@case(SECTION, "`tv`, dense", at_most=0.1)
def dense_tv(folder):
    return _restore(inputs.dense())


@case(SECTION, "`tv`, large", at_most=16, relative_to="standard_tv")
def large_tv(folder):
    return _restore(inputs.large(), repeats=5)


@case(
    SECTION,
    "`tv`, 10,000 thumbnails of 112×112 (502 MB)",
    at_most=13,
    relative_to="large_tv",
    megabytes=1502,
)
def huge_tv(folder):
    return _restore_once(inputs.huge())


@case(SECTION, "`tv`, 1024 full frames of 912×912 from a 1.7 GB file", megabytes=600)
def streamed_tv(folder):
    path = inputs.full_frames_file(folder)
    seconds = _restore_once(nm.read(path))
    path.unlink()
    return seconds


@case(SECTION, "`paper-2012`, standard")
def paper_2012(folder):
    return _restore(inputs.standard(), "paper-2012", repeats=1)


@case(SECTION)
def reruns(folder):
    for name, acquisition in (("standard", inputs.standard()), ("large", inputs.large())):
        result = nm.restore(acquisition, "tv")
        warm = {"calibration": result.calibration, "start": result.fitted, "exclude": (3,)}
        yield Row(
            f"Exclude a shot and rerun warm, {name}",
            measure(lambda a=acquisition, warm=warm: nm.restore(a, "tv", **warm), repeats=3),
        )
        yield Row(
            f"`resmooth`, {name}",
            measure(lambda result=result: nm.resmooth(result, nm.Settings(smoothing=1)), repeats=3),
        )


@case(SECTION)
def simulate(folder):
    for name, make in (("standard", inputs.standard), ("large", inputs.large)):
        yield Row(f"`simulate`, {name}", measure(make, repeats=3))
