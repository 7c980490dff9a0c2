"""Numbers behind the workbench: one shot against its fit, overlays, tiling design."""
