"""Which other mosaics a frame draws on."""

from numbers import Integral
from typing import NamedTuple

from napari_mosaic.model.errors import MosaicError

# Time and memory grow with it, and a scene seldom stays in view for longer.
MOST_FUSED = 32


class Window(NamedTuple):
    """How many mosaics before a frame, and how many after it."""

    before: int = 0
    after: int = 0

    @classmethod
    def around(cls, fuse: int) -> "Window":
        if isinstance(fuse, bool) or not (isinstance(fuse, Integral) and 0 <= fuse <= MOST_FUSED):
            raise MosaicError(
                f"fuse must be a whole number of mosaics from 0 to {MOST_FUSED}, not {fuse!r}. "
                "For all the mosaics of a still scene, make one deep image"
            )
        return cls(int(fuse), int(fuse))

    @classmethod
    def behind(cls, fuse: int) -> "Window":
        """As many mosaics as `around` has, but none that is yet to come."""
        return cls(sum(cls.around(fuse)), 0)

    def sources(self, frames: range, count: int) -> range:
        """The mosaics, of `count`, that these frames draw on."""
        return range(max(frames.start - self.before, 0), min(frames.stop + self.after, count))

    def reach(self, mosaic: int, count: int) -> range:
        """The frames, of `count`, that draw on this mosaic."""
        return range(max(mosaic - self.after, 0), min(mosaic + self.before + 1, count))
