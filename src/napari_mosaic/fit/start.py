"""From an acquisition to a first model, whose geometry the frames bear out."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_mosaic.calibration.filled import filled_thumbnails
from napari_mosaic.calibration.flat import response_of
from napari_mosaic.calibration.geometry import Geometry
from napari_mosaic.calibration.levels import Floor, Levels, block_means, first_look, signal
from napari_mosaic.fit.cells import cell_size
from napari_mosaic.fit.priors import CENTER, Plan
from napari_mosaic.fit.significance import threshold
from napari_mosaic.fit.state import Fit, Task
from napari_mosaic.fit.step import SMALLEST_RADIUS
from napari_mosaic.fit.terms import TERMS
from napari_mosaic.fit.terms.beam import FINE_CELLS, RIM
from napari_mosaic.fit.windows import FAINTEST
from napari_mosaic.model.acquisition import Acquisition
from napari_mosaic.model.beam import Beam, Domes
from napari_mosaic.model.calibration import Calibration, NoiseLaw
from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.forward import Background, Model, Sensor
from napari_mosaic.model.ranks import median
from napari_mosaic.model.settings import Settings

# In radii: the least window, which holds 99% of a dome's weight and some dark ground.
_LEAST_REACH = 2.7
# Cells this many to a radius lose about 1% of what the pixels say about a dome.
_CELLS_PER_RADIUS = 2.6
# Given domes are a fair start if they leave this share of the usual shot's squared signal, and six
# times as much of any one's.
_FAIR_MISFIT = 0.08


def first_fit(
    acquisition: Acquisition,
    settings: Settings,
    held: Calibration,
    start: Domes | None = None,
    expected: Calibration | None = None,
) -> Fit:
    """The fit before its first step. The frames are surveyed only if the given domes fit badly.

    `held` is kept throughout. The domes `start` and the instrument `expected` are only first
    guesses.
    """
    held, guess = checked(acquisition, settings, held, start, expected)
    levels = levels_of(acquisition, held)
    if filled := filled_thumbnails(acquisition, levels, known_offset(acquisition, held)):
        levels = filled[1]
    centers, radii = given_domes(acquisition, held, guess)
    masked = masked_samples(acquisition, settings, levels)
    faint = False
    if centers is not None and radii is not None and _in_view(acquisition, centers, radii):
        task = Task(acquisition, held, settings, levels, Geometry(centers, radii), masked)
        fit = begin(task, start, guess)
        fair, faint = _judge(fit)
        if fair:
            # Where the dark itself is wrong, effects are looked for before the first step.
            return fit.changed(thorough=fit.linear.dark_dispersion > 2)
        del fit

    if filled and held.beam is None and held.centers is None and held.radii is None:
        return begin(Task(acquisition, held, settings, levels, filled[0], masked), start, guess)

    from napari_mosaic.calibration.locate import locate

    geometry = as_held(acquisition, held, locate(acquisition, levels, centers, radii, faint), radii)
    return begin(Task(acquisition, held, settings, levels, geometry, masked), start, guess)


def checked(
    acquisition: Acquisition,
    settings: Settings,
    held: Calibration,
    start: Domes | None,
    expected: Calibration | None,
) -> tuple[Calibration, Calibration]:
    """What is held and what is only guessed, if they and the `settings` suit the acquisition."""
    settings.check(acquisition)
    if start is not None and len(start) != len(acquisition):
        raise acquisition.refusal(f"the start has {len(start)} domes for {len(acquisition)} shots")
    held, guess = held.checked(acquisition), (expected or Calibration()).checked(acquisition)
    return replace(
        held,
        sigma_c=_first(held.sigma_c, acquisition.sigma_c),
        sigma_w=_first(held.sigma_w, acquisition.sigma_w),
    ), guess


def known_offset(acquisition: Acquisition, held: Calibration) -> float | None:
    """The offset, if it is held or a dark frame has taken it off."""
    return _first(held.offset, None if acquisition.dark is None else 0.0)


def given_domes(
    acquisition: Acquisition, held: Calibration, guess: Calibration
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The (K, 2) centres and (K,) radii to start from, as far as anything gives them."""
    radii = _first(held.radii, guess.radii, acquisition.radius)
    radii = None if radii is None else np.full(len(acquisition), radii)
    return _first(held.centers, guess.centers, acquisition.centers), radii


def as_held(
    acquisition: Acquisition, held: Calibration, geometry: Geometry, radii: np.ndarray | None
) -> Geometry:
    """What a survey that began with these `radii` found; refused if it contradicts `held`."""
    if held.centers is not None and (geometry.measured or geometry.reordered):
        raise acquisition.refusal(
            "the spots are not at the calibration's centres, so it is that of another scan. Leave "
            "the centres out of it to have them found"
        )
    if held.radii is not None and geometry.radii is not radii and not (held.beam or Beam()).order:
        raise wrong_held_radius(acquisition, median(held.radii), median(geometry.radii))
    return replace(geometry, radii=_first(held.radii, geometry.radii), surveyed=True)


def wrong_held_radius(acquisition: Acquisition, held: float, found: float) -> MosaicError:
    """The refusal of a radius that the user holds and the frames contradict."""
    return acquisition.refusal(
        f"the calibration holds the radius at {held:.3g} px, but the spots have about {found:.3g} "
        "px. The radius w is the Gaussian's standard deviation, half the 1/e² radius"
    )


def _first(*choices: Any) -> Any:
    """The first that is not None."""
    return next((choice for choice in choices if choice is not None), None)


def levels_of(acquisition: Acquisition, held: Calibration) -> Levels:
    """The first look at the frames, with what is held of it."""
    levels = first_look(acquisition)
    if held.saturation is not None and held.saturation < levels.offset + 3 * levels.sigma:
        raise acquisition.refusal(
            f"a saturation of {held.saturation:g} is no higher than the dark, which is about "
            f"{levels.offset:.4g}: give it in the frames' own counts"
        )
    if held.floor is None or (levels.floor and levels.floor.level == held.floor):
        return levels
    floor = Floor(held.floor, held.floor, 0) if np.isfinite(held.floor) else None
    return replace(levels, floor=floor)


def masked_samples(acquisition: Acquisition, settings: Settings, levels: Levels) -> np.ndarray:
    """What the user has masked, and the markers of every frame, as (shot, row, col)."""
    runs = [(k, row, col) for k, row, *run in settings.masked for col in range(*run)]
    places = (acquisition.corners[:, None] + levels.markers).reshape(-1, 2)
    shots = np.arange(len(acquisition)).repeat(len(levels.markers))
    return np.vstack([np.array(runs, int).reshape(-1, 3), np.column_stack([shots, places])])


def nominal_gains(task: Task) -> np.ndarray:
    """Each pulse's energy over the usual one, as far as that is known before the fit."""
    energies, gains = task.acquisition.energies, np.ones(len(task.acquisition))
    if task.metered:
        assert energies is not None
        gains = np.maximum(energies / np.median(energies), 0)
        gains /= gains[gains > 0.5].mean()
    gains[list(task.geometry.laser_off)] = 0
    return gains


def begin(
    task: Task, start: Domes | None, guess: Calibration, gains: np.ndarray | None = None
) -> Fit:
    """The fit with the task's geometry, or with the domes `start`. `gains` are the nominal ones."""
    acquisition, held, geometry, levels = task.acquisition, task.held, task.geometry, task.levels
    count, moved = len(acquisition), [shot for shot, *_ in task.settings.moved]
    plan = Plan.of(geometry, nominal_gains(task) if gains is None else gains, held, moved)
    theta = plan.nominal.copy() if start is None else start.theta
    flags = np.full(count, "", object)
    # A few dark frames may be misfires. Many are an empty field.
    flags[list(geometry.unplaced)] = (
        "no return" if 4 * len(geometry.unplaced) > count else "no light"
    )
    for shot, row, col in task.settings.moved:
        theta[shot], flags[shot] = (row, col, *plan.nominal[shot, 2:]), ""

    beam = held.beam or geometry.beam or guess.beam or Beam()
    domes, offset = Domes.of(theta, beam), float(_first(held.offset, levels.offset))
    dark = None if acquisition.dark is None else acquisition.dark.astype(np.float32)
    background = Background(offset, np.zeros(count), np.ones(count), dark, task.pattern)
    sigma = acquisition.sigma if acquisition.sigma and task.sigma_given else levels.sigma
    bad = _first(held.bad_pixels, np.empty((0, 2), int))
    if dark is not None and not np.isfinite(dark).all():
        bad = np.unique(np.vstack([bad, np.argwhere(~np.isfinite(dark))]), axis=0)
    if acquisition.origins is None and held.bad_pixels is None and len(levels.markers):
        bad = np.unique(np.vstack([bad, levels.markers]), axis=0)
    floor = -np.inf if levels.floor is None else levels.floor.level
    response = response_of(acquisition, offset, levels.sigma)
    sensor = Sensor(held.noise or NoiseLaw(sigma), floor, np.inf, bad, response, acquisition.psf)
    model = Model(domes, None, background, sensor, acquisition.corners)

    reach = max(np.sqrt(2 * np.log(task.contrast / FAINTEST)), _LEAST_REACH)
    radius = median(theta[:, 2])
    size = cell_size(radius, _CELLS_PER_RADIUS)
    if beam.image is not None:
        lit = np.argwhere(np.abs(beam.image) * task.contrast > FAINTEST * beam.image.max())
        reach = min(np.abs(lit - beam.order / 2).max() * beam.spacing + RIM, beam.extent - RIM)
        size = min(size, max(round(beam.spacing * radius), cell_size(radius, FINE_CELLS)))
    fit = Fit(
        task, model, plan, flags, flags == "", domes, float(reach * radius), size, {"offset": None}
    )
    fit = fit.changed(thorough=geometry.surveyed)
    for term in TERMS:
        fit = term.expect(fit, guess)
    # A frame that is all one value, or has none, was never exposed.
    values = fit.in_camera.values.reshape(count, -1)
    some = values[:, :: values.shape[1] // 50 + 1]
    suspects = np.flatnonzero(~(np.fmax.reduce(some, 1) > np.fmin.reduce(some, 1)) & fit.kept)
    blank = [k for k in suspects.tolist() if _is_blank(acquisition.frame(k), levels)]
    if not blank:
        return fit
    flags[blank] = "no light"
    return fit.changed(flags=flags, kept=flags == "")


def _is_blank(frame: np.ndarray, levels: Levels) -> bool:
    """A photon counter's frame may well be all zeros; no other camera's is."""
    known = frame[np.isfinite(frame)]
    return not known.size or (known.min() == known.max() and levels.sigma > levels.least_sigma)


def _in_view(acquisition: Acquisition, centers: np.ndarray, radii: np.ndarray) -> bool:
    """Whether most of these domes would fall on their frames, at a size that could be a spot."""
    places, reach = centers - acquisition.corners, 2 * radii[:, None]
    inside = ((places > -reach) & (places < reach + acquisition.frame_shape)).all(1)
    sized = radii.min() > SMALLEST_RADIUS and radii.max() <= max(acquisition.shape)
    return bool(sized and inside.mean() > 0.5)


def _judge(fit: Fit) -> tuple[bool, bool]:
    """Whether the domes fit the frames closely enough to start from; and if there is some light."""
    linear, cells, used = fit.linear, fit.cells, fit.used & (fit.plan.nominal[:, 3] > 0)
    expected = linear.root * linear.light
    seen = expected * (expected * cells.at(linear.raw) + linear.residual)
    expected *= expected
    strength = seen.sum(1) / np.sqrt(expected.sum(1) + 1e-30)
    lit = used & (strength > max(threshold(len(used)), 0.2 * median(strength[used])))
    freedom = linear.freedom.sum(1)
    excess = np.einsum("kn,kn->k", linear.residual, linear.residual) - 1.5 * freedom - 30
    excess /= np.einsum("kn,kn,kn->k", linear.signal, linear.signal, linear.free) + 1
    agree = median(excess[used]) < _FAIR_MISFIT
    some_light = bool(agree and strength[used].mean() > 0.5 + 3 / used.sum() ** 0.5)
    # Among many domes, one has wandered far.
    farthest = threshold(len(used)) * fit.plan.spreads[CENTER] / fit.radius
    if not (lit.any() and agree) or excess[lit].max() > 6 * _FAIR_MISFIT + farthest**2 / 2:
        return False, some_light
    # Windows that are too narrow do not overlap, so a wrong width needs a test of its own.
    rows, cols = fit.model.domes.distances(*cells.places)
    squares = (rows[:, :, None] ** 2 + cols[:, None] ** 2).reshape(seen.shape)
    spread, planned = (
        np.einsum("kn,kn->k", x, squares)[lit] / x.sum(1)[lit] for x in (seen, expected)
    )
    if abs(np.log(max(median(spread / planned), 1e-9))) > 0.3:
        return False, some_light
    dark = np.flatnonzero(used & ~lit & (excess > 0)).tolist()
    return not any(_lit_elsewhere(fit, k) for k in dark), some_light


def _lit_elsewhere(fit: Fit, k: int) -> bool:
    """Whether a shot that is dark where its dome should be has a spot outside its window."""
    acquisition, levels, box = fit.task.acquisition, fit.task.levels, fit.in_camera.boxes[k]
    if 2 * box[2:].prod() > np.prod(acquisition.frame_shape):
        return False
    frame = signal(acquisition, k, levels)
    top, left = box[:2] - acquisition.corners[k]
    frame[top : top + box[2], left : left + box[3]] = 0
    size = int(np.clip(fit.radius, 1, min(frame.shape) // 2))
    blocks = block_means(frame, size)
    height = (blocks.max() - max(median(blocks.ravel()), 0)) * size / levels.sigma
    return bool(height > threshold(blocks.size * len(acquisition)))
