"""The colours that mean something, the same in the viewer and in the report."""

RING_COLOR = "#35c4dc"
FLAGGED_COLOR = "#ff7a45"
EXCLUDED_COLOR = "#9aa0a6"
TILING_COLOR = "#f2d14b"
UNLIT_COLOR = "#c03fd0"
COVERAGE_COLORMAP = "viridis"
