"""One deep image from many mosaics of a still scene.

Each is registered to the mean of them all, whose geometry is the scene's own: turbulence displaces
every mosaic, but not their mean. The mean then sharpens, and the registration is repeated.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_mosaic.image import agreement
from napari_mosaic.image import cell_grid as grid
from napari_mosaic.image.agreement import Difference, Limits
from napari_mosaic.image.alignment import View
from napari_mosaic.image.moment import VIEW_WIDTH, Moment
from napari_mosaic.image.registration import register
from napari_mosaic.image.samples import TINY, Mean
from napari_mosaic.model.fused import Fused

ROUNDS = 3
# Only what passes through the scene is left out: scintillation is skewed, and cutting its peaks
# would darken the image.
_PASSING = Limits(6.0, (6.0, 6.0), 8.0)


class Stack(NamedTuple):
    """The deep maps, and how they came about.

    Attributes
    ----------
    strangers
        The places in the sequence of the mosaics that show another scene, and were left out.
    warp
        The rms displacement per axis, in pixels, that was undone beyond the camera's motion.
    disagreement
        The share of the other mosaics' light that was left out, because it disagreed.
    """

    fused: Fused
    strangers: tuple[int, ...]
    warp: float
    disagreement: float


def stack(
    moments: Sequence[Moment], middle: int, progress: Callable[[], object] = lambda: None
) -> Stack:
    """Fuse all `moments`, which are read one at a time, at their mean place and exposure.

    The one at `middle` is the first template, and says which scene is meant.
    `progress` is called after each mosaic of each of the `ROUNDS`.
    """
    anchor = moments[middle]
    template, view = anchor.samples, anchor.view
    for turn in range(ROUNDS):
        mean, offered, strangers = Mean(view.image.shape), 0.0, []
        flows, warps, levels = np.zeros((*view.cells.shape, 2), np.float32), [], []
        for place, moment in enumerate(moments):
            # The first template is one mosaic, with a warp of its own.
            flow, gain, warp = register(view, moment, rigid=turn == 0)
            moved = moment.samples.along(flow)
            progress()
            bias: np.ndarray | float = 0
            # Against one noisy mosaic, scintillation can pass for another scene.
            if turn:
                shaded = moved.scaled(agreement.shading(view.cells, moved, gain))
                if agreement.is_another_scene(template, shaded, moment.noise):
                    strangers.append(place)
                    continue
                apart = Difference(template, shaded, moment.noise, _PASSING)
                bias = apart.patch_bias() + apart.spot_bias()
            # Without the shading, which averages out.
            exposed = moved.scaled(np.float32(gain))
            mean.add(exposed, 1 / (1 + exposed.precision * bias))
            offered += float(exposed.precision.sum(dtype=float))
            flows += flow
            levels.append(moment.unit / gain)
            warps.append(warp)
        if not warps:
            return Stack(anchor.fused, tuple(k for k in strangers if k != middle), 0.0, 0.0)
        deep = mean.samples
        # Zeros where nothing was measured would be edges to align.
        deep = replace(deep, values=np.where(deep.precision > 0, deep.values, template.values))
        template = deep.along(-flows / len(warps))
        view = View(grid.smoothed(template.values, VIEW_WIDTH), anchor.view.precision)
    deep = deep.scaled(np.float32(np.mean(levels) / anchor.unit))
    return Stack(
        anchor.maps_of(deep, anchor.cropped(deep.precision) > 0),
        tuple(strangers),
        float(np.sqrt(np.mean(np.square(warps)))),
        1 - float(mean.weight.sum(dtype=float)) / (offered + float(TINY)),
    )
