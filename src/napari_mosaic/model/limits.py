"""The largest input that is accepted. Anything past these is refused before it is read."""

from napari_mosaic.model.errors import refusal

MAX_SHOTS = 10_000_000
MAX_FRAME_SIDE = 16_384
MAX_FIELD_SIDE = 16_384
MAX_FIELD_PIXELS = 8192 * 8192
# In all the shots of one mosaic: a thousand frames of 4096×4096 fit.
MAX_MOSAIC_PIXELS = 20_000_000_000
MAX_SIMULATED_SHOTS = 100_000
MAX_GATES = 1000
# In nanoseconds: ten seconds, past the Moon and back.
MAX_DELAY = 1e10
MAX_TABLE_ROWS = 1_000_000
MAX_TABLE_BYTES = 128 << 20
MAX_WORKBOOK_BYTES = 32 << 20
# What a restoration holds at its peak, for each pixel of the field and for each shot.
BYTES_PER_PIXEL = 200
BYTES_PER_SHOT = 2000
# And for each pixel of each gate of a sweep.
BYTES_PER_GATE_PIXEL = 24
# Requests below this are granted without asking the system.
_SMALL_BYTES = 64 << 20


def check_stack(count: int, height: int, width: int, source: str = "") -> None:
    """Refuse a stack that is empty or past the limits."""
    if min(count, height, width) < 1:
        raise refusal(source, f"the stack is empty ({count} frames of {height}×{width} pixels)")
    if count > MAX_SHOTS:
        raise refusal(source, f"{count:,} frames are more than the limit of {MAX_SHOTS:,}")
    if max(height, width) > MAX_FRAME_SIDE or height * width > MAX_FIELD_PIXELS:
        raise refusal(
            source,
            f"frames of {height}×{width} pixels exceed the limit of {MAX_FRAME_SIDE:,} a side "
            f"and {MAX_FIELD_PIXELS:,} in all",
        )


def check_field(height: int, width: int, source: str = "") -> None:
    """Refuse a field that is empty or past the limits."""
    sides_fit = 1 <= min(height, width) <= max(height, width) <= MAX_FIELD_SIDE
    if not sides_fit or height * width > MAX_FIELD_PIXELS:
        raise refusal(
            source,
            f"a field of {height}×{width} pixels is outside the limits of 1 to "
            f"{MAX_FIELD_SIDE:,} a side and {MAX_FIELD_PIXELS:,} in all",
        )


def check_memory(needed: float, work: str, source: str = "") -> None:
    """Refuse `work`, such as "unpacking it", if the `needed` bytes are not free."""
    if needed < _SMALL_BYTES:
        return
    import psutil

    free = psutil.virtual_memory().available
    if needed > free:
        raise refusal(
            source,
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and the limit is the {free / 1e9:,.1f} GB that are free",
        )


def check_restorable(
    count: int, shape: tuple[int, int], source: str = "", frame_shape: tuple[int, int] = (1, 1)
) -> None:
    """Refuse a mosaic of `count` shots on a field of `shape` that is too large to restore."""
    if (pixels := count * frame_shape[0] * frame_shape[1]) > MAX_MOSAIC_PIXELS:
        raise refusal(
            source,
            f"its shots hold {pixels:,} pixels, past the limit of {MAX_MOSAIC_PIXELS:,} for one "
            "mosaic; if it is a recording, open it as one",
        )
    needed = BYTES_PER_PIXEL * shape[0] * shape[1] + BYTES_PER_SHOT * count
    check_memory(needed, f"restoring {count:,} shots on {shape[0]}×{shape[1]} pixels", source)


def check_sweep(gates: int, shape: tuple[int, int], source: str = "") -> None:
    """Refuse a sweep whose maps would not fit in memory."""
    needed = (BYTES_PER_PIXEL + BYTES_PER_GATE_PIXEL * gates) * shape[0] * shape[1]
    check_memory(needed, f"restoring {gates:,} gates of {shape[0]}×{shape[1]} pixels", source)
