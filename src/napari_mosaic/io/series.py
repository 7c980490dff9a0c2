"""Telling the shots from the other files in a folder, and joining them into one stack."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_mosaic.io.errors import NoImage, file_error, listed
from napari_mosaic.io.formats.axes import ALL_CHANNELS, MOST_CHANNELS, split_channel, which_channel
from napari_mosaic.io.formats.frames import ALL_SERIES, Frames, open_frames, salvage_frames
from napari_mosaic.io.names import (
    Role,
    channel_in,
    family,
    is_numbered,
    natural_key,
    plain_role,
    role,
)
from napari_mosaic.io.numbering import gaps
from napari_mosaic.io.sources import run_stem, stem
from napari_mosaic.io.stack import JoinedStack, LazyStack, UnreadableStack
from napari_mosaic.io.suffixes import FORMATS
from napari_mosaic.model.errors import MosaicError


@dataclass
class Opened:
    """Files, each opened once. One that cannot be read is refused only if it is needed."""

    array: str | None
    recording: bool = False
    _files: dict[Path, Frames | MosaicError] = field(default_factory=dict)

    def __getitem__(self, path: Path) -> Frames:
        frames = self.attempt(path)
        if isinstance(frames, MosaicError):
            raise frames
        return frames

    def attempt(self, path: Path) -> Frames | MosaicError:
        if path not in self._files:
            try:
                self._files[path] = self._open(path)
            except MosaicError as error:
                self._files[path] = error
        return self._files[path]

    def _open(self, path: Path) -> Frames:
        try:
            return open_frames(path, self.array)
        except MosaicError as error:
            # A recording may well be saved as a series for each mosaic.
            if self.recording and ALL_SERIES in getattr(error, "candidates", ()):
                return open_frames(path, ALL_SERIES)
            # A dark frame may have the shots' channels or regions, but need not have their array.
            if self.array is not None and role(stem(path)):
                return open_frames(path)
            raise

    def salvage(self, path: Path) -> bool:
        """Take the whole frames of a file that cannot be read as it is, if it has any."""
        if isinstance(self.attempt(path), MosaicError):
            with suppress(MosaicError):
                self._files[path] = salvage_frames(path, self.array)
                return True
        return False

    def linked(self, files: list[Path]) -> list[Path]:
        """The files that these take their data from."""
        sound = (frames for frames in map(self.attempt, files) if isinstance(frames, Frames))
        return [path for frames in sound for path in frames.linked]

    def count(self, path: Path) -> int:
        """A file's frames. One that cannot be read may well be a stack."""
        frames = self.attempt(path)
        if isinstance(frames, Frames):
            return len(frames.stack)
        return 0 if isinstance(frames, NoImage) else 2

    def kind(self, path: Path) -> tuple | None:
        frames = self.attempt(path)
        return (frames.stack.shape[1:], frames.stack.dtype) if isinstance(frames, Frames) else None

    def defer_errors(self, files: list[Path]) -> None:
        """Let a damaged file among like ones keep its place, and be refused when it is read."""
        sound = [frames for frames in map(self.attempt, files) if isinstance(frames, Frames)]
        if len({frames.stack.shape for frames in sound}) != 1:
            return
        for path in files:
            if isinstance(error := self.attempt(path), MosaicError):
                self._files[path] = replace(
                    sound[0], stack=UnreadableStack(sound[0].stack, str(error))
                )

    def is_export(self, path: Path) -> bool:
        frames = self.attempt(path)
        return isinstance(frames, Frames) and frames.restored


def roles_of(files: list[Path], opened: Opened) -> dict[Path, Role]:
    """The dark frames and flat fields.

    A series such as "dark_room_1" is shots if it is the main one, and so is all there is.
    """
    roles = {path: kind for path in files if (kind := role(stem(path)))}
    if roles:
        shots = [path for path in files if not plain_role(stem(path))] or files
        # On a tie, the series that is named as no reference is the main one.
        shots.sort(key=roles.__contains__)
        main = _most_frames(((family(stem(path)), path) for path in shots), opened)[0]
        roles = {
            path: kind
            for path, kind in roles.items()
            if plain_role(stem(path)) or family(stem(path)) != main
        }
    return roles if len(roles) < len(files) else {}


def _most_frames(labelled: Iterable[tuple[str, Path]], opened: Opened) -> tuple[str, float]:
    """The label with the most frames, and its share of them all."""
    counts = Counter[str]()
    for label, path in labelled:
        counts[label] += opened.count(path)
    label, count = counts.most_common(1)[0]
    return label, count / max(1, counts.total())


def one_channel(files: list[Path], opened: Opened) -> list[Path]:
    """Of frames whose names tell channels apart, as "t3_ch1" does, those of the chosen one."""
    labels = {path: f"channel {label}" for path in files if (label := channel_in(stem(path)))}
    sizes = Counter(labels.values())
    if not 1 < len(sizes) <= MOST_CHANNELS or 2 * len(labels) <= len(files):
        return files
    array, channel = split_channel(opened.array)
    if channel not in (*sizes, ALL_CHANNELS):
        raise which_channel(files[0].parent, array, list(sizes))
    opened.array = array
    return [path for path in files if channel in (labels.get(path, channel), ALL_CHANNELS)]


def _family(path: Path) -> str:
    return family(run_stem(path))


def main_series(files: list[Path], opened: Opened) -> list[Path]:
    """The shots among a folder's files: not previews, second copies or stray images."""
    files = [path for path in files if opened.count(path)] or files
    rank = {suffix: place for place, suffix in enumerate(FORMATS)}
    best = {stem(path): path for path in sorted(files, key=lambda p: -rank[p.suffix.lower()])}
    copies = {path for path in files if opened.count(path) <= opened.count(best[stem(path)])}
    files = [path for path in files if best[stem(path)] == path or path not in copies]
    name, share = _most_frames(((_family(path), path) for path in files), opened)
    members = [path for path in files if _family(path) == name] if share > 0.5 else files
    main_format = _most_frames(((FORMATS[path.suffix.lower()], path) for path in members), opened)
    model = next(path for path in members if FORMATS[path.suffix.lower()] == main_format[0])

    def belongs(path: Path) -> bool:
        same_format = FORMATS[path.suffix.lower()] == main_format[0]
        alike = opened.kind(path) == opened.kind(model)
        if share <= 0.5 or _family(path) == name:
            return same_format or (alike and share > 0.5)
        # The first file of a split stack has no number yet.
        if same_format and alike and stem(model).startswith(stem(path)) and opened.count(path) > 1:
            return True
        # A damaged file may be a shot, so it is kept, to be refused.
        return same_format and is_numbered(stem(path)) and (alike or opened.kind(path) is None)

    return [path for path in files if belongs(path)]


def join(files: list[Path], opened: Opened) -> Frames:
    """Files as one stack. What the first says about its frames holds for all."""
    parts = [opened[path] for path in files]
    if len(parts) == 1:
        return parts[0]
    kinds = [opened.kind(path) for path in files]
    usual = kinds.index(Counter(kinds).most_common(1)[0][0])
    for path, kind, part in zip(files, kinds, parts, strict=True):
        if kind != kinds[usual]:
            raise file_error(
                path,
                f"its frames are {_size(part.stack)}, but those of {files[usual].name} are "
                f"{_size(parts[usual].stack)}; all frames must have one size and type",
            )
    lengths = {part.mosaic_length or len(part.stack) for part in parts if not part.cut_short}
    notes = [note for part in parts for note in part.notes]
    if max(lengths) > 1:
        notes.append(f"Joined the frames of {len(parts):,} files, in the order of their names.")
    if skipped := gaps([stem(path) for path in sorted(files, key=natural_key)]):
        notes.append(f"The files' numbering skips {listed(skipped)}: frames may be missing.")
    scales = {part.full_scale for part in parts}
    return replace(
        parts[0],
        stack=JoinedStack([part.stack for part in parts]),
        names=tuple(path.name for path in files for _ in range(opened.count(path))),
        full_scale=scales.pop() if len(scales) == 1 else None,
        mosaic_length=max(lengths) if len(lengths) == 1 and max(lengths) > 1 else None,
        cut_short=parts[-1].cut_short,
        notes=tuple(dict.fromkeys(notes)),
    )


def _size(stack: LazyStack) -> str:
    return f"{stack.shape[1]}×{stack.shape[2]} {stack.dtype}"
