"""`napari-mosaic simulate`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_mosaic.batch.recipe import blur_kernel
from napari_mosaic.cli.options import Airy, PsfFile, PsfWidth, option
from napari_mosaic.cli.output import progress_bar, say
from napari_mosaic.model import bench, turbulence
from napari_mosaic.model.bench import Camera, Gating, Laser, ReturnPath
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.limits import MAX_SIMULATED_SHOTS
from napari_mosaic.model.turbulence import PRESETS, DomeStatistics, Optics

Number = float | None
_LEAST_RADIUS = 0.5
_YARD = "yard"


def simulate(
    scene: Annotated[
        str,
        typer.Argument(
            help="An image file, or a sample scene: 'camera', or 'yard', which has depth."
        ),
    ],
    output: Annotated[
        Path,
        option(
            "A .mosaic file, which keeps the truth, or a .tif stack with its shot table.",
            "--output",
            "-o",
        ),
    ],
    seed: Annotated[int | None, option("Makes the result repeatable.")] = None,
    tiling: Annotated[str, option("square or hexagonal.")] = "square",
    domes: Annotated[
        int | None, option("Domes a side. Default: as dense as the papers' 9 on 256 pixels.")
    ] = None,
    radius: Annotated[
        Number, option(f"w, a dome's standard deviation, in pixels. Default: {bench.RADIUS}.")
    ] = None,
    sigma: Annotated[float, option("Thermal noise, for a scene in [0, 1].")] = bench.SIGMA,
    sigma_c: Annotated[
        Number, option(f"Wander of the centres, in pixels. Default: {bench.SIGMA_C}.")
    ] = None,
    sigma_w: Annotated[
        Number, option(f"Spread of the radii, in pixels. Default: {bench.SIGMA_W}.")
    ] = None,
    thumbnail: Annotated[
        int | None, option("Side of the window kept around each dome; 0 for full frames.")
    ] = None,
    shuffle: Annotated[bool, option("Store the shots in random order.", "--shuffle")] = False,
    bare: Annotated[bool, option("Store the frames without their geometry.", "--bare")] = False,
    depth: Annotated[
        Path | None,
        option("Gates: a depth map, higher where farther, to sweep gates over.", metavar="FILE"),
    ] = None,
    nearest: Annotated[float, option("Gates: its nearest point, metres.")] = bench.NEAREST,
    relief: Annotated[float, option("Gates: from there to its farthest, metres.")] = bench.RELIEF,
    gates: Annotated[int, option("Gates: how many.")] = Gating.count,
    gate: Annotated[float, option("Gates: how long each is open, ns.")] = Gating.gate,
    pulse: Annotated[float, option("Gates: the pulse's FWHM, ns.")] = Gating.pulse,
    level: Annotated[
        str | None,
        option(f"Physics: {', '.join(PRESETS)}, or Cn2 in m^(-2/3).", "--turbulence"),
    ] = None,
    wavelength: Annotated[Number, option(f"Physics: metres ({Optics.wavelength}).")] = None,
    divergence: Annotated[
        Number, option(f"Physics: half-angle at 1/e^2, radians ({Optics.divergence}).")
    ] = None,
    waist: Annotated[Number, option("Physics: or the 1/e^2 radius at the laser, metres.")] = None,
    distance: Annotated[Number, option(f"Physics: range, metres ({Optics.distance:g}).")] = None,
    field_of_view: Annotated[
        Number, option(f"Physics: across the scene's width, radians ({Optics.field_of_view}).")
    ] = None,
    jitter: Annotated[float, option("Laser: relative spread of pulse energy.")] = Laser.jitter,
    misfires: Annotated[int, option("Laser: shots with no light.")] = Laser.misfires,
    metered: Annotated[bool, option("Laser: record the pulse energies.", "--metered")] = False,
    beam_ratio: Annotated[Number, option("Laser: the beam's long axis over its short one.")] = None,
    beam_angle: Annotated[Number, option("Laser: direction of the long axis, degrees.")] = None,
    beam_flatness: Annotated[Number, option("Laser: 1 is Gaussian, 5 is a top hat.")] = None,
    beam_coma: Annotated[Number, option("Laser: lopsidedness of the beam, 0 to 0.5.")] = None,
    beam_hollow: Annotated[Number, option("Laser: light missing at the centre, 0 to 1.")] = None,
    beam_fringes: Annotated[Number, option("Laser: contrast of fringes, 0 to 1.")] = None,
    beam_halo: Annotated[Number, option("Laser: height of a wide halo, 0 to 1.")] = None,
    speckle: Annotated[float, option("Laser: speckle contrast.")] = Laser.speckle,
    grain: Annotated[float, option("Laser: speckle grain, pixels.")] = Laser.grain,
    shift: Annotated[float, option("Shake of the scene, pixels rms.")] = ReturnPath.shift,
    drift: Annotated[
        tuple[float, float], option("The scene's motion, pixels.", metavar="DOWN ACROSS")
    ] = ReturnPath.drift,
    roll: Annotated[float, option("The scene's turn, degrees.")] = ReturnPath.roll,
    daylight: Annotated[float, option("Daylight, as a share of white.")] = ReturnPath.daylight,
    flicker: Annotated[float, option("The daylight's relative spread.")] = ReturnPath.flicker,
    stray_shot: Annotated[int | None, option("A shot spoiled by a stray reflection.")] = None,
    psf: PsfFile = None,
    psf_width: PsfWidth = None,
    airy: Airy = None,
    photons: Annotated[
        Number, option("Camera: photons in a white pixel, for photon noise.")
    ] = None,
    efficiency: Annotated[float, option("Camera: detection efficiency.")] = Camera.efficiency,
    bits: Annotated[int | None, option("Camera: store whole counts of this depth.")] = None,
    gain: Annotated[Number, option("Camera: counts for a scene value of 1.")] = None,
    offset: Annotated[Number, option("Camera: counts in the dark.")] = None,
    saturation: Annotated[Number, option("Camera: the count at which pixels clip.")] = None,
    pattern: Annotated[float, option("Camera: fixed pattern, rms like sigma.")] = Camera.pattern,
    banding: Annotated[float, option("Camera: rows' own levels, rms like sigma.")] = Camera.banding,
    smear: Annotated[float, option("Camera: share of a column's light per pixel.")] = Camera.smear,
    correlation: Annotated[
        float, option("Camera: an intensifier's blur of the noise, pixels.")
    ] = Camera.correlation,
    hot: Annotated[float, option("Camera: share of hot pixels.")] = Camera.hot,
    dead: Annotated[float, option("Camera: share of dead pixels.")] = Camera.dead,
    missing: Annotated[float, option("Camera: share of NaN pixels.")] = Camera.missing,
) -> None:
    """Shoot an image as the instrument would.

    The defaults are the papers' standard setting. With any physics option, the domes' radius,
    wander and spread follow from the optics and the turbulence, unless they are given.
    """
    from napari_mosaic.analysis.scans import scan_centers
    from napari_mosaic.io.writing import check_output, write
    from napari_mosaic.simulation import simulator
    from napari_mosaic.simulation.beam_shapes import shaped_beam
    from napari_mosaic.simulation.relief import depth_as_ranges

    inputs = [path for path in (Path(scene), psf, depth) if path]
    check_output(output, inputs=inputs)
    image, depths = _scene(scene, depth)
    ranges = None if depths is None else depth_as_ranges(depths, nearest, relief)
    optics = _given(
        wavelength=wavelength, divergence=divergence, distance=distance, field_of_view=field_of_view
    )
    statistics = _statistics(optics, waist, level, pixels=image.shape[1])._replace(
        **_given(radius=radius, sigma_c=sigma_c, sigma_w=sigma_w)
    )
    shape = _given(ratio=beam_ratio, angle=beam_angle, flatness=beam_flatness, coma=beam_coma)
    shape |= _given(hollow=beam_hollow, fringes=beam_fringes, halo=beam_halo)
    beam = shaped_beam(**shape) if shape else None
    camera = replace(
        Camera() if bits is None else Camera.digital(bits),
        **_given(photons=photons, gain=gain, offset=offset, saturation=saturation),
        efficiency=efficiency,
        pattern=pattern,
        banding=banding,
        smear=smear,
        correlation=correlation,
        hot=hot,
        dead=dead,
        missing=missing,
    )
    if not _LEAST_RADIUS <= statistics.radius < math.inf:
        raise MosaicError(
            f"The domes' radius is {statistics.radius:g} pixels, and must be at least "
            f"{_LEAST_RADIUS}: a smaller spot falls between the pixels"
        )
    centers = scan_centers(image.shape, tiling, statistics.radius, domes)
    if len(centers) > MAX_SIMULATED_SHOTS:
        raise MosaicError(
            f"The scan has {len(centers):,} shots, past the limit of {MAX_SIMULATED_SHOTS:,}: "
            "give a larger --radius or fewer --domes"
        )
    with progress_bar("Shots") as progress:
        acquisition = simulator.simulate(
            image,
            centers,
            sigma=sigma,
            seed=seed,
            **statistics._asdict(),
            laser=Laser(jitter, misfires, metered, beam, speckle, grain),
            path=ReturnPath(
                shift,
                blur_kernel(psf, psf_width, airy),
                stray_shot,
                drift=drift,
                roll=roll,
                daylight=daylight,
                flicker=flicker,
            ),
            camera=camera,
            ranges=ranges,
            gating=Gating(gates, gate, pulse),
            thumbnail=thumbnail,
            shuffle=shuffle,
            bare=bare,
            progress=progress,
        )
    write(output, acquisition, inputs=inputs)
    say(
        "{} shots of {}×{} on a field of {}×{}".format(
            len(acquisition), *acquisition.frame_shape, *acquisition.shape
        )
    )
    say("Domes: w = {:.3g}, σ_c = {:.3g} and σ_w = {:.3g} pixels".format(*statistics))
    say(f"Wrote {output}")


def _scene(name: str, depth: Path | None) -> tuple[Any, Any]:
    """The scene of that name or file, and its depth map if it has one."""
    from napari_mosaic.io.reading import read_image
    from napari_mosaic.simulation import relief, scenes

    is_file, depths = Path(name).is_file(), depth and read_image(depth)
    if name == _YARD and not is_file:
        scene, own = relief.sample_relief()
        return scene, own if depths is None else depths
    is_sample = name in scenes.SCENES and not is_file
    return scenes.sample_scene(name) if is_sample else scenes.read_scene(name), depths


def _given(**values: float | None) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _statistics(
    optics: dict[str, Any], waist: float | None, level: str | None, pixels: int
) -> DomeStatistics:
    if not optics and waist is None and level is None:
        return DomeStatistics(bench.RADIUS, bench.SIGMA_C, bench.SIGMA_W)
    instrument = Optics(**optics, pixels=pixels)
    if waist is not None:
        if "divergence" in optics:
            raise MosaicError("Give --waist or --divergence, not both")
        spread = turbulence.divergence_of(waist, instrument.wavelength)
        instrument = replace(instrument, divergence=spread)
    level = level or "strong"
    try:
        cn2 = PRESETS[level].cn2 if level in PRESETS else float(level)
    except ValueError:
        raise MosaicError(
            f"Unknown turbulence {level!r}: choose {', '.join(PRESETS)}, or give Cn² as a number"
        ) from None
    return turbulence.dome_statistics(instrument, cn2)
