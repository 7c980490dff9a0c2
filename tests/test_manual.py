"""The tour of the code in docs/code.md is true of the code."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_mosaic as nm
from napari_mosaic.fit.terms import TERMS

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/napari_mosaic"
PAGE = (ROOT / "docs/code.md").read_text("utf-8")


def test_the_files_and_names_that_it_points_to_exist():
    for path in re.findall(r"`([\w/]+(?:\.py|/))`", PAGE):
        assert (PACKAGE / path).exists() or (ROOT / path).exists(), path
    for name, path in re.findall(r"`(\w+)` (?:in|\|) `([\w/]+\.py)`", PAGE):
        assert re.search(rf"^(def |class )?{name}\b", (PACKAGE / path).read_text("utf-8"), re.M)


def test_its_effect_mends_a_spoiled_run_and_stays_off_in_a_clean_one(monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    names = {}
    exec(code, names)
    restore = nm.restore  # Loads every module that reads TERMS.
    for name, module in list(sys.modules.items()):
        if name.startswith("napari_mosaic.") and vars(module).get("TERMS") is TERMS:
            monkeypatch.setattr(module, "TERMS", (*TERMS, names["Tilt"]()))

    scene = nm.sample_scene("camera", (128, 128))
    run = nm.simulate(scene, radius=8, sigma=0.03, thumbnail=48, seed=0)
    slopes = np.random.default_rng(0).normal(0, 0.0007, (len(run), 1, 1))
    clean = restore(run, "tv")
    mended = restore(replace(run, shots=run.shots + slopes * (np.arange(48) - 23.5)[:, None]), "tv")

    assert not any("slopes" in sentence for sentence in clean.calibration.findings)
    assert any("slopes" in sentence for sentence in mended.calibration.findings)
    assert run.truth.psnr(mended.image) > run.truth.psnr(clean.image) - 0.2
