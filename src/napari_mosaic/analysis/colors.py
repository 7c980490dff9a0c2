"""The colours that mean something, the same in the viewer and in the report."""

RING_COLOR = "#35c4dc"
FLAGGED_COLOR = "#ff7a45"
EXCLUDED_COLOR = "#9aa0a6"
TILING_COLOR = "#f2d14b"
DRIFT_COLOR = "#ff3d8b"
UNLIT_COLOR = "#c03fd0"
COVERAGE_COLORMAP = "viridis"
RANGE_COLORMAP = "turbo"
NO_RANGE_COLOR = "#202020"
UNEXPLAINED_COLOR = "#ffffff"
BEAM_COLORMAP = "inferno"
# Residuals and differences, from blue to red over this many standard deviations each way.
RESIDUAL_COLORMAP = "RdBu_r"
RESIDUAL_LIMIT = 5.0
MODEL_COLOR = "#1fa9c4"
DATA_COLOR = "#8d949c"
MARK_COLORS = {
    "region": "#ffd23f",
    "background": "#6ab7ff",
    "profile": "#5ee07a",
    "bars": "#ff8fc7",
    "edge": "#ffa64d",
}
SATURATED_COLOR = "#ff2d2d"
