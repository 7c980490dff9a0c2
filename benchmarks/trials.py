"""Field effects against the papers' algorithm as printed, both from independent simulators.

They lie in a folder `shared` beside the checkout. Without it these cases do not exist.
"""

import sys
from pathlib import Path

import napari_mosaic as nm
from benchmarks import inputs
from benchmarks.harness import Row, case, measure

SECTION = "Field trials"
SHARED = Path(__file__).parents[2] / "shared"
# How many times as fast as the papers' algorithm each should be.
SPEEDS = {"given": 110, "clean": 50, "effect": 15, "everything": 8, "day": 3, "recording": 5}


def printed_paper(folder):
    import yardstick

    run = yardstick.simulate(yardstick.scene("cameraman"))
    return measure(lambda: yardstick.paper_2014(run, 7.5), repeats=3, warm_up=False)


def field_cases(folder):
    import field

    given = inputs.standard()
    yield Row(
        "`tv`, standard, with its geometry",
        measure(lambda: nm.restore(given, "tv"), repeats=25),
        1 / SPEEDS["given"],
    )
    for name, options in field.CASES.items():
        trial = field.shoot(field.scenes()[1], **options, seed=1)
        shots = nm.Acquisition(trial.shots, **trial.known)
        seconds = measure(lambda shots=shots: nm.restore(shots, "tv"), repeats=3)
        yield Row(f"`tv`, blind: {name}", seconds, 1 / SPEEDS.get(name, SPEEDS["effect"]))


def whole_trial(folder):
    import field

    first, second = (nm.Acquisition(field.trial_day(seed)[1]) for seed in (1, 2))
    expected, label = nm.restore(first).calibration, "`learned`, 208 frames of 512×640"
    yield Row(f"{label}, blind", measure(lambda: nm.restore(second), 1, False), 1 / SPEEDS["day"])
    seconds = measure(lambda: nm.restore(second, expected=expected), 1, False)
    yield Row(f"{label}, in a recording", seconds, 1 / SPEEDS["recording"])


if (SHARED / "field.py").exists():
    sys.path.append(str(SHARED))
    case(SECTION, "the papers' algorithm")(printed_paper)
    for cases in (field_cases, whole_trial):
        case(SECTION, relative_to=printed_paper.__name__)(cases)
