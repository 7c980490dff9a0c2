"""The old place of these labels."""

from napari_mosaic.analysis.wording import METHOD_LABELS as METHOD_LABELS
