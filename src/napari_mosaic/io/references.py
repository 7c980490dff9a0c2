"""Dark frames and flat fields, as a camera takes them."""

from dataclasses import replace

import numpy as np

from napari_mosaic.io.names import Role
from napari_mosaic.io.stack import LazyStack, mean_frame
from napari_mosaic.model.acquisition import Acquisition

_NAMES = {"dark": "dark frame", "flat": "flat field"}


def with_references(
    acquisition: Acquisition, dark: np.ndarray | None = None, flat: np.ndarray | None = None
) -> Acquisition:
    """The acquisition with a dark frame and a flat field in counts, of which either may be None.

    The dark level is taken out of the flat field, unless that lies below it and so was normalised.
    """
    given = {kind: image for kind, image in (("dark", dark), ("flat", flat)) if image is not None}
    if not given:
        return acquisition
    shape = _field_shape(acquisition, next(iter(given.values())).shape)
    for kind, image in given.items():
        if image.shape != shape:
            raise acquisition.refusal(f"the {_NAMES[kind]} {_mismatch(image.shape, shape)}")
    dark, notes = acquisition.dark if dark is None else dark, acquisition.notes
    if flat is None:
        flat = acquisition.flat
    elif dark is not None and np.nanmedian(lit := np.subtract(flat, dark, dtype=float)) > 0:
        flat, notes = lit, (*notes, "Subtracted the dark frame from the flat field.")
    return replace(acquisition, shape=shape, dark=dark, flat=flat, notes=notes)


def with_found_references(acquisition: Acquisition, found: dict[Role, LazyStack]) -> Acquisition:
    """Take those that lay beside the shots. Nobody asked for them, so a misfit is only noted."""
    images: dict[Role, np.ndarray] = {}
    notes, shape = [], acquisition.shape
    for kind, stack in found.items():
        shape = shape if images else _field_shape(acquisition, stack.shape[1:])
        if stack.shape[1:] == shape:
            images[kind] = mean_frame(stack)
            count = f", the mean of {len(stack):,}" if len(stack) > 1 else ""
            notes.append(f"Took the {_NAMES[kind]} that came with the shots{count}.")
        else:
            notes.append(f"Skipped the {_NAMES[kind]}: it {_mismatch(stack.shape[1:], shape)}.")
    noted = replace(acquisition, notes=(*acquisition.notes, *notes)) if notes else acquisition
    return with_references(noted, images.get("dark"), images.get("flat"))


def _field_shape(acquisition: Acquisition, offered: tuple[int, ...]) -> tuple[int, ...]:
    """Thumbnails do not say how large the sensor is; a reference that reaches them all does."""
    fixed = (acquisition.dark, acquisition.flat, acquisition.truth)
    if acquisition.origins is None or len(offered) != 2 or any(x is not None for x in fixed):
        return acquisition.shape
    reaches = (acquisition.origins.max(0) < offered).all() and offered != acquisition.frame_shape
    return offered if reaches else acquisition.shape


def _mismatch(shape: tuple[int, ...], field: tuple[int, ...]) -> str:
    return f"is {'×'.join(map(str, shape))} pixels, but the field is {field[0]}×{field[1]}"
