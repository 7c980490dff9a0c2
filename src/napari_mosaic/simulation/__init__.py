"""Drawing an instrument and shooting a scene with it."""
