"""Failures as users read them."""

from napari_mosaic.model.errors import MosaicError


def describe(error: BaseException) -> str:
    """One line that names the cause, and the file where the error knows it."""
    if isinstance(error, MosaicError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        text = "There is not enough memory"
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())
