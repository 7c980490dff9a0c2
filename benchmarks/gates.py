"""Sweeps of range gates, against one blind restoration of the same scene without gates."""

import shutil
from dataclasses import replace

import napari_mosaic as nm
from benchmarks import inputs
from benchmarks.harness import Row, case, measure

SECTION = "Range gates"
# A sweep may take this many plain restorations for each of its gates.
PER_GATE = 1.5
# The maps that a sweep may hold for each gate: W, B, its image, its shares and their slopes.
MAPS, LIBRARIES = 6, 400


def _blind(acquisition):
    return nm.Acquisition(acquisition.shots, delays=acquisition.delays, gate=acquisition.gate)


@case(SECTION, "one blind `learned` mosaic")
def ungated(folder):
    shots = _blind(inputs.yard())
    return measure(lambda: nm.restore(shots), repeats=15)


@case(SECTION, relative_to=ungated.__name__)
def sweeps(folder):
    for gating, kind in ((nm.Gating(3, 90, 60), "wide"), (nm.Gating(), "sliding")):
        shots = _blind(inputs.yard(gating))
        seconds = measure(lambda shots=shots: nm.restore(shots), repeats=5)
        yield Row(f"{gating.count} {kind} gates, blind", seconds, PER_GATE * gating.count)


@case(SECTION, "one such mosaic of 640×512, from disk")
def ungated_large(folder):
    shots = nm.read(inputs.wide_mosaic_file(folder))
    return measure(lambda: nm.restore(shots), repeats=3)


@case(
    SECTION,
    f"{inputs.MANY_GATES} gates of 640×512, blind, from 2.6 GB of stacks",
    at_most=PER_GATE * inputs.MANY_GATES,
    relative_to=ungated_large.__name__,
    megabytes=LIBRARIES + MAPS * inputs.MANY_GATES * 640 * 512 * 4 / 1e6,
)
def streamed_gates(folder):
    path = inputs.gates_folder(folder)
    shots = replace(nm.read(path), gate=inputs.MANY_GATE)
    seconds = measure(lambda: nm.restore(shots), repeats=1, warm_up=False)
    shutil.rmtree(path)
    return seconds
