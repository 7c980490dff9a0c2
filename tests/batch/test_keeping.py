"""Random histories of one output folder: no byte that a user wrote is ever lost.

The solver is replaced by the shots' maximum, so that many histories fit in a few seconds.
Set HISTORIES to try more of them.
"""

import os
import pathlib
import random
import shutil
import threading
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.batch import campaign, job, ledger, live, watch
from napari_mosaic.batch.recipe import Recipe
from napari_mosaic.batch.stream import RestoredMosaic

NAMES = ["a.tif", "a-lit.tif", "a.mosaic", "a-domes.csv", "b.tif", "day-a.tif", "summary.csv"]


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def template(shoot):
    return nm.restore(shoot(), "tv")


@pytest.fixture
def quick(monkeypatch, template):
    def restore(acquisition, **_):
        image = np.asarray(acquisition.shots).max(0).astype("f4")
        return replace(template, image=image, lit=image > image[0, 0] % 2 * image.min())

    def stream(mosaics, *_):
        for index, pending in enumerate(filter(None, mosaics)):
            acquisition = pending.load()
            yield RestoredMosaic(index, pending.source, acquisition, restore(acquisition))

    def execute(calls, *_):
        return enumerate(campaign._attempt(*call) for call in calls)

    monkeypatch.setattr(job, "restore", restore)
    monkeypatch.setattr(live, "restore_stream", stream)
    monkeypatch.setattr(campaign, "_execute", execute)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for name in ("POLL", "SETTLE"):
        monkeypatch.setattr(watch, name, 0)


def kill_after(patch, steps):
    """As after a kill, nothing changes on disk from that step on: not even to clean up."""
    left = iter(range(steps))

    def mortal(action):
        def act(*arguments, **options):
            if next(left, None) is None:
                raise Killed
            return action(*arguments, **options)

        return act

    for owner, name in (
        *((pathlib.Path, name) for name in ("replace", "rename", "unlink")),
        (ledger.Ledger, "_append"),
        (shutil, "rmtree"),
    ):
        patch.setattr(owner, name, mortal(getattr(owner, name)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("[!.]*")}


def shown(folder):
    """The scenes in the folder's sound results, each by the sum of its image."""
    sums = set()
    for path in contents(folder):
        with suppress(ValueError):
            if path.suffix == ".mosaic":
                sums.add(nm.read_mosaic(path).result.image.sum(dtype=float))
            elif path.suffix == ".tif":
                sums.add(nm.read(path).frame(0).sum(dtype=float))
    return sums


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 3))))
def test_no_byte_of_a_user_and_no_run_is_lost(quick, tmp_path, seed):
    dice, pixels, out = random.Random(seed), np.random.default_rng(seed), tmp_path / "out"
    inputs = [tmp_path / name for name in ("one/day/a.tif", "one/day/b.tif", "two/day/a.tif")]
    written, scenes, restored = {}, {}, set()

    def shoot(path):
        shots = pixels.integers(1, 4000, (16, 64, 64), "u2")
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, shots)
        scenes[path] = shots.max(0).sum(dtype=float)

    def edit():
        path = dice.choice([*sorted(contents(out)), out / dice.choice(NAMES)])
        status = path.stat() if path.exists() else None
        before = shown(out)
        written[path] = dice.randbytes(status.st_size if status else 9)
        path.write_bytes(written[path])
        if status and dice.random() < 0.5:
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        restored.difference_update(before - shown(out))

    def work():
        recipe = Recipe(nm.Settings("tv"), extras=dice.choice([(), ("domes",)]))
        suffix, source = dice.choice([".tif", ".mosaic"]), dice.choice(inputs)

        def note(summary, *_):
            assert not summary.error
            if summary.status == "restored":
                restored.add(scenes[pathlib.Path(summary.source)])

        if dice.random() < 0.5:
            live.LiveRun(source.parent, out, recipe, suffix, 0, note, print).run(threading.Event())
        else:
            runs, redo = dice.sample(inputs, 2), dice.random() < 0.3
            campaign.run_campaign(runs, out, recipe, suffix=suffix, redo=redo, progress=note)

    def killed_work():
        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            kill_after(patch, dice.randrange(12))
            work()

    out.mkdir()
    for path in inputs:
        shoot(path)
    for _ in range(25):
        dice.choice([work, work, killed_work, edit, lambda: shoot(dice.choice(inputs))])()
        assert written.items() <= contents(out).items()
    assert restored and restored <= shown(out)
