"""Numbers with error bars, always from the unsmoothed image."""
