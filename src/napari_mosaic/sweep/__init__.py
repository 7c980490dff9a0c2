"""A mosaic at each of several range gates, restored as one scene with depth."""
