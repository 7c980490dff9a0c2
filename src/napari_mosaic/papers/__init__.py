"""The papers' alternation of image steps and descents on the domes."""
