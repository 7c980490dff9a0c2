"""Whole processes of `napari-mosaic`, from start to exit."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import Row, case, measure

SECTION = "Command line"
BATCH = "Recordings and campaigns"
COMMAND = Path(sys.executable).with_name("napari-mosaic")


def _timed(*arguments, repeats=3, warm_up=True, **environment):
    def run():
        subprocess.run(
            [COMMAND, *map(str, arguments)],
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
            check=True,
        )

    return measure(run, repeats, warm_up)


def _once(*arguments, **environment):
    return _timed(*arguments, repeats=1, warm_up=False, **environment)


def _rate(label, seconds, count, unit, at_least=None):
    return Row(label, seconds, at_least and count / at_least, f"{count / seconds:.1f} {unit}/s")


@case(SECTION, "`--help`", at_most=0.3)
def cli_help(folder):
    return _timed("--help", repeats=5)


@case(SECTION, "`restore`, a standard 12-bit TIFF stack, default method", at_most=2)
def cli_restore(folder):
    return _timed("restore", inputs.stack_file(folder), "-o", folder / "out.tif")


@case(SECTION, "The same, the first time after installing", at_most=20)
def cli_first_run(folder):
    arguments = ("restore", inputs.stack_file(folder), "-o", folder / "out.tif")
    return _once(*arguments, NUMBA_CACHE_DIR=str(folder / "empty-cache"))


@case(SECTION, "`restore`, a folder of bare frames")
def cli_bare(folder):
    return _timed("restore", inputs.frames_folder(folder), "-o", folder / "out.tif", repeats=1)


@case(SECTION, "`restore`, large")
def cli_large(folder):
    return _timed("restore", inputs.large_file(folder), "-o", folder / "out.tif", repeats=1)


@case(SECTION, "`restore`, 12 gates, with the range and a point cloud")
def cli_sweep(folder):
    return _timed(
        "restore", inputs.sweep_file(folder), "-o", folder / "3d.tif", "--cloud", repeats=1
    )


@case(SECTION, "`simulate`, standard")
def cli_simulate(folder):
    return _timed("simulate", "camera", "-o", folder / "simulated.mosaic", repeats=1)


@case(SECTION, "`report`, standard, restoring first")
def cli_report(folder):
    return _timed("report", inputs.stack_file(folder), "-o", folder / "out.html", repeats=1)


def _recording(folder, method, at_least):
    options = ("-o", folder / "out.tif", "--method", method)
    _once("restore", inputs.stack_file(folder), *options)
    seconds = _once("restore", inputs.recording_file(folder), "--recording", *options)
    label = f"`restore --recording`, {inputs.RECORDING_MOSAICS} standard mosaics, `{method}`"
    return _rate(label, seconds, inputs.RECORDING_MOSAICS, "mosaics", at_least)


@case(BATCH)
def recording_tv(folder):
    return _recording(folder, "tv", at_least=20)


@case(BATCH)
def recording_learned(folder):
    return _recording(folder, "learned", at_least=10)


@case(BATCH)
def watch(folder):
    count, runs = inputs.CAMPAIGN_FILES, inputs.campaign_folder(folder)
    seconds = _once("watch", runs, "-o", folder / "watched", "--method", "tv", "--idle", 0)
    return _rate(f"`watch`, catching up on {count} standard files, `tv`", seconds, count, "mosaics")


@case(BATCH)
def campaign(folder):
    count, runs = inputs.CAMPAIGN_FILES, inputs.campaign_folder(folder)
    arguments = ("restore", runs / "*", "-o", folder / "campaign", "--method", "tv")
    yield _rate(f"A campaign of {count} standard files, `tv`", _once(*arguments), count, "files")
    yield Row("The same again, with nothing left to do", _once(*arguments))
