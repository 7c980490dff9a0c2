"""From the fused maps to an image."""
