"""One restoration of a recording, to which single mosaics can be edited afterwards."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace

from napari_mosaic.batch.movie import Movie
from napari_mosaic.batch.recipe import Instrument
from napari_mosaic.batch.restored import RestoredMosaic
from napari_mosaic.batch.stream import Pending, restore_stream
from napari_mosaic.batch.window import Window
from napari_mosaic.model.settings import Settings


@dataclass(eq=False)
class Take:
    """The `movie`, and all that decides its frames. `edits` are as for `restore_recording`."""

    movie: Movie
    settings: Settings
    instrument: Instrument
    window: Window
    edits: dict[int, Settings] = field(default_factory=dict)

    def restore(self, mosaics: Iterable[Pending | None]) -> Generator[int, None, None]:
        """Fill the movie, and yield its length after each frame."""
        with closing(self._stream(mosaics, self.window, 0)) as restored:
            for mosaic in restored:
                self.movie.put(mosaic)
                yield len(self.movie)

    def alone(self, index: int) -> RestoredMosaic:
        """One of the movie's mosaics, read and restored anew, without its neighbours."""
        (mosaic,) = self._stream([self._pending(index)], Window(), index)
        return replace(mosaic, index=index)

    def mend(self, index: int) -> Generator[int, None, None]:
        """Bring the frames that draw on a mosaic up to its edits, and yield each one's index."""
        frames = self.window.reach(index, len(self.movie))
        sources = self.window.sources(frames, len(self.movie))
        with closing(
            self._stream(map(self._pending, sources), self.window, sources[0])
        ) as restored:
            for number, mosaic in zip(sources, restored, strict=True):
                # A camera may have reused the name of a neighbour, whose frame then stands.
                if number in frames and (mosaic.acquisition is not None or number == index):
                    self.movie.put(replace(mosaic, index=number))
                    yield number

    def _pending(self, index: int) -> Pending:
        reload = self.movie.reloads[index]
        assert reload
        return Pending(f"mosaic {index}", reload)

    def _stream(
        self, mosaics: Iterable[Pending | None], window: Window, first: int
    ) -> Generator[RestoredMosaic, None, None]:
        edits, bench = {t - first: one for t, one in self.edits.copy().items()}, self.instrument
        return restore_stream(mosaics, self.settings, bench.calibration, bench.equip, window, edits)
