"""From the fused maps of every gate to one surface: its range and its reflectance."""
