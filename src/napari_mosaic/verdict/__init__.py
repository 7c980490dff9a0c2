"""Judging a finished fit: refusals, and reasons not to trust its image."""
