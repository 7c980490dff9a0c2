"""Fusion over time: its pace from file to file, and what it gains."""

import time

import numpy as np
from scipy import ndimage

import napari_mosaic as nm
from benchmarks import inputs, trials
from benchmarks.command_line import BATCH, _once
from benchmarks.harness import Row, case

FUSE, MOSAICS = 4, 16
# The instrument's ten mosaics a second are 25 times the pace of the papers' algorithm as printed.
_REFERENCE = trials.printed_paper.__name__ if (trials.SHARED / "field.py").exists() else None
_PACE = 1 / 25 if _REFERENCE else 1 / 10


def _moving_scenes(count):
    """The standard scene under a camera that pans, behind a patch that crosses it."""
    scene = inputs.standard().truth.scene
    for t in range(count):
        frame = ndimage.shift(scene, (0.4 * t, 1.3 * t), mode="reflect")
        frame[150:200, 20 + 6 * t :][:, :50] = scene[60:110, 100:150]
        yield frame.clip(0, 1)


def _mosaics(scenes, **options):
    centers = nm.square_tiling((256, 256), 9)
    return [nm.simulate(scene, centers, seed=t, **options) for t, scene in enumerate(scenes)]


def _psnr(mosaics):
    return np.mean([one.acquisition.truth.psnr(one.result.image) for one in mosaics])


@case(BATCH, relative_to=_REFERENCE)
def recording_fused(folder):
    mosaics = _mosaics(_moving_scenes(MOSAICS), camera=inputs.camera())
    count, path = inputs.RECORDING_MOSAICS, folder / "moving.tif"
    # There and back, so that it has no cut.
    order = [abs((t + MOSAICS - 1) % (2 * MOSAICS - 2) - MOSAICS + 1) for t in range(count)]
    length, *shape = mosaics[0].shots.shape
    frames = (shot for t in order for shot in mosaics[t].shots)
    inputs._write_long(path, frames, (count * length, *shape), mosaics[0])
    # This compiles the kernels, too.
    gain = _psnr(nm.restore_recording(mosaics, fuse=FUSE)) - _psnr(nm.restore_recording(mosaics))
    seconds = _once("restore", path, "--fuse", FUSE, "-o", folder / "out.tif")
    label = (
        f"`restore --fuse {FUSE}`, `learned`, each of {count} standard mosaics of a moving scene"
    )
    return Row(label, seconds / count, _PACE, f"{count / seconds:.1f} mosaics/s, {gain:+.1f} dB")


@case(BATCH)
def deep_image(folder):
    scene = inputs.standard().truth.scene
    mosaics = _mosaics([scene] * MOSAICS, laser=nm.Laser(speckle=0.3))
    alone = _psnr(nm.restore_recording(mosaics[:2]))
    nm.restore_deep(mosaics[:2])
    began = time.perf_counter()
    deep = nm.restore_deep(mosaics)
    seconds, gain = time.perf_counter() - began, _psnr([deep]) - alone
    label = f"`restore_deep`, {MOSAICS} standard mosaics with 30% speckle"
    return Row(label, seconds, note=f"{gain:+.1f} dB")
