"""The model from the shots, with the image eliminated."""
