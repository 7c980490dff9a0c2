"""Several studies in one viewer: which is in front, in what units, and under what names."""

import re

from napari.components import ViewerModel
from napari.layers import Layer

from napari_mosaic.plugin.display import restyle, visible_roles
from napari_mosaic.plugin.placement import Placement
from napari_mosaic.plugin.study import Role, Study, layers_of, studies_in, study_of, tag_of


def bring_to_front(viewer: ViewerModel, study: Study | None) -> None:
    """Hide the layers of every other study, and show those of this one as they were left."""
    for other in studies_in(viewer.layers):
        layers = layers_of(viewer.layers, other)
        if other is not study and other.parked is None:
            other.parked, other.lifted = visible_roles(viewer, other), set()
            for layer in layers.values():
                layer.visible = False
        elif other is study and other.parked is not None:
            for role in other.parked & layers.keys():
                layers[role].visible = True
            other.parked = None
            if Role.ESTIMATE in layers:
                viewer.layers.selection.active = layers[Role.ESTIMATE]
    if study:
        apply_units(viewer, study)


def apply_units(viewer: ViewerModel, front: Study) -> None:
    """Give the layers the pixel size of the study in front.

    napari cannot mix pixels with metres, so hidden studies borrow that size meanwhile. So does
    any other layer that lay on the same pixels, such as a simulation's scene. Call this before a
    new study's first layer is added, too: napari warns of mixed units at once.
    """
    before, target = front.placement, front.natural_placement()
    for study in {*studies_in(viewer.layers), front}:
        own = study.natural_placement()
        own = own if own.units == target.units else own.resized(target.scale, target.units)
        if not own.same_as(study.placement):
            for layer in layers_of(viewer.layers, study).values():
                _move(layer, own)
            study.placement = own
    for layer in viewer.layers:
        if study_of(layer) is None and layer.ndim >= 2:
            lies = Placement.of_layer(layer)
            follows = layer in front.followers or lies.same_as(before)
            if follows and not lies.same_as(target):
                _move(layer, lies.resized(target.scale, target.units))
                front.followers.add(layer)
    if not target.same_as(before):
        viewer.reset_view()


def name_after_run(viewer: ViewerModel, layer: Layer) -> None:
    """Once there are several runs, napari would tell their layers apart as "estimate [1]"."""
    tag = tag_of(layer)
    if tag is None or (tag.study.borrowed and tag.role is Role.SHOTS):
        return
    tag.study.one_of_several |= (
        len(layers_of(viewer.layers, tag.study)) == 1 < len(studies_in(viewer.layers))
    )
    if re.fullmatch(rf"{re.escape(tag.role.value)}( \[\d+\])?", layer.name):
        layer.name = tag.study.layer_name(tag.role)


def _move(layer: Layer, placement: Placement) -> None:
    values = {
        name: (*getattr(layer, name)[:-2], *getattr(placement, name))
        for name in ("units", "scale", "translate")
    }
    restyle(layer, values)
