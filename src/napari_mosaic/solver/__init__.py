"""One alternating loop, and the image steps and dome steps that plug into it."""
