"""The rings' colours, and the legend that explains them."""

from dataclasses import dataclass

import numpy as np
from napari.utils.colormaps import ensure_colormap
from napari.utils.colormaps.standardize_color import transform_color

from napari_mosaic.analysis.colors import EXCLUDED_COLOR, FLAGGED_COLOR, RING_COLOR
from napari_mosaic.analysis.coverage import beam_outline
from napari_mosaic.analysis.wander import wander
from napari_mosaic.analysis.wording import FINE, is_flagged
from napari_mosaic.plugin.study import Study
from napari_mosaic.restoration import Restoration

RING_WIDTH = 0.02
# More outlines than this are too small to tell from rings.
_MOST_OUTLINES = 4000
_SELECTED_COLOR = "#00e5ff"
_SCALE = "viridis"

# Each column of the rings' features, as the widgets name it.
COLUMN_LABELS = {
    "flag": "Flag",
    "chi2": "χ² per degree of freedom",
    "gain": "Gain",
    "radius": "Radius w (px)",
    "drift": "Drift from nominal (px)",
    "row": "Row (px)",
    "col": "Column (px)",
    "row_error": "Row error (px)",
    "col_error": "Column error (px)",
    "radius_error": "Radius error (px)",
    "gain_error": "Gain error",
    "shift_row": "Scene shift, row (px)",
    "shift_col": "Scene shift, column (px)",
    "background": "Own background (counts)",
    "roll": "Scene roll (°)",
    "daylight": "Strength of the daylight",
    "gate": "Gate",
    "used": "Used",
    "shot": "Shot number",
}


@dataclass(frozen=True, eq=False)
class Coloring:
    """A colour per ring, and its legend: named `swatches`, or a `ramp` between two `limits`."""

    colors: np.ndarray
    swatches: tuple[tuple[str, str], ...] = ()
    ramp: np.ndarray | None = None
    limits: tuple[float, float] = (0, 1)


def ring_features(result: Restoration) -> dict[str, np.ndarray]:
    """The dome table, with each shot's number and drift."""
    shots = np.arange(len(result.columns["row"]))
    return {"shot": shots, **result.columns, "drift": wander(result).distance}


def color_rings(result: Restoration, column: str) -> Coloring:
    """A frame that was taken without the laser has no ring."""
    coloring = _color_by(result, column)
    coloring.colors[(result.columns["gain"] == 0) & (result.columns["flag"] == ""), 3] = 0
    return coloring


def _color_by(result: Restoration, column: str) -> Coloring:
    # Files of the first release lack some columns.
    values = ring_features(result).get(column, np.zeros(len(result.columns["row"])))
    if column == "flag":
        kinds = np.where(values == "excluded", 2, is_flagged(values))
        coloring = _by_kind(kinds, fine=RING_COLOR, flagged=FLAGGED_COLOR, excluded=EXCLUDED_COLOR)
        # Sound rings recede, so that the image and the flagged ones are what the eye finds.
        coloring.colors[kinds == 0, 3] = 0.6
        return coloring
    if column == "used":
        return _by_kind(values.astype(int), unused=FLAGGED_COLOR, used=RING_COLOR)
    # Shots that are left out lie far off, and would flatten the scale for the others.
    sound = values[np.isfinite(values) & result.columns["used"].astype(bool)]
    low, high = (float(sound.min()), float(sound.max())) if sound.size else (0.0, 0.0)
    shares = np.clip(np.nan_to_num((values - low) / ((high - low) or 1), nan=1), 0, 1)
    return Coloring(_shades(shares), ramp=_shades(np.linspace(0, 1, 16)), limits=(low, high))


def has_outlines(result: Restoration) -> bool:
    """Whether the beam's outlines are drawn in place of the rings."""
    few = len(result.columns["row"]) <= _MOST_OUTLINES and result.ranging is None
    return few and beam_outline(result) is not None


def ring_borders(study: Study, mark_selected: bool = False) -> dict[str, np.ndarray]:
    """Each ring's colour and width: flagged rings stand out, and the selected one most.

    A sweep shows its flagged rings, and those of the gate of a shot that is marked.
    """
    result = study.result
    assert result
    colors, flagged = (
        color_rings(result, study.ring_column).colors,
        ~np.isin(result.columns["flag"], FINE),
    )
    # Widths are shares of the diameter, but a small ring among a thousand must still be found.
    field = max(result.image.shape) / (2 * np.median(result.columns["radius"]))
    bold = np.clip(field / 160, 3 * RING_WIDTH, 0.25)
    # A colour that must be read needs more than a hairline.
    widths = np.where(flagged, bold, RING_WIDTH if study.ring_column == "flag" else 0.6 * bold)
    if has_outlines(result):
        # The outlines take the place of all rings but those that must be found.
        colors[~flagged, 3] = 0
    if mark_selected:
        widths[study.shot] = 2 * bold
        if (study.ring_column == "flag" or not colors[study.shot, 3]) and not flagged[study.shot]:
            colors[study.shot] = transform_color(_SELECTED_COLOR)[0]
    if result.ranging:
        # The gates' rings lie on top of each other.
        gates = result.ranging.gates.of_shot
        colors[~flagged & ~(mark_selected & (gates == gates[study.shot])), 3] = 0
    return {"border_color": colors, "border_width": widths}


def _by_kind(kinds: np.ndarray, **colors: str) -> Coloring:
    return Coloring(transform_color(list(colors.values()))[kinds], tuple(colors.items()))


def _shades(shares: np.ndarray) -> np.ndarray:
    # The scale's darkest part would vanish on a dark scene.
    return ensure_colormap(_SCALE).map(0.15 + 0.85 * shares)
