"""What the other cases are compared with."""

import napari_mosaic as nm
from benchmarks import inputs
from benchmarks.harness import case, measure

SECTION = "References"


@case(SECTION, "scikit-image's `denoise_tv_chambolle` on one 256×256 image")
def skimage_tv(folder):
    import numpy as np
    from skimage.restoration import denoise_tv_chambolle

    scene = inputs.standard().truth.scene.astype(float)
    noisy = scene + np.random.default_rng(0).normal(0, 0.1, scene.shape)
    return measure(lambda: denoise_tv_chambolle(noisy), repeats=25)


@case(SECTION, "`paper-2014`, standard")
def paper_2014(folder):
    acquisition = inputs.standard()
    return measure(lambda: nm.restore(acquisition, "paper-2014"), repeats=3)


@case(SECTION, "The limit: one pass over the standard case's lit pixels, from memory")
def memory_pass(folder):
    import numpy as np

    acquisition = inputs.standard()
    # Each dome's window of ±3.45 w, as a thumbnail has it, cut to the field.
    reach = 3.45 * np.mean(acquisition.radius)
    sides = np.diff(np.clip(acquisition.centers[..., None] + [-reach, reach], 0, 256))
    lit = sides.prod(1).sum()
    # Far larger than any cache, so that the speed is the memory's.
    pixels = np.ones(2**27, np.float32)
    return measure(pixels.max) * lit / pixels.size
