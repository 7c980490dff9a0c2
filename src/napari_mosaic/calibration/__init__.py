"""From bare frames to a first calibration: background, noise and where the domes are."""
