"""A seeded simulator of mosaic acquisitions, which keeps its truth."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from napari_mosaic.model import bench
from napari_mosaic.model.acquisition import Acquisition, Truth
from napari_mosaic.model.bench import Camera, Gating, Laser, ReturnPath, check_positive, check_range
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.forward import window_at
from napari_mosaic.model.gates import passed
from napari_mosaic.model.limits import check_memory
from napari_mosaic.model.tiling import covering_tiling
from napari_mosaic.simulation.exposure import Exposure, draw_domes, draw_model
from napari_mosaic.simulation.readout import Readout, stored_type
from napari_mosaic.simulation.relief import checked_ranges, gate_delays
from napari_mosaic.simulation.scenes import as_grey

# Past this many bytes of full frames the default is thumbnails, and past the second, a refusal.
FULL_FRAME_BYTES = 2**29
MAX_BYTES = 2**33
# The default thumbnail's side in radii: 112 pixels at the standard setting.
THUMBNAIL_RADII = 6.9
# In pixels: a narrower dome falls between them.
_LEAST_RADIUS = 0.5
# Shuffled shots return to each gate's scene many times.
_GATES_KEPT = 16

_LASER, _PATH, _CAMERA, _GATING = Laser(), ReturnPath(), Camera(), Gating()


def simulate(
    scene: Any,
    centers: Any = None,
    radius: Any = bench.RADIUS,
    sigma: float = bench.SIGMA,
    sigma_c: float = bench.SIGMA_C,
    sigma_w: float = bench.SIGMA_W,
    seed: int | None = None,
    *,
    laser: Laser = _LASER,
    path: ReturnPath = _PATH,
    camera: Camera = _CAMERA,
    ranges: Any = None,
    gating: Gating = _GATING,
    thumbnail: int | None = None,
    shuffle: bool = False,
    bare: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Acquisition:
    """Shoot `scene` as the instrument would: v_k = u G_k + noise.

    Parameters
    ----------
    scene
        A grey or colour image. Floats keep their values; integers are scaled to [0, 1].
    centers, radius
        The nominal domes: (K, 2) as (row, col), and w as a number or (K,). By default a square
        tiling covers the scene as densely as the papers' does: 9×9 for 256×256 and w = 16.2.
    sigma
        The thermal noise, in units of scene.
    sigma_c, sigma_w
        The standard deviations of the centres and the radii, in pixels.
    seed
        The same seed gives the same domes and the same thermal noise, whatever effects are on.
    laser, path, camera
        What a real bench adds to the papers' model.
    ranges, gating
        The range of each pixel in metres, NaN for sky. With it the scan is repeated at each gate.
    thumbnail
        The side of the window read around each nominal centre, or 0 for full frames. By default,
        full frames unless they would take more than 512 MiB.
    shuffle
        Store the shots in random order.
    bare
        Record the frames and any gates, and no geometry, noise level, pulse or optics.
    progress
        Called with (shots done, shots in all).

    Returns
    -------
    Acquisition
        Its `truth` has the scene in the shots' units, and the domes in the scene's coordinates.

    Examples
    --------
    >>> simulate(np.full((256, 256), 0.5), seed=0)
    <Acquisition: 81 shots of 256×256 on a field of (256, 256)>
    """
    scene = as_grey(scene)
    for name, value in (("sigma", sigma), ("sigma_c", sigma_c), ("sigma_w", sigma_w)):
        check_range(name, value)
    if seed is not None:
        check_range("seed", seed)
    order_rng, dome_rng, shift_rng, light_rng, sensor_rng = np.random.default_rng(seed).spawn(5)
    centers, radii = _nominal_domes(scene.shape, centers, radius)
    gates: dict[str, Any] = {}
    if ranges is not None:
        ranges = checked_ranges(ranges, scene.shape)
        gates = {"delays": gate_delays(gating, ranges).repeat(len(centers)), "gate": gating.gate}
        centers, radii = np.tile(centers, (gating.count, 1)), np.tile(radii, gating.count)
    count = len(centers)
    _check_effects(laser, path, count)
    if shuffle:
        order = order_rng.permutation(count)
        centers, radii = centers[order], radii[order]
        gates |= {"delays": gates["delays"][order]} if gates else {}

    dtype = stored_type(camera)
    height, width = frame_shape = _frame_shape(scene.shape, radii, thumbnail, dtype)
    corners = np.rint(centers - (np.array(frame_shape) - 1) / 2)
    corners = np.clip(corners, 0, np.subtract(scene.shape, frame_shape)).astype(np.int64)
    domes = draw_domes(centers, radii, sigma_c, sigma_w, laser, dome_rng)
    model = draw_model(scene, domes, path, corners, shift_rng)
    shifts = None if model.motion is None else model.motion.shifts
    returned = scene if ranges is None else scene * np.isfinite(ranges)
    truth = Truth(returned * np.float32(camera.gain), model.on_scene, shifts, ranges)

    shots = np.empty((count, height, width), dtype)
    origins = None if frame_shape == scene.shape else corners
    # Built before the shots are, so that whatever it refuses is refused at once.
    described = Acquisition(
        shots,
        origins,
        scene.shape,
        centers,
        radii if np.ndim(radius) else radii[0],
        math.hypot(sigma * camera.gain, 0 if camera.bits is None else 12**-0.5) or None,
        sigma_c,
        sigma_w,
        energies=domes.gains if laser.metered else None,
        psf=path.psf,
        full_scale=camera.full_scale,
        truth=truth,
        pulse=gating.pulse if gates else None,
        **gates,
    )
    exposure = Exposure(float(scene.max()), model, laser, path, light_rng)
    readout = Readout(camera, sigma, scene.shape, float(scene.max()), sensor_rng)

    @lru_cache(_GATES_KEPT)
    def in_gate(delay: float) -> np.ndarray:
        [shares] = passed(ranges, np.array([delay]), gating.gate, gating.pulse)
        return scene * np.nan_to_num(shares).astype(np.float32)

    for k, corner in enumerate(corners.tolist()):
        window, seen = (
            window_at(corner, frame_shape),
            in_gate(gates["delays"][k]) if gates else scene,
        )
        shots[k] = readout.read(exposure.light(seen, k, window), window)
        if progress:
            progress(k + 1, count)
    return Acquisition(shots, origins, scene.shape, truth=truth, **gates) if bare else described


def _nominal_domes(
    shape: tuple[int, ...], centers: Any, radius: Any
) -> tuple[np.ndarray, np.ndarray]:
    try:
        radii = np.asarray(radius, float)
        centers = None if centers is None else np.asarray(centers, float)
        check_range("radius", radii.min(), _LEAST_RADIUS)
        check_positive("radius", radii.max())
    except MosaicError:
        raise
    except (TypeError, ValueError):
        raise MosaicError("centers and radius must be numbers") from None
    if centers is None:
        centers = covering_tiling(shape, radii.mean())
    if centers.shape[1:] != (2,) or not len(centers) or not np.isfinite(centers).all():
        raise MosaicError(
            f"centers must be finite (row, col) pairs, shaped (K, 2): {centers.shape}"
        )
    if radii.shape not in ((), (len(centers),)):
        raise MosaicError(f"{len(centers)} domes need one radius or as many, not {radii.size}")
    return centers, np.broadcast_to(radii, len(centers))


def _check_effects(laser: Laser, path: ReturnPath, count: int) -> None:
    check_range("misfires", laser.misfires, high=count - 1)
    if path.stray_shot is not None:
        check_range("stray_shot", path.stray_shot, high=count - 1)


def _frame_shape(
    shape: tuple[int, ...], radii: np.ndarray, thumbnail: int | None, dtype: np.dtype
) -> tuple[int, int]:
    pixel_bytes = len(radii) * dtype.itemsize
    if thumbnail is None and pixel_bytes * math.prod(shape) > FULL_FRAME_BYTES:
        thumbnail = math.ceil(THUMBNAIL_RADII * radii.max())
    check_range("thumbnail", thumbnail or 0)
    height, width = (min(side, math.ceil(thumbnail or side)) for side in shape)
    size = pixel_bytes * height * width
    if size > MAX_BYTES:
        raise MosaicError(
            f"{len(radii):,} shots of {height}×{width} pixels take {size / 2**30:,.0f} GiB, more "
            f"than the simulator's limit of {MAX_BYTES >> 30}: use smaller or fewer thumbnails"
        )
    check_memory(size, f"simulating {len(radii):,} shots")
    return height, width
