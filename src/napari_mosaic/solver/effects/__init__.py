"""What a real bench does to the plain model. Each part acts only if the data show the effect."""
