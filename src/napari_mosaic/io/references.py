"""Dark frames and flat fields, as a camera takes them, checked against the shots."""

from dataclasses import replace

import numpy as np

from napari_mosaic.io.names import Role
from napari_mosaic.io.reference_checks import dark_fault, flat_fault, stack_fault
from napari_mosaic.io.stack import LazyStack, mean_frame
from napari_mosaic.model.acquisition import Acquisition

_NAMES = {"dark": "dark frame", "flat": "flat field"}
_CROPPED = ": what lies outside it is not used."


def with_references(
    acquisition: Acquisition, dark: np.ndarray | None = None, flat: np.ndarray | None = None
) -> Acquisition:
    """The acquisition with a dark frame and a flat field in counts, of which either may be None.

    The dark level is taken out of the flat field, unless that lies below it and so was normalised.
    """
    offered: dict[Role, np.ndarray | None] = {"dark": dark, "flat": flat}
    for kind, image in offered.items():
        if image is not None:
            if fault := _fault(acquisition, kind, image):
                raise acquisition.refusal(f"the {_NAMES[kind]} {fault}")
            acquisition = _with(acquisition, kind, image)
    return acquisition


def with_found_references(acquisition: Acquisition, found: dict[Role, LazyStack]) -> Acquisition:
    """Take those that lay beside the shots. Nobody asked for them, so a misfit is only noted."""
    for kind, stack in sorted(found.items()):
        image = mean_frame(stack)
        if fault := stack_fault(kind, stack) or _fault(acquisition, kind, image):
            note = f"Skipped the {_NAMES[kind]}: it {fault}. Take one with the shots' settings."
            acquisition = _noting(acquisition, note)
        else:
            count = f", the mean of {len(stack):,}" if len(stack) > 1 else ""
            note = f"Took the {_NAMES[kind]} that came with the shots{count}."
            acquisition = _with(_noting(acquisition, note), kind, image)
    return acquisition


def noting_overhang(acquisition: Acquisition) -> Acquisition:
    """Say so if the field cuts some thumbnails."""
    notes = tuple(note for note in acquisition.notes if not note.endswith(_CROPPED))
    corners = acquisition.corners
    cut = ((corners < 0) | (corners + acquisition.frame_shape > acquisition.shape)).any(1).sum()
    if cut:
        rows, columns = acquisition.shape
        notes += (f"The field of {rows}×{columns} cuts {cut:,} of the thumbnails{_CROPPED}",)
    return acquisition if notes == acquisition.notes else replace(acquisition, notes=notes)


def _noting(acquisition: Acquisition, note: str) -> Acquisition:
    return replace(acquisition, notes=(*acquisition.notes, note))


def _fault(acquisition: Acquisition, kind: Role, image: np.ndarray) -> str:
    """The end of a sentence on why an image cannot serve; empty if it can."""
    field = _field_shape(acquisition, image.shape)
    if image.shape != field:
        return (
            f"is {'×'.join(map(str, image.shape))} pixels, but the field is {field[0]}×{field[1]}"
        )
    return dark_fault(acquisition, image) if kind == "dark" else flat_fault(acquisition.dark, image)


def _with(acquisition: Acquisition, kind: Role, image: np.ndarray) -> Acquisition:
    dark = acquisition.dark
    if kind == "dark":
        return noting_overhang(replace(acquisition, shape=image.shape, dark=image))
    if dark is not None and np.nanmedian(lit := np.subtract(image, dark, dtype=float)) > 0:
        acquisition, image = (
            _noting(acquisition, "Subtracted the dark frame from the flat field."),
            lit,
        )
    return noting_overhang(replace(acquisition, shape=image.shape, flat=image))


def _field_shape(acquisition: Acquisition, offered: tuple[int, ...]) -> tuple[int, ...]:
    """Thumbnails do not say how large the sensor is; a reference that holds their middles does."""
    fixed = (acquisition.dark, acquisition.flat, acquisition.truth)
    if acquisition.origins is None or len(offered) != 2 or any(x is not None for x in fixed):
        return acquisition.shape
    middles = acquisition.origins + np.array(acquisition.frame_shape) // 2
    reaches = (middles.max(0) <= offered).all() and offered != acquisition.frame_shape
    return offered if reaches else acquisition.shape
