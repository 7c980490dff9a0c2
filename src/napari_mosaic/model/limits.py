"""The largest input that is accepted. Anything past these is refused before it is read."""

from napari_mosaic.model.errors import refusal

MAX_SHOTS = 10_000_000
MAX_FRAME_SIDE = 16_384
MAX_FIELD_SIDE = 16_384


def check_stack(count: int, height: int, width: int, source: str = "") -> None:
    """Refuse a stack that is empty or past the limits."""
    if min(count, height, width) < 1:
        raise refusal(source, f"the stack is empty ({count} frames of {height}×{width} pixels)")
    if count > MAX_SHOTS:
        raise refusal(source, f"{count:,} frames are more than the limit of {MAX_SHOTS:,}")
    if max(height, width) > MAX_FRAME_SIDE:
        raise refusal(
            source,
            f"frames of {height}×{width} pixels exceed the limit of {MAX_FRAME_SIDE:,} a side",
        )


def check_field(height: int, width: int, source: str = "") -> None:
    """Refuse a field that is empty or past the limit."""
    if not 1 <= min(height, width) <= max(height, width) <= MAX_FIELD_SIDE:
        raise refusal(
            source,
            f"a field of {height}×{width} pixels is outside the limits of 1 to "
            f"{MAX_FIELD_SIDE:,} a side",
        )
