"""From a picture's colours, palette and orientation to counts in rows from the top."""

import numpy as np

COLOUR_NOTE = "Colour frames were read as grey."
PALETTE_NOTE = "The palette only colours the counts: they were read as stored."
# A colour map of 256 entries changes by less than this from most entries to the next.
_SMOOTH_STEP = 16


def grey(pixels: np.ndarray) -> np.ndarray:
    """(h, w) or (h, w, channels) as (h, w), in the same type and scale. Alpha is left out."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3:
        return pixels[..., 0]
    red, green, blue = np.moveaxis(pixels[..., :3], 2, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    return (luminance if pixels.dtype.kind == "f" else np.rint(luminance)).astype(pixels.dtype)


def is_colour_map(palette: np.ndarray) -> bool:
    """Whether a palette of 8-bit (entries, 3) is a false-colour scale, whose indices are counts.

    Any other holds the picture's own greys or colours, in an order that means nothing.
    """
    colours = palette.astype(int)
    # Unused entries at the end are all alike.
    steps = np.trim_zeros(np.abs(np.diff(colours, axis=0)).max(1, initial=0), "b")
    is_grey = (np.ptp(colours, axis=1) == 0).all()
    return (
        not is_grey
        and len(steps) >= 15
        and np.percentile(steps, 90) * len(steps) <= _SMOOTH_STEP * 256
    )


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """(..., rows, columns) as TIFF's and Exif's Orientation tag says to show them."""
    pixels = pixels.swapaxes(-1, -2) if is_sideways(orientation) else pixels
    flips = {2: (-1,), 3: (-2, -1), 4: (-2,), 6: (-1,), 7: (-2, -1), 8: (-2,)}
    return np.flip(pixels, flips.get(orientation, ()))


def is_sideways(orientation: int) -> bool:
    return orientation in (5, 6, 7, 8)
