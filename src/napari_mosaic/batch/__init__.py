"""Many mosaics: recordings, watched folders and campaigns."""
