"""Scenes to simulate: any image made grey, and the free ones that come with scikit-image."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_mosaic.model.bench import FIELD_SIDE
from napari_mosaic.model.errors import MosaicError, refusal
from napari_mosaic.model.limits import check_field

# These are inside scikit-image's wheel, so none is downloaded. The credits are its own.
SCENES = {
    "camera": "Lav Varshney, CC0",
    "astronaut": "NASA, public domain",
    "coffee": "Rachel Michetti, CC0",
    "chelsea": "Stefan van der Walt, CC0",
    "rocket": "SpaceX, public domain",
    "coins": "Brooklyn Museum, no known copyright restrictions",
    "brick": "CC0Textures, CC0",
}
DEFAULT_SCENE = "camera"

_LUMINANCE = np.array([0.2125, 0.7154, 0.0721], np.float32)


def sample_scene(
    name: str = DEFAULT_SCENE, shape: tuple[int, int] = (FIELD_SIDE, FIELD_SIDE)
) -> np.ndarray:
    """One of the sample photographs, which come with scikit-image.

    Parameters
    ----------
    name
        A key of `SCENES`.
    shape
        The rows and columns to crop and resample it to, in pixels.

    Returns
    -------
    numpy.ndarray
        Grey values in [0, 1].

    Examples
    --------
    >>> sample_scene("coins", (64, 80)).shape
    (64, 80)
    """
    from skimage import data

    if name not in SCENES:
        raise MosaicError(f"Unknown scene {name!r}: choose {', '.join(SCENES)}")
    return fit_to(as_grey(getattr(data, name)()), shape)


def read_scene(path: str | Path) -> np.ndarray:
    """An image file as a grey scene in [0, 1], at its own size."""
    from skimage import io

    try:
        image = io.imread(Path(path))
    except FileNotFoundError:
        raise refusal(str(path), "there is no such file") from None
    except Exception as error:  # Each decoder raises its own kinds.
        raise refusal(str(path), "this cannot be read as an image") from error
    return unit_scene(image, str(path))


def unit_scene(image: Any, source: str = "") -> np.ndarray:
    """As `as_grey`, with floats outside [0, 1] scaled into it, so that σ means what it should."""
    scene = as_grey(image, source)
    scene = scene - min(scene.min(), 0)
    return scene / max(scene.max(), 1)


def as_grey(image: Any, source: str = "") -> np.ndarray:
    """Any image as 2-D float32. Floats keep their values, and integers are scaled to [0, 1].

    Colour becomes luminance, and alpha is dropped. Integers wider than 8 bits are scaled by the
    bit depth that they use, so that 12-bit data in a 16-bit file is not nearly black.
    """
    shape = np.shape(image)
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) != 2 and not (len(shape) == 3 and 1 <= shape[2] <= 4):
        raise refusal(source, f"a scene is one grey or colour image, not an array of {shape}")
    check_field(shape[0], shape[1], source)
    image = np.asarray(image).reshape(shape)
    if image.dtype.kind not in "buif":
        raise refusal(source, f"a scene must be real numbers, not {image.dtype}")
    if image.ndim == 3:
        image = image[..., :3] if shape[2] >= 3 else image[..., 0]
    scene = image.astype(np.float32)
    if image.dtype.kind in "ui":
        bits = 8 if image.dtype == np.uint8 else max(int(image.max()), 1).bit_length()
        scene /= 2**bits - 1
    if not np.isfinite(scene).all():
        raise refusal(source, "the scene holds a missing or infinite value")
    return scene @ _LUMINANCE if scene.ndim == 3 else scene


def fit_to(scene: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The largest central part of `scene` with the proportions of `shape`, resampled to it."""
    from PIL import Image, ImageOps

    check_field(*shape)
    shrinking = np.greater_equal(scene.shape, shape).all()
    # Averaging over each new pixel is what a coarser sensor would do.
    method = Image.Resampling.BOX if shrinking else Image.Resampling.BICUBIC
    fitted = ImageOps.fit(Image.fromarray(scene.astype(np.float32)), shape[::-1], method)
    return np.clip(np.asarray(fitted), scene.min(), scene.max())
