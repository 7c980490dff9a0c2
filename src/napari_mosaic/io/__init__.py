"""Lab formats, shot tables, the .mosaic file and exports."""
