"""Which file names mean what."""

# Each suffix's reader in `formats`. Where a frame was saved twice, the earlier suffix is read.
FORMATS = {
    suffix: module
    for module, suffixes in {
        "tiff": ".tif .tiff .btf .tf8 .stk",
        "fits": ".fits .fit .fts .fz",
        "spe": ".spe",
        "sif": ".sif",
        "hdf5": ".h5 .hdf5 .hdf .nxs",
        "numpy_files": ".npy .npz",
        "matlab": ".mat",
        "fast_cameras": ".cine .seq",
        "pgm": ".pgm",
        "pictures": ".png .bmp .jpg .jpeg",
        "headerless": ".raw .bin",
    }.items()
    for suffix in suffixes.split()
}
# These are read when asked for, as scenes are, but no camera of a bench is expected to write them.
PHOTO_SUFFIXES = (".jpg", ".jpeg")
FRAME_SUFFIXES = tuple(suffix for suffix in FORMATS if suffix not in PHOTO_SUFFIXES)
TIFF_SUFFIXES = (".tif", ".tiff")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
LIT_ENDING = "-lit.tif"
RANGE_ENDING = "-range.tif"
CLOUD_SUFFIX = ".ply"
MOSAIC_SUFFIX = ".mosaic"
PICTURE_SUFFIX = ".png"
VIDEO_SUFFIX = ".mp4"
SUFFIXES = (MOSAIC_SUFFIX, *FRAME_SUFFIXES, *TABLE_SUFFIXES)
OUTPUT_SUFFIXES = (MOSAIC_SUFFIX, *TIFF_SUFFIXES, PICTURE_SUFFIX, CLOUD_SUFFIX, ".csv")
