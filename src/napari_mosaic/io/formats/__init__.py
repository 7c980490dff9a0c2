"""One reader per format. Each has `open_frames(path, array) -> Frames` and loads on first use."""
