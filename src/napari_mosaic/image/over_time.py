"""Fusion over time: one mosaic's maps W and B, with those of its neighbours where they agree.

A neighbour is aligned, brought to the same exposure, and weighted by 1 / (noise + bias²). The bias
is the part of its difference from this mosaic that the noise of the two does not explain.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from napari_mosaic.image import agreement
from napari_mosaic.image import cell_grid as grid
from napari_mosaic.image.agreement import Difference, Limits
from napari_mosaic.image.alignment import simplest_motion
from napari_mosaic.image.moment import Moment
from napari_mosaic.image.samples import TINY, Mean, Samples
from napari_mosaic.model.fused import Fused

# A false alarm costs little if it drops one neighbour. If it drops them all it leaves a blot of
# this mosaic's noise, so those tests ask for more; but not of a spot, which may be a target.
_EACH, _ALL = Limits(4.3, (3.0, 3.0), 2.0), Limits(4.2, (5.0, 5.0), 5.0)
# A neighbour can be checked only as far as this mosaic's own noise allows, so it counts for at most
# this many times as much.
_MOST_WEIGHT = 4.0


def fuse_over_time(moment: Moment, before: Sequence[Moment], after: Sequence[Moment]) -> Fused:
    """The maps of `moment` with what the mosaics `before` and `after` it add, both in time order.

    Pixels that `moment` did not measure stay so: there nothing could show that the scene changed.
    """
    own, noise = moment.samples, moment.noise
    rest, unsifted, whole = (Mean(own.values.shape) for _ in range(3))
    for side, step in ((before[::-1], Moment.flow_to), (after, Moment.flow_back_from)):
        for other, flow in _followed(moment, side, step):
            apart = Difference(own, other, noise, _EACH)
            bias = apart.patch_bias(moment.view.detail) + agreement.strain_bias(moment.view, flow)
            most = _MOST_WEIGHT * own.precision / (other.precision + TINY)
            trust = 1 / (1 + other.precision * (bias + apart.spot_bias()))
            rest.add(other, np.minimum(trust, most))
            unsifted.add(other, 1 / (1 + other.precision * bias))
    if not rest.weight.any():
        return moment.fused
    # What all the neighbours share does not average out, and shows only against their mean. A faint
    # spot of this mosaic's would hide among those whose noise happens to resemble it.
    others = agreement.in_the_tones_of(own, rest.samples, noise)
    bias = Difference(own, others, noise, _ALL).patch_bias()
    bias += Difference(own, unsifted.samples, noise, _ALL).spot_bias()
    weight = rest.weight / (1 + rest.weight * bias)
    whole.add(own)
    whole.add(others, weight / (others.precision + TINY))
    return moment.maps_of(whole.samples, moment.measured)


def _followed(
    moment: Moment, side: Sequence[Moment], step: Callable[[Moment, Moment], np.ndarray]
) -> Iterator[tuple[Samples, np.ndarray]]:
    """Each neighbour as `moment` would see it, and its flow: from the nearest, up to a cut."""
    view, last = moment.view, moment
    flow = np.zeros((*view.cells.shape, 2), np.float32)
    for other in side:
        guess = flow + grid.cells_along(step(last, other), flow)
        gain = agreement.exposure(view.cells, grid.cells_along(other.view.cells, guess))
        flow = simplest_motion(view, other.view.image * gain, guess)
        moved = other.samples.along(flow)
        moved = moved.scaled(agreement.shading(view.cells, moved, gain))
        if agreement.is_another_scene(moment.samples, moved, moment.noise):
            return
        yield moved, flow
        last = other
